"""The rules for real aircraft, on the stand-in autopilot and a simulated clock."""

import math
from types import SimpleNamespace

import numpy as np
import pytest

from skytwin import SkyTwinError, Stop, Velocity, Waypoint
from skytwin_hil import dry_run
from skytwin_hil.piloting.aircraft import Telemetry
from skytwin_hil.piloting.lookout import Lookout
from skytwin_hil.px4.control import Control
from skytwin_scene.earth import Tie
from skytwin_scene.frames import Pose
from tests.autopilot import BAD_FIX, Cue
from tests.hil.aircraft import (
    FENCE,
    SITE,
    Obliging,
    by_the_wall_task,
    corner_task,
    following,
    texts,
)
from tests.hil.px4.bench import Bench
from tests.hil.yard import WALL_X_M, Scripted, playing, route_task

ARM, SET_MODE, REQUESTS = 400, 176, {401, 511, 512}
LONG = route_task([(x, 0, 3) for x in range(-20, 10)])


@pytest.fixture
def bench(yard, tmp_path, monkeypatch):
    return Bench(yard, tmp_path, monkeypatch)


def place_of(position_m):
    return SITE.geodetic(np.array(position_m, dtype=float))


def commanded_nothing(bench):
    numbers = {arrival.message.command for arrival in bench.record.commands()}
    changes = bench.record.received("PARAM_SET", "SET_GPS_GLOBAL_ORIGIN", "SYSTEM_TIME")
    return numbers <= REQUESTS and not bench.setpoints and not changes


def test_a_flight_passes_and_ends_in_a_hold_with_nothing_changed(bench):
    episode, result = bench.fly()
    assert result.success
    assert result.metrics["avg_tcr"] == 1
    assert bench.record.modes == ["hold", "offboard", "hold"]
    assert texts(episode, "mode") == ["Hold", "Offboard", "Hold"]
    assert bench.record.states[-1].airborne
    assert bench.operator.asked == ["arm", "land"]
    assert not bench.record.received("PARAM_SET", "SET_GPS_GLOBAL_ORIGIN", "SYSTEM_TIME")
    assert episode.true is None
    assert episode.estimated.positions_m[0, 2] < 1 < episode.flown.positions_m[:, 2].min()
    assert episode.settings["deterministic"] is False


def test_it_lands_only_when_asked_to(bench):
    episode, result = bench.fly(operator=Obliging("arm", "land"))
    assert not bench.record.states[-1].airborne
    assert texts(episode, "mode")[-1] == "Land"
    assert episode.estimated.positions_m[-1, 2] < 0.5
    assert result.success


def test_the_wire_is_north_east_down_with_yaw_from_north(bench):
    actions = [Waypoint((1, 2, 3), 0.0), Waypoint((1, 2, 3), math.pi / 2), Stop()]
    task = route_task([(1, 2, 3)] * 4, 0.0)
    bench.fly(task, playing(actions), vehicle={"twin_point_m": (0, 0, 0), "pacing": "settle"})
    there = [one.message for one in bench.setpoints if one.message.type_mask == 2552]
    there = [m for m in there if (m.x, m.y, m.z) == pytest.approx((2, 1, -3), abs=1e-3)]
    assert {message.coordinate_frame for message in there} == {1}
    assert there[0].yaw == pytest.approx(math.pi / 2)
    assert there[-1].yaw == pytest.approx(0, abs=1e-6)


def test_feed_forward_is_north_east_down_too(bench):
    bench.fly(LONG, playing([Velocity((2, 0, 0.5), 0.5)] * 10 + [Stop()]))
    fastest = max((one.message for one in bench.setpoints), key=lambda message: message.vy)
    assert fastest.type_mask == 0
    rates = fastest.vx, fastest.vy, fastest.vz, fastest.yaw_rate
    assert rates == pytest.approx((0, 2, -0.5, -0.5), abs=1e-3)


def test_a_virtual_twin_can_be_turned_to_the_aircrafts_nose(bench):
    vehicle = {"twin_point_m": (0, 0, 0), "twin_yaw_deg": 0}
    _, result = bench.fly(vehicle=vehicle, heading_deg=180, stands_at_m=(30, -12, 1))
    assert result.success
    assert bench.record.states[-1].position_m == pytest.approx((-4, 4, -3), abs=0.3)


def test_on_site_gps_places_it_and_the_mesh_fixes_its_height(bench):
    options = {"place": place_of((-20, -15, 3)), "stands_at_m": (5, 5, -1)}
    episode, result = bench.fly(vehicle={"placement": "site"}, **options)
    assert result.success
    assert episode.estimated.positions_m[0] == pytest.approx((-20, -15, 0.2), abs=0.1)
    # Grid north is 1.1° from true north here, which is half a metre over this distance.
    north_m, east_m, _ = bench.record.states[-1].position_m
    assert math.degrees(math.atan2(east_m, north_m) - math.atan2(24, 19)) == pytest.approx(
        -1.1, abs=0.4
    )


def test_on_site_the_transit_goes_over_a_wall(bench):
    episode, result = bench.fly(vehicle={"placement": "site"}, place=place_of((25, 0, 0)))
    assert result.success
    over = np.abs(episode.estimated.positions_m[:, 0] - WALL_X_M - 0.5) < 1
    assert episode.estimated.positions_m[over, 2].min() > 12.9


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"battery_percent": 20}, "battery is at 20%"),
        ({"fix": BAD_FIX}, "GPS fix is bad|sends no"),
        ({"fix": (3, 12, 6.0)}, "GPS fix is bad|sends no"),
        ({"parameters": {"COM_OBL_RC_ACT": 0}}, "COM_OBL_RC_ACT, is 0"),
        ({"parameters": {"COM_OF_LOSS_T": 30.0}}, "fly on for 30 s"),
        ({"autopilot_type": 3}, "is ArduPilot"),
        ({"vehicle": {"fence": None}}, "needs a geofence"),
        ({"vehicle": {"fence": FENCE | {"radius_m": 4}}}, r"route goes 2\.2 m beyond the fence"),
        ({"vehicle": {"fence": FENCE | {"floor_m": 5}}}, "route goes .* below the fence's floor"),
        ({"task": corner_task(z_m=30)}, "transit goes .* above the fence's ceiling"),
        ({"vehicle": {"placement": "site"}}, "not at the scanned place"),
        (
            {"vehicle": {"placement": "site"}, "place": place_of((0, 5, 30))},
            "29.8 m above the mesh",
        ),
        ({"operator": Obliging()}, "did not confirm"),
    ],
)
def test_it_is_not_armed(bench, settings, words):
    with pytest.raises(SkyTwinError, match=words):
        bench.fly(**settings)
    assert commanded_nothing(bench)
    assert not bench.path.exists()


@pytest.mark.parametrize(
    ("mishap", "arguments", "words"),
    [("battery", {"percent": 10}, "battery"), ("carry", {"ned_m": (5, 0, 0)}, "has moved")],
)
def test_it_is_checked_again_after_the_confirmation(bench, mishap, arguments, words):
    def meanwhile():
        bench.autopilot.do(mishap, **arguments)
        bench.autopilot.advance(2, lambda: None)

    with pytest.raises(SkyTwinError, match=words):
        bench.fly(operator=Obliging("arm", before_arming=meanwhile))
    assert commanded_nothing(bench)


def test_the_real_height_and_extent_are_shown_before_the_confirmation(bench):
    with pytest.raises(SkyTwinError):
        bench.fly(corner_task(z_m=60), operator=Obliging(), vehicle={"twin_point_m": (-3, 0, 55)})
    (shown,) = bench.operator.told
    assert "Route      5.0 to 5.0 m up, within 8.1 m (+3 to +7 m east, +0 to +4 m north)" in shown
    assert "Transit    0.0 to 5.0 m up, within 3.0 m" in shown
    assert "Link lost  it flies on for 1 s, and then enters Hold" in shown
    assert "NOTHING about real obstacles" in shown


def test_a_policy_that_cannot_start_fails_on_the_ground(bench):
    policy = Scripted(None)
    policy.start = lambda observation, flight: 1 / 0
    with pytest.raises(SkyTwinError, match="ZeroDivisionError"):
        bench.fly(policy=policy)
    assert not bench.record.received()


def test_offboard_is_asked_for_after_a_second_of_setpoints(bench):
    assert bench.fly(offboard_needs_s=1.0)[1].success


def test_a_refusal_to_arm_is_quoted_and_offboard_is_left(bench):
    with pytest.raises(SkyTwinError, match=r"refused to arm: .*Compass 0 uncalibrated"):
        bench.fly(refuse_arming="Preflight Fail: Compass 0 uncalibrated, and a long tail of words")
    assert len(bench.record.commands(ARM)) == 1
    assert bench.record.modes[-1] == "hold"


def test_an_ack_of_a_refused_mode_is_not_believed(bench):
    with pytest.raises(SkyTwinError, match="refused to enter Offboard"):
        bench.fly(offboard_needs_s=1000)
    assert not bench.record.commands(ARM)


def test_another_device_is_not_taken_for_the_vehicle(bench):
    episode, result = bench.fly(foreign_heartbeat=True, noise=0.02)
    assert result.success
    assert {one.message.target_system for one in bench.setpoints} == {1}
    assert texts(episode, "mode") == ["Hold", "Offboard", "Hold"]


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
    land = Control.land
    monkeypatch.setattr(Control, "land", lambda control: land(control) or bench.do("freeze"))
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
    monkeypatch.setattr(dry_run, "time", SimpleNamespace(monotonic=lambda: 0, sleep=pass_time))
    episode, _ = bench.fly(operator=Obliging(dry_run=True), vehicle={"fence": None})
    (lost,) = (event for event in episode.events if event.kind == "link_lost")
    assert lost.t_s == pytest.approx(waits[9] + 3, abs=0.2)
    assert episode.ending == "link_lost"
    assert commanded_nothing(bench)


def test_a_jump_through_a_wall_is_a_reset_and_no_collision(bench):
    task = route_task([(17, y / 2, 3) for y in range(-10, 20)])
    episode, result = bench.fly(task, bench.at_step(5, following(task), "jump", ned_m=(0, 7, 0)))
    assert texts(episode, "reset") == ["The position estimate jumped by 7.0 m."]
    assert (result.diagnosis.cause, result.diagnosis.layer) == ("safety_stop", "estimator")
    assert result.metrics["collision"] is False
    assert max(abs(state.position_m[1]) for state in bench.record.states) < 0.5


def test_a_small_reset_is_marked_and_flown_through(bench):
    task = route_task([(0, 0, 3)] * 20)
    episode, _ = bench.fly(task, bench.at_step(5, following(task), "jump", ned_m=(0.6, 0, 0)))
    assert episode.ending in ("stop", "budget")
    assert episode.estimated.resets.sum() == 1


def test_height_that_drifts_before_the_confirmation_is_taken_out(bench):
    def drift():
        bench.autopilot.do("jump", ned_m=(0, 0, -1.2))

    bench.fly(operator=Obliging("arm", before_arming=drift), vehicle={"twin_point_m": (0, 0, 0)})
    assert bench.record.states[-1].position_m[2] == pytest.approx(-3, abs=0.1)


def test_it_is_not_armed_once_the_pilot_has_left_offboard(bench, monkeypatch):
    def taken_over(control):
        bench.autopilot.do("takeover")
        return True

    monkeypatch.setattr(Control, "is_ready", property(taken_over))
    with pytest.raises(SkyTwinError, match="in Position"):
        bench.fly()
    assert not bench.record.commands(ARM)
    assert bench.record.modes[-1] == "position"


def test_it_is_not_armed_once_the_flight_is_called_off(bench, monkeypatch):
    monkeypatch.setattr(Control, "is_ready", property(lambda _: bench.vehicle.halt() or True))
    with pytest.raises(SkyTwinError, match="called off"):
        bench.fly()
    assert not bench.record.commands(ARM)
    assert bench.record.modes[-1] == "hold"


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

    lookout = Lookout(Tie(np.eye(3), np.zeros(3)), 0.3, at(0, 0, 0))
    reports = [at(0.05, 0.9, 0), at(0.1, 0.9, 1), at(0.15, 0.9, 1)]
    assert [lookout.sample(one.heard_s, one, None).reset for one in reports] == [False, True, False]
