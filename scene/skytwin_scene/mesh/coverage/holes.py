"""Holes in a survey. Trees, water and glass leave them, so a hole is not known to be free air."""

import numpy as np

from skytwin_core.utils.arrays import Bools, Floats
from skytwin_scene.mesh.collision import Mesh

TALLEST_UNSEEN_M = 30.0
"""What stands in a hole is taken to be no taller than this, or than what stands around it."""

_DOWN = np.array([0.0, 0.0, -1.0])
_STEP_M = 0.5
_BATCH_POINTS = 2048
_TURNS_RAD = np.arange(8) * np.pi / 4
_RING = np.column_stack([np.cos(_TURNS_RAD), np.sin(_TURNS_RAD)])
_BODY_M = np.column_stack([np.vstack([[0, 0], 0.7 * _RING]), np.full(9, 0.5)])
"""Where rays start around the body. They start above it, so that none starts inside a slope."""
_LEAST_MISSES = 3
"""So many miss once the body reaches over a rim. A crack or a speck takes fewer."""
_RIM_RADII_M = 2.0 ** np.arange(11)
_RIM_RINGS = 3


def first_in_hole(mesh: Mesh, path_m: Floats) -> int | None:
    """Return the row of a path from which it first flies low over a place with no surface."""
    lengths_m = np.append(0, np.linalg.norm(np.diff(path_m, axis=0), axis=1).cumsum())
    along_m = np.append(np.arange(0, lengths_m[-1], _STEP_M), lengths_m[-1])
    for start in range(0, len(along_m), _BATCH_POINTS):
        batch_m = along_m[start : start + _BATCH_POINTS]
        points_m = np.column_stack([np.interp(batch_m, lengths_m, axis) for axis in path_m.T])
        if (unknown := _in_hole(mesh, points_m)).any():
            return int(lengths_m.searchsorted(batch_m[unknown.argmax()], "right")) - 1
    return None


def _in_hole(mesh: Mesh, points_m: Floats) -> Bools:
    unknown = points_m[:, 2] < mesh.bounds_m[1, 2] + TALLEST_UNSEEN_M
    if unknown.any():
        faces = mesh.cast((points_m[unknown, None] + _BODY_M).reshape(-1, 3), _DOWN)[1]
        unknown[unknown] = (faces < 0).reshape(-1, len(_BODY_M)).sum(axis=1) >= _LEAST_MISSES
    if unknown.any():
        unknown[unknown] = points_m[unknown, 2] < _ceilings_z_m(mesh, points_m[unknown, :2])
    return np.asarray(unknown)


def _ceilings_z_m(mesh: Mesh, xy_m: Floats) -> Floats:
    """Return how high something unseen may reach at each place, by the nearest surfaces around."""
    around_m = xy_m[:, None, None] + _RIM_RADII_M[:, None, None] * _RING
    tops_z_m = mesh.top_z_m(around_m.reshape(-1, 2)).reshape(around_m.shape[:3])
    is_seen = np.isfinite(tops_z_m)
    is_rim = is_seen & (is_seen.any(axis=2).cumsum(axis=1) <= _RIM_RINGS)[:, :, None]
    ground_z_m = tops_z_m.min(axis=(1, 2), where=is_rim, initial=mesh.bounds_m[1, 2])
    highest_z_m = tops_z_m.max(axis=(1, 2), where=is_rim, initial=-np.inf)
    return np.asarray(np.maximum(ground_z_m + TALLEST_UNSEEN_M, highest_z_m))
