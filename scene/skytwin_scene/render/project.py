"""Projecting splats to footprints: coloured ellipses on the image."""

import math
from typing import NamedTuple

import numpy as np

from skytwin_scene.arrays import Floats, Ints
from skytwin_scene.camera import Camera
from skytwin_scene.jit import jit
from skytwin_scene.render import rules
from skytwin_scene.splats import SH_C0

f32 = np.float32
Triple = tuple[f32, f32, f32]

U, V, SHARP_X, SHEAR, SHARP_Y, FADE, RED, GREEN, BLUE = range(9)
"""A footprint's columns. At (dx, dy) from (U, V), its alpha is exp(−q), where

q = FADE + (SHARP_X × (dx − SHEAR × dy))² + (SHARP_Y × dy)².

Unlike the usual inverse covariance, this sum of squares stays accurate for long thin splats.
"""
FOOTPRINT_COLUMNS = 9

FAST_MATH = {"contract", "reassoc", "arcp", "nsz"}
"""All but the flags that assume there is no NaN or infinity."""

_BLUR_PX2 = f32(rules.BLUR_PX2)
_MAX_FADE = f32(-math.log(rules.MIN_ALPHA))


class View(NamedTuple):
    """A camera, in the form that kernels take."""

    eye_m: Triple
    right: Triple
    down: Triple
    forward: Triple
    focal_px: tuple[f32, f32]
    centre_px: tuple[f32, f32]
    size_px: tuple[f32, f32]
    slope_limits: tuple[f32, f32, f32, f32]
    near_m: f32
    spheres: bool

    @staticmethod
    def of(camera: Camera) -> "View":
        lens = camera.intrinsics
        vectors = (
            camera.position_m,
            *camera.rotation_scene_camera.T,
            (lens.fx, lens.fy),
            (lens.cx, lens.cy),
            (lens.width, lens.height),
            rules.slope_limits(lens),
        )
        tuples = [tuple(np.array(vector, f32)) for vector in vectors]
        return View._make([*tuples, f32(camera.near_m), camera.look == "huge-bench"])


@jit(fastmath=FAST_MATH, _nrt=False)
def project(
    view: View,
    centres_m: Floats,
    sigmas_m: Floats,
    wxyz: Floats,
    opacities: Floats,
    sh: Floats,
    chunk_starts: Ints,
    chunks: Ints,
    footprints: Floats,
    depths_m: Floats,
    boxes_px: Ints,
) -> int:
    """Fill the first rows of the last three arrays with the splats that show; return how many.

    A box is the first and last column, then the first and last row, that a footprint can colour.
    """
    count = 0
    fx, fy = view.focal_px
    for chunk in chunks:
        for i in range(np.uint64(chunk_starts[chunk]), np.uint64(chunk_starts[chunk + 1])):
            eye = view.eye_m
            ray = centres_m[i, 0] - eye[0], centres_m[i, 1] - eye[1], centres_m[i, 2] - eye[2]
            z = _dot(ray, view.forward)
            if not (z >= view.near_m and opacities[i] >= rules.MIN_ALPHA):
                continue
            per_z = f32(1) / z
            slope_x, slope_y = _dot(ray, view.right) * per_z, _dot(ray, view.down) * per_z
            u, v = fx * slope_x + view.centre_px[0], fy * slope_y + view.centre_px[1]

            # The Jacobian's rows, first in the scene's axes and then in the splat's, in sigmas.
            limits = view.slope_limits
            a = _tilted(view.right, view.forward, min(max(slope_x, limits[0]), limits[1]))
            b = _tilted(view.down, view.forward, min(max(slope_y, limits[2]), limits[3]))
            sigma = sigmas_m[i, 0], sigmas_m[i, 0], sigmas_m[i, 0]
            if not view.spheres:
                sigma = sigmas_m[i, 0], sigmas_m[i, 1], sigmas_m[i, 2]
                w, xyz = wxyz[i, 0], (wxyz[i, 1], wxyz[i, 2], wxyz[i, 3])
                a, b = _unrotated(a, w, xyz), _unrotated(b, w, xyz)
            a, b = _scaled(a, sigma, fx * per_z), _scaled(b, sigma, fy * per_z)
            xx, yy = _dot(a, a) + _BLUR_PX2, _dot(b, b) + _BLUR_PX2

            fade = -np.log(opacities[i])
            reach2 = f32(2) * (_MAX_FADE - fade)
            left, right = _pixel_span(u, np.sqrt(reach2 * xx), view.size_px[0])
            top, bottom = _pixel_span(v, np.sqrt(reach2 * yy), view.size_px[1])
            if not (left <= right and top <= bottom):
                continue

            normal = _cross(a, b)
            determinant = _dot(normal, normal) + _BLUR_PX2 * (xx + yy - _BLUR_PX2)
            row = np.uint64(count)
            footprints[row, U], footprints[row, V], footprints[row, FADE] = u, v, fade
            footprints[row, SHARP_X] = np.sqrt(f32(0.5) * yy / determinant)
            footprints[row, SHEAR] = _dot(a, b) / yy
            footprints[row, SHARP_Y] = np.sqrt(f32(0.5) / yy)
            rgb = _colour(sh, i, 1 if view.spheres else sh.shape[1], ray)
            footprints[row, RED], footprints[row, GREEN], footprints[row, BLUE] = rgb
            depths_m[row] = z
            boxes_px[row, 0], boxes_px[row, 1] = left, right
            boxes_px[row, 2], boxes_px[row, 3] = top, bottom
            count += 1
    return count


@jit(fastmath=FAST_MATH, forceinline=True, _nrt=False)
def _pixel_span(centre_px: f32, reach_px: f32, size_px: f32) -> tuple[f32, f32]:
    """The first and last pixel within reach. NaN in gives NaN out, which the caller rejects."""
    first = np.ceil(centre_px - reach_px - f32(0.5))
    last = np.floor(centre_px + reach_px - f32(0.5))
    return f32(0) if first < 0 else first, size_px - f32(1) if last >= size_px else last


@jit(fastmath=FAST_MATH, forceinline=True, _nrt=False)
def _colour(sh: Floats, splat: int, term_count: int, ray: Triple) -> Triple:
    red = f32(0.5) + f32(SH_C0) * sh[splat, 0, 0]
    green = f32(0.5) + f32(SH_C0) * sh[splat, 0, 1]
    blue = f32(0.5) + f32(SH_C0) * sh[splat, 0, 2]
    if term_count > 1:
        length = np.sqrt(_dot(ray, ray))
        basis = _higher_harmonics(ray[0] / length, ray[1] / length, ray[2] / length)
        for term in range(1, term_count):
            weight = f32(basis[term - 1])
            red += weight * sh[splat, term, 0]
            green += weight * sh[splat, term, 1]
            blue += weight * sh[splat, term, 2]
    return max(red, f32(0)), max(green, f32(0)), max(blue, f32(0))


@jit(fastmath=FAST_MATH, _nrt=False)
def _higher_harmonics(x: float, y: float, z: float) -> tuple[float, ...]:
    """The real spherical harmonics of degrees 1 to 3, with the Condon–Shortley phase."""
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


@jit(fastmath=FAST_MATH, forceinline=True)
def _dot(a: Triple, b: Triple) -> f32:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@jit(fastmath=FAST_MATH, forceinline=True)
def _cross(a: Triple, b: Triple) -> Triple:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@jit(fastmath=FAST_MATH, forceinline=True)
def _tilted(a: Triple, b: Triple, amount: f32) -> Triple:
    """a − amount × b"""
    return a[0] - amount * b[0], a[1] - amount * b[1], a[2] - amount * b[2]


@jit(fastmath=FAST_MATH, forceinline=True)
def _scaled(a: Triple, b: Triple, factor: f32) -> Triple:
    return a[0] * b[0] * factor, a[1] * b[1] * factor, a[2] * b[2] * factor


@jit(fastmath=FAST_MATH, forceinline=True)
def _unrotated(vector: Triple, w: f32, xyz: Triple) -> Triple:
    """The vector turned by the inverse of a unit quaternion."""
    return _tilted(vector, _cross(xyz, _tilted(_cross(xyz, vector), vector, w)), f32(-2))
