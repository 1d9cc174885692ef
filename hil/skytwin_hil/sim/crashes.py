"""Telling a crash from a take-off or a landing, which touch the ground too."""

import math
from dataclasses import replace

import numpy as np

from skytwin_core.geometry.transforms import matrix_from_wxyz
from skytwin_core.utils.arrays import Floats
from skytwin_hil.flight.collision import ContactDetector
from skytwin_hil.vehicles.types import VehicleState
from skytwin_replay.analysis.collisions.ground import HARDEST_LANDING_M_S, WALL_NORMAL_Z
from skytwin_replay.episode.episode import Event
from skytwin_scene.mesh.collision import Mesh

_TIPPED_DEG = 60.0
_CLEAR_M = 0.1


class CrashDetector:
    """Finds a touch of a wall or a ceiling, a hard or fast touch of the ground, or a tip-over."""

    def __init__(self, mesh: Mesh | None, body_radius_m: float) -> None:
        self._mesh, self._radius_m = mesh, body_radius_m
        self._contacts = ContactDetector(mesh, body_radius_m) if mesh else None
        self._before: VehicleState | None = None
        self._speed_m_s, self._is_low = 0.0, True

    def checked(self, sample: VehicleState, speed_m_s: float, touching: bool) -> VehicleState:
        """Return the sample, with a `contact` event if it has crashed."""
        before, self._before = self._before or sample, sample
        # The sample that touches has slowed already.
        is_fast, self._speed_m_s = self._speed_m_s > HARDEST_LANDING_M_S, speed_m_s
        if self._contacts and not self._is_low:
            (swept,) = self._contacts.until_contact(before, [sample])
            self._is_low = swept is not sample
            if self._is_low and (is_fast or self._is_by_wall(swept.actual.position_m)):
                return replace(swept, events=(*_until(sample, swept.t_s), *swept.events))
        elif self._contacts and self._mesh:
            here_m = sample.actual.position_m
            gap_m = float(self._mesh.clearance_m(here_m[None])[0])
            self._is_low = gap_m < self._radius_m + _CLEAR_M
            raised_m = here_m + np.array([0, 0, max(self._radius_m + _CLEAR_M - gap_m, 0)])
            if self._is_low and (self._is_by_wall(here_m) or self._is_by_wall(raised_m)):
                return _crashed(sample, "It touched a wall.")
        if touching and is_fast:
            return _crashed(sample, "It struck the ground.")
        upright = matrix_from_wxyz(sample.actual.wxyz)[2, 2]
        if touching and upright < math.cos(math.radians(_TIPPED_DEG)):
            return _crashed(sample, "It tipped over.")
        return sample

    def _is_by_wall(self, position_m: Floats) -> bool:
        """Return whether the nearest surface is within the body's reach, and is no floor."""
        assert self._mesh
        (gap_m,), _, (point_m,) = self._mesh.closest(position_m[None])
        is_floor = position_m[2] - point_m[2] >= WALL_NORMAL_Z * gap_m
        return bool(gap_m <= self._radius_m + 1e-3 and not is_floor)


def _until(sample: VehicleState, t_s: float) -> list[Event]:
    return [replace(event, t_s=min(event.t_s, t_s)) for event in sample.events]


def _crashed(sample: VehicleState, text: str) -> VehicleState:
    return sample.with_events([*sample.events, Event(sample.t_s, "contact", text)])
