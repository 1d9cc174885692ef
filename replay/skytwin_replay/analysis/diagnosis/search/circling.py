"""Stretches in which a search repeated itself: circles, spins, and going or turning to and fro."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import numpy as np

from skytwin_core.geometry.polyline import packed
from skytwin_core.geometry.transforms import wrap
from skytwin_core.utils.arrays import Floats, Ints
from skytwin_core.utils.jit import jit
from skytwin_replay.episode.trajectory import Trajectory

Motion = Literal["circles", "spins", "to_and_fro", "left_and_right"]

_LEAST_TIMES: dict[Motion, int] = {"circles": 2, "spins": 2, "to_and_fro": 3, "left_and_right": 3}
"""Less than this is a look around, or a change of mind."""
_SPOT_M = 0.75
"""A drone that stays this near to a point is on the spot."""
_BACK_SHARE = 0.25
_BACK_M = 3.0
"""It is back when it is within that share of the furthest that it went, and within this."""
_LONGEST_LAP_ROWS = 600
_ROUND = 0.2
"""A lap is round if it encloses this share of its width squared. A circle encloses 0.79."""
_SWING_RAD = math.radians(5)
_STILL_RAD = math.radians(1)


@dataclass(frozen=True)
class Circling:
    """A stretch in which a search repeated one movement."""

    motion: Motion
    times: int
    """Whole laps, whole turns, or trips there and back."""
    start_s: float
    end_s: float


def circlings_of(poses: Trajectory) -> tuple[Circling, ...]:
    """Return the stretches in order of time. Of two that overlap, the longer counts."""
    found = [*_laps(poses), *_turns_on_the_spot(poses)]
    kept: list[Circling] = []
    for each in sorted(found, key=lambda c: (round(c.start_s - c.end_s, 6), c.start_s)):
        apart = all(each.end_s <= other.start_s or other.end_s <= each.start_s for other in kept)
        if apart and each.times >= _LEAST_TIMES[each.motion]:
            kept.append(each)
    return tuple(sorted(kept, key=lambda each: each.start_s))


def _laps(poses: Trajectory) -> Iterator[Circling]:
    """Yield each run of like laps, where a lap ends back at the point at which it began."""
    positions_m = packed(poses.positions_m)
    for first, last, times, width_m in _lap_runs(positions_m).tolist():
        start_s, end_s = poses.t_s[[int(first), int(last)]].tolist()
        area_m2 = _enclosed_m2(positions_m, int(first), int(last))
        is_round = area_m2 >= _ROUND * times * width_m**2
        yield Circling("circles" if is_round else "to_and_fro", int(times), start_s, end_s)


def _turns_on_the_spot(poses: Trajectory) -> Iterator[Circling]:
    turns_rad = wrap(np.diff(poses.yaw_rad))
    yaw_rad = np.concatenate([[0.0], turns_rad.cumsum()])
    for first, end in _stays(packed(poses.positions_m)).tolist():
        t_s, stay_rad = poses.t_s[first:end].tolist(), yaw_rad[first:end].tolist()
        swings: list[tuple[int, int]] = []
        for start, stop in _sweeps(stay_rad):
            times = int((abs(stay_rad[stop] - stay_rad[start]) + _STILL_RAD) / math.tau)
            if times == 0:
                swings.append((start, stop))
                continue
            yield from _left_and_right(swings, t_s)
            yield Circling("spins", times, t_s[start], t_s[stop])
            swings = []
        yield from _left_and_right(swings, t_s)


def _left_and_right(swings: list[tuple[int, int]], t_s: list[float]) -> Iterator[Circling]:
    if times := len(swings) // 2:
        yield Circling("left_and_right", times, t_s[swings[0][0]], t_s[swings[-1][1]])


def _sweeps(yaw_rad: list[float]) -> Iterator[tuple[int, int]]:
    """Yield the first and last row of each turn one way. A slight turn back does not end it."""
    ends: list[int] = []
    low = high = sense = 0
    for row, angle_rad in enumerate(yaw_rad):
        low = row if angle_rad < yaw_rad[low] else low
        high = row if angle_rad > yaw_rad[high] else high
        if sense <= 0 and angle_rad - yaw_rad[low] >= _SWING_RAD:
            ends, sense, high = [*ends, low], 1, row
        elif sense >= 0 and yaw_rad[high] - angle_rad >= _SWING_RAD:
            ends, sense, low = [*ends, high], -1, row
    for start, stop in pairwise([*ends, high if sense > 0 else low]):
        from_rad, to_rad = yaw_rad[start], yaw_rad[stop]
        while abs(yaw_rad[start + 1] - from_rad) < _STILL_RAD:
            start += 1
        while abs(yaw_rad[stop - 1] - to_rad) < _STILL_RAD:
            stop -= 1
        yield start, stop


@jit()
def _gap_m(points_m: Floats, one: int, other: int) -> float:
    squared = 0.0
    for axis in range(3):
        squared += (points_m[one, axis] - points_m[other, axis]) ** 2
    return math.sqrt(squared)


@jit()
def _stays(positions_m: Floats) -> Ints:
    """Return the first row, and the row after the last, of each stay of over four rows."""
    stays = np.empty((len(positions_m), 2), dtype=np.int64)
    count = first = 0
    for row in range(1, len(positions_m) + 1):
        if row == len(positions_m) or _gap_m(positions_m, first, row) >= _SPOT_M:
            if row - first > 4:
                stays[count, 0], stays[count, 1] = first, row
                count += 1
            first = row
    return stays[:count]


@jit()
def _lap_from(positions_m: Floats, first: int) -> tuple[int, int]:
    """Return the furthest and the last row of the lap that begins at a row, or 0 for no lap."""
    far, back, far_m, back_m = first, first, 0.0, 0.0
    for row in range(first + 1, min(first + _LONGEST_LAP_ROWS, len(positions_m))):
        gap_m = _gap_m(positions_m, first, row)
        if far_m >= _SPOT_M and back_m <= far_m / 2 and gap_m > back_m + _BACK_SHARE * far_m:
            break  # It has come most of the way back, and is going out again.
        if gap_m > far_m:
            far, back, far_m, back_m = row, row, gap_m, gap_m
        elif gap_m < back_m - 0.01:
            back, back_m = row, gap_m
    is_lap = far_m >= _SPOT_M and back_m <= min(_BACK_SHARE * far_m, _BACK_M)
    return far, back if is_lap else 0


@jit()
def _nearest_row(positions_m: Floats, first: int, end: int, to: int) -> int:
    nearest = first
    for row in range(first, end):
        if _gap_m(positions_m, row, to) <= _gap_m(positions_m, nearest, to):
            nearest = row
    return nearest


@jit()
def _are_alike(out_m: Floats, rows: int, other_out_m: Floats, other_rows: int) -> bool:
    """Return whether a lap goes out to the same side as the first, about as far and as fast."""
    squared, other_squared = (out_m**2).sum(), (other_out_m**2).sum()
    as_wide = squared / 4 <= other_squared <= 4 * squared
    return bool(as_wide and (out_m * other_out_m).sum() > 0 and other_rows <= 3 * rows)


@jit()
def _lap_runs(positions_m: Floats) -> Floats:
    """Return the first row, last row, laps and mean width of each run of two like laps or more."""
    runs, count = np.empty((len(positions_m), 4)), 0
    within = np.zeros(len(positions_m), dtype=np.bool_)
    for first in range(len(positions_m) - 1):
        if within[first] or _gap_m(positions_m, first, first + 1) < 0.05:
            continue
        far, back = _lap_from(positions_m, first)
        if not back:
            continue
        out_m, rows = positions_m[far] - positions_m[first], back - first
        start = _nearest_row(positions_m, first, far, back)  # It may still have been on its way in.
        row, laps, total_m = first, 0, 0.0
        while back and _are_alike(out_m, rows, positions_m[far] - positions_m[row], back - row):
            within[row] = True
            row, laps, total_m = back, laps + 1, total_m + _gap_m(positions_m, row, far)
            far, back = _lap_from(positions_m, row)
        if laps >= 2:
            runs[count, 0], runs[count, 1], runs[count, 2] = start, row, laps
            runs[count, 3] = total_m / laps
            count += 1
    return runs[:count]


@jit()
def _enclosed_m2(positions_m: Floats, first: int, last: int) -> float:
    """Return the area that a stretch encloses, seen from above. Each lap adds its own."""
    twice_m2, (x_m, y_m) = 0.0, positions_m[first, :2]
    for row in range(first, last):
        twice_m2 += (positions_m[row, 0] - x_m) * (positions_m[row + 1, 1] - y_m)
        twice_m2 -= (positions_m[row, 1] - y_m) * (positions_m[row + 1, 0] - x_m)
    return abs(twice_m2) / 2
