"""Projecting splats to footprints: coloured ellipses on the image."""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from skytwin_core.utils.arrays import Floats, Ints
from skytwin_scene.render import constants
from skytwin_scene.render.colour import base_colours, colour
from skytwin_scene.render.cpu import lanes
from skytwin_scene.render.cpu.buffers import Buffers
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
from skytwin_scene.render.cpu.lanes import LANES, Lanes
from skytwin_scene.render.cull import stretch
from skytwin_scene.splats.data import Splats
from skytwin_scene.splats.store import Runs

U, V, SHARP_X, SHEAR, SHARP_Y, FADE, Z, RED, GREEN, BLUE = range(10)
"""A footprint's columns. At (dx, dy) from (U, V), its alpha is exp(−q), where

q = FADE + SHARP_X × (dx − SHEAR × dy)² + SHARP_Y × dy².

Unlike the usual inverse covariance, this sum of squares stays accurate for long thin splats. Z is
its depth in metres.
"""
FOOTPRINT_COLUMNS = 10

_BLUR_PX2 = f32(constants.BLUR_PX2)
_MAX_FADE = f32(constants.MAX_FADE)
_LOOSE_REACH2 = f32(1.01 * constants.REACH_SIGMAS**2)

_Window = tuple[f32, f32, f32, f32]


class Footprints(NamedTuple):
    shapes: Floats
    """(n, 10), with the columns above."""
    boxes_px: Ints
    """(n, 4): the first and last column, then the first and last row, that each can colour."""
    depths_m: Floats

    @staticmethod
    def room_for(count: int, buffers: Buffers) -> "Footprints":
        shapes = buffers.array("shapes", (count, FOOTPRINT_COLUMNS), f32)
        boxes_px = buffers.array("boxes", (count, 4), np.uint16)
        return Footprints(shapes, boxes_px, buffers.array("depths", (count,), f32))


class Share(NamedTuple):
    """Some chunks of one pass, and what is drawn of them."""

    chunks: Ints
    windows_px: Floats
    """(n, 4): for each chunk, a box around the pixels that it may still colour."""
    depths_m: tuple[f32, f32]
    """Only splats from the first depth up to the second are drawn."""


def project(
    splats: Splats, runs: Runs, share: Share, view: KernelCamera, out: Footprints, first_row: int
) -> slice:
    """Fill rows with the splats that can colour their chunk's window, and say which rows."""
    if 0 < len(splats) < LANES:
        splats = _padded(splats)
    arrays = splats.centres_m, splats.sigmas_m, splats.wxyz, splats.opacities, splats.sh
    sheets = np.empty(FOOTPRINT_COLUMNS * LANES, f32), np.empty(4 * LANES, np.uint16)
    inputs = view, *arrays, runs.starts, runs.boxes_m, *share, *sheets, *out, first_row
    return slice(first_row, _project_chunks(*inputs))


def _padded(splats: Splats) -> Splats:
    """Return enough splats to fill the lanes. Like a store's, they are read-only."""
    padded = splats[np.arange(LANES) % len(splats)]
    for array in vars(padded).values():
        array.flags.writeable = False
    return padded


@kernel
def _project_chunks(
    view: KernelCamera,
    centres_m: Floats,
    sigmas_m: Floats,
    wxyz: Floats,
    opacities: Floats,
    sh: Floats,
    chunk_starts: Ints,
    chunk_boxes_m: Floats,
    chunks: Ints,
    windows_px: Floats,
    range_m: tuple[f32, f32],
    shape_sheet: Floats,
    box_sheet: Ints,
    shapes: Floats,
    boxes_px: Ints,
    depths_m: Floats,
    count: int,
) -> int:
    term_count, eye_m = 1 if view.spheres else sh.shape[1], view.eye_m
    x, y = np.int64(0), np.int64(1)
    spread_px = f32(stretch(view, x) * view.focal_px[x]), f32(stretch(view, y) * view.focal_px[y])
    for index in range(len(chunks)):
        own = windows_px[index]
        window, chunk = (own[0], own[1], own[2], own[3]), chunks[index]
        widest = spread_px[0] * chunk_boxes_m[chunk, 6], spread_px[1] * chunk_boxes_m[chunk, 6]
        stop = chunk_starts[chunk + 1]
        for wanted in range(chunk_starts[chunk], stop, LANES):
            first = min(wanted, len(opacities) - LANES)
            shown = (1 << min(stop - first, LANES)) - (1 << wanted - first)
            ray = lanes.load_rows(centres_m, first, eye_m)
            shown &= _may_show(view, ray, widest, window, range_m)
            if not shown:
                continue
            sigma = lanes.load_rows(sigmas_m, first, (f32(0), f32(0), f32(0)))
            turn = lanes.load_rows(wxyz, first, (f32(0), f32(0), f32(0), f32(0)))
            fade = _fade(lanes.load(opacities, first))
            shape, box = _shapes(view, window, ray, sigma, turn, fade)
            shown &= (box[0] <= box[1]) & (box[2] <= box[3])
            lanes.store_rows(shape_sheet, 0, (*shape, *base_colours(sh, first)))
            lanes.store_rows(box_sheet, 0, box)
            while shown:
                lane, row = trailing_zeros(shown), np.uint64(count)
                at = lane * FOOTPRINT_COLUMNS
                lanes.copy(shape_sheet, at, shapes, count * FOOTPRINT_COLUMNS, FOOTPRINT_COLUMNS)
                lanes.copy(box_sheet, 4 * lane, boxes_px, 4 * count, 4)
                lanes.copy(shape_sheet, at + Z, depths_m, count, 1)
                if sh.shape[1] > 1:
                    rgb = colour(sh, first + lane, term_count, _ray(view, centres_m[first + lane]))
                    shapes[row, RED], shapes[row, GREEN], shapes[row, BLUE] = rgb
                count, shown = count + 1, shown & shown - 1
    return count


@helper
def _ray(view: KernelCamera, centre_m: Floats) -> Triple:
    return centre_m[0] - view.eye_m[0], centre_m[1] - view.eye_m[1], centre_m[2] - view.eye_m[2]


@helper
def _may_show(
    view: KernelCamera,
    ray: Triple,
    widest: tuple[f32, f32],
    window: _Window,
    range_m: tuple[f32, f32],
) -> int:
    """Return which splats could reach the window, from their centres alone.

    `widest` is the most that a sigma of theirs spans, along x and y, in pixels at a depth of 1 m.
    """
    z: Lanes = dot(ray, view.forward)
    per_z = f32(1) / z
    u = dot(ray, view.right) * per_z * view.focal_px[0] + (view.centre_px[0] - f32(0.5))
    v = dot(ray, view.down) * per_z * view.focal_px[1] + (view.centre_px[1] - f32(0.5))
    off_x = lanes.maximum(lanes.maximum(window[0] - u, u - window[1]), f32(0))
    off_y = lanes.maximum(lanes.maximum(window[2] - v, v - window[3]), f32(0))
    wide_x, wide_y = widest[0] * per_z, widest[1] * per_z
    near_x = off_x * off_x <= (wide_x * wide_x + _BLUR_PX2) * _LOOSE_REACH2
    near_y = off_y * off_y <= (wide_y * wide_y + _BLUR_PX2) * _LOOSE_REACH2
    bits: int = near_x & near_y & (z >= range_m[0]) & (z < range_m[1])
    return bits


@helper
def _fade(opacity: Lanes) -> Lanes:
    """Return −log(opacity), from the series of the inverse hyperbolic tangent."""
    mantissa, power = lanes.frexp(opacity)
    s = (mantissa - f32(1)) / (mantissa + f32(1))
    return power * f32(-0.69314718) - s * (f32(2) + s * s * (f32(2 / 3) + s * s * f32(0.41)))


@helper
def _shapes(
    view: KernelCamera,
    window: _Window,
    ray: Triple,
    sigma: Triple,
    wxyz: tuple[Lanes, Lanes, Lanes, Lanes],
    fade: Lanes,
) -> tuple[tuple[Lanes, ...], tuple[Lanes, ...]]:
    """Return the splats' columns from `U` to `Z`, and their boxes within the window."""
    (fx, fy), limits = view.focal_px, view.slope_limits
    z = dot(ray, view.forward)
    per_z = f32(1) / z
    slope_x, slope_y = dot(ray, view.right) * per_z, dot(ray, view.down) * per_z
    u, v = fx * slope_x + view.centre_px[0], fy * slope_y + view.centre_px[1]

    # The Jacobian's rows, first in the scene's axes and then in the splat's, in sigmas.
    a = less(view.right, lanes.minimum(lanes.maximum(slope_x, limits[0]), limits[1]), view.forward)
    b = less(view.down, lanes.minimum(lanes.maximum(slope_y, limits[2]), limits[3]), view.forward)
    if view.spheres:
        sigma = sigma[0], sigma[0], sigma[0]
    w, xyz = wxyz[0], (wxyz[1], wxyz[2], wxyz[3])
    a = times(unrotated(a, w, xyz), sigma, fx * per_z)
    b = times(unrotated(b, w, xyz), sigma, fy * per_z)
    xx, yy, normal = dot(a, a) + _BLUR_PX2, dot(b, b) + _BLUR_PX2, cross(a, b)
    determinant = dot(normal, normal) + _BLUR_PX2 * (xx + yy - _BLUR_PX2)
    per_yy = f32(1) / yy
    shape = u, v, f32(0.5) * yy / determinant, dot(a, b) * per_yy, f32(0.5) * per_yy, fade, z

    reach2 = f32(2) * (_MAX_FADE - fade)
    left, right = _pixel_span(u, lanes.sqrt(reach2 * xx), window[0], window[1])
    top, bottom = _pixel_span(v, lanes.sqrt(reach2 * yy), window[2], window[3])
    return shape, (left, right, top, bottom)


@helper
def _pixel_span(centre_px: Lanes, reach_px: Lanes, least: f32, most: f32) -> tuple[Lanes, Lanes]:
    """Return the first and last pixel within reach. NaN gives NaN, which the caller rejects."""
    first = lanes.ceil(centre_px - reach_px - f32(0.5))
    last = lanes.floor(centre_px + reach_px - f32(0.5))
    return lanes.maximum(least, first), lanes.minimum(most, last)
