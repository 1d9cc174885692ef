"""A simulated vehicle that trails its setpoints, with a first-order lag."""

import math
from collections.abc import Sequence

from pydantic import Field

from skytwin.plugins import (
    Pose,
    Setpoint,
    Settings,
    Vehicle,
    VehicleContext,
    VehicleKind,
    VehicleState,
)


class LaggingSettings(Settings):
    """The keys that a vehicle file may have beside `kind = "lagging"`."""

    lag_s: float = Field(default=0.1, gt=0, le=10)
    """The time in which it covers 63 % of the way to a new setpoint."""


class Lagging(Vehicle):
    """Its position lags behind the setpoint. Its heading follows at once."""

    def __init__(self, settings: LaggingSettings, context: VehicleContext) -> None:
        self._lag_s = settings.lag_s

    def start(self, pose: Pose, t_s: float) -> Sequence[VehicleState]:
        self._state, self._target = VehicleState(t_s, pose, sent=pose), pose
        return [self._state]

    def follow(self, setpoint: Setpoint) -> Sequence[VehicleState]:
        self._target = target = setpoint.pose
        behind_m = target.position_m - self._state.actual.position_m
        behind_m *= math.exp(-setpoint.duration_s / self._lag_s)
        self._state = VehicleState(
            t_s=self._state.t_s + setpoint.duration_s,
            true=Pose(target.position_m - behind_m, target.wxyz),
            velocity_m_s=behind_m / self._lag_s,
            sent=target,
        )
        return [self._state]

    def come_to_rest(self) -> Sequence[VehicleState]:
        return self.follow(Setpoint(self._target, duration_s=5 * self._lag_s))


LAGGING = VehicleKind(real=False, make=Lagging, settings=LaggingSettings)
