"""Which place on its route each moment of a flight belongs to, in order.

A *pose* here is a row of (x, y, z, unwrapped yaw). Paths are first retraced at equal strides, so
that neither speed nor sampling rate bears on the answer. A radian of yaw counts as `turn_m` metres,
which gives a turn on the spot a length; with `turn_m` of 0, only positions count.
"""

import math

import numpy as np

from skytwin_core.geometry.polyline import packed
from skytwin_core.geometry.transforms import wrap
from skytwin_core.utils.arrays import Bools, Floats, Ints
from skytwin_core.utils.jit import jit

ROW = 4
"""A retraced path has a fifth column: the fractional row of the path that it came from."""

_MOST_NODES = 3_000
_MOST_STRIDES = 20_000
_SURROUNDINGS_M = 200.0
_WORST_TURN_RAD = 1.0
"""Facing any further off says no more about where on the route the drone is."""


def poses(positions_m: Floats, yaw_rad: Floats | None = None) -> Floats:
    """Return an (n, 4) array of positions and unwrapped yaws. With no yaws, they are 0."""
    rows = np.zeros((len(positions_m), 4))
    rows[:, :3] = positions_m
    if yaw_rad is not None:
        rows[1:, 3] = wrap(yaw_rad[1:] - yaw_rad[:-1]).cumsum()
        rows[:, 3] += yaw_rad[0]
    return rows


def at_rows(values: Floats, rows: Floats) -> Floats:
    """Interpolate an array of any shape along its first axis."""
    flat = _at_rows(packed(values).reshape(len(values), -1), packed(rows))
    return flat.reshape(rows.shape + values.shape[1:])


def retrace(
    path: Floats,
    stride_m: float,
    turn_m: float = 0.0,
    *,
    jumps: Bools | None = None,
    reach_m: float = math.inf,
    most: int = _MOST_STRIDES,
) -> Floats:
    """Return a path resampled at equal strides, with its end. Waiting and jitter leave no trace.

    Strides lengthen beyond `reach_m` from the start, and everywhere if there would be over `most`,
    so a runaway flight costs little. Nothing is filled in before a row that `jumps` marks.
    """
    jumps = np.zeros(len(path), dtype=bool) if jumps is None else np.array(jumps)
    out = np.empty((most, 5))
    while (count := _retrace(path, jumps, stride_m, turn_m, reach_m + _SURROUNDINGS_M, out)) < 0:
        stride_m, jumps = 2 * stride_m, jumps & (jumps.sum() < most // 2)
    return out[:count].copy()


def align(
    route: Floats, length_m: float, flown: Floats, jumps: Bools, tolerance_m: float, turn_m: float
) -> Floats:
    """Return a fractional row of the route for each flown pose. The rows never decrease."""
    stride_m = max(tolerance_m * 2 / 3, 2 * length_m / _MOST_NODES)
    nodes = retrace(route, stride_m, turn_m, most=_MOST_NODES)
    strides = retrace(flown, stride_m, turn_m, jumps=jumps, reach_m=length_m)
    skip_m = max(tolerance_m, stride_m)
    pairs = warp(strides, nodes, turn_m, skip_m, 4 * skip_m)
    # Each pose is looked for between the partners of the strides on either side of it.
    before = strides[:, ROW].searchsorted(np.arange(len(flown)), side="right") - 1
    first, last = pairs[before], pairs.take(before + 1, mode="clip")
    return np.maximum.accumulate(_project(flown, route, nodes, first, last, turn_m))


def match(strides: Floats, line: Floats, stride_m: float, skip_m: float) -> Floats:
    """Return, in order, the nearest row of a line for each stride of a retraced flight."""
    nodes = retrace(line, stride_m, most=_MOST_NODES)
    pairs = warp(strides, nodes, 0.0, skip_m, 1e9)
    return _project(strides, line, nodes, pairs, pairs, 0.0)


@jit()
def _at_rows(values: Floats, rows: Floats) -> Floats:
    out = np.empty((len(rows), values.shape[1]))
    for i in range(len(rows)):
        before = min(max(int(rows[i]), 0), len(values) - 1)
        after, share = min(before + 1, len(values) - 1), rows[i] - before
        for k in range(values.shape[1]):
            out[i, k] = values[before, k] + share * (values[after, k] - values[before, k])
    return out


@jit()
def _retrace(
    path: Floats, jumps: Bools, stride_m: float, turn_m: float, reach_m: float, out: Floats
) -> int:
    """Write the strides into `out`, and return their number, or -1 if they do not fit."""
    count = 0
    for row in range(len(path)):
        share = 1.0 if row == 0 or jumps[row] else 0.0
        start = max(row - 1, 0)
        while True:
            if share < 1.0:
                # Where this segment leaves the ball around the last stride: a quadratic's root.
                a = b = c = away = 0.0
                for axis in range(4):
                    scale = turn_m if axis == 3 else 1.0
                    leg = (path[row, axis] - path[start, axis]) * scale
                    gap = (path[start, axis] - out[count - 1, axis]) * scale
                    a, b, c = a + leg * leg, b + leg * gap, c + gap * gap
                    away += (out[count - 1, axis] - path[0, axis]) ** 2 if axis < 3 else 0.0
                c -= (stride_m + 0.1 * max(math.sqrt(away) - reach_m, 0.0)) ** 2
                root = (math.sqrt(max(b * b - a * c, 0.0)) - b) / a if a > 0 else 2.0
                if root > 1.0 and row < len(path) - 1:
                    break
                share = min(max(root, share + 1e-9), 1.0)
            if count == len(out):
                return -1
            for axis in range(4):
                out[count, axis] = path[start, axis] + share * (path[row, axis] - path[start, axis])
            out[count, ROW] = start + share * (row - start)
            count += 1
            if share >= 1.0:
                break
    return count


@jit()
def _turn_rad(angle_rad: float) -> float:
    wrapped_rad = angle_rad - 2 * math.pi * np.rint(angle_rad / (2 * math.pi))
    return float(min(max(wrapped_rad, -_WORST_TURN_RAD), _WORST_TURN_RAD))


@jit(fastmath=True)
def warp(strides: Floats, nodes: Floats, turn_m: float, skip_m: float, lost_m: float) -> Ints:
    """Return each stride's node, by dynamic time warping that may end at any node.

    Passing over a node costs at most `skip_m`, so a flight may leave out part of its route, but
    does not get to the end of a closed loop by staying at its start. Distance beyond `lost_m`
    hardly counts, so where a lost flight roams does not change how far it had got.
    """
    n, m = len(strides), len(nodes)
    columns = nodes.T.copy()
    costs, totals = np.empty(m), np.full(m, 1e30)
    moves = np.empty((n, m), dtype=np.int8)  # Bit 0: advanced. Bit 1: passed over node j - 1.
    for i in range(n):
        x, y, z, yaw = strides[i, 0], strides[i, 1], strides[i, 2], strides[i, 3]
        for j in range(m):
            squared = (x - columns[0, j]) ** 2 + (y - columns[1, j]) ** 2 + (z - columns[2, j]) ** 2
            gap_m = math.sqrt(squared + (turn_m * _turn_rad(yaw - columns[3, j])) ** 2)
            costs[j] = min(gap_m, lost_m + 1e-3 * gap_m)
        # `behind` is the cheapest way to have dealt with every node before j.
        behind, skipped = 0.0 if i == 0 else 1e30, False
        for j in range(m):
            stayed = totals[j]
            totals[j] = costs[j] + min(stayed, behind)
            moves[i, j] = (behind < stayed) + 2 * skipped
            passing = behind + min(costs[j], skip_m)
            behind, skipped = min(stayed, passing), passing < stayed
    pairs, j = np.empty(n, dtype=np.int64), 0
    for end in range(m):
        j = end if totals[end] < totals[j] else j
    if costs[m - 1] <= 1.5 * skip_m < costs[j]:
        j = m - 1  # It was lost, but found the final point.
    for i in range(n - 1, -1, -1):
        pairs[i] = j
        if moves[i, j] & 1:
            while j > 0 and moves[i, j] & 2:
                j -= 1
            j = max(j - 1, 0)
    return pairs


@jit()
def _project(
    points: Floats, line: Floats, nodes: Floats, first: Ints, last: Ints, turn_m: float
) -> Floats:
    """Return the line's nearest fractional row for each pose, between nodes `first` and `last`."""
    rows = np.zeros(len(points))
    for i in range(len(points)):
        least = np.inf
        start = min(int(nodes[max(first[i] - 1, 0), ROW]), len(line) - 2)
        end = math.ceil(nodes[min(last[i] + 1, len(nodes) - 1), ROW])
        for j in range(max(start, 0), min(max(end, start + 1), len(line) - 1)):
            leg = (line[j + 1, 3] - line[j, 3]) * turn_m
            gap = _turn_rad(points[i, 3] - (line[j, 3] + line[j + 1, 3]) / 2) * turn_m + leg / 2
            a, b, c = leg * leg, leg * gap, gap * gap
            for axis in range(3):
                leg, gap = line[j + 1, axis] - line[j, axis], points[i, axis] - line[j, axis]
                a, b, c = a + leg * leg, b + leg * gap, c + gap * gap
            share = min(max(b / a, 0.0), 1.0) if a > 1e-18 else 0.0
            squared = c - 2 * b * share + a * share * share
            if squared < least - 1e-12:
                least, rows[i] = squared, j + share
    return rows
