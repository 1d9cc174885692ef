"""Projecting splats to footprints: coloured ellipses on the image."""

from typing import NamedTuple

import numpy as np

from skytwin_core.utils.arrays import Floats, Ints
from skytwin_scene.render import constants
from skytwin_scene.render.colour import colour
from skytwin_scene.render.cpu.kernel import (
    KernelCamera,
    Triple,
    cross,
    dot,
    f32,
    helper,
    kernel,
    less,
    times,
    unrotated,
)
from skytwin_scene.render.cpu.tiles import any_open
from skytwin_scene.render.cull import DEPTH, X, Y
from skytwin_scene.splats.data import Splats
from skytwin_scene.splats.store_build import CHUNK_SPLATS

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
_BLUR_PX2 = f32(constants.BLUR_PX2)
_MAX_FADE = f32(constants.MAX_FADE)


class Footprints(NamedTuple):
    shapes: Floats
    """(n, 9), with the columns above."""
    boxes_px: Ints
    """(n, 4): the first and last column, then the first and last row, that each can colour."""
    depths_m: Floats

    @staticmethod
    def room_for(count: int) -> "Footprints":
        shapes, boxes_px = np.empty((count, FOOTPRINT_COLUMNS), f32), np.empty((count, 4), np.int32)
        return Footprints(shapes, boxes_px, np.empty(count, f32))


def project(
    splats: Splats,
    chunk_starts: Ints,
    chunks: Ints,
    view: KernelCamera,
    cell: Floats,
    open_rows: Ints,
    footprints: Footprints,
    first_row: int,
) -> slice:
    """Fill rows with the splats that can colour an open pixel of the cell, and say which rows."""
    flat = splats.centres_m.ravel(), splats.sigmas_m.ravel(), splats.wxyz.ravel(), splats.opacities
    sheet = np.empty((_DEPTH + 1) * _PITCH, f32)
    inputs = view, flat, splats.sh, chunk_starts, chunks, cell, open_rows
    return slice(first_row, _project_chunks(*inputs, sheet, *footprints, first_row))


@kernel
def _project_chunks(
    view: KernelCamera,
    flat: tuple[Floats, Floats, Floats, Floats],
    sh: Floats,
    chunk_starts: Ints,
    chunks: Ints,
    cell: Floats,
    open_rows: Ints,
    sheet: Floats,
    shapes: Floats,
    boxes_px: Ints,
    depths_m: Floats,
    count: int,
) -> int:
    centres_m, sigmas_m, wxyz, opacities = flat
    term_count = 1 if view.spheres else sh.shape[1]
    for chunk in chunks:
        first = chunk_starts[chunk]
        size = min(chunk_starts[chunk + 1] - first, CHUNK_SPLATS)
        for i in range(size):
            sheet[FADE * _PITCH + i] = -np.log(opacities[first + i])
        own_m, own_sigmas_m = centres_m[3 * first :], sigmas_m[3 * first :]
        _shapes(view, cell, size, own_m, own_sigmas_m, wxyz[4 * first :], sheet)
        for i in range(size):
            if not sheet[_DEPTH * _PITCH + i] > 0:
                continue
            left, right = int(sheet[_LEFT * _PITCH + i]), int(sheet[_RIGHT * _PITCH + i])
            top, bottom = int(sheet[_TOP * _PITCH + i]), int(sheet[_BOTTOM * _PITCH + i])
            if any_open(open_rows, left, right, top, bottom):
                row = np.uint64(count)
                for column in range(FADE + 1):
                    shapes[row, column] = sheet[column * _PITCH + i]
                rgb = colour(sh, first + i, term_count, _ray(view, centres_m, first + i))
                shapes[row, RED], shapes[row, GREEN], shapes[row, BLUE] = rgb
                boxes_px[row, 0], boxes_px[row, 1] = left, right
                boxes_px[row, 2], boxes_px[row, 3] = top, bottom
                depths_m[row] = sheet[_DEPTH * _PITCH + i]
                count += 1
    return count


@helper
def _ray(view: KernelCamera, centres_m: Floats, i: int) -> Triple:
    eye = view.eye_m
    return centres_m[3 * i] - eye[0], centres_m[3 * i + 1] - eye[1], centres_m[3 * i + 2] - eye[2]


@helper
def _shapes(
    view: KernelCamera,
    cell: Floats,
    size: int,
    centres_m: Floats,
    sigmas_m: Floats,
    wxyz: Floats,
    sheet: Floats,
) -> None:
    """Fill in the sheet from its fades, with no branch. A splat that does not show gets depth 0."""
    (fx, fy), limits = view.focal_px, view.slope_limits
    columns, rows = (cell[X, 0], cell[X, 1]), (cell[Y, 0], cell[Y, 1])
    near_m, far_m = cell[DEPTH, 0], cell[DEPTH, 1]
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
        left, right = _pixel_span(u, np.sqrt(reach2 * xx), columns)
        top, bottom = _pixel_span(v, np.sqrt(reach2 * yy), rows)
        shows = (z >= near_m) & (z < far_m) & (left <= right) & (top <= bottom)
        sheet[U * _PITCH + i], sheet[V * _PITCH + i] = u, v
        sheet[SHARP_X * _PITCH + i] = np.sqrt(f32(0.5) * yy / determinant)
        sheet[SHEAR * _PITCH + i] = dot(a, b) / yy
        sheet[SHARP_Y * _PITCH + i] = np.sqrt(f32(0.5) / yy)
        sheet[_LEFT * _PITCH + i], sheet[_RIGHT * _PITCH + i] = left, right
        sheet[_TOP * _PITCH + i], sheet[_BOTTOM * _PITCH + i] = top, bottom
        sheet[_DEPTH * _PITCH + i] = z if shows else f32(0)


@helper
def _pixel_span(centre_px: f32, reach_px: f32, bounds_px: tuple[f32, f32]) -> tuple[f32, f32]:
    """The first and last pixel within reach. NaN in gives NaN out, which the caller rejects."""
    first = np.ceil(centre_px - reach_px - f32(0.5))
    last = np.floor(centre_px + reach_px - f32(0.5))
    start, stop = bounds_px
    return start if first < start else first, stop - f32(1) if last >= stop else last
