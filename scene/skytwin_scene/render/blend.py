"""Blending a tile's footprints, front to back.

A tile is held as blocks of 4×4 pixels. Each is one loop of fixed length with no branch, which the
compiler turns into vector instructions, and a block that has become opaque is passed over.
"""

import math

import numpy as np

from skytwin_scene.arrays import Floats, Image, Ints
from skytwin_scene.jit import jit
from skytwin_scene.render import rules
from skytwin_scene.render.project import BLUE, FADE, GREEN, RED, SHARP_X, SHARP_Y, SHEAR, U, V, f32
from skytwin_scene.render.tiles import ROW_BITS, TILE_PX

_LANES = 16
_BLOCK_FLOATS = 4 * _LANES
"""A block holds its pixels' red, then green, blue and transmittance."""
_CLEAR = 3 * _LANES
_SIDE_BLOCKS = TILE_PX // 4
TILE_FLOATS = _SIDE_BLOCKS**2 * _BLOCK_FLOATS

_MAX_FADE = f32(-math.log(rules.MIN_ALPHA))
_MAX_ALPHA = f32(rules.MAX_ALPHA)
_MIN_TRANSMITTANCE = f32(rules.MIN_TRANSMITTANCE)


@jit(fastmath=True, _nrt=False)
def blend_tile(
    entries: Ints, footprints: Floats, boxes_px: Ints, left_px: int, top_px: int, tile: Floats
) -> None:
    for index in range(TILE_FLOATS):
        tile[index] = index % _BLOCK_FLOATS >= _CLEAR
    open_blocks = -1  # One bit for each of the 64 blocks.
    for entry in entries:
        row = np.uint64(entry & (1 << ROW_BITS) - 1)
        first_x = max(boxes_px[row, 0] - left_px, 0) >> 2
        last_x = min(boxes_px[row, 1] - left_px, TILE_PX - 1) >> 2
        first_y = max(boxes_px[row, 2] - top_px, 0) >> 2
        last_y = min(boxes_px[row, 3] - top_px, TILE_PX - 1) >> 2
        u, v = footprints[row, U] - f32(left_px + 0.5), footprints[row, V] - f32(top_px + 0.5)
        sharp_x, sharp_y = footprints[row, SHARP_X], footprints[row, SHARP_Y]
        shear, fade = footprints[row, SHEAR], footprints[row, FADE]
        red, green, blue = footprints[row, RED], footprints[row, GREEN], footprints[row, BLUE]
        for y in range(first_y, last_y + 1):
            for x in range(first_x, last_x + 1):
                block = y * _SIDE_BLOCKS + x
                if not open_blocks >> block & 1:
                    continue
                start = (block & 63) * _BLOCK_FLOATS
                dx0, dy0 = f32(4 * x) - u, f32(4 * y) - v
                clear = f32(0)
                for lane in range(_LANES):
                    dx, dy = dx0 + _LANE_X[lane], dy0 + _LANE_Y[lane]
                    across, along = sharp_x * (dx - shear * dy), sharp_y * dy
                    alpha = _alpha(fade + across * across + along * along)
                    at = start + lane
                    before = tile[at + _CLEAR]
                    weight = before * alpha
                    after = before - weight
                    after = after if after > _MIN_TRANSMITTANCE else f32(0)
                    tile[at] += weight * red
                    tile[at + _LANES] += weight * green
                    tile[at + 2 * _LANES] += weight * blue
                    tile[at + _CLEAR] = after
                    clear += after
                if clear == 0:
                    open_blocks &= ~(1 << block)
        if not open_blocks:
            return


_LANE_X = (np.arange(_LANES) % 4).astype(f32)
_LANE_Y = (np.arange(_LANES) // 4).astype(f32)


@jit(fastmath=True, forceinline=True)
def _alpha(fade: f32) -> f32:
    """exp(−fade) to within 0.0001, as the 16th power of a cubic, which vectorises."""
    x = fade * f32(1 / 16)
    root = f32(1) - x * (f32(1) - x * (f32(0.5) - x * f32(0.157)))
    root *= root
    root *= root
    root *= root
    return min(root * root, _MAX_ALPHA) if fade <= _MAX_FADE else f32(0)


@jit(fastmath=True, _nrt=False)
def write_tile(tile: Floats, left_px: int, top_px: int, backdrop: Floats, image: Image) -> None:
    """Put a blended tile over the backdrop, which has a colour for each block's corner."""
    for y in range(min(TILE_PX, image.shape[0] - top_px)):
        for x in range(min(TILE_PX, image.shape[1] - left_px)):
            at = ((y >> 2) * _SIDE_BLOCKS + (x >> 2)) * _BLOCK_FLOATS + (y & 3) * 4 + (x & 3)
            for channel in range(3):
                value = tile[at + channel * _LANES]
                value += tile[at + _CLEAR] * backdrop[top_px + y, left_px + x, channel]
                image[top_px + y, left_px + x, channel] = min(value, f32(1)) * f32(255) + f32(0.5)
