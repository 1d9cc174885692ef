"""The object that a search is for, as points on its surface.

A goal is an anchor in the air beside its object, and a camera sees the object. Its shape is read
from the mesh: what stands out from the ground there, on a grid of rays from above.
"""

import math
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from skytwin_core.geometry.polyline import distances_to_m
from skytwin_core.utils.arrays import Bools, Floats, Vec3
from skytwin_core.utils.jit import jit
from skytwin_replay.analysis.places import Places
from skytwin_replay.episode.task import Goal
from skytwin_scene.mesh.collision import Mesh

_NAMED_WITHIN_M = 10.0
"""A place of the goal's name that lies further from the anchor is another of its kind."""
_BESIDE_M = 2.0
"""The object comes this near to its named point or its anchor, and rises no more above it."""
_CELL_M = 0.5
_AXIS_M = np.arange(-10, 11) * _CELL_M
_GRID_M = np.stack(np.meshgrid(_AXIS_M, _AXIS_M, [0.0], indexing="ij"), axis=-1).reshape(-1, 3)
_DOWN = np.array([0.0, 0.0, -1.0])
_SIDES = np.array([(1, 0, 0), (-1, 0, 0), (0, 1, 0), (0, -1, 0)])
_STANDS_OUT_M = 0.3
_MOST_POINTS = 24
_LEAST_SIZE_M = 1.0


@dataclass(frozen=True, eq=False)
class GoalObject:
    """The object that a search is for."""

    points_m: Floats
    """(n, 3), spread over its top and sides."""
    size_m: float
    """The longest side of the box around it."""


_FOUND: WeakKeyDictionary[Mesh, dict[Vec3, GoalObject]] = WeakKeyDictionary()
"""Many searches share one object."""


def object_point_m(goal: Goal, places: Places) -> Vec3:
    """Return the point that the scene gives to the goal's object, or else the anchor."""
    named_m = (place.position_m for place in places.points if place.name == goal.name)
    near_m = (p for p in named_m if math.dist(p, goal.position_m) <= _NAMED_WITHIN_M)
    return min(near_m, key=lambda p: math.dist(p, goal.position_m), default=goal.position_m)


def object_at(mesh: Mesh, point_m: Vec3) -> GoalObject:
    """Find the object at or beside a point. If the mesh has none, the point stands in for it."""
    found = _FOUND.setdefault(mesh, {})
    if point_m not in found:
        surface_m = _surface_m(mesh, np.array(point_m, dtype=float))
        size_m = max(float(np.ptp(surface_m, axis=0).max()), _LEAST_SIZE_M)
        found[point_m] = GoalObject(_spread(surface_m, _MOST_POINTS), size_m)
    return found[point_m]


def _surface_m(mesh: Mesh, point_m: Floats) -> Floats:
    """Return points on the top and the sides of what stands out from the ground by a point."""
    tops_m = _GRID_M + (point_m - _BESIDE_M * _DOWN)
    tops_m[:, 2] -= mesh.cast(tops_m, _DOWN)[0]
    heights_m = np.sort(tops_m[np.isfinite(tops_m[:, 2]), 2])
    if len(heights_m) == 0:
        return point_m[None]
    ground_m = heights_m[len(heights_m) // 4]
    gaps_m = distances_to_m(tops_m, point_m)
    gaps_m[tops_m[:, 2] < ground_m + _STANDS_OUT_M] = np.inf
    nearest = int(gaps_m.argmin())
    if gaps_m[nearest] > _BESIDE_M:
        return point_m[None]
    # On a slope, the ground itself rises a little.
    foot_m = ground_m + max(_STANDS_OUT_M, (tops_m[nearest, 2] - ground_m) / 4)
    raised = (tops_m[:, 2] >= foot_m).reshape(len(_AXIS_M), -1)
    own = _joined_to(raised, *divmod(nearest, len(_AXIS_M)))
    own_m = tops_m[own.ravel()]
    return np.vstack([own_m, _sides_m(mesh, own, own_m, ground_m)])


def _sides_m(mesh: Mesh, own: Bools, tops_m: Floats, ground_m: float) -> Floats:
    """Return where level rays from the cells around the object meet it, low down and high up."""
    bordered = np.zeros((len(own) + 2, len(own) + 2), dtype=bool)
    bordered[1:-1, 1:-1] = own
    rows, columns = bordered.nonzero()
    sides, cells = (~bordered[rows + _SIDES[:, :1], columns + _SIDES[:, 1:2]]).nonzero()
    outwards_m = _SIDES[sides.repeat(2)] * _CELL_M
    from_m, along_m = tops_m[cells.repeat(2)] + outwards_m, -2 * outwards_m
    from_m[:, 2] = ground_m + np.outer(tops_m[cells, 2] - ground_m, (0.2, 0.95)).ravel()
    shares = mesh.cast(from_m, along_m)[0]
    met = shares <= 1
    return np.asarray(from_m[met] + shares[met, None] * along_m[met])


@jit()
def _joined_to(raised: Bools, row: int, column: int) -> Bools:
    """Return the raised cells that can be reached from one cell without leaving them."""
    joined = np.zeros_like(raised)
    waiting = [(row, column)]
    while waiting:
        i, j = waiting.pop()
        if 0 <= i < len(raised) and 0 <= j < len(raised) and raised[i, j] and not joined[i, j]:
            joined[i, j] = True
            waiting.extend([(i - 1, j), (i + 1, j), (i, j - 1), (i, j + 1)])
    return joined


@jit()
def _spread(points_m: Floats, most: int) -> Floats:
    """Pick the highest point, and then each time the one furthest from those picked."""
    picked_m = np.empty((min(most, len(points_m)), 3))
    squared = np.full(len(points_m), np.inf)
    row = points_m[:, 2].argmax()
    for number in range(len(picked_m)):
        picked_m[number] = points_m[row]
        squared = np.minimum(squared, ((points_m - points_m[row]) ** 2).sum(axis=1))
        row = squared.argmax()
    return picked_m
