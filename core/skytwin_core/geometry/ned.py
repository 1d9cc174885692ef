"""Converting between PX4's axes (north, east, down; forward, right, down) and ours.

Each function is its own inverse, and takes one value or rows of them. For yaw, see
`transforms.yaw_from_bearing`.
"""

import numpy as np

from skytwin_core.utils.arrays import Floats

_WORLD = np.array([[0, 1, 0], [1, 0, 0], [0, 0, -1.0]])
_BODY = np.array([1, -1, -1.0])
_ATTITUDE = np.array([[1, 0, 0, 1], [0, 1, 1, 0], [0, 1, -1, 0], [1, 0, 0, -1]]) / np.sqrt(2)


def swap_world(vector: Floats) -> Floats:
    """Convert a vector between north, east, down and east, north, up."""
    return np.asarray(vector @ _WORLD)


def swap_body(vector: Floats) -> Floats:
    """Convert a vector between forward, right, down and forward, left, up."""
    return np.asarray(vector * _BODY)


def swap_attitude(wxyz: Floats) -> Floats:
    """Convert a quaternion between FRD-to-NED and FLU-to-ENU."""
    return np.asarray(wxyz @ _ATTITUDE)
