"""A splat's colour from one direction."""

import numpy as np

from skytwin_core.utils.arrays import Floats
from skytwin_scene.render.cpu import lanes
from skytwin_scene.render.cpu.kernel import Triple, dot, f32, helper
from skytwin_scene.splats.data import SH_C0


@helper
def base_colours(sh: Floats, first: int) -> tuple[lanes.Lanes, ...]:
    """Return the red, green and blue of sixteen splats. It is right only if `sh` has one term."""
    red, green, blue = lanes.load_rows(sh, first, (f32(0), f32(0), f32(0)))
    return (
        lanes.maximum(f32(0.5) + f32(SH_C0) * red, f32(0)),
        lanes.maximum(f32(0.5) + f32(SH_C0) * green, f32(0)),
        lanes.maximum(f32(0.5) + f32(SH_C0) * blue, f32(0)),
    )


@helper
def colour(sh: Floats, splat: int, term_count: int, ray: Triple) -> Triple:
    red = f32(0.5) + f32(SH_C0) * sh[splat, 0, 0]
    green = f32(0.5) + f32(SH_C0) * sh[splat, 0, 1]
    blue = f32(0.5) + f32(SH_C0) * sh[splat, 0, 2]
    if term_count > 1:
        length = np.sqrt(dot(ray, ray))
        basis = _higher_harmonics(ray[0] / length, ray[1] / length, ray[2] / length)
        for term in range(1, term_count):
            weight = f32(basis[term - 1])
            red += weight * sh[splat, term, 0]
            green += weight * sh[splat, term, 1]
            blue += weight * sh[splat, term, 2]
    return max(red, f32(0)), max(green, f32(0)), max(blue, f32(0))


@helper
def _higher_harmonics(x: float, y: float, z: float) -> tuple[float, ...]:
    """Return the real spherical harmonics of degrees 1 to 3, with the Condon–Shortley phase."""
    xx, yy, zz = x * x, y * y, z * z
    return (
        -0.48860251 * y,
        0.48860251 * z,
        -0.48860251 * x,
        1.09254843 * x * y,
        -1.09254843 * y * z,
        0.31539157 * (3.0 * zz - 1.0),
        -1.09254843 * x * z,
        0.54627422 * (xx - yy),
        -0.59004359 * y * (3.0 * xx - yy),
        2.89061144 * x * y * z,
        -0.45704580 * y * (5.0 * zz - 1.0),
        0.37317633 * z * (5.0 * zz - 3.0),
        -0.45704580 * x * (5.0 * zz - 1.0),
        1.44530572 * z * (xx - yy),
        -0.59004359 * x * (xx - 3.0 * yy),
    )
