"""Which way is up in a capture: from its largest flat surface, towards what stands on it."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from skytwin_core.utils.arrays import Floats
from skytwin_scene.splats.similarity import Similarity

SNAP_DEG = 3.0
"""If up is this near an axis of the file, the file is taken as level and its ground as sloping."""

_CELLS_PER_RADIUS = 40
_TRIALS = 1000
_MOST_POINTS = 8000
_FEWEST_POINTS = 50
_LEAST_SHARE = 0.2
_LEAST_STANDING = 0.01


@dataclass(frozen=True, eq=False)
class Ground:
    """The ground plane of a capture, in the file's own coordinates."""

    up: Floats
    middle: Floats
    share: float
    """How much of the capture's surface lies on the plane."""
    doubt: str | None = None

    def levelling(self, scale: float) -> Similarity:
        """Return the shortest rotation that levels the ground, with its middle at the origin."""
        rotation = Rotation.align_vectors([0, 0, 1], self.up)[0].as_matrix()
        return Similarity(rotation, scale, -scale * rotation @ self.middle)


def find_ground(points: Floats, up: Floats | None = None) -> Ground:
    """Fit the ground plane to the points, in any units. If `up` is given, fit only its height."""
    centre = np.median(points, axis=0)
    radius = float(np.quantile(np.linalg.norm(points - centre, axis=1), 0.9))
    cell = radius / _CELLS_PER_RADIUS or 1.0
    rng = np.random.default_rng(0)
    even = _evened((points - centre) / cell, rng)
    if up is None:
        normal, level = _fitted(even, *_best_plane(even, *_random_planes(even, rng)))
    else:
        normals = np.tile(up / np.linalg.norm(up), (_TRIALS, 1))
        normal, level = _best_plane(even, normals, rng.choice(even, _TRIALS) @ normals[0])
    heights = even @ normal - level
    on_plane = np.abs(heights) <= 1
    foot = centre + cell * normal * np.median(even[on_plane] @ normal)
    if up is not None:
        return Ground(normal, foot, float(on_plane.mean()))
    return Ground(_snapped(normal), foot, float(on_plane.mean()), _doubt(heights))


def _evened(points: Floats, rng: np.random.Generator) -> Floats:
    """Keep one point in each cell, so that area counts, and not how detailed a part is."""
    cells = np.clip(np.floor(points), -(2**19), 2**19).astype(np.int64)
    order = rng.permutation(len(points))
    firsts = np.unique((cells @ [2**42, 2**21, 1])[order], return_index=True)[1]
    return np.asarray(points[order[rng.permutation(firsts)[:_MOST_POINTS]]])


def _random_planes(points: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Return the normals and offsets of planes through random points, each facing both ways."""
    a, b, c = rng.choice(points, (3, _TRIALS))
    normals = np.cross(b - a, c - a)
    normals[np.linalg.norm(normals, axis=1) < 1e-9] = 0, 0, 1
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    levels = np.sum(normals * a, axis=1)
    return np.vstack([normals, -normals]), np.append(levels, -levels)


def _best_plane(points: Floats, normals: Floats, levels: Floats) -> tuple[Floats, float]:
    """Return the plane with most points on it and fewest beneath, unlike a wall or a roof."""
    heights = normals.astype(np.float32) @ points.T.astype(np.float32)
    heights -= levels[:, None]
    best = np.argmax(np.sum(np.abs(heights) <= 1, axis=1) - np.sum(heights < -1, axis=1))
    return normals[best], float(levels[best])


def _fitted(points: Floats, normal: Floats, level: float) -> tuple[Floats, float]:
    """Refine a plane by least squares on a narrowing band, and face it to what stands on it."""
    band = 1.0
    for _ in range(8):
        near = points[np.abs(points @ normal - level) <= band]
        if len(near) < 3:
            break
        normal = np.linalg.eigh(np.cov(near.T))[1][:, 0]
        level = float(near.mean(axis=0) @ normal)
        band = min(1.0, 2.5 * float(np.std(near @ normal)) + 1e-3)
    heights = points @ normal - level
    return (normal, level) if np.sum(heights > 1) >= np.sum(heights < -1) else (-normal, -level)


def _snapped(normal: Floats) -> Floats:
    along_axis = np.abs(normal) >= math.cos(math.radians(SNAP_DEG))
    return np.where(along_axis, np.sign(normal), 0.0) if along_axis.any() else normal


def _doubt(heights: Floats) -> str | None:
    above, below = np.mean(heights > 1), np.mean(heights < -1)
    if 1 - above - below < _LEAST_SHARE or len(heights) < _FEWEST_POINTS:
        return "little of the capture is flat"
    if above < _LEAST_STANDING or above < 2 * below:
        return "too little stands on the ground to tell its top from its underside"
    return None
