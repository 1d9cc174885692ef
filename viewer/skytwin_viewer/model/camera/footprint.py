"""The ground that a scene covers, so that a camera high above a small one keeps it in view."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from skytwin_core.utils.arrays import Floats
from skytwin_scene.mesh.collision import Mesh

_STEEPEST_RAD = math.radians(72)
_MARGIN = 0.6
"""How far inside the ground's edge a camera aims, as a share of its subject's height."""
_HIGH = 0.2
"""A flight is high above a scene from this share of the scene's diagonal."""


@dataclass(frozen=True, eq=False)
class Footprint:
    """The rectangle of ground that a scene covers.

    In its methods, points are (n, 3), and angles run from a subject back to the camera.
    """

    low_m: Floats
    high_m: Floats
    """(2,) corners, seen from above."""
    z_m: float

    def turned_rad(self, points_m: Floats, azimuth_rad: Floats, elevation_rad: float) -> Floats:
        """Return azimuths near those given, from which the ground lies beyond the points."""
        x_m, y_m = self._back_m(points_m, azimuth_rad, elevation_rad).T
        return np.asarray(np.arctan2(y_m, x_m))

    def steepened_rad(self, points_m: Floats, azimuth_rad: Floats, elevation_rad: float) -> Floats:
        """Return elevations, no less than the one given, that show ground beyond the points."""
        back_m = self._back_m(points_m, azimuth_rad, elevation_rad)
        level_m = np.abs(back_m[:, 0] * np.cos(azimuth_rad) + back_m[:, 1] * np.sin(azimuth_rad))
        needed_rad = np.arctan2(self._heights_m(points_m), level_m)
        return np.asarray(np.clip(needed_rad, elevation_rad, _STEEPEST_RAD))

    def beneath_m(self, points_m: Floats) -> Floats:
        """Return corners of the ground under a flight, if a view of it alone would miss them."""
        height_m = float(np.median(self._heights_m(points_m)))
        if height_m < _HIGH * math.dist(self.low_m, self.high_m):
            return np.zeros((0, 3))
        middle_m = np.clip(points_m[:, :2].mean(axis=0), self.low_m, self.high_m)
        corners_m = middle_m + 0.4 * height_m * np.array([[-1, -1], [-1, 1], [1, -1], [1, 1]])
        return np.column_stack([np.clip(corners_m, self.low_m, self.high_m), np.full(4, self.z_m)])

    def _heights_m(self, points_m: Floats) -> Floats:
        return np.asarray(np.maximum(points_m[:, 2] - self.z_m, 0.01))

    def _back_m(self, points_m: Floats, azimuth_rad: Floats, elevation_rad: float) -> Floats:
        """Return level offsets to the points from where their lines of sight meet the ground."""
        heights_m = self._heights_m(points_m)[:, None]
        back = np.column_stack([np.cos(azimuth_rad), np.sin(azimuth_rad)])
        met_m = points_m[:, :2] - back * heights_m / math.tan(elevation_rad)
        margin_m = np.minimum(_MARGIN * heights_m, 0.45 * (self.high_m - self.low_m))
        aim_m = np.clip(met_m, self.low_m + margin_m, self.high_m - margin_m)
        return np.asarray(points_m[:, :2] - aim_m)


@lru_cache(maxsize=2)
def footprint_of(mesh: Mesh) -> Footprint:
    low_m, high_m = mesh.bounds_m[:, :2]
    shares = (np.indices((16, 16)).reshape(2, -1).T + 0.5) / 16
    tops_m = mesh.top_z_m(low_m + shares * (high_m - low_m))
    z_m = np.nanquantile(tops_m, 0.3) if np.isfinite(tops_m).any() else mesh.bounds_m[0, 2]
    return Footprint(low_m, high_m, float(z_m))
