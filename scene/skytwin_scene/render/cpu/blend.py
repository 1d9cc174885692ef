"""Blending the footprints of each tile, front to back.

A tile is held as 64 blocks of 4×4 pixels, so a set of blocks is one integer. A block is one loop
of fixed length with no branch, which the compiler turns into vector instructions.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from skytwin_core.utils.arrays import Floats, Image, Ints
from skytwin_scene.render import constants
from skytwin_scene.render.cpu.kernel import KernelCamera, dot, f32, helper, kernel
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
)

_LANES = 16
_LANE_Y, _LANE_X = np.indices((4, 4), f32).reshape(2, _LANES) + f32(0.5)
_BLOCKS = 64
_BLOCK_Y, _BLOCK_X = np.indices((8, 8), f32).reshape(2, _BLOCKS) * f32(4)
_BLOCK_FLOATS = 4 * _LANES
"""A block holds its pixels' red, then green, blue and transmittance."""
_CLEAR = 3 * _LANES
_TILE_FLOATS = _BLOCKS * _BLOCK_FLOATS
_BATCH = 64
"""How many footprints are fetched at a time."""
_VISITS_BETWEEN_CHECKS = 512
"""A look for blocks that have become opaque costs about as much as 20 visits."""

_MAX_FADE = f32(constants.MAX_FADE)
_MAX_ALPHA = f32(constants.MAX_ALPHA)
_MIN_TRANSMITTANCE = f32(constants.MIN_TRANSMITTANCE)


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
    def blank(width: int, height: int, with_depth: bool = False) -> "Canvas":
        rows, columns = -(-height // TILE_PX), -(-width // TILE_PX)
        padded = np.zeros(rows * columns * _TILE_FLOATS + 16, f32)
        start = -padded.ctypes.data % 64 // 4  # So that no vector straddles two cache lines.
        tiles = padded[start : start - 16].reshape(-1, _TILE_FLOATS)
        tiles.reshape(-1, _BLOCK_FLOATS)[:, _CLEAR:] = 1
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
        alphas = 1 - self.tiles.reshape(-1, _BLOCK_FLOATS)[:, _CLEAR:].reshape(blocks)
        depths_m = np.full(blocks, np.inf, f32)
        np.divide(self.depths_m.reshape(blocks), alphas, depths_m, where=alphas >= LEAST_ALPHA)
        rows = depths_m.transpose(0, 2, 4, 1, 3, 5).reshape(blocks[0] * TILE_PX, -1)
        return rows[:height, :width]


def blend(footprints: Footprints, entries: Ints, spans: Ints, tiles: Ints, canvas: Canvas) -> None:
    """Put each of these tiles' spans of sorted entries behind what it already shows."""
    batch = np.empty((_BATCH, FOOTPRINT_COLUMNS + 1), f32)
    scratch = batch, np.empty(_BATCH, np.int64), np.empty(_BATCH * _BLOCKS, np.uint16)
    _blend_tiles(footprints.shapes, footprints.boxes_px, entries, spans, tiles, canvas, *scratch)


@kernel
def _blend_tiles(
    shapes: Floats,
    boxes_px: Ints,
    entries: Ints,
    spans: Ints,
    tiles: Ints,
    canvas: Canvas,
    batch: Floats,
    touched: Ints,
    visits: Ints,
) -> None:
    """Blend these tiles. Fetching, listing and blending are separate loops, so that none stalls."""
    for tile in tiles:
        pixels = canvas.tiles[tile]
        left_px, top_px = canvas.corners_px[tile, 0], canvas.corners_px[tile, 1]
        open_blocks, unchecked = _still_open(pixels, -1), 0
        for first in range(spans[tile, 0], spans[tile, 1], _BATCH):
            count = min(spans[tile, 1] - first, _BATCH)
            for slot in range(count):
                row = entries[first + slot] & ROW_MASK
                for column in range(FOOTPRINT_COLUMNS):
                    batch[slot, column] = shapes[row, column]
                batch[slot, U] -= f32(left_px)
                batch[slot, V] -= f32(top_px)
                batch[slot, FOOTPRINT_COLUMNS] = np.int32(entries[first + slot] >> 32).view(f32)
                touched[slot] = open_blocks & _blocks_under(boxes_px, row, left_px, top_px)
            visit_count = _list_visits(touched[:count], visits)
            if canvas.depths_m.shape[1]:
                _blend_visits(batch, visits[:visit_count], pixels, canvas.depths_m[tile], True)
            else:
                _blend_visits(batch, visits[:visit_count], pixels, pixels, False)
            unchecked += visit_count
            if unchecked >= _VISITS_BETWEEN_CHECKS:
                open_blocks, unchecked = _still_open(pixels, open_blocks), 0
                if not open_blocks:
                    break
        _note_open_pixels(pixels, canvas.open_rows[left_px // TILE_PX, top_px:])


@helper
def _blocks_under(boxes_px: Ints, row: int, left_px: int, top_px: int) -> int:
    left = max(boxes_px[row, 0] - left_px, 0) >> 2
    right = min(boxes_px[row, 1] - left_px, TILE_PX - 1) >> 2
    top = max(boxes_px[row, 2] - top_px, 0) >> 2
    bottom = min(boxes_px[row, 3] - top_px, TILE_PX - 1) >> 2
    first_column = 0x0101010101010101 >> 8 * (7 - bottom + top) << 8 * top
    return int(first_column * ((2 << right) - (1 << left)))


@helper
def _list_visits(touched: Ints, visits: Ints) -> int:
    """List each pair of a footprint and a block that it touches, and return how many there are."""
    count = 0
    for slot in range(len(touched)):
        blocks = touched[slot]
        while blocks:
            visits[np.uint64(count)] = slot << 6 | trailing_zeros(blocks)
            count += 1
            blocks &= blocks - 1
    return count


@helper
def _blend_visits(
    batch: Floats, visits: Ints, pixels: Floats, depths_m: Floats, with_depth: bool
) -> None:
    for visit in visits:
        slot, block = visit >> 6, visit & 63
        dx0, dy0 = _BLOCK_X[block] - batch[slot, U], _BLOCK_Y[block] - batch[slot, V]
        sharp_x, sharp_y = batch[slot, SHARP_X], batch[slot, SHARP_Y]
        shear, fade = batch[slot, SHEAR], batch[slot, FADE]
        red, green, blue = batch[slot, RED], batch[slot, GREEN], batch[slot, BLUE]
        depth_m = batch[slot, FOOTPRINT_COLUMNS]
        for lane in range(_LANES):
            dx, dy = dx0 + _LANE_X[lane], dy0 + _LANE_Y[lane]
            across, along = sharp_x * (dx - shear * dy), sharp_y * dy
            at = block * _BLOCK_FLOATS + lane
            before = pixels[at + _CLEAR]
            weight = before * _alpha(fade + along * along + across * across)
            pixels[at] += weight * red
            pixels[at + _LANES] += weight * green
            pixels[at + 2 * _LANES] += weight * blue
            if with_depth:
                depths_m[block * _LANES + lane] += weight * depth_m
            after = before - weight
            pixels[at + _CLEAR] = after if after > _MIN_TRANSMITTANCE else f32(0)


@helper
def _alpha(fade: f32) -> f32:
    """Return exp(−fade) to within 0.00005, as the eighth power of a cubic, which vectorises."""
    root = f32(1) + fade * (f32(-0.12494623) + fade * (f32(7.692979e-3) - fade * f32(2.605083e-4)))
    root *= root
    root *= root
    return min(root * root, _MAX_ALPHA) if fade <= _MAX_FADE else f32(0)


@helper
def _still_open(pixels: Floats, blocks: int) -> int:
    """Return which of these blocks let any light through."""
    found = 0
    while blocks:
        block, clear = trailing_zeros(blocks), f32(0)
        for lane in range(_LANES):
            clear += pixels[np.uint64(block * _BLOCK_FLOATS + _CLEAR + lane)]
        found |= int(clear > 0) << block
        blocks &= blocks - 1
    return found


@helper
def _note_open_pixels(pixels: Floats, open_rows: Ints) -> None:
    for y in range(TILE_PX):
        bits = 0
        for x in range(TILE_PX):
            bits |= int(pixels[_place(x, y) + _CLEAR] > 0) << x
        open_rows[y] = bits


@helper
def _place(x: int, y: int) -> int:
    """Return where a tile holds a pixel's red."""
    return (y // 4 * 8 + x // 4) * _BLOCK_FLOATS + y % 4 * 4 + x % 4


@kernel
def paint_tiles(
    view: KernelCamera, tiles: Floats, corners_px: Ints, sky_rgb: Floats, image: Image
) -> None:
    """Put blended tiles over a sky, given at even steps of height on the unit sphere."""
    up = view.right[2], view.down[2], view.forward[2]
    (fx, fy), (cx, cy) = view.focal_px, view.centre_px
    for tile in range(len(tiles)):
        left_px, top_px = corners_px[tile, 0], corners_px[tile, 1]
        for y in range(min(TILE_PX, image.shape[0] - top_px)):
            for x in range(min(TILE_PX, image.shape[1] - left_px)):
                row, column = top_px + y, left_px + x
                ray = (f32(column + 0.5) - cx) / fx, (f32(row + 0.5) - cy) / fy, f32(1)
                rise, shade = dot(ray, up), 0
                if rise > 0:
                    shade = int(min(1, rise / np.sqrt(dot(ray, ray))) * (len(sky_rgb) - 1) + 0.5)
                at = _place(x, y)
                for channel in range(3):
                    value = tiles[tile, at + channel * _LANES]
                    value += tiles[tile, at + _CLEAR] * sky_rgb[shade, channel]
                    image[row, column, channel] = min(value, f32(1)) * f32(255) + f32(0.5)
