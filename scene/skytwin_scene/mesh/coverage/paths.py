"""The first point of a path that a mesh says nothing about."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from skytwin_core.utils.arrays import Bools, Floats
from skytwin_scene.mesh.collision import Mesh
from skytwin_scene.mesh.coverage.buried import UP, is_inside_solid, is_under_ground
from skytwin_scene.mesh.coverage.holes import first_in_hole
from skytwin_scene.mesh.coverage.layout import layout_of

Where = Literal["elsewhere", "beyond_edge", "under_ground", "inside_solid", "in_hole"]

_HIGHEST_M = 5_000.0
"""A path that is never nearer than this to the mesh is not above it, but in another frame."""
_NEAR_OBSTACLES_M = 100.0
_EDGE_M = 2.0
"""A survey's edge is ragged, so a path may be this far beyond it at any height."""
_MOST_EDGE_SHARE = 0.5
_MOST_FANS = 16


@dataclass(frozen=True)
class Uncovered:
    where: Where
    index: int


def is_over_open_ground(mesh: Mesh, path_m: Floats) -> bool:
    """Return whether an unbroken path that touches nothing is plainly covered, as most are.

    That holds if the mesh fills the rectangle beneath it, and it begins and ends under the sky.
    """
    if mesh.holes_unknown:
        return False
    filled, (low_m, high_m) = layout_of(mesh).filled, mesh.bounds_m.tolist()
    cells = []
    for axis in (0, 1):
        least_m, most_m = float(path_m[:, axis].min()), float(path_m[:, axis].max())
        if not low_m[axis] < least_m <= most_m < high_m[axis]:
            return False
        per_m = len(filled) / (high_m[axis] - low_m[axis])
        first, last = int((least_m - low_m[axis]) * per_m), int((most_m - low_m[axis]) * per_m)
        cells.append(slice(max(first - 1, 0), last + 2))
    ends_m = path_m[:: max(len(path_m) - 1, 1)]
    lowest_m = min(ends_m[:, 2].tolist())
    if lowest_m > high_m[2] + _HIGHEST_M or not filled[cells[0], cells[1]].all():
        return False
    if lowest_m > high_m[2]:
        return True
    return bool(lowest_m > low_m[2] and mesh.cast(ends_m, UP)[1].max() < 0)


def first_uncovered(mesh: Mesh, points_m: Floats, least_m: float) -> Uncovered | None:
    """Return the first of (n, 3) points on an unbroken path that the mesh does not cover.

    The path touches nothing, and `least_m` is the whole flight's least clearance.
    """
    uncovered = _first_outside(mesh, points_m, least_m)
    if uncovered is None and mesh.holes_unknown:
        index = first_in_hole(mesh, points_m)
        return None if index is None else Uncovered("in_hole", index)
    return uncovered


def _first_outside(mesh: Mesh, points_m: Floats, least_m: float) -> Uncovered | None:
    layout = layout_of(mesh)
    if least_m > _HIGHEST_M:
        return Uncovered("elsewhere", 0)
    tops_z_m = mesh.top_z_m(points_m[:, :2])
    is_open = points_m[:, 2] > tops_z_m
    if is_open.all():
        return None
    # A path that is ever in the open came in by an opening, so it is not in a solid.
    if (points_m[:, 2] < tops_z_m).all() and (where := where_buried(mesh, points_m[0])):
        return Uncovered(where, 0)
    if not layout.has_ground:
        is_near = least_m <= max(_NEAR_OBSTACLES_M, np.ptp(mesh.bounds_m, axis=0).max())
        return None if is_near else Uncovered("elsewhere", 0)
    beyond = np.isnan(tops_z_m)
    if beyond.any():
        beyond[beyond] = _beyond_edge(mesh, points_m[beyond])
    if beyond.all():
        return Uncovered("elsewhere", 0)
    doubted = np.flatnonzero(~is_open & ~beyond)
    floorless = doubted[mesh.cast(points_m[doubted], -UP)[1] < 0] if len(doubted) else doubted
    for index in floorless[:: len(floorless) // _MOST_FANS + 1].tolist():
        if is_under_ground(mesh, points_m[index]):
            return Uncovered("under_ground", index)
    return Uncovered("beyond_edge", int(beyond.argmax())) if beyond.any() else None


def where_buried(mesh: Mesh, point_m: Floats) -> Where | None:
    """Return whether a point is under the ground or inside a solid, or None for neither."""
    if not point_m[2] < mesh.top_z_m(point_m[None, :2])[0]:
        return None
    if is_under_ground(mesh, point_m):
        return "under_ground"
    return "inside_solid" if is_inside_solid(mesh, point_m) else None


def _beyond_edge(mesh: Mesh, points_m: Floats) -> Bools:
    """Return which of some points, none of them over a triangle, are too far outside the outline.

    What stands just outside a survey is taken to be about as tall as what is in it. So a point
    may be as far out as it is above the mesh's highest point, up to a share of the mesh's width.
    """
    from skytwin_scene.mesh.extent import extent_of  # It loads scipy.

    low_m, high_m = mesh.bounds_m
    outside_m = np.full(len(points_m), np.inf)
    for z_m in (low_m[2], np.median(layout_of(mesh).tops_z_m)):
        level_m = np.column_stack([points_m[:, :2], np.full(len(points_m), z_m)])
        gaps_m = np.linalg.norm((mesh.closest(level_m)[2] - level_m)[:, :2], axis=1)
        outside_m = np.minimum(outside_m, gaps_m)
    most_m = _MOST_EDGE_SHARE * (high_m - low_m)[:2].min()
    beyond = outside_m > np.minimum(np.maximum(points_m[:, 2] - high_m[2], _EDGE_M), most_m)
    boxed = beyond & ((points_m > low_m) & (points_m < high_m))[:, :2].all(axis=1)
    if boxed.any():
        beyond[boxed] = ~extent_of(mesh).holds(points_m[boxed])
    return np.asarray(beyond)
