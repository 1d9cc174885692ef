"""The part of a scene that is being looked at, which sizes the marks and gets the detail."""

import math
from dataclasses import dataclass

import numpy as np

from skytwin_core.utils.arrays import Floats, Vec3, vec3


@dataclass(frozen=True)
class Area:
    """A ball around a flight, and the height of a floor below the flight."""

    centre_m: Vec3
    radius_m: float
    floor_z_m: float

    @staticmethod
    def around(points_m: Floats) -> "Area":
        """Return the area of some points. It is rounded, so it seldom changes as a flight grows."""
        low_m, high_m = points_m.min(axis=0), points_m.max(axis=0)
        across_m = math.dist(low_m, high_m)
        notch_m = 2.0 ** np.ceil(np.log2(max(across_m, 8.0))) / 8
        centre_m = notch_m * np.round((low_m + high_m) / 2 / notch_m)
        radius_m = notch_m * max(np.ceil(across_m / 2 / notch_m), 4)
        return Area(vec3(centre_m), float(radius_m), float(notch_m * (low_m[2] // notch_m - 1)))
