"""From covariances to sigmas and rotations, without a call of LAPACK for each small matrix."""

import math

import numpy as np

from skytwin_core.utils.arrays import Floats
from skytwin_core.utils.jit import jit

_MOST_TURNS = 18
_ROUNDING = 1e-6


def principal_axes(covariances: Floats) -> tuple[Floats, Floats]:
    """Return float32 (n, 3) sigmas and (n, 4) wxyz, for rows of xx, yy, zz, xy, xz and yz.

    The middle sigma is first, as it is the one that a renderer of spheres takes.
    """
    sigmas_m = np.empty((len(covariances), 3), np.float32)
    wxyz = np.empty((len(covariances), 4), np.float32)
    _diagonalise(np.ascontiguousarray(covariances, np.float32), sigmas_m, wxyz)
    return sigmas_m, wxyz


@jit(_nrt=False)
def _diagonalise(covariances: Floats, sigmas_m: Floats, wxyz: Floats) -> None:
    """Apply Jacobi's method: rotate about z until xy is zero, then let the axes change roles."""
    for row in range(len(covariances)):
        xx, yy, zz = 1.0 * covariances[row, 0], 1.0 * covariances[row, 1], 1.0 * covariances[row, 2]
        xy, xz, yz = 1.0 * covariances[row, 3], 1.0 * covariances[row, 4], 1.0 * covariances[row, 5]
        w, x, y, z = 1.0, 0.0, 0.0, 0.0
        negligible = _ROUNDING * (xx + yy + zz)
        for _ in range(_MOST_TURNS):
            if abs(xy) > negligible:
                gap = xx - yy
                tan = 2 * xy / (gap + math.copysign(math.sqrt(gap * gap + 4 * xy * xy), gap))
                cos = 1 / math.sqrt(1 + tan * tan)
                xx, yy, xy = xx + tan * xy, yy - tan * xy, 0.0
                xz, yz = cos * (xz + tan * yz), cos * (yz - tan * xz)
                # The turn's quaternion, but for its length.
                c, s = 1 + cos, tan * cos
                w, x, y, z = c * w - s * z, c * x + s * y, c * y - s * x, c * z + s * w
            if max(abs(xz), abs(yz)) <= negligible and min(yy, zz) <= xx <= max(yy, zz):
                break
            xx, yy, zz, xy, xz, yz = yy, zz, xx, yz, xy, xz
            w, x, y, z = w - x - y - z, w + x + y - z, w - x + y + z, w + x - y + z
        length = math.sqrt(w * w + x * x + y * y + z * z)
        for axis, variance in enumerate((xx, yy, zz)):
            sigmas_m[row, axis] = math.sqrt(max(variance, 0.0))
        for axis, part in enumerate((w, x, y, z)):
            wxyz[row, axis] = part / length
