"""Listing the footprints that touch each tile of the image, nearest first."""

import numpy as np

from skytwin_scene.arrays import Ints
from skytwin_scene.jit import jit

TILE_SHIFT = 5
TILE_PX = 1 << TILE_SHIFT

ROW_BITS = 32
"""An entry is a footprint's row under the bits of its depth, which sort as the depth does."""


@jit(_nrt=False)
def count_entries(boxes_px: Ints, counts: Ints) -> None:
    """Add to the (tile rows, tile columns) counts."""
    for row in range(len(boxes_px)):
        left, right = boxes_px[row, 0] >> TILE_SHIFT, boxes_px[row, 1] >> TILE_SHIFT
        for y in range(boxes_px[row, 2] >> TILE_SHIFT, (boxes_px[row, 3] >> TILE_SHIFT) + 1):
            for x in range(left, right + 1):
                counts[y, x] += 1


@jit(_nrt=False)
def place_entries(
    boxes_px: Ints, depth_bits: Ints, first_row: int, cursors: Ints, entries: Ints
) -> None:
    """Write each footprint's entry at the cursor of each of its tiles, and advance that."""
    for row in range(len(boxes_px)):
        entry = np.int64(depth_bits[row]) << ROW_BITS | first_row + row
        left, right = boxes_px[row, 0] >> TILE_SHIFT, boxes_px[row, 1] >> TILE_SHIFT
        for y in range(boxes_px[row, 2] >> TILE_SHIFT, (boxes_px[row, 3] >> TILE_SHIFT) + 1):
            for x in range(left, right + 1):
                entries[cursors[y, x]] = entry
                cursors[y, x] += 1
