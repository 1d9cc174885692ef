"""Listing the footprints that touch each tile of the image, nearest first."""

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros, trailing_zeros

from skytwin_core.utils.arrays import Ints
from skytwin_scene.render.cpu.kernel import helper, kernel

_TILE_BITS = 5
TILE_PX = 2**_TILE_BITS

_ROW_BITS = 32
ROW_MASK = 2**_ROW_BITS - 1
"""An entry is a footprint's row under the bits of its depth, which sort as the depth does."""
_MOST_DIGIT_BITS = 11
_MOST_MOVES = 4


@kernel
def count_entries(boxes_px: Ints, counts: Ints) -> None:
    """Add to the (tile rows, tile columns) counts."""
    for row in range(len(boxes_px)):
        left, right, top, bottom = _tiles_under(boxes_px, row)
        if (right - left | bottom - top) <= 1:
            _advance_corners(counts, left, right, top, bottom)
            continue
        for y in range(top, bottom + 1):
            for x in range(left, right + 1):
                counts[y, x] += 1


@kernel
def place_entries(
    boxes_px: Ints, depth_bits: Ints, first_row: int, cursors: Ints, entries: Ints
) -> None:
    """Write each footprint's entry at the cursor of each of its tiles, and advance that."""
    for row in range(len(boxes_px)):
        entry = np.int64(depth_bits[row]) << _ROW_BITS | first_row + row
        left, right, top, bottom = _tiles_under(boxes_px, row)
        if (right - left | bottom - top) <= 1:
            a, b, c, d = _advance_corners(cursors, left, right, top, bottom)
            entries[a] = entries[b] = entries[c] = entries[d] = entry
            continue
        for y in range(top, bottom + 1):
            for x in range(left, right + 1):
                entries[cursors[y, x]] = entry
                cursors[y, x] += 1


@helper
def _advance_corners(
    counts: Ints, left: int, right: int, top: int, bottom: int
) -> tuple[np.uint64, ...]:
    """Add 1 to the count of each corner's tile, and return the counts from before.

    Corners in the same tile add 1 between them, so up to 2×2 tiles take no branch.
    """
    x0, x1, y0, y1 = np.uint64(left), np.uint64(right), np.uint64(top), np.uint64(bottom)
    a, b, c, d = counts[y0, x0], counts[y0, x1], counts[y1, x0], counts[y1, x1]
    counts[y0, x0], counts[y0, x1], counts[y1, x0], counts[y1, x1] = a + 1, b + 1, c + 1, d + 1
    return np.uint64(a), np.uint64(b), np.uint64(c), np.uint64(d)


@helper
def _tiles_under(boxes_px: Ints, row: int) -> tuple[int, int, int, int]:
    """Return the first and last column, then the first and last row, of a footprint's tiles."""
    left, right = boxes_px[row, 0] >> _TILE_BITS, boxes_px[row, 1] >> _TILE_BITS
    return left, right, boxes_px[row, 2] >> _TILE_BITS, boxes_px[row, 3] >> _TILE_BITS


@helper
def open_box(
    open_rows: Ints, left: int, right: int, top: int, bottom: int
) -> tuple[int, int, int, int]:
    """Return the least box that holds a box's open pixels. With none, its left is past its right.

    See `Canvas.open_rows`.
    """
    first_x, last_x, first_y, last_y = right + 1, -1, bottom, top
    while left <= right:
        last = min(right, left | TILE_PX - 1)
        column, found = np.uint64(left >> _TILE_BITS), 0
        wanted = (2 << (last & TILE_PX - 1)) - (1 << (left & TILE_PX - 1))
        for y in range(top, bottom + 1):
            bits = open_rows[column, np.uint64(y)] & wanted
            if bits:
                found, first_y, last_y = found | bits, min(first_y, y), max(last_y, y)
        if found:
            first_x = min(first_x, (left & -TILE_PX) + trailing_zeros(found))
            last_x = (left & -TILE_PX) + 63 - leading_zeros(found)
        left = last + 1
    return first_x, last_x, first_y, last_y


def sort_entries(entries: Ints, spans: Ints) -> None:
    """Sort each (start, stop) span by depth. Equal depths keep their order."""
    spare = np.empty((spans[:, 1] - spans[:, 0]).max(initial=0), np.int64)
    _sort_spans(entries, spans, spare, np.empty((2, 2**_MOST_DIGIT_BITS), np.uint32))


@kernel
def _sort_spans(entries: Ints, spans: Ints, spare: Ints, tally: Ints) -> None:
    """Sort each span by the leading bits in which its depths differ, and mend the few ties."""
    for span in range(len(spans)):
        own = entries[spans[span, 0] : spans[span, 1]]
        least, most = own[0], own[0]
        for index in range(len(own)):
            least, most = min(least, own[index]), max(most, own[index])
        least &= ~ROW_MASK
        bits = min((64 - leading_zeros(len(own)) + 7) // 2, _MOST_DIGIT_BITS)
        shift = max(64 - leading_zeros(most - least) - 2 * bits, _ROW_BITS)
        _sort_two_digits(own, spare, tally, least, shift, bits)
        if not _insertion_sort(own, _MOST_MOVES * len(own)):
            for shift in range(_ROW_BITS, 64, 2 * bits):
                _sort_two_digits(own, spare, tally, least, shift, bits)


@kernel
def _sort_two_digits(
    entries: Ints, spare: Ints, tally: Ints, least: int, shift: int, bits: int
) -> None:
    """Sort by twice `bits` bits of each entry less `least`, from bit `shift` up. It is stable."""
    mask, lows, highs = (1 << bits) - 1, tally[0], tally[1]
    for digit in range(mask + 1):
        lows[digit] = highs[digit] = 0
    for index in range(len(entries)):
        key = entries[index] - least >> shift
        lows[np.uint64(key & mask)] += 1
        highs[np.uint64(key >> bits & mask)] += 1
    low_total = high_total = 0
    for digit in range(mask + 1):
        lows[digit], low_total = low_total, low_total + lows[digit]
        highs[digit], high_total = high_total, high_total + highs[digit]
    _scatter(entries, spare, len(entries), lows, least, shift, mask)
    _scatter(spare, entries, len(entries), highs, least, min(shift + bits, 63), mask)


@helper
def _scatter(
    source: Ints, target: Ints, count: int, cursors: Ints, least: int, shift: int, mask: int
) -> None:
    for index in range(count):
        entry = source[index]
        digit = np.uint64(entry - least >> shift & mask)
        cursor = cursors[digit]
        target[cursor], cursors[digit] = entry, cursor + 1


@helper
def _insertion_sort(entries: Ints, most_moves: int) -> bool:
    """Sort entries that are nearly in order, or give up and return False."""
    for index in range(1, len(entries)):
        entry, at = entries[np.uint64(index)], index
        if entry > entries[np.uint64(at - 1)]:
            continue
        while at and entry < entries[np.uint64(at - 1)]:
            entries[np.uint64(at)] = entries[np.uint64(at - 1)]
            at -= 1
        entries[np.uint64(at)] = entry
        most_moves -= index - at
        if most_moves < 0:
            return False
    return True
