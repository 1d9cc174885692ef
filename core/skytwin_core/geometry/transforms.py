"""Angles and rotations in the scene frame: right-handed, z up, yaw counter-clockwise from +x."""

from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np

from skytwin_core.utils.arrays import Floats

_Angle = TypeVar("_Angle", float, Floats)


@dataclass(frozen=True, eq=False)
class Pose:
    """A forward-left-up body in the scene frame."""

    position_m: Floats
    wxyz: Floats

    @staticmethod
    def level(position_m: Floats, yaw_rad: float) -> "Pose":
        return Pose(np.array(position_m, dtype=np.float64), wxyz_from_yaw(yaw_rad))

    @cached_property
    def yaw_rad(self) -> float:
        return float(yaw_from_wxyz(self.wxyz))


def wrap(angle_rad: _Angle) -> _Angle:
    """Return the same angle in [-π, π)."""
    return (angle_rad + np.pi) % (2 * np.pi) - np.pi


def yaw_from_bearing(bearing_rad: _Angle) -> _Angle:
    """Return the yaw of a bearing, which is clockwise from +y. The function is its own inverse."""
    return wrap(np.pi / 2 - bearing_rad)


def wxyz_from_yaw(yaw_rad: float | Floats) -> Floats:
    half = np.asarray(yaw_rad, dtype=np.float64) / 2
    zero = np.zeros_like(half)
    return np.stack([np.cos(half), zero, zero, np.sin(half)], axis=-1)


def yaw_from_wxyz(wxyz: Floats) -> Floats:
    """Return the direction that a body faces, seen from above.

    That is its nose's, unless it is pitched on to its end, as a tailsitter is. Its nose then says
    nothing, and it faces where the nose would if it pitched back to level.
    """
    w, x, y, z = wxyz.T
    of_nose = np.arctan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z))
    nose_down = 2 * (w * y - x * z)
    is_on_end = (abs(nose_down) > 0.5) & (abs(1 - 2 * (x * x + y * y)) < 0.5)
    if not is_on_end.any():
        return np.asarray(of_nose)
    of_top = np.arctan2(nose_down * (y * z - w * x), nose_down * (x * z + w * y))
    return np.asarray(np.where(is_on_end, of_top, of_nose))


def matrix_from_wxyz(wxyz: Floats) -> Floats:
    from scipy.spatial.transform import Rotation

    return np.asarray(Rotation.from_quat(wxyz, scalar_first=True).as_matrix())


def wxyz_from_matrix(matrix: Floats) -> Floats:
    from scipy.spatial.transform import Rotation

    return np.asarray(Rotation.from_matrix(matrix).as_quat(scalar_first=True))
