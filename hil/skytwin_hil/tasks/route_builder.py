"""Routes by HUGE-Bench's rules: a pose every metre, and every 5° of a turn on the spot."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from skytwin_core.geometry.polyline import resample
from skytwin_core.geometry.transforms import Pose, wrap
from skytwin_core.utils.arrays import Floats
from skytwin_replay.episode.task import Route, Stage
from skytwin_replay.episode.task_kinds import TaskKind

STEP_M = 1.0
TURN_STEP_RAD = math.radians(5)
_HAIR_RAD = 1e-7


class RouteBuilder:
    """Builds a route move by move. The starting pose gets no row, unless `stay` is called."""

    def __init__(self, kind: TaskKind, position_m: Floats, yaw_rad: float) -> None:
        self.position_m = position_m
        self.yaw_rad = yaw_rad
        self._kind = kind
        self._rows: list[tuple[Floats, float]] = []
        self._stages: list[Stage] = []

    @property
    def pose(self) -> Pose:
        return Pose.level(self.position_m, self.yaw_rad)

    @contextmanager
    def stage(self, id: int, text: str) -> Iterator[None]:
        """Make the rows that are added in the block one stage."""
        first = len(self._rows)
        yield
        self._stages.append(Stage.of(self._kind, id, first, len(self._rows) - 1, text))

    def stay(self) -> None:
        """Add a row at the current pose."""
        self.step_to(self.position_m)

    def step_to(self, point_m: Floats) -> None:
        """Add one row at a point, without turning."""
        self._add(point_m, self.yaw_rad)

    def turn_to(self, yaw_rad: float) -> None:
        """Turn on the spot by the shorter way, in equal steps."""
        # The benchmark leaves a right angle's 17 or 18 steps, and a half turn's side, to rounding.
        # The hair settles both, so that they do not depend on where the scene's origin is.
        turn_rad = wrap(yaw_rad - self.yaw_rad + _HAIR_RAD) - _HAIR_RAD
        steps = max(1, math.floor((abs(turn_rad) - _HAIR_RAD) / TURN_STEP_RAD))
        for each_rad in self.yaw_rad + np.linspace(0, turn_rad, steps + 1)[1:]:
            self._add(self.position_m, each_rad)

    def face(self, point_m: Floats) -> None:
        """Turn on the spot towards a point."""
        self.turn_to(float(yaws_of(point_m - self.position_m)))

    def fly_to(self, end_m: Floats) -> None:
        """Fly in a straight line, without turning."""
        for point_m in resample(np.stack([self.position_m, end_m]), STEP_M)[1:-1]:
            self.step_to(point_m)
        self.step_to(end_m)

    def follow(self, points_m: Floats, yaws_rad: Floats) -> None:
        """Add a row for each point and yaw."""
        for point_m, yaw_rad in zip(points_m, yaws_rad, strict=True):
            self._add(point_m, yaw_rad)

    def route(self) -> Route:
        positions_m, yaws_rad = zip(*self._rows, strict=True)
        return Route(np.array(positions_m), wrap(np.array(yaws_rad)), tuple(self._stages))

    def _add(self, position_m: Floats, yaw_rad: float) -> None:
        self.position_m, self.yaw_rad = position_m, float(yaw_rad)
        self._rows.append((position_m, self.yaw_rad))


def yaws_of(directions: Floats) -> Floats:
    """Return the yaw of each direction, in radians."""
    return np.asarray(np.arctan2(directions[..., 1], directions[..., 0]))
