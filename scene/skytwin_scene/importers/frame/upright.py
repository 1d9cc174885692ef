"""Evidence of which way is up that holds on real terrain, with its slopes and hollows."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from skytwin_core.utils.arrays import Bools, Floats

_COLUMNS_PER_RADIUS = (5, 10, 20, 40)
_STRAY_SHARE = 0.05
_FEWEST_COLUMNS = 12
_NEIGHBOURS = 16
_MOST_PATCHES = 20_000
_TRIALS = 300
_FLAT, _THIN = 0.03, 0.05
_STEEP = math.cos(math.radians(50))
_PLUMB = math.sin(math.radians(3))
_LEAST_LEAD = 15
_LEAST_LEAD_SHARE, _LEAST_SURFACE_SHARE = 0.15, 0.01
"""A lead counts as a share of the uprights, and of all patches. One pitched roof is too little."""


def without_floaters(points: Floats) -> Floats:
    """Return the points that lie on a surface. Training leaves floaters under the ground too."""
    if len(points) <= _NEIGHBOURS:
        return points
    reaches, rows = KDTree(points).query(points, _NEIGHBOURS // 2 + 1)
    kept = reaches[:, -1] <= 1.5 * np.median(reaches[:, -1])
    # Plain ground may be as sparse as floaters are, but it is flat.
    spreads, _ = _principal(points[rows[~kept]])
    kept[~kept] = spreads[:, 0] < _FLAT * spreads[:, 1]
    return np.asarray(points[kept])


def _principal(patches: Floats) -> tuple[Floats, Floats]:
    """Return the rising variances of (n, k, 3) patches, and their axes as columns."""
    offsets = patches - patches.mean(axis=1, keepdims=True)
    return np.linalg.eigh(offsets.transpose(0, 2, 1) @ offsets)


def top_side_evidence(points: Floats, normal: Floats) -> float:
    """Return from -1 to 1 how plainly `normal` points to the top of a site, of radius about 1.

    Things stand on the ground, so the highest points of neighbouring columns differ more than
    their lowest do. A hill or a valley bends both alike, and so counts for nothing.
    """
    level = Rotation.align_vectors([0, 0, 1], normal)[0].apply(points)
    level = level[(np.abs(level[:, :2]) < 2).all(axis=1)]
    votes = []
    for per_radius in _COLUMNS_PER_RADIUS:
        bottom, top = (_bends(heights) for heights in _envelopes(level, per_radius))
        if len(top) >= _FEWEST_COLUMNS:
            # What is smaller than a hundredth of a column is noise.
            votes.append(np.mean(top - bottom) / (np.mean(top + bottom) + 0.01 / per_radius))
    return float(np.mean(votes)) if votes else 0.0


def _envelopes(points: Floats, per_radius: int) -> Floats:
    """Return grids of the lowest and the highest point of each column, but for a few strays."""
    side = 4 * per_radius
    x, y = ((points[:, :2] + 2) * per_radius).astype(np.int64).T
    columns = side * x + y
    order = np.lexsort((points[:, 2], columns))
    filled, firsts, counts = np.unique(columns[order], return_index=True, return_counts=True)
    strays = (_STRAY_SHARE * counts).astype(np.int64)
    grids = np.full((2, side * side), np.nan)
    grids[:, filled] = points[order[[firsts + strays, firsts + counts - 1 - strays]], 2]
    return grids.reshape(2, side, side)


def _bends(heights: Floats) -> Floats:
    """Return how far each column lies off the line between its neighbours."""
    bends = np.abs(np.concatenate([np.diff(heights, 2, axis).ravel() for axis in (0, 1)])) / 2
    return np.asarray(bends[np.isfinite(bends)])


@dataclass(frozen=True, eq=False)
class Uprights:
    """Patches of walls, trunks and poles. They are plumb, however the ground slopes."""

    wall_normals: Floats
    pole_axes: Floats
    patch_count: int = 0
    """How many patches were looked at."""

    @staticmethod
    def among(points: Floats, ground_normal: Floats) -> "Uprights":
        """Find the flat and the thin patches that stand steeply to the ground."""
        if len(points) < _NEIGHBOURS:
            return Uprights(np.empty((0, 3)), np.empty((0, 3)))
        patches = points[KDTree(points).query(points[:_MOST_PATCHES], _NEIGHBOURS)[1]]
        spreads, axes = _principal(patches)
        normals, lengthwise = axes[:, :, 0], axes[:, :, 2]
        is_thin = spreads[:, 1] < _THIN * spreads[:, 2]
        is_flat = ~is_thin & (spreads[:, 0] < _FLAT * spreads[:, 1])
        return Uprights(
            normals[is_flat & (np.abs(normals @ ground_normal) < _STEEP)],
            lengthwise[is_thin & (np.abs(lengthwise @ ground_normal) > _STEEP)],
            len(patches),
        )

    def favour(self, up: Floats, other: Floats) -> bool:
        """Return whether far more of them are plumb for `up` than for `other`."""
        ours, theirs = self._plumb(up), self._plumb(other)
        lead = np.sum(ours & ~theirs) - 3 * np.sum(theirs & ~ours)
        shares = _LEAST_LEAD_SHARE * len(ours), _LEAST_SURFACE_SHARE * self.patch_count
        return bool(lead > max(_LEAST_LEAD, *shares))

    def likeliest_up(self, ground_normal: Floats, least_cosine: float) -> Floats:
        """Return the direction for which most are plumb, of those near the ground's normal."""
        rng, trials = np.random.default_rng(0), [ground_normal[None], self.pole_axes[:_TRIALS]]
        if len(self.wall_normals):
            corners = np.cross(*rng.choice(self.wall_normals, (2, _TRIALS)))
            trials.append(corners[np.linalg.norm(corners, axis=1) > 0.5])
        ups = np.vstack(trials)
        ups *= (np.sign(ups @ ground_normal) / np.linalg.norm(ups, axis=1))[:, None]
        return np.asarray(max(ups[ups @ ground_normal > least_cosine], key=self._fit))

    def _fit(self, up: Floats) -> float:
        return float(np.maximum(_PLUMB - self._leans(up), 0).sum())

    def _plumb(self, up: Floats) -> Bools:
        return np.asarray(self._leans(up) < _PLUMB)

    def _leans(self, up: Floats) -> Floats:
        """Return the sine of the angle by which each patch leans."""
        poles = np.linalg.norm(np.cross(self.pole_axes, up), axis=1)
        return np.append(np.abs(self.wall_normals @ up), poles)
