"""Sampling points on a mesh's surface."""

import numpy as np

from skytwin_core.utils.arrays import Bools, Floats, Ints
from skytwin_scene.mesh.collision import Mesh

_LEAST_POINTS, _MOST_POINTS = 20_000, 1_000_000


def sample_surface(
    mesh: Mesh, spacing_m: float, within_m: Floats | None = None
) -> tuple[Floats, float]:
    """Return points spread evenly over the mesh, and the area that each stands for."""
    corners_m = mesh.vertices_m[mesh.faces]
    if within_m is not None:
        near = (corners_m.min(axis=1) <= within_m[1]) & (corners_m.max(axis=1) >= within_m[0])
        corners_m = corners_m[near.all(axis=1)]
    a_m, ab_m, ac_m = corners_m[:, 0], *np.moveaxis(corners_m[:, 1:] - corners_m[:, :1], 1, 0)
    ends_m2 = np.cumsum(np.linalg.norm(np.cross(ab_m, ac_m), axis=1) / 2)
    if len(ends_m2) == 0:
        return np.empty((0, 3)), 0.0
    count = int(np.clip(ends_m2[-1] / spacing_m**2, _LEAST_POINTS, _MOST_POINTS))
    faces = np.searchsorted(ends_m2, (np.arange(count) + 0.5) * ends_m2[-1] / count)
    shares = even_shares(np.arange(count))
    points_m = a_m[faces] + shares[:, :1] * ab_m[faces] + shares[:, 1:] * ac_m[faces]
    if within_m is not None:
        points_m = points_m[is_inside(points_m, within_m)]
    return points_m, float(ends_m2[-1] / count)


def even_shares(numbers: Ints) -> Floats:
    """Return (n, 2) shares of a triangle's two sides, which any run of numbers spreads evenly."""
    # Steps of these two irrational sizes fill a square evenly, which folds into a triangle.
    shares = numbers[:, None] * np.array([0.7548776662, 0.5698402910]) % 1
    return np.asarray(np.where(shares.sum(axis=1, keepdims=True) > 1, 1 - shares, shares))


def is_inside(points_m: Floats, box_m: Floats) -> Bools:
    return np.asarray(((points_m >= box_m[0]) & (points_m <= box_m[1])).all(axis=1))
