"""What a task asks, taken from its reference route: a way in, a main stage and a way out."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from skytwin_core.geometry.polyline import from_above, interpolate, norms_m, runs_of
from skytwin_core.utils.arrays import Floats, Ints
from skytwin_replay.analysis.task_reading.line_tracking import turns_of
from skytwin_replay.episode.mission import MISSION
from skytwin_replay.episode.task import Route, Stage
from skytwin_replay.episode.task_kinds import TaskKind, definition_of

Shape = Literal["landing", "traversal", "loop", "line"]
"""A loop is an orbit, a spiral or a building's lap. A line is a road, a sweep or any other way."""

_STEEP = math.sin(math.radians(15))
_CORNER = math.cos(math.radians(45))
_MOST_POINTS = 400


@dataclass(frozen=True, eq=False)
class TaskPlan:
    """What a task asks: the shape, place and size of its main stage within its route."""

    route: Route
    kind: TaskKind | None
    shape: Shape
    name: str
    """What to call the main stage in a sentence."""
    first: int
    last: int
    """The rows at which the main stage begins and ends. A landing's is its approach."""
    centre_m: complex
    """The target, as x + iy: the middle of a loop or a line, or the point where a route ends."""
    radius_m: float
    """A loop's or a line's root-mean-square distance from its middle, seen from above."""
    laps: float
    """How many times a loop goes round its centre, counter-clockwise. 0 for other shapes."""
    tolerance_m: float

    @property
    def has_goal(self) -> bool:
        """Whether the task asks only for an end point, by whatever way."""
        return self.shape in ("landing", "traversal")

    @property
    def outline(self) -> str | None:
        """The kind of outline that the task is about, if it is about one."""
        definition = definition_of(self.kind)
        return definition.outline if definition else None

    @property
    def has_legs(self) -> bool:
        """Whether each stage is a leg to a waypoint, so that none of them is the main one."""
        return self.kind == MISSION

    @property
    def is_sweep(self) -> bool:
        return self.kind == "mapping" and self.shape == "line"

    @property
    def length_m(self) -> float:
        """The length of the main stage."""
        return float(self.route.along_m[self.last] - self.route.along_m[self.first])

    @property
    def has_way_in(self) -> bool:
        return bool(self.route.along_m[self.first] > 1e-3)

    @property
    def has_way_out(self) -> bool:
        return bool(self.route.along_m[self.last] < self.route.length_m - 1e-3)

    @property
    def goes_home(self) -> bool:
        return math.dist(*self.route.positions_m[[0, -1]]) <= self.tolerance_m

    @property
    def positions_m(self) -> Floats:
        """The route's own rows of the main stage."""
        return self.route.positions_m[self.first : self.last + 1]

    def row_at(self, share: float) -> float:
        """Return the row at which a share of the main stage is done: for a loop, of its angle."""
        along_m = self.route.along_m[self.first : self.last + 1]
        shares = (along_m - along_m[0]) / self.length_m
        if self.shape == "loop":
            turns = turns_of(from_above(self.positions_m) - self.centre_m)
            shares = np.maximum.accumulate(turns / self.laps)
        return float(min(self.first + shares.searchsorted(share - 1e-9), self.last))

    @cached_property
    def line_m(self) -> Floats:
        """The main stage, as evenly spaced points."""
        rows = slice(self.first, self.last + 1)
        count = min(math.ceil(2 * self.length_m / self.tolerance_m), _MOST_POINTS) + 2
        along_m = self.route.along_m[rows]
        evenly_m = along_m[0] + np.arange(count) * (self.length_m / (count - 1))
        return interpolate(evenly_m, along_m, self.route.positions_m[rows])

    @cached_property
    def near_m(self) -> float:
        """How far to the side a flight may be, and still do the main stage's job."""
        if self.is_sweep:
            return 5 * self.tolerance_m  # Half the gap between two passes.
        size_m = 0.4 * self.radius_m if self.shape == "loop" else 0.08 * self.length_m
        return min(max(size_m, 4 / 3 * self.tolerance_m), 4 * self.tolerance_m)

    @property
    def corridor_m(self) -> float:
        """How far to the side a flight may be, and still be trying to fly the main stage."""
        return self.near_m * (1.0 if self.is_sweep else 1.5 if self.shape == "loop" else 2.5)

    @cached_property
    def stages(self) -> tuple[Stage, ...]:
        """The route's stages. Where those are not known, its way in, main stage and way out."""
        if self.route.stages:
            return self.route.stages
        way_in = [Stage(0, "way in", 0, self.first)] if self.has_way_in else []
        main = Stage(1, self.name, self.first + len(way_in), self.last, main=True)
        way_out = Stage(2, "way out", self.last + 1, len(self.route) - 1)
        return (*way_in, main, way_out) if self.has_way_out else (*way_in, main)


def plan_of(route: Route, kind: TaskKind | None, tolerance_m: float) -> TaskPlan:
    """Find the main stage by the route's stages, or else by its shape."""
    main = next((stage for stage in route.stages if stage.main), None)
    if main is not None:
        first, last = max(main.first - 1, 0), main.last
    elif kind == "traversal" or route.stages:  # A capped run may end before its main stage.
        first, last = 0, len(route) - 1
    else:
        first, last = _main_rows(route, tolerance_m)
    shape: Shape
    if kind in ("landing", "traversal") or _only_descends_after(route, first, last):
        shape = "traversal" if kind == "traversal" else "landing"
        centre_m, radius_m, laps = complex(*route.positions_m[-1, :2]), 0.0, 0.0
    else:
        centre_m, radius_m, laps = _loop_of(route.positions_m[first : last + 1])
        # Two passes, or a few waypoints, go round their middle too.
        laps = 0.0 if kind in ("mapping", MISSION) else laps
        shape = "loop" if laps else "line"
    names = {"landing": "approach", "traversal": "path", "loop": "lap", "line": "route"}
    name = main.name if main and main.name != "orbit" else names[shape]
    return TaskPlan(route, kind, shape, name, first, last, centre_m, radius_m, laps, tolerance_m)


def _only_descends_after(route: Route, first: int, last: int) -> bool:
    """Whether the main stage is the first leg, and all that follows it is a descent."""
    end_m, final_m = route.positions_m[last].tolist(), route.positions_m[-1].tolist()
    drop_m = end_m[2] - final_m[2]
    is_steep = drop_m > max(math.dist(end_m[:2], final_m[:2]), 1e-3)
    return bool(route.along_m[first] <= 1e-3 and is_steep)


def _loop_of(positions_m: Floats) -> tuple[complex, float, float]:
    """Return a line's centre and radius, and its laps if it is a loop."""
    points_m = from_above(positions_m)
    legs_m = points_m[1:] - points_m[:-1]
    lengths_m, middles_m = np.abs(legs_m), points_m[:-1] + legs_m / 2
    length_m = float(lengths_m.sum())
    if length_m < 1e-6:
        return complex(points_m[0]), 0.0, 0.0
    centre_m = complex(middles_m @ lengths_m / length_m)
    laps = np.angle((points_m[1:] - centre_m) * (points_m[:-1] - centre_m).conj()).sum() / math.tau
    is_loop = is_round = False
    if abs(laps) > 0.85:
        # Each leg's part along its spoke (real) and across it. A loop's all go across the same way.
        parts_m = legs_m * np.exp(-1j * np.angle(middles_m - centre_m))
        is_loop = abs(parts_m.imag.sum()) > 0.8 * np.abs(parts_m.imag).sum()
        is_round = bool(is_loop and np.abs(parts_m.real).sum() < 0.12 * length_m)
    is_open = abs(points_m[-1] - points_m[0]) > 0.01 * length_m
    if (
        is_round and is_open
    ):  # A spiral's centroid is off its axis, which is where its normals meet.
        along = legs_m / np.maximum(lengths_m, 1e-12)
        centre_m += complex(2 * ((middles_m - centre_m) * along.conj()).real @ legs_m / length_m)
    radius_m = math.sqrt(np.abs(middles_m - centre_m) ** 2 @ lengths_m / length_m)
    return centre_m, radius_m, float(laps) if is_loop else 0.0


def _corners(points_m: Floats) -> Ints:
    """Return the rows at which a line with no repeated points turns sharply."""
    legs_m = points_m[1:, :3] - points_m[:-1, :3]
    legs = legs_m / np.maximum(norms_m(legs_m), 1e-9)[:, None]
    return np.flatnonzero(np.einsum("ij,ij->i", legs[1:], legs[:-1]) < _CORNER) + 1


def _main_rows(route: Route, tolerance_m: float) -> tuple[int, int]:
    """Return the rows between the change of level on the way in and the one on the way out."""
    legs_m = np.diff(route.along_m)
    moves = np.flatnonzero(legs_m > 1e-3)
    if len(moves) == 0:
        return 0, len(route) - 1
    steep = np.abs(np.diff(route.positions_m[:, 2]))[moves] > _STEEP * legs_m[moves]
    edges = runs_of(steep)
    slopes = [(int(moves[a]), int(moves[b - 1]) + 1) for a, b in edges]
    z_m = route.positions_m[:, 2]
    slopes = [(a, b) for a, b in slopes if abs(z_m[b] - z_m[a]) > tolerance_m]
    first, last = int(moves[0]), int(moves[-1]) + 1
    if len(slopes) >= 2:
        first, last = slopes[0][1], slopes[-1][0]
    elif slopes and first < slopes[0][0] and slopes[0][1] == last:
        last = slopes[0][0]
    elif math.dist(route.positions_m[0], route.positions_m[-1]) <= tolerance_m:
        rows = np.append(moves, last)
        sharp = rows[_corners(route.positions_m[rows])]
        first, last = (int(sharp[0]), int(sharp[-1])) if len(sharp) == 2 else (first, last)
    return first, last
