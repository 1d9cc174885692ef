"""How much of a line a flight follows in order."""

import math

import numpy as np

from skytwin_core.geometry.segment_tree import SegmentTree, pays_off, rows_near, tree_of
from skytwin_core.utils.arrays import Floats, Ints
from skytwin_core.utils.jit import jit


def checkpoints(route: Floats, along_m: Floats, spacing_m: float) -> tuple[Floats, float]:
    """Return evenly spaced poses along a line, and the distance between them.

    The line is cut into at least ten equal parts, and each pose is in the middle of one.
    """
    length_m = float(along_m[-1] - along_m[0])
    count = min(max(math.ceil(length_m / spacing_m - 1e-6), 10), 20_000)
    at_m = along_m[0] + (np.arange(count) + 0.5) * (length_m / count)
    points = np.empty((count, 4))
    for axis in range(4):
        points[:, axis] = np.interp(at_m, along_m, route[:, axis])
    return points, length_m / count


def followed(
    points: Floats, apart_m: float, strides: Floats, within_m: float, within_rad: float
) -> Floats:
    """Return, after each stride, the greatest share of the checkpoints met in order so far.

    That is a longest increasing subsequence of the checkpoints near each stride in turn, which
    patience sorting finds: `ends[k]` is the earliest checkpoint at which a chain of k + 1 can end.
    """
    if pays_off(strides, points):
        return _followed_by_tree(points, tree_of(points), strides, within_m, within_rad)
    return _followed_by_skipping(points, apart_m, strides, within_m, within_rad)


@jit(fastmath={"contract", "nnan", "ninf", "nsz"})
def _followed_by_skipping(
    points: Floats, apart_m: float, strides: Floats, within_m: float, within_rad: float
) -> Floats:
    ends, longest = np.empty(len(points), dtype=np.int64), 0
    shares, clear_m, per_m = np.empty(len(strides)), 0.0, 1 / max(apart_m, 1e-9)
    for i in range(len(strides)):
        x, y, z, yaw = strides[i, 0], strides[i, 1], strides[i, 2], strides[i, 3]
        if i > 0:
            dx, dy, dz = x - strides[i - 1, 0], y - strides[i - 1, 1], z - strides[i - 1, 2]
            clear_m -= math.sqrt(dx * dx + dy * dy + dz * dz)
        # Far from the line, neither the next strides nor the next checkpoints can be a match.
        j, place, nearest_m = len(points) if clear_m > 0 else 0, -1, 1e30
        while j < len(points):
            squared = (x - points[j, 0]) ** 2 + (y - points[j, 1]) ** 2 + (z - points[j, 2]) ** 2
            beyond_m = math.sqrt(squared) - within_m
            nearest_m = min(nearest_m, beyond_m / 4)
            if beyond_m > 0:
                j += 1 + int(min(0.75 * beyond_m * per_m, len(points)))
                continue
            if _is_within(yaw - points[j, 3], within_rad):
                place = _place_of(j, ends, place + 1, longest)
                ends[place], longest = j, max(longest, place + 1)
            j += 1
        clear_m = clear_m if clear_m > 0 else nearest_m
        shares[i] = longest / len(points)
    return shares


@jit()
def _followed_by_tree(
    points: Floats, tree: SegmentTree, strides: Floats, within_m: float, within_rad: float
) -> Floats:
    ends, near = np.empty(len(points), dtype=np.int64), np.empty(len(points), dtype=np.int64)
    shares, longest = np.empty(len(strides)), 0
    for i in range(len(strides)):
        position, place = (strides[i, 0], strides[i, 1], strides[i, 2]), -1
        for j in near[: rows_near(position, tree, within_m, near)]:
            if _is_within(strides[i, 3] - points[j, 3], within_rad):
                place = _place_of(j, ends, place + 1, longest)
                ends[place], longest = j, max(longest, place + 1)
        shares[i] = longest / len(points)
    return shares


@jit(inline="always")
def _is_within(turn_rad: float, within_rad: float) -> bool:
    return bool(abs(turn_rad - 2 * math.pi * np.rint(turn_rad / (2 * math.pi))) <= within_rad)


@jit(inline="always")
def _place_of(checkpoint: int, ends: Ints, low: int, high: int) -> int:
    """Return the first place from `low` to `high` whose chain ends at the checkpoint or later."""
    if low < high and ends[low] >= checkpoint:  # Usual for a neighbour of the last checkpoint.
        return low
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if ends[middle] < checkpoint else (low, middle)
    return low
