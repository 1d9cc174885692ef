"""Pacing, with stand-ins for the aircraft: one that is always on its setpoint, and one stuck."""

import numpy as np
import pytest

from skytwin_core.geometry.transforms import Pose
from skytwin_hil.vehicles.airframe import load_airframe
from skytwin_hil.vehicles.setpoint_generator import PacingSettings, SetpointGenerator
from skytwin_hil.vehicles.types import Setpoint, VehicleState
from skytwin_replay.episode.episode import Event

LIMITS = load_airframe("iris").limits
START = Pose.level(np.zeros(3), 0.0)


class Aircraft:
    def __init__(self, stuck=False, ends_at_s=np.inf, **settings):
        self.stuck, self.ends_at_s, self.t_s, self.given = stuck, ends_at_s, 0.0, []
        self.generator = SetpointGenerator(PacingSettings(**settings), LIMITS, START, self.fly)

    def fly(self, setpoint, duration_s):
        self.t_s += duration_s
        self.given.append((self.t_s, setpoint))
        events = (Event(self.t_s, "link_lost"),) * (self.t_s >= self.ends_at_s)
        pose = START if self.stuck else setpoint.pose
        return VehicleState(
            self.t_s, pose, velocity_m_s=np.array(setpoint.velocity_m_s), events=events
        )

    def go(self, x, y, z, yaw=0.0, duration_s=0.2):
        return self.generator.follow(Setpoint(Pose.level(np.array([x, y, z]), yaw), duration_s))

    def column(self, name):
        return np.array([getattr(setpoint, name) for _, setpoint in self.given])


def test_a_stream_is_the_trailing_average_of_its_targets_with_matching_feed_forward():
    rng = np.random.default_rng(0)
    targets = np.cumsum(rng.uniform(-0.25, 0.25, (20, 3)) * [3, 3, 1], axis=0)
    aircraft = Aircraft(pacing="stream")
    for target in targets:
        assert len(aircraft.go(*target)) == 4
    aircraft.generator.come_to_rest()

    t_s = np.array([t for t, _ in aircraft.given])
    window_s = t_s[:, None] - np.linspace(0.0005, 0.9995, 1000)
    knots = np.vstack([np.zeros(3), targets])
    averages = [np.interp(window_s, np.arange(21) * 0.2, axis).mean(axis=1) for axis in knots.T]
    positions, velocities = aircraft.column("position_m"), aircraft.column("velocity_m_s")
    np.testing.assert_allclose(positions, np.transpose(averages), atol=1e-6)
    mean_velocities = (velocities[1:] + velocities[:-1]) / 2
    np.testing.assert_allclose(np.diff(positions, axis=0) / 0.05, mean_velocities, atol=1e-9)
    accelerations = aircraft.column("acceleration_m_s2")
    np.testing.assert_allclose(np.diff(velocities, axis=0) / 0.05, accelerations[1:], atol=1e-9)


@pytest.mark.parametrize(("rise", "limit"), [(1, 2.7), (-1, 1.35)])
def test_a_stream_slows_for_the_vertical_limits_and_keeps_its_line(rise, limit):
    aircraft = Aircraft(pacing="stream")
    for step in range(1, 21):
        aircraft.go(step * 0.5, 0, step * rise)
    assert np.abs(aircraft.column("velocity_m_s")[:, 2]).max() == pytest.approx(limit)
    x, _, z = aircraft.column("position_m").T
    np.testing.assert_allclose(z, 2 * rise * x, atol=1e-9)


def test_it_turns_the_short_way_through_a_half_turn():
    aircraft = Aircraft(pacing="stream")
    for yaw in (3.0, -3.0):
        aircraft.go(0, 0, 0, yaw)
    assert aircraft.generator.come_to_rest()[-1].actual.yaw_rad == pytest.approx(-3.0, abs=0.06)
    rates = aircraft.column("yaw_rate_rad_s")
    assert rates.min() >= -1e-9
    assert rates.max() <= np.radians(200)


def test_settling_sends_no_feed_forward_and_takes_at_least_the_steps_time():
    aircraft = Aircraft()
    end = aircraft.go(1, 0, 0, duration_s=0.73)[-1]
    assert end.t_s == pytest.approx(0.73)
    assert end.actual.position_m == pytest.approx([1, 0, 0])
    assert not aircraft.column("velocity_m_s").any()


def test_settling_gives_up_on_a_target_that_is_never_reached_and_says_so():
    end = Aircraft(stuck=True, patience_s=4).go(1, 0, 0)[-1]
    assert end.t_s == pytest.approx(4.2)
    assert [event.kind for event in end.events] == ["target_not_reached"]
    assert "1.0 m" in end.events[0].text


def test_being_blown_about_after_arriving_is_not_reported_as_a_miss():
    offsets = iter(np.linspace(0.2, 0.5, 201))

    def drifting(setpoint, duration_s):
        return VehicleState(0.0, Pose.level(np.array([next(offsets), 0, 0]), 0.0))

    samples = SetpointGenerator(PacingSettings(), LIMITS, START, drifting).come_to_rest()
    assert samples[-1].actual.position_m[0] == 0.5
    assert not samples[-1].events


@pytest.mark.parametrize("pacing", ["settle", "stream"])
def test_an_absurdly_far_target_takes_a_bounded_time(pacing):
    aircraft = Aircraft(pacing=pacing)
    end = aircraft.go(1e7, 0, 0)[-1]
    assert end.t_s == pytest.approx(60)
    assert end.events[0].kind == "target_not_reached"
    assert aircraft.generator.come_to_rest()[-1].t_s < 71


@pytest.mark.parametrize("ends_at_s", [0.09, 0.99], ids=["travelling", "waiting"])
def test_nothing_more_is_sent_after_an_ending(ends_at_s):
    aircraft = Aircraft(stuck=True, ends_at_s=ends_at_s)
    aircraft.go(1, 0, 0)
    assert aircraft.t_s == pytest.approx(ends_at_s + 0.01)
