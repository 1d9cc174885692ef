"""Whether a real aircraft truly keeps to its fence and its speed, on the stand-in autopilot."""

import numpy as np
import pytest

from skytwin import Stop, Velocity, Waypoint
from skytwin_hil.vehicles.offboard.telemetry_monitor import ClockMonitor
from tests.hil.vehicles.aircraft import FENCE, following, texts
from tests.hil.vehicles.px4.bench import LONG, Stepped
from tests.support.scenes.yard import Scripted, playing, route_task

SMALL = {"fence": FENCE | {"radius_m": 12, "ceiling_m": 12}}


@pytest.mark.parametrize("short_m", [5.0, 3.0, 1.5])
@pytest.mark.parametrize(
    ("action", "axis", "sign", "limit_m"),
    [
        (Velocity((0, 3, 0)), 0, 1, 12),
        (Waypoint((0, 11.4, 3), 0), 0, 1, 12),
        (Velocity((0, 0, 2)), 2, -1, 12),
    ],
)
def test_wherever_its_setpoints_stop_it_stays_inside_the_fence(
    bench, monkeypatch, action, axis, sign, limit_m, short_m
):
    def step_or_die(stand_in, now_s):
        if sign * stand_in.autopilot.estimate.true_position_m[axis] > limit_m - short_m:
            stand_in._trouble._begin("deaf", np.inf)
        return step(stand_in, now_s)

    step = Stepped._step
    monkeypatch.setattr(Stepped, "_step", step_or_die)
    episode, _ = bench.fly(route_task([(0, 0, 3)] * 90), Scripted(lambda _: action), vehicle=SMALL)
    bench.autopilot.advance(6, lambda: None)
    assert episode.ending == "link_lost"
    assert max(sign * state.position_m[axis] for state in bench.record.states) < limit_m


def test_a_step_is_slowed_only_where_it_nears_the_fence(bench):
    actions = [Waypoint((0, 1.3, 3), 0), Waypoint((0, 11.2, 3), 0), Stop()]
    episode, _ = bench.fly(route_task([(0, 0, 3)] * 9), playing(actions), vehicle=SMALL)
    assert len(texts(episode, "limited")) == 1
    assert max(state.velocity_m_s[0] for state in bench.record.states) > 2.4
    assert episode.flown.positions_m[-1] == pytest.approx((0, 11.2, 3), abs=0.2)


@pytest.mark.parametrize(
    ("ned_m_s", "words"),
    [((0, 4.6, 0), "flew at 4"), ((0, 2.5, -3), "climbed at"), ((0, 2.5, 1.6), "sank at")],
)
def test_a_measured_speed_over_the_limit_ends_the_flight(bench, ned_m_s, words):
    task = route_task([(x, 0, 8) for x in range(-20, 10)])
    _, result = bench.fly(task, bench.at_step(5, following(task), "blow", ned_m_s=ned_m_s))
    assert (result.diagnosis.cause, result.diagnosis.layer) == ("safety_stop", "vehicle")
    assert words in result.diagnosis.summary


def test_a_clock_that_slows_in_flight_ends_it(bench):
    task = route_task([(x / 5, 0, 3) for x in range(-100, 0)])
    bench.do = lambda _: setattr(bench.autopilot.autopilot.options, "clock_pace", 0.6)
    _, result = bench.fly(task, bench.at_step(5, following(task), "slow down"))
    assert (result.diagnosis.cause, result.diagnosis.layer) == ("safety_stop", "vehicle")
    assert "Its clock has run at" in result.diagnosis.summary


def test_an_uneven_delay_or_one_stall_is_no_slow_clock():
    clock, random = ClockMonitor(), np.random.default_rng(0)
    for now_s in np.arange(0, 60, 0.05):
        clock.note(now_s, now_s - random.uniform(0, 0.8) - 1.2 * (now_s > 30))
        assert clock.complaint() is None


def test_a_text_that_fills_its_last_piece_is_kept(bench):
    said = "x" * 50
    episode, _ = bench.fly(LONG, bench.at_step(5, following(LONG), "say", text=said))
    assert said in texts(episode, "message")
