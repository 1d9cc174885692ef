"""How much float32 loses far from the origin, as in a map's coordinates."""

import numpy as np

from skytwin_core.utils.arrays import Floats

FAR_M = 2.0**15
"""Nearer to the origin than this, float32 is right to a millimetre."""
LEAST_ROUNDING_M = 0.005
"""Less rounding than this decides no collision."""


def is_far(points_m: Floats) -> bool:
    """Return whether most of (n, 3) points lie too far from the origin for float32."""
    return bool(2 * np.sum((np.abs(points_m) > FAR_M).any(axis=1)) > len(points_m))


def float32_rounding_m(points_m: Floats) -> float:
    """Return how far float32 may have moved a point, or 0 if the points are stored more finely."""
    if (points_m.astype(np.float32) != points_m).any():
        return 0.0
    largest_m = np.abs(points_m).max(axis=0).astype(np.float32)
    return float(np.linalg.norm(np.spacing(largest_m))) / 2
