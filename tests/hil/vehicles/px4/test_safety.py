"""What limits or ends a real aircraft's flight, on the stand-in autopilot."""

from types import SimpleNamespace

import numpy as np
import pytest

from skytwin import Stop, Velocity, Waypoint
from skytwin_core.geometry.local_frame import SceneFromLocal
from skytwin_core.geometry.transforms import Pose
from skytwin_hil.flight import runner
from skytwin_hil.vehicles.offboard.aircraft import Telemetry
from skytwin_hil.vehicles.offboard.telemetry_monitor import TelemetryMonitor
from skytwin_hil.vehicles.px4.control import Px4Control
from tests.fakes.px4 import Cue
from tests.hil.vehicles.aircraft import FENCE, Obliging, by_the_wall_task, following, texts
from tests.hil.vehicles.px4.bench import ARM, LONG, SET_MODE
from tests.support.scenes.yard import WALL_X_M, Scripted, playing, route_task


def test_speed_step_and_height_are_limited_and_recorded(bench):
    actions = [
        Waypoint((15, 0, 3), 0),
        Waypoint((-10, 0, 60), 0),
        Waypoint((-10, 0, 60), 0),
        Stop(),
    ]
    episode, _ = bench.fly(LONG, playing(actions))
    speeds_m_s = np.array([state.velocity_m_s for state in bench.record.states])
    assert np.linalg.norm(speeds_m_s[:, :2], axis=1).max() < 3.2
    assert episode.estimated.positions_m[:, 2].max() < 15.2
    assert episode.commanded.positions_m[:, 2].max() == 60
    limited = " ".join(texts(episode, "limited"))
    assert "35.0 m was cut to 10 m" in limited
    assert "down to the ceiling" in limited


def test_a_target_beyond_the_fence_ends_the_flight_inside_it(bench):
    vehicle = {"fence": FENCE | {"radius_m": 8}}
    task = route_task([(0, 0, 3)] * 60)
    _, result = bench.fly(task, Scripted(lambda seen: Velocity((0, 3, 0))), vehicle=vehicle)
    assert (result.diagnosis.cause, result.diagnosis.layer) == ("safety_stop", "policy")
    assert 6 < max(state.position_m[0] for state in bench.record.states) < 8
    assert bench.record.modes[-1] == "hold"


def test_it_stops_short_of_a_wall(bench):
    episode, result = bench.fly(by_the_wall_task())
    assert (result.diagnosis.cause, result.diagnosis.layer) == ("safety_stop", "policy")
    assert result.metrics["collision"] is False
    assert WALL_X_M - 1.6 < episode.estimated.positions_m[:, 0].max() < WALL_X_M - 0.6


def test_being_blown_towards_a_wall_is_the_vehicles_fault(bench):
    task = route_task([(17, y / 2, 3) for y in range(-10, 10)])
    policy = bench.at_step(5, following(task), "blow", ned_m_s=(0, 3, 0), duration_s=0.9)
    _, result = bench.fly(task, policy)
    assert (result.diagnosis.cause, result.diagnosis.layer) == ("safety_stop", "vehicle")
    assert "about to touch" in result.diagnosis.summary


def test_a_vehicle_that_stays_still_is_found_out_within_seconds(bench):
    task = route_task([(x / 5, 0, 3) for x in range(-100, 0)])
    policy = bench.at_step(0, Scripted(lambda seen: Velocity((1, 0, 0))), "stop_following")
    episode, result = bench.fly(task, policy)
    assert (result.diagnosis.cause, result.diagnosis.layer) == ("safety_stop", "vehicle")
    assert "Commands were not followed" in result.diagnosis.summary
    assert np.diff(episode.scored_span_s)[0] < 5


def test_a_vehicle_that_never_lifts_off_leaves_an_episode_that_says_so(bench):
    episode, result = bench.fly(cues=[Cue("stop_following", 0, "armed")])
    assert episode.step_t_s is None
    assert result.diagnosis.cause in ("safety_stop", "takeover")
    assert result.metrics["avg_tcr"] is None


def test_brief_stale_telemetry_is_a_hold_and_the_flight_goes_on(bench):
    only = ["LOCAL_POSITION_NED"]
    policy = bench.at_step(10, following(LONG), "freeze", duration_s=1.5, only=only)
    episode, result = bench.fly(LONG, policy)
    assert result.success
    assert texts(episode, "stale_telemetry")
    assert texts(episode, "link_gap")
    frozen_s = bench.record.noted("freeze")[0].t_s
    held = [one.message for one in bench.setpoints if 0.5 < one.t_s - frozen_s < 1.4]
    assert len(held) > 15
    assert {(message.y, message.vy) for message in held} == {(held[0].y, 0)}


def test_frequent_gaps_do_not_make_the_wait_at_a_target_endless(bench):
    gap = {"duration_s": 0.45, "only": ["LOCAL_POSITION_NED"]}
    cues = [Cue("freeze", 1.5 * n, "offboard", gap) for n in range(1, 60)]
    never_near = {"pacing": "settle", "settle_m": 1e-9, "patience_s": 3}
    episode, _ = bench.fly(LONG, playing([Stop()]), vehicle=never_near, cues=cues)
    assert episode.ending == "stop"
    assert bench.autopilot.now_s < 40


@pytest.mark.parametrize(
    ("mishap", "arguments", "cause", "layer", "within_s"),
    [
        ("takeover", {}, "takeover", None, 0.3),
        ("failsafe", {}, "safety_stop", "vehicle", 0.3),
        ("freeze", {}, "link_lost", "link", 1.2),
        ("freeze", {"only": ["LOCAL_POSITION_NED"]}, "link_lost", "link", 3.2),
        ("deafen", {"duration_s": 1.3}, "link_lost", "link", 1.1),
    ],
)
def test_once_control_is_lost_nothing_more_is_sent(
    bench, mishap, arguments, cause, layer, within_s
):
    _, result = bench.fly(LONG, bench.at_step(10, following(LONG), mishap, **arguments))
    assert (result.diagnosis.cause, result.diagnosis.layer) == (cause, layer)
    began_s = bench.record.noted(mishap)[0].t_s
    assert bench.setpoints[-1].t_s < began_s + within_s
    assert bench.record.commands(SET_MODE, ARM)[-1].t_s < began_s
    assert bench.operator.asked == ["arm"]


def test_a_pilot_who_takes_over_during_the_hold_is_not_overruled_by_a_landing(bench):
    operator = before_landing(lambda: bench.do("takeover"))
    bench.fly(operator=operator)
    assert bench.record.modes[-1] == "position"
    assert "no longer ours" in " ".join(operator.told)


def before_landing(happen):
    operator = Obliging("arm", "land")
    agrees = operator.agrees
    operator.agrees = lambda question, word: (word == "land" and happen()) or agrees(question, word)
    return operator


def test_a_takeover_that_was_seen_before_the_answer_is_not_called_a_landing(bench):
    def take_over():
        bench.do("takeover")
        for _ in range(10):
            bench.child.service.turn()

    bench.fly(operator=before_landing(take_over))
    assert bench.record.modes[-1] == "position"
    assert bench.operator.told[-3] == "PX4 was switched to Position."
    assert "no longer ours" in bench.operator.told[-2]
    assert "Take control" in bench.operator.told[-1]


def test_a_landing_is_not_waited_for_on_a_silent_link(bench, monkeypatch):
    land = Px4Control.land
    monkeypatch.setattr(Px4Control, "land", lambda control: land(control) or bench.do("freeze"))
    episode, _ = bench.fly(operator=Obliging("arm", "land"))
    assert texts(episode, "link_lost")
    assert bench.autopilot.now_s < bench.record.noted("freeze")[0].t_s + 4
    assert "Take control" in bench.operator.told[-1]


def test_a_dry_run_outlasts_a_gap_and_ends_when_the_link_stays_silent(bench, monkeypatch):
    def pass_time(_):
        for _ in range(10):
            bench.child.service.turn()
        if len(waits) in (1, 9):
            bench.do("freeze", duration_s=2 if len(waits) == 1 else 1000)
        waits.append(bench.autopilot.now_s)
        assert len(waits) < 30

    waits = []
    monkeypatch.setattr(runner, "time", SimpleNamespace(monotonic=lambda: 0, sleep=pass_time))
    episode, _ = bench.fly(operator=Obliging(dry_run=True), vehicle={"fence": None})
    (lost,) = (event for event in episode.events if event.kind == "link_lost")
    assert lost.t_s == pytest.approx(waits[9] + 3, abs=0.2)
    assert episode.ending == "link_lost"
    assert bench.commanded_nothing


def test_a_jump_through_a_wall_is_a_reset_and_no_collision(bench):
    task = route_task([(17, y / 2, 3) for y in range(-10, 20)])
    episode, result = bench.fly(task, bench.at_step(5, following(task), "jump", ned_m=(0, 7, 0)))
    assert texts(episode, "reset") == ["The position estimate jumped by 7.0 m."]
    assert (result.diagnosis.cause, result.diagnosis.layer) == ("safety_stop", "estimator")
    assert result.metrics["collision"] is False
    assert max(abs(state.position_m[1]) for state in bench.record.states) < 0.5


def test_a_lost_position_is_not_blamed_on_the_link_while_the_estimators_status_is_late(bench):
    task = route_task([(x / 2, 0, 3) for x in range(-40, 20)])
    policy = bench.at_step(2, following(task), "freeze", only=["ESTIMATOR_STATUS"])
    _, result = bench.fly(task, bench.at_step(3, policy, "gps", fix=(0, 0, 99.0, 99.0)))
    assert (result.diagnosis.cause, result.diagnosis.layer) == ("safety_stop", "estimator")
    assert "failsafe" in result.diagnosis.summary


def test_a_small_reset_is_marked_and_flown_through(bench):
    task = route_task([(0, 0, 3)] * 20)
    episode, _ = bench.fly(task, bench.at_step(5, following(task), "jump", ned_m=(0.6, 0, 0)))
    assert episode.ending in ("stop", "budget")
    assert episode.estimated.resets.sum() == 1


def test_a_draining_battery_ends_the_flight_and_the_operator_hears_why(bench):
    _, result = bench.fly(LONG, bench.at_step(2, following(LONG), "battery", percent=18))
    assert (result.diagnosis.cause, result.diagnosis.layer) == ("safety_stop", "vehicle")
    assert "battery is down" in " ".join(bench.operator.told)
    assert bench.operator.asked == ["arm", "land"]


def test_a_shallow_approach_does_not_wear_the_margin_away(bench):
    task = route_task([(18.9 + 0.008 * row, -8 + 0.2 * row, 3) for row in range(80)])
    episode, result = bench.fly(task)
    assert result.diagnosis.cause == "safety_stop"
    assert episode.flown.positions_m[:, 0].max() < WALL_X_M - 0.95


def test_a_step_that_was_cut_is_not_made_up_by_the_next(bench):
    episode, _ = bench.fly(
        LONG, playing([Velocity((100, 0, 0)), *[Velocity((0, 0, 0))] * 3, Stop()])
    )
    assert episode.flown.positions_m[-1, 0] == pytest.approx(-10, abs=0.3)


def test_a_backlog_of_telemetry_is_no_jump(bench):
    policy = following(LONG)
    act, held = policy.act, []

    def stall_the_downlink(observation):
        wire = bench.autopilot.wire
        if observation.step == 10 and not held:
            until_s, write = bench.autopilot.now_s + 0.7, wire.write

            def buffered(frames):
                held.append(frames)
                for _ in range(12 * (bench.autopilot.now_s > until_s)):
                    write(held.pop(0) if held else b"\0")

            wire.write = buffered
        return act(observation)

    policy.act = stall_the_downlink
    episode, result = bench.fly(LONG, policy)
    assert result.success
    assert texts(episode, "stale_telemetry")
    assert not texts(episode, "reset")


def test_a_reset_counter_that_follows_the_position_still_marks_it():
    def at(t_s, x_m, resets):
        return Telemetry(t_s, Pose.level([x_m, 0, 0], 0), np.zeros(3), True, resets=resets)

    lookout = TelemetryMonitor(SceneFromLocal(np.eye(3), np.zeros(3)), 0.3, at(0, 0, 0))
    reports = [at(0.05, 0.9, 0), at(0.1, 0.9, 1), at(0.15, 0.9, 1)]
    assert [lookout.sample(one.heard_s, one, None).reset for one in reports] == [False, True, False]
