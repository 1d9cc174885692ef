"""Checking what a plugin's simulated vehicle reports, before the flight relies on it."""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from skytwin_core.geometry.transforms import Pose
from skytwin_hil.vehicles.base import Vehicle
from skytwin_hil.vehicles.types import Setpoint, VehicleState
from skytwin_replay.episode.episode import Event


class CheckedVehicle(Vehicle):
    """Passes every call on, and raises a ValueError for states that no flight could use."""

    def __init__(self, vehicle: Vehicle) -> None:
        if Vehicle not in type(vehicle).__mro__:
            raise TypeError("`make` must return an instance of skytwin.plugins.Vehicle")
        self._vehicle, self._t_s = vehicle, -math.inf
        self.teleports, self.facts = vehicle.teleports, {}
        self.failsafe_pause_s = float(vehicle.failsafe_pause_s)

    def start(self, pose: Pose, t_s: float) -> Sequence[VehicleState]:
        states = self._checked("start", self._vehicle.start(pose, t_s), least=1)
        self.facts = getattr(self._vehicle, "facts", {})
        return states

    def follow(self, setpoint: Setpoint) -> Sequence[VehicleState]:
        return self._checked("follow", self._vehicle.follow(setpoint), least=1)

    def idle(self, target: Pose) -> Sequence[VehicleState]:
        return self._checked("idle", self._vehicle.idle(target))

    def come_to_rest(self) -> Sequence[VehicleState]:
        return self._checked("come_to_rest", self._vehicle.come_to_rest())

    def allowed(self, target: Pose) -> Pose:
        return self._vehicle.allowed(target)

    def meanwhile(self) -> Sequence[VehicleState]:
        return self._checked("meanwhile", self._vehicle.meanwhile())

    def halt(self) -> None:
        self._vehicle.halt()

    def wind_down(self, ending: Event) -> Sequence[VehicleState]:
        return self._checked("wind_down", self._vehicle.wind_down(ending))

    def close(self, episode: Path | None = None) -> None:
        self._vehicle.close(episode)

    def _checked(self, method: str, returned: Any, least: int = 0) -> list[VehicleState]:
        states = list(returned) if isinstance(returned, Iterable) else [returned]
        if len(states) < least or not all(isinstance(state, VehicleState) for state in states):
            raise ValueError(f"`{method}` must return a list of {least} or more VehicleState")
        for state in states:
            pose = state.actual
            if not np.isfinite([state.t_s, *pose.position_m, *pose.wxyz]).all():
                raise ValueError(f"`{method}` returned a time or a pose that is not finite")
            if state.t_s <= self._t_s:
                raise ValueError(f"`{method}` returned a state that is no later than the last")
            self._t_s = state.t_s
        return states
