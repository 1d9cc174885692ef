"""Turning a policy's steps into setpoints that an aircraft can follow, whatever flies them.

`settle` leads the vehicle to each target and waits for it there. `stream` never waits: it flies
through the targets, averaged over a trailing window, with feed-forward.
"""

import math
from collections import deque
from collections.abc import Callable
from typing import Annotated, Literal, NamedTuple

import numpy as np
from pydantic import Field

from skytwin_core.geometry.transforms import Pose, wrap
from skytwin_core.utils.arrays import Floats, Vec3, vec3
from skytwin_hil.vehicles.airframe import GRAVITY_M_S2, Limits, Settings
from skytwin_hil.vehicles.types import Setpoint, VehicleState
from skytwin_replay.episode.config import MOST_LATENCY_S
from skytwin_replay.episode.episode import Event

TICK_S = 0.05
LEAD_TICKS = 2
"""While streaming, the policy is asked for its next step this many ticks before a step ends."""

_MARGIN = 0.9
"""The share of a limit that a plan uses. The rest is for the controller's corrections."""
_LIFT_KEPT = 0.7
"""The share of its weight that it carries while starting down. Braking needs that lift."""
_AT_REST_M = 0.1
_AT_REST_M_S = 0.1
_NEAR_S = 2.0
"""A noisy estimate may never be still, so this long near the target counts as rest."""

_Seconds = Annotated[float, Field(ge=TICK_S, le=3600)]


class PacingSettings(Settings):
    """How a vehicle moves from one target to the next."""

    pacing: Literal["settle", "stream"] = "settle"
    """A flight sets this from its interface, unless the user has set it."""
    settle_m: Annotated[float, Field(gt=0)] = 0.3
    settle_deg: Annotated[float, Field(gt=0)] = 3.0
    patience_s: _Seconds = 10.0
    """How long to wait at a target before going on without having reached it."""
    longest_step_s: _Seconds = 60.0
    """How long to travel towards one target."""
    smoothing_s: Annotated[float, Field(ge=0.2, le=10)] = 1.0


class AnswerLimit(Settings):
    """The part of `[safety]` that a simulated vehicle has too."""

    late_s: Annotated[float, Field(ge=0.1, le=MOST_LATENCY_S)] = 2.0
    """The time from an observation after which its answer is dropped."""


class TrajectorySetpoint(NamedTuple):
    """One setpoint for a controller. The rates are feed-forward, and zero under `settle`."""

    position_m: Vec3
    yaw_rad: float
    velocity_m_s: Vec3 = (0.0, 0.0, 0.0)
    acceleration_m_s2: Vec3 = (0.0, 0.0, 0.0)
    yaw_rate_rad_s: float = 0.0

    @property
    def pose(self) -> Pose:
        return Pose.level(np.array(self.position_m), self.yaw_rad)


Fly = Callable[[TrajectorySetpoint, float], VehicleState]
"""A function that follows a setpoint for so many seconds, about `TICK_S`, and reports."""


class SetpointGenerator:
    """Flies to each target, a tick at a time. It stops at once if a sample ends the flight."""

    def __init__(self, settings: PacingSettings, limits: Limits, start: Pose, fly: Fly) -> None:
        self._settings, self._limits, self._fly = settings, limits, fly
        self._streams = settings.pacing == "stream"
        self._lead = _MovingTarget(start, settings.smoothing_s)
        self._target = start
        self.left_s = math.inf
        """While streaming a step, how much of it remains after the tick under way."""

    @property
    def lead(self) -> Pose:
        """The pose from which the next step starts."""
        return self._lead.bare().pose

    def follow(self, setpoint: Setpoint) -> list[VehicleState]:
        """Fly one step, and return a sample for each tick."""
        pose = self._target = setpoint.pose
        if setpoint.feed_forward:
            self.stop_at(pose)
            given = TrajectorySetpoint(vec3(pose.position_m), pose.yaw_rad, *setpoint.feed_forward)
            return [self._fly(given, setpoint.duration_s)]
        leg = self._lead.leg_to(setpoint.pose)
        needed_s = max(setpoint.duration_s, self._least_time_s(leg))
        travel_s = min(needed_s, self._settings.longest_step_s)
        ticks = max(round(travel_s / TICK_S), 1)
        self._lead.steer(leg / needed_s)
        samples = []
        for left in reversed(range(ticks)):
            self.left_s = left * travel_s / ticks if self._streams else math.inf
            samples.append(self._tick(travel_s / ticks))
            if samples[-1].ends:
                return samples
        if travel_s < needed_s:
            return self._given_up(samples)
        return samples if self._streams else self._wait(samples, self._is_near)

    def come_to_rest(self) -> list[VehicleState]:
        """Wait until the vehicle is still at its target, or has been near it for long enough."""
        near_s = 0.0

        def is_done(sample: VehicleState) -> bool:
            nonlocal near_s
            if sample.estimated is not None and self._is_near(sample):
                near_s += TICK_S
            return self._is_at_rest(sample) or near_s >= _NEAR_S

        return self._wait(self.pause(), is_done)

    def arrive(self) -> list[VehicleState]:
        """Wait until the vehicle is near its target."""
        return self._wait(self.pause(), self._is_near)

    def stop_at(self, pose: Pose) -> None:
        """Drop what is left of the last step, and hold this position from now on."""
        self._target = Pose.level(pose.position_m, pose.yaw_rad)
        self._lead = _MovingTarget(self._target, self._settings.smoothing_s)

    def pause(self) -> list[VehicleState]:
        """Fly one tick with no new target."""
        self._lead.steer(np.zeros(4))
        return [self._tick(TICK_S)]

    def _wait(
        self, samples: list[VehicleState], done: Callable[[VehicleState], bool]
    ) -> list[VehicleState]:
        self._lead.steer(np.zeros(4))
        for _ in range(round(self._settings.patience_s / TICK_S)):
            if done(samples[-1]) or samples[-1].ends:
                return samples
            samples.append(self._tick(TICK_S))
        # In gusts it may never be at rest, which is no failure to arrive.
        return samples if any(map(self._is_near, samples)) else self._given_up(samples)

    def _tick(self, duration_s: float) -> VehicleState:
        self._lead.move(duration_s)
        return self._fly(self._lead.smoothed() if self._streams else self._lead.bare(), duration_s)

    def _least_time_s(self, leg: Floats) -> float:
        """Return the shortest time for a leg. All axes slow together, so it stays straight."""
        limits = self._limits
        x, y, z, turn_rad = leg.tolist()
        # No faster than it can start or stop within the smoothing window, both ways at once.
        fall_m_s = GRAVITY_M_S2 * self._settings.smoothing_s
        level_m_s = _LIFT_KEPT * fall_m_s * math.tan(math.radians(limits.tilt_deg))
        vertical_m_s = limits.climb_m_s if z > 0 else limits.descent_m_s
        return max(
            math.hypot(x, y) / min(_MARGIN * limits.speed_m_s, level_m_s),
            abs(z) / min(_MARGIN * vertical_m_s, (1 - _LIFT_KEPT) * fall_m_s),
            math.degrees(abs(turn_rad)) / (_MARGIN * limits.yaw_rate_deg_s),
        )

    def _distance_m(self, sample: VehicleState) -> float:
        return math.dist(sample.observed.position_m, self._target.position_m)

    def _turn_deg(self, sample: VehicleState) -> float:
        return math.degrees(abs(wrap(sample.observed.yaw_rad - self._target.yaw_rad)))

    def _is_near(self, sample: VehicleState) -> bool:
        return (
            self._distance_m(sample) <= self._settings.settle_m
            and self._turn_deg(sample) <= self._settings.settle_deg
        )

    def _is_at_rest(self, sample: VehicleState) -> bool:
        still = math.hypot(*sample.velocity_m_s) <= _AT_REST_M_S
        return still and self._distance_m(sample) <= _AT_REST_M and self._is_near(sample)

    def _given_up(self, samples: list[VehicleState]) -> list[VehicleState]:
        last = samples[-1]
        text = (
            f"Went on without reaching the target, {self._distance_m(last):.1f} m and "
            f"{self._turn_deg(last):.0f}° from it."
        )
        event = Event(last.t_s, "target_not_reached", text)
        return [*samples[:-1], last.with_events([*last.events, event])]


class _MovingTarget:
    """A point of (x, y, z, yaw) that moves in straight legs, and its exact trailing average."""

    def __init__(self, start: Pose, window_s: float) -> None:
        self._point: Floats = np.append(start.position_m, start.yaw_rad)
        self._rate: Floats = np.zeros(4)
        self._window_s, self._t_s = window_s, 0.0
        self._rate_changes: deque[tuple[float, Floats]] = deque()
        """Each change of rate that is still in the window, after the time at which it leaves."""

    def leg_to(self, pose: Pose) -> Floats:
        return np.append(pose.position_m - self._point[:3], wrap(pose.yaw_rad - self._point[3]))

    def steer(self, rate: Floats) -> None:
        self._rate_changes.append((self._t_s + self._window_s, rate - self._rate))
        self._rate = rate

    def move(self, duration_s: float) -> None:
        self._t_s += duration_s
        self._point = self._point + self._rate * duration_s
        while self._rate_changes and self._rate_changes[0][0] < self._t_s - 1e-9:
            self._rate_changes.popleft()

    def bare(self) -> TrajectorySetpoint:
        return TrajectorySetpoint(vec3(self._point[:3]), wrap(float(self._point[3])))

    def smoothed(self) -> TrajectorySetpoint:
        """Return the point's average over the window, with its rates.

        On a straight leg the average trails by half a window. Each change of rate adds a parabola.
        """
        left_s = np.array([leaves_s - self._t_s for leaves_s, _ in self._rate_changes])
        ramps = (
            np.array([change for _, change in self._rate_changes]).reshape(-1, 4) / self._window_s
        )
        point = self._point - self._rate * self._window_s / 2 + left_s**2 / 2 @ ramps
        rate = self._rate - left_s @ ramps
        yaw_rad, acceleration = wrap(float(point[3])), ramps.sum(axis=0)
        return TrajectorySetpoint(
            vec3(point[:3]), yaw_rad, vec3(rate[:3]), vec3(acceleration[:3]), float(rate[3])
        )
