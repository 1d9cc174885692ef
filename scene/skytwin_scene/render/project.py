"""Projecting splats to footprints: coloured ellipses on the image."""

import numpy as np

from skytwin_scene.arrays import Floats, Ints
from skytwin_scene.render import rules
from skytwin_scene.render.colour import colour
from skytwin_scene.render.kernel import (
    Triple,
    View,
    cross,
    dot,
    f32,
    helper,
    kernel,
    less,
    times,
    unrotated,
)
from skytwin_scene.splat_build import CHUNK_SPLATS
from skytwin_scene.splat_store import SplatStore

U, V, SHARP_X, SHEAR, SHARP_Y, FADE, RED, GREEN, BLUE = range(9)
"""A footprint's columns. At (dx, dy) from (U, V), its alpha is exp(−q), where

q = FADE + (SHARP_X × (dx − SHEAR × dy))² + (SHARP_Y × dy)².

Unlike the usual inverse covariance, this sum of squares stays accurate for long thin splats.
"""
FOOTPRINT_COLUMNS = 9

_LEFT, _RIGHT, _TOP, _BOTTOM, _DEPTH = range(FADE + 1, FADE + 6)
_PITCH = CHUNK_SPLATS + 16
"""A chunk is worked out on a sheet with a line of this length for each of its values.

The compiler vectorises a loop only when it knows the strides, so the sheet and inputs are flat.
"""
_BLUR_PX2 = f32(rules.BLUR_PX2)
_MAX_FADE = f32(rules.MAX_FADE)


def project(
    store: SplatStore,
    chunks: Ints,
    view: View,
    footprints: Floats,
    boxes_px: Ints,
    depths_m: Floats,
) -> int:
    """Fill the first rows of the last three arrays with the splats that show; return how many.

    A box is the first and last column, then the first and last row, that a footprint can colour.
    """
    splats = store.splats
    flat = splats.centres_m.ravel(), splats.sigmas_m.ravel(), splats.wxyz.ravel(), splats.opacities
    sheet = np.empty((_DEPTH + 1) * _PITCH, f32)
    outputs = footprints, boxes_px, depths_m
    return _project(view, flat, splats.sh, store.chunks.starts, chunks, sheet, outputs)


@kernel
def _project(
    view: View,
    flat: tuple[Floats, Floats, Floats, Floats],
    sh: Floats,
    chunk_starts: Ints,
    chunks: Ints,
    sheet: Floats,
    outputs: tuple[Floats, Ints, Floats],
) -> int:
    centres_m, sigmas_m, wxyz, opacities = flat
    footprints, boxes_px, depths_m = outputs
    term_count = 1 if view.spheres else sh.shape[1]
    count = 0
    for chunk in chunks:
        first = chunk_starts[chunk]
        size = min(chunk_starts[chunk + 1] - first, CHUNK_SPLATS)
        for i in range(size):
            sheet[FADE * _PITCH + i] = -np.log(opacities[first + i])
        _shapes(view, size, centres_m[3 * first :], sigmas_m[3 * first :], wxyz[4 * first :], sheet)
        for i in range(size):
            if sheet[_DEPTH * _PITCH + i] > 0:
                row = np.uint64(count)
                for column in range(FADE + 1):
                    footprints[row, column] = sheet[column * _PITCH + i]
                rgb = colour(sh, first + i, term_count, _ray(view, centres_m, first + i))
                footprints[row, RED], footprints[row, GREEN], footprints[row, BLUE] = rgb
                for side in range(4):
                    boxes_px[row, side] = sheet[(_LEFT + side) * _PITCH + i]
                depths_m[row] = sheet[_DEPTH * _PITCH + i]
                count += 1
    return count


@helper
def _ray(view: View, centres_m: Floats, i: int) -> Triple:
    eye = view.eye_m
    return centres_m[3 * i] - eye[0], centres_m[3 * i + 1] - eye[1], centres_m[3 * i + 2] - eye[2]


@helper
def _shapes(
    view: View, size: int, centres_m: Floats, sigmas_m: Floats, wxyz: Floats, sheet: Floats
) -> None:
    """Fill in the sheet from its fades, with no branch. A splat that does not show gets depth 0."""
    (fx, fy), limits = view.focal_px, view.slope_limits
    for i in range(min(size, CHUNK_SPLATS)):
        ray = _ray(view, centres_m, i)
        z = dot(ray, view.forward)
        per_z = f32(1) / z
        slope_x, slope_y = dot(ray, view.right) * per_z, dot(ray, view.down) * per_z
        u, v = fx * slope_x + view.centre_px[0], fy * slope_y + view.centre_px[1]

        # The Jacobian's rows, first in the scene's axes and then in the splat's, in sigmas.
        a = less(view.right, min(max(slope_x, limits[0]), limits[1]), view.forward)
        b = less(view.down, min(max(slope_y, limits[2]), limits[3]), view.forward)
        sigma = sigmas_m[3 * i], sigmas_m[3 * i + 1], sigmas_m[3 * i + 2]
        if view.spheres:
            sigma = sigma[0], sigma[0], sigma[0]
        w, xyz = wxyz[4 * i], (wxyz[4 * i + 1], wxyz[4 * i + 2], wxyz[4 * i + 3])
        a = times(unrotated(a, w, xyz), sigma, fx * per_z)
        b = times(unrotated(b, w, xyz), sigma, fy * per_z)
        xx, yy, normal = dot(a, a) + _BLUR_PX2, dot(b, b) + _BLUR_PX2, cross(a, b)
        determinant = dot(normal, normal) + _BLUR_PX2 * (xx + yy - _BLUR_PX2)

        reach2 = f32(2) * (_MAX_FADE - sheet[FADE * _PITCH + i])
        left, right = _pixel_span(u, np.sqrt(reach2 * xx), view.size_px[0])
        top, bottom = _pixel_span(v, np.sqrt(reach2 * yy), view.size_px[1])
        shows = (z >= view.near_m) & (left <= right) & (top <= bottom)
        sheet[U * _PITCH + i], sheet[V * _PITCH + i] = u, v
        sheet[SHARP_X * _PITCH + i] = np.sqrt(f32(0.5) * yy / determinant)
        sheet[SHEAR * _PITCH + i] = dot(a, b) / yy
        sheet[SHARP_Y * _PITCH + i] = np.sqrt(f32(0.5) / yy)
        sheet[_LEFT * _PITCH + i], sheet[_RIGHT * _PITCH + i] = left, right
        sheet[_TOP * _PITCH + i], sheet[_BOTTOM * _PITCH + i] = top, bottom
        sheet[_DEPTH * _PITCH + i] = z if shows else f32(0)


@helper
def _pixel_span(centre_px: f32, reach_px: f32, size_px: f32) -> tuple[f32, f32]:
    """The first and last pixel within reach. NaN in gives NaN out, which the caller rejects."""
    first = np.ceil(centre_px - reach_px - f32(0.5))
    last = np.floor(centre_px + reach_px - f32(0.5))
    return f32(0) if first < 0 else first, size_px - f32(1) if last >= size_px else last
