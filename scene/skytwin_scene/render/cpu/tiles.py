"""Listing the footprints that touch each tile of the image, nearest first."""

import numpy as np

from skytwin_core.utils.arrays import Ints
from skytwin_scene.render.cpu.kernel import helper, kernel

_TILE_BITS = 5
TILE_PX = 2**_TILE_BITS

_ROW_BITS = 32
ROW_MASK = 2**_ROW_BITS - 1
"""An entry is a footprint's row under the bits of its depth, which sort as the depth does."""


@kernel
def count_entries(boxes_px: Ints, counts: Ints) -> None:
    """Add to the (tile rows, tile columns) counts."""
    for row in range(len(boxes_px)):
        left, right, top, bottom = _tiles_under(boxes_px, row)
        x, y = left, top
        while y <= bottom:
            counts[y, x] += 1
            x, y = (x + 1, y) if x < right else (left, y + 1)


@kernel
def place_entries(
    boxes_px: Ints, depth_bits: Ints, first_row: int, cursors: Ints, entries: Ints
) -> None:
    """Write each footprint's entry at the cursor of each of its tiles, and advance that."""
    for row in range(len(boxes_px)):
        entry = np.int64(depth_bits[row]) << _ROW_BITS | first_row + row
        left, right, top, bottom = _tiles_under(boxes_px, row)
        x, y = left, top
        while y <= bottom:
            entries[cursors[y, x]] = entry
            cursors[y, x] += 1
            x, y = (x + 1, y) if x < right else (left, y + 1)


@helper
def _tiles_under(boxes_px: Ints, row: int) -> tuple[int, int, int, int]:
    """Return the range of tiles under a footprint.

    It is mostly one tile, so callers walk it in a single loop, which starts faster than two.
    """
    left, right = boxes_px[row, 0] >> _TILE_BITS, boxes_px[row, 1] >> _TILE_BITS
    return left, right, boxes_px[row, 2] >> _TILE_BITS, boxes_px[row, 3] >> _TILE_BITS


@helper
def any_open(open_rows: Ints, left: int, right: int, top: int, bottom: int) -> bool:
    """Return whether a box has a pixel that still lets light through. See `Canvas.open_rows`."""
    while left <= right:
        last = min(right, left | TILE_PX - 1)
        column = np.uint64(left >> _TILE_BITS)
        wanted = (2 << (last & TILE_PX - 1)) - (1 << (left & TILE_PX - 1))
        for y in range(top, bottom + 1):
            if open_rows[column, np.uint64(y)] & wanted:
                return True
        left = last + 1
    return False


def sort_entries(entries: Ints, spans: Ints) -> None:
    """Sort each (start, stop) span by depth. Equal depths keep their order."""
    spare = np.empty(np.diff(spans).max(initial=0), np.int64)
    _radix_sort(entries, spans, spare, np.empty((4, 256), np.uint32))


@kernel
def _radix_sort(entries: Ints, spans: Ints, spare: Ints, tally: Ints) -> None:
    """Sort each span by depth, as fast as numpy does but without taking the GIL after each."""
    for span in range(len(spans)):
        source = entries[spans[span, 0] : spans[span, 1]]
        target = spare[: len(source)]
        for digit in range(4):
            for byte in range(256):
                tally[digit, byte] = 0
        for entry in source:
            for digit in range(4):
                tally[digit, entry >> _ROW_BITS + 8 * digit & 255] += 1
        for digit in range(4):  # An even number of swaps, so it ends in `entries`.
            total = 0
            for byte in range(256):
                tally[digit, byte], total = total, total + tally[digit, byte]
            for entry in source:
                byte = entry >> _ROW_BITS + 8 * digit & 255
                target[tally[digit, byte]] = entry
                tally[digit, byte] += 1
            source, target = target, source
