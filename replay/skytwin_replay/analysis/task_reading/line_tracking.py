"""Compiled loops that follow a flight along a line, or round a centre."""

import math

import numpy as np

from skytwin_core.geometry.polyline import Points
from skytwin_core.utils.arrays import Bools, Floats, Ints
from skytwin_core.utils.jit import jit

_LATER_GAIN = 0.1
"""A later stay in a corridor is the main one only if it gains this much more of the stage."""


@jit()
def track_along(points_m: Floats, line_m: Floats, near_m: float) -> tuple[Floats, Bools]:
    """Return each point's fractional row on an evenly spaced line, and where that row skips.

    A point is looked for near the place of the one before it, so that a line which doubles back is
    followed in order. Only a point that is further than `near_m` from there is looked for anywhere.
    """
    rows, skips = np.empty(len(points_m)), np.zeros(len(points_m), dtype=np.bool_)
    spacing_m, row = max(_gap_m(line_m[0], line_m[1]), 1e-6), 0.0
    for i in range(len(points_m)):
        reach = (2 * _gap_m(points_m[i], points_m[max(i - 1, 0)]) + 2 * near_m) / spacing_m + 1
        first, end = int(max(row - reach, 0)), int(min(row + reach, len(line_m) - 1))
        row, miss_m = _nearest_row(points_m[i], line_m, first, end)
        if miss_m > near_m:
            other, other_m = _nearest_row(points_m[i], line_m, 0, len(line_m) - 1)
            if other_m < 0.7 * miss_m:
                row, skips[i] = other, True
        rows[i] = row
    return rows, skips


@jit(fastmath=True)
def _nearest_row(point_m: Floats, line_m: Floats, first: int, end: int) -> tuple[float, float]:
    """Return the nearest fractional row between two rows of a line, and how near that is."""
    row, least_m2 = float(first), 1e300
    for j in range(first, end):
        legs_m2 = along_m2 = gap_m2 = 0.0
        for axis in range(3):
            leg_m, gap_m = line_m[j + 1, axis] - line_m[j, axis], point_m[axis] - line_m[j, axis]
            legs_m2, along_m2 = legs_m2 + leg_m * leg_m, along_m2 + leg_m * gap_m
            gap_m2 += gap_m * gap_m
        share = min(max(along_m2 / max(legs_m2, 1e-18), 0.0), 1.0)
        gap_m2 += share * (share * legs_m2 - 2 * along_m2)
        if gap_m2 < least_m2:
            row, least_m2 = j + share, gap_m2
    return row, math.sqrt(max(least_m2, 0.0))


@jit()
def _gap_m(a_m: Floats, b_m: Floats) -> float:
    return math.sqrt((a_m[0] - b_m[0]) ** 2 + (a_m[1] - b_m[1]) ** 2 + (a_m[2] - b_m[2]) ** 2)


@jit()
def greatest_gain(
    shares: Floats, stays: Ints, slack: float, either_way: bool
) -> tuple[int, int, int, int]:
    """Return the stay that gains most: its first sample, those of the gain, and its last.

    Waiting at either end of a gain, within `slack` of it, is no part of it. No stay gives -1s.
    """
    best, most = (-1, -1, -1, -1), -np.inf
    for k in range(len(stays)):
        first, end = stays[k, 0], stays[k, 1]
        for sense in (1.0, -1.0 if either_way else 1.0):
            gains, least, top = np.empty(end - first), np.inf, 0.0
            for i in range(end - first):
                least = min(least, sense * shares[first + i])
                gains[i] = sense * shares[first + i] - least
                top = max(top, gains[i])
            if top > most + (0.0 if best[0] == first else _LATER_GAIN):
                entered = furthest = 0
                while gains[furthest] < top - slack:
                    furthest += 1
                    entered = furthest if gains[furthest] <= slack else entered
                best, most = (first, first + entered, first + furthest, end - 1), top
    return best


@jit()
def turns_of(spokes_m: Points) -> Floats:
    """Return the turns made about the origin up to each point, counter-clockwise."""
    turns = np.zeros(len(spokes_m))
    for i in range(1, len(spokes_m)):
        between = spokes_m[i] * spokes_m[i - 1].conjugate()
        turns[i] = turns[i - 1] + math.atan2(between.imag, between.real) / (2 * math.pi)
    return turns


@jit(fastmath=True)
def nearest_on(points_m: Points, line_m: Points) -> Points:
    """Return the nearest place on a line of close, evenly spaced points, to each point."""
    feet_m = np.empty_like(points_m)
    for i, point_m in enumerate(points_m):
        least_m2, row = 1e300, 0
        for j in range(len(line_m) - 1):
            gap_m = 2 * point_m - line_m[j] - line_m[j + 1]
            gap_m2 = gap_m.real**2 + gap_m.imag**2
            if gap_m2 < least_m2:
                least_m2, row = gap_m2, j
        leg_m = line_m[row + 1] - line_m[row]
        share = ((point_m - line_m[row]) * leg_m.conjugate()).real / max(abs(leg_m) ** 2, 1e-18)
        feet_m[i] = line_m[row] + min(max(share, 0.0), 1.0) * leg_m
    return feet_m
