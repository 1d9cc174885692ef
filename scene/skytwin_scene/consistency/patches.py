"""Points at which splats and mesh disagree, and the places that they make up."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from skytwin_core.utils.arrays import Floats, Vec3, vec3


@dataclass(frozen=True)
class Patch:
    centre_m: Vec3
    size_m: Vec3
    area_m2: float


@dataclass(frozen=True, eq=False)
class Mismatch:
    """The part of one surface that the other lacks."""

    points_m: Floats
    """(n, 3)"""
    areas_m2: Floats
    """(n,) the area that each point stands for."""
    checked_m2: float

    @property
    def area_m2(self) -> float:
        return float(self.areas_m2.sum())

    @property
    def share(self) -> float:
        return self.area_m2 / self.checked_m2 if self.checked_m2 else 0.0

    def patches(self, most: int) -> list[Patch]:
        """Return the largest groups of neighbouring points, the largest first."""
        if len(self.points_m) == 0:
            return []
        blocks = np.floor(self.points_m / (2 * np.sqrt(np.median(self.areas_m2))))
        blocks, block_of = np.unique(blocks, axis=0, return_inverse=True)
        pairs = KDTree(blocks).query_pairs(1.8, output_type="ndarray")
        touching = coo_array((np.ones(len(pairs)), pairs.T), shape=(len(blocks),) * 2)
        groups = connected_components(touching, directed=False)[1][block_of.ravel()]
        areas_m2 = np.bincount(groups, self.areas_m2)
        largest = np.argsort(-areas_m2, kind="stable")[:most]
        return [_patch(self.points_m[groups == n], float(areas_m2[n])) for n in largest]


def _patch(points_m: Floats, area_m2: float) -> Patch:
    """Return the patch that these points make up.

    Its centre is one of the points, because the mean of a ring would lie where nothing is wrong.
    """
    middle = np.linalg.norm(points_m - points_m.mean(axis=0), axis=1).argmin()
    return Patch(vec3(points_m[middle]), vec3(np.ptp(points_m, axis=0)), area_m2)
