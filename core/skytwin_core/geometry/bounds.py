"""How far from its origin any part of a scene may lie."""

import numpy as np
from numpy.typing import ArrayLike

from skytwin_core.utils.errors import SkyTwinError

MAX_COORDINATE_M = 1e9


def require_in_range(where: object, coordinates_m: ArrayLike) -> None:
    """Raise an error if a coordinate is too large or is not a number.

    It is for meshes and annotations, where one bad point cannot be dropped as a splat can.
    """
    if not (np.abs(coordinates_m) <= MAX_COORDINATE_M).all():
        raise SkyTwinError(
            f"{where}: a coordinate is not a number within {MAX_COORDINATE_M:,.0f} m, the limit. "
            "Correct it, or export the file again."
        )
