"""Blending the footprints of each tile, front to back.

A tile is held as 64 blocks of 4×4 pixels, so a set of blocks is one integer. A block fills the
lanes of a vector, and stays in registers while it takes its footprints.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from skytwin_core.utils.arrays import Floats, Ints
from skytwin_scene.render import constants
from skytwin_scene.render.cpu import lanes
from skytwin_scene.render.cpu.buffers import Buffers
from skytwin_scene.render.cpu.kernel import f32, helper, kernel
from skytwin_scene.render.cpu.lanes import LANES, Lanes
from skytwin_scene.render.cpu.tiles import ROW_MASK, TILE_PX
from skytwin_scene.render.depth import LEAST_ALPHA
from skytwin_scene.render.project import (
    BLUE,
    FADE,
    FOOTPRINT_COLUMNS,
    GREEN,
    RED,
    SHARP_X,
    SHARP_Y,
    SHEAR,
    Footprints,
    U,
    V,
    Z,
)

LANE_Y, LANE_X = np.indices((4, 4), f32).reshape(2, LANES) + f32(0.5)
BLOCKS = 64
BLOCK_FLOATS = 4 * LANES
"""A block holds its pixels' red, then green, blue and transmittance."""
CLEAR = 3 * LANES
_TILE_FLOATS = BLOCKS * BLOCK_FLOATS
_BLANK_TILE = (np.arange(_TILE_FLOATS) % BLOCK_FLOATS >= CLEAR).astype(f32)
_BATCH = 512
"""How many footprints are listed by block at a time."""
_SURE_VISITS = 4
"""Blocks are listed in fours, with spare lists for the rest, so that few branches are guessed."""
_LIST_PITCH = _BATCH + LANES
"""Not a power of two, or the lists' ends would compete for the same lines of the cache."""

_MAX_FADE = f32(constants.MAX_FADE)
_MAX_ALPHA = f32(constants.MAX_ALPHA)
_MIN_TRANSMITTANCE = f32(constants.MIN_TRANSMITTANCE)
_NOT_SUBNORMAL = f32(1e-20)


class Canvas(NamedTuple):
    """An image while it is being blended."""

    tiles: Floats
    """A row of blocks for each tile."""
    corners_px: Ints
    """(tiles, 2): each one's left and top."""
    open_rows: Ints
    """(columns of tiles, rows of pixels): a bit for each pixel that still lets light through."""
    depths_m: Floats
    """For each tile, its pixels' blended depths, block by block. They may be left out."""

    @staticmethod
    def blank(width: int, height: int, buffers: Buffers, with_depth: bool = False) -> "Canvas":
        rows, columns = -(-height // TILE_PX), -(-width // TILE_PX)
        tiles = buffers.array("tiles", (rows * columns, _TILE_FLOATS), f32)
        tiles[:] = _BLANK_TILE
        corners_px = TILE_PX * np.indices((rows, columns)).reshape(2, -1)[::-1].T
        open_rows = np.full((columns, rows * TILE_PX), 2**TILE_PX - 1, np.uint32)
        depths_m = np.zeros((len(tiles), TILE_PX**2 * with_depth), f32)
        return Canvas(tiles, np.ascontiguousarray(corners_px), open_rows, depths_m)

    @property
    def tile_grid(self) -> tuple[int, int]:
        """Return how many rows and columns of tiles there are."""
        return len(self.tiles) // len(self.open_rows), len(self.open_rows)

    def depth_image_m(self, width: int, height: int) -> Floats:
        """Return each pixel's depth, as `DepthImage` defines it."""
        blocks = (*self.tile_grid, 8, 8, 4, 4)
        alphas = 1 - self.tiles.reshape(-1, BLOCK_FLOATS)[:, CLEAR:].reshape(blocks)
        depths_m = np.full(blocks, np.inf, f32)
        np.divide(self.depths_m.reshape(blocks), alphas, depths_m, where=alphas >= LEAST_ALPHA)
        rows = depths_m.transpose(0, 2, 4, 1, 3, 5).reshape(blocks[0] * TILE_PX, -1)
        return rows[:height, :width]


def blend(footprints: Footprints, entries: Ints, spans: Ints, tiles: Ints, canvas: Canvas) -> None:
    """Put each of these tiles' spans of sorted entries behind what it already shows."""
    list_count = BLOCKS + _SURE_VISITS
    lists = np.empty(list_count * _LIST_PITCH, np.uint32), np.empty(list_count, np.uint32)
    scratch = np.empty(_BATCH, np.int64), *lists
    shapes, boxes_px = footprints.shapes.ravel(), footprints.boxes_px.view(np.int64).ravel()
    _blend_tiles(shapes, boxes_px, entries, spans, tiles, canvas, *scratch)


@kernel
def _blend_tiles(
    shapes: Floats,
    boxes_px: Ints,
    entries: Ints,
    spans: Ints,
    tiles: Ints,
    canvas: Canvas,
    touched: Ints,
    lists: Ints,
    ends: Ints,
) -> None:
    """Blend these tiles. Fetching, listing and blending are separate loops, so that none stalls."""
    for tile in tiles:
        pixels, depths_m = canvas.tiles[tile], canvas.depths_m[tile]
        left_px, top_px = canvas.corners_px[tile, 0], canvas.corners_px[tile, 1]
        open_rows = canvas.open_rows[left_px // TILE_PX, top_px:]
        open_blocks = _note_open_pixels(pixels, open_rows)
        for first in range(spans[tile, 0], spans[tile, 1], _BATCH):
            batch, waiting = entries[first : min(first + _BATCH, spans[tile, 1])], 0
            for slot in range(len(batch)):
                row = batch[slot] & ROW_MASK
                lanes.prefetch(shapes, row * FOOTPRINT_COLUMNS)
                lanes.prefetch(shapes, row * FOOTPRINT_COLUMNS + BLUE)
                touched[slot] = boxes_px[row]
            for slot in range(len(batch)):
                touched[slot] = open_blocks & _blocks_under(touched[slot], left_px, top_px)
                waiting |= touched[slot]
            _list_by_block(batch, touched, lists, ends)
            while waiting:
                block = trailing_zeros(waiting)
                starts = lists[block * _LIST_PITCH : ends[block]]
                corner_px = f32(left_px + 4 * (block & 7)), f32(top_px + 4 * (block >> 3))
                if not _blend_block(shapes, starts, corner_px, pixels, depths_m, block):
                    open_blocks &= ~(1 << block)
                waiting &= waiting - 1
            if not open_blocks:
                break
        _note_open_pixels(pixels, open_rows)


@helper
def _blocks_under(box: int, left_px: int, top_px: int) -> int:
    """Return a tile's blocks under a box, whose four sides are packed in one integer."""
    left, right, top, bottom = box & 0xFFFF, box >> 16 & 0xFFFF, box >> 32 & 0xFFFF, box >> 48
    left, right = max(left - left_px, 0) >> 2, min(right - left_px, TILE_PX - 1) >> 2
    top, bottom = max(top - top_px, 0) >> 2, min(bottom - top_px, TILE_PX - 1) >> 2
    first_column = 0x0101010101010101 >> 8 * (7 - bottom + top) << 8 * top
    return int(first_column * ((2 << right) - (1 << left)))


@helper
def _list_by_block(batch: Ints, touched: Ints, lists: Ints, ends: Ints) -> None:
    """Add where each entry's shape starts to the list of every block that it touches."""
    for block in range(len(ends)):
        ends[block] = block * _LIST_PITCH
    for slot in range(len(batch)):
        blocks, start = touched[slot], (batch[slot] & ROW_MASK) * FOOTPRINT_COLUMNS
        while blocks:
            for spare in range(_SURE_VISITS):
                own = np.uint64(trailing_zeros(blocks) if blocks else BLOCKS + spare)
                end = ends[own]
                lists[end], ends[own] = start, end + 1
                blocks &= blocks - 1


@helper
def _blend_block(
    shapes: Floats,
    starts: Ints,
    corner_px: tuple[f32, f32],
    pixels: Floats,
    depths_m: Floats,
    block: int,
) -> bool:
    """Blend footprints into one block, and return whether it still lets any light through."""
    x, y = lanes.load(LANE_X, 0) + corner_px[0], lanes.load(LANE_Y, 0) + corner_px[1]
    at, has_depth = block * BLOCK_FLOATS, len(depths_m) > 0
    red, green = lanes.load(pixels, at), lanes.load(pixels, at + LANES)
    blue, clear = lanes.load(pixels, at + 2 * LANES), lanes.load(pixels, at + CLEAR)
    depth_m = lanes.load(depths_m, block * LANES) if has_depth else red
    open_pixels = clear > _MIN_TRANSMITTANCE
    for index in range(len(starts)):
        start = np.int64(starts[index])
        dy = y - shapes[start + V]
        dx = x - shapes[start + U] - shapes[start + SHEAR] * dy
        fade = shapes[start + FADE] + shapes[start + SHARP_Y] * dy * dy
        alpha = _alpha(fade + shapes[start + SHARP_X] * dx * dx)
        weight = lanes.masked(open_pixels, clear * alpha)
        red += weight * shapes[start + RED]
        green += weight * shapes[start + GREEN]
        blue += weight * shapes[start + BLUE]
        if has_depth:
            depth_m += weight * shapes[start + Z]
        # The next footprint waits for this line alone, so closed pixels are set to 0 only later.
        clear = clear * (f32(1) - alpha) + _NOT_SUBNORMAL
        open_pixels = clear > _MIN_TRANSMITTANCE
        if not open_pixels:
            break
    lanes.store_rows(pixels, at, (red,))
    lanes.store_rows(pixels, at + LANES, (green,))
    lanes.store_rows(pixels, at + 2 * LANES, (blue,))
    lanes.store_rows(pixels, at + CLEAR, (lanes.masked(open_pixels, clear),))
    if has_depth:
        lanes.store_rows(depths_m, block * LANES, (depth_m,))
    return bool(open_pixels)


@helper
def _alpha(fade: Lanes) -> Lanes:
    """Return exp(−fade) to within 0.00005, as the eighth power of a cubic."""
    root = f32(1) + fade * (f32(-0.12494623) + fade * (f32(7.692979e-3) - fade * f32(2.605083e-4)))
    root = root * root
    root = root * root
    return lanes.masked(fade <= _MAX_FADE, lanes.minimum(root * root, _MAX_ALPHA))


@helper
def _note_open_pixels(pixels: Floats, open_rows: Ints) -> int:
    """Note which pixels of a tile let light through, and return which blocks have any."""
    blocks = 0
    for down in range(8):
        upper = lower = 0
        for across in range(8):
            block = 8 * down + across
            bits = lanes.load(pixels, block * BLOCK_FLOATS + CLEAR) > f32(0)
            upper |= (bits & 15 | (bits >> 4 & 15) << 32) << 4 * across
            lower |= (bits >> 8 & 15 | (bits >> 12) << 32) << 4 * across
            blocks |= int(bits != 0) << block
        open_rows[4 * down], open_rows[4 * down + 1] = upper, upper >> 32
        open_rows[4 * down + 2], open_rows[4 * down + 3] = lower, lower >> 32
    return blocks
