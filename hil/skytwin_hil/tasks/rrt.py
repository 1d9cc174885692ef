"""HUGE-Bench's planner: a rapidly exploring random tree, then shortcuts, then smoothing."""

import math
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from skytwin_core.geometry.polyline import resample
from skytwin_core.utils.arrays import Floats
from skytwin_hil.tasks.route_builder import STEP_M
from skytwin_hil.tasks.sampling import CLEARANCE_M, NoWayError
from skytwin_scene.mesh.collision import Mesh

_CHECK_EVERY_M = 0.2
PLANNED_CLEARANCE_M = CLEARANCE_M + _CHECK_EVERY_M
"""The extra covers the gaps between checks, and the corners that resampling cuts."""

_ITERATIONS = 4000
_GOAL_BIAS = 0.1
_GOAL_TOLERANCE_M = 1.5
_SIDEWAYS_M = 50.0
_VERTICAL_M = 10.0
_SHORTCUTS = 300
_SMOOTHING_ROUNDS = 8


def plan(mesh: Mesh, start_m: Floats, goal_m: Floats, rng: np.random.Generator) -> Floats:
    """Return points a metre apart, from the start to the goal."""
    path_m = _grow(mesh, start_m, goal_m, _samples_m(mesh, start_m, goal_m, rng))
    return resample(_smooth(mesh, _shorten(mesh, path_m, rng)), STEP_M)


def _samples_m(mesh: Mesh, start_m: Floats, goal_m: Floats, rng: np.random.Generator) -> Floats:
    """Return random points around the straight line, with the goal itself now and then."""
    line_m = goal_m - start_m
    left = np.array([-line_m[1], line_m[0], 0]) / math.hypot(*line_m[:2])
    axes_m = np.stack([line_m / 2, left * _SIDEWAYS_M, (0, 0, _VERTICAL_M)])
    samples_m = (start_m + goal_m) / 2 + rng.uniform(-1, 1, (_ITERATIONS, 3)) @ axes_m
    # Nothing is known of the space beside the mesh or below it.
    lowest_m, highest_m = mesh.bounds_m
    samples_m = np.clip(samples_m, lowest_m, (*highest_m[:2], np.inf))
    samples_m[rng.random(_ITERATIONS) < _GOAL_BIAS] = goal_m
    return np.asarray(samples_m)


def _grow(mesh: Mesh, start_m: Floats, goal_m: Floats, samples_m: Floats) -> Floats:
    nodes_m = np.tile(start_m, (len(samples_m) + 1, 1))
    parents = [0]
    shares = np.linspace(0, 1, round(STEP_M / _CHECK_EVERY_M) + 1)[1:, None]
    for sample_m in samples_m:
        towards_m = sample_m - nodes_m[: len(parents)]
        nearest = int(np.einsum("ij,ij->i", towards_m, towards_m).argmin())
        step_m = towards_m[nearest] / max(1, math.hypot(*towards_m[nearest]) / STEP_M)
        edge_m = nodes_m[nearest] + shares * step_m
        if mesh.clearance_m(edge_m).min() < PLANNED_CLEARANCE_M:
            continue
        nodes_m[len(parents)] = edge_m[-1]
        parents.append(nearest)
        if math.dist(edge_m[-1], goal_m) <= _GOAL_TOLERANCE_M:
            return np.vstack([nodes_m[list(_to_root(parents))][::-1], goal_m])
    raise NoWayError(CLEARANCE_M)


def _to_root(parents: list[int]) -> Iterator[int]:
    node = len(parents) - 1
    while node:
        yield node
        node = parents[node]
    yield 0


def _shorten(mesh: Mesh, path_m: Floats, rng: np.random.Generator) -> Floats:
    kept = list(range(len(path_m)))
    blocked = set()
    for shares in rng.random((_SHORTCUTS, 2)):
        first, last = sorted(int(share * len(kept)) for share in shares)
        ends = kept[first], kept[last]
        if last - first < 2 or ends in blocked:
            continue
        if _is_clear(mesh, path_m[list(ends)]):
            del kept[first + 1 : last]
        else:
            blocked.add(ends)
    return path_m[kept]


def _smooth(mesh: Mesh, path_m: Floats) -> Floats:
    """Smooth a path by Chaikin's corner cutting.

    Where that cuts too close to the mesh, shorter legs make it cut less.
    """
    for longest_leg_m in (math.inf, 16.0, 4.0):
        smooth_m = _divided(path_m, longest_leg_m)
        for _ in range(_SMOOTHING_ROUNDS):
            near_m, far_m = smooth_m[:-1], smooth_m[1:]
            cuts_m = np.stack([0.75 * near_m + 0.25 * far_m, 0.25 * near_m + 0.75 * far_m], axis=1)
            smooth_m = np.vstack([path_m[0], cuts_m.reshape(-1, 3), path_m[-1]])
        if _is_clear(mesh, smooth_m):
            return smooth_m
    return path_m


def _divided(path_m: Floats, longest_leg_m: float) -> Floats:
    legs_m = [
        np.linspace(near_m, far_m, int(math.dist(near_m, far_m) / longest_leg_m + 1), False)
        for near_m, far_m in pairwise(path_m)
    ]
    return np.vstack([*legs_m, path_m[-1]])


def _is_clear(mesh: Mesh, path_m: Floats) -> bool:
    points_m = resample(path_m, _CHECK_EVERY_M)
    # A few of the points are enough to dismiss most paths.
    return all(
        mesh.clearance_m(points_m[::every]).min() >= PLANNED_CLEARANCE_M for every in (16, 1)
    )
