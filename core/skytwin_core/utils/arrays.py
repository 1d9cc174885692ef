"""Names for the array types that cross function boundaries."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]
Image = NDArray[np.uint8]
"""(height, width, 3), RGB."""

Vec3 = tuple[float, float, float]


def rounded(value: float, digits: int) -> float:
    """Round a number for printing, so that it is never minus zero."""
    return round(value, digits) + 0.0


def vec3(values: Floats) -> Vec3:
    """Return three numbers as a tuple of plain floats."""
    x, y, z = values
    return float(x), float(y), float(z)
