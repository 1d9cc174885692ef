"""Taking numbers from a policy, which may send anything."""

from typing import Any

import numpy as np

from skytwin_core.utils.arrays import Floats
from skytwin_hil.vehicles.errors import PolicyError
from skytwin_replay.episode.trajectory import FARTHEST_M


def flyable(values: Any, what: str) -> Floats:
    """Return a float64 copy, of any shape. Raise PolicyError unless all are usable numbers."""
    try:
        array = np.asarray(values)
    except Exception as error:  # Ragged lists and tensors on a GPU each raise their own kind.
        raise PolicyError(f"{what} cannot be read as an array of numbers: {error}") from error
    if array.dtype.kind not in "fiu":
        raise PolicyError(f"{what} should be numbers, not this {type(values).__name__}.")
    numbers = array.astype(np.float64)
    if not (np.abs(numbers) <= FARTHEST_M).all():
        raise PolicyError(f"{what} holds NaN, infinity or an absurdly large number.")
    return numbers
