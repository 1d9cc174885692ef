"""Lengths of, points along and distances to (n, 3) polylines."""

import math

import numpy as np
from numpy.typing import NDArray

from skytwin_core.geometry import segment_tree
from skytwin_core.utils.arrays import Bools, Floats, Ints
from skytwin_core.utils.jit import jit

Points = NDArray[np.complex128]
"""Points seen from above, as x + iy."""

_FAR = 1e150
_BATCH = 32
FLAT = np.array([1.0, 1.0, 0.0])
"""Positions times this are as seen from above, at a height of 0."""


def packed(array: Floats) -> Floats:
    """Return the array as writable, contiguous float64, so that numba compiles only one version."""
    return array if array.flags.carray and array.dtype == np.float64 else array.astype(float, "C")


def arc_lengths_m(points_m: Floats) -> Floats:
    """Return the length of the line up to each point, starting with 0."""
    return _arc_lengths(packed(points_m))


def length_m(points_m: Floats) -> float:
    return float(arc_lengths_m(points_m)[-1])


def interpolate(at: Floats, known_at: Floats, points: Floats) -> Floats:
    """Return `np.interp` of each column of the points."""
    out = np.empty((*np.shape(at), points.shape[1]))
    for axis, column in enumerate(points.T):
        out[..., axis] = np.interp(at, known_at, column)
    return out


def resample(points_m: Floats, spacing_m: float) -> Floats:
    """Return a point every `spacing_m` along the line, and its end."""
    along_m = arc_lengths_m(points_m)
    # The margin keeps rounding from adding a second point at the very end.
    at_m = np.append(np.arange(0, along_m[-1] - 1e-6, spacing_m), along_m[-1])
    return interpolate(at_m, along_m, points_m)


def distances_m(points_m: Floats, line_m: Floats, within_m: float = _FAR) -> Floats:
    """Return each point's distance to the line. One over `within_m` may be overstated."""
    if segment_tree.pays_off(points_m, line_m):
        tree = segment_tree.tree_of(line_m)
        squared = segment_tree.nearest_squared(packed(points_m), tree, float(within_m))
        left = np.isnan(squared)
        rest = _columns(points_m[left])
        squared[left] = _nearest_squared(rest, _columns(line_m), float(within_m))
        return np.minimum(np.sqrt(squared), _FAR)
    return np.sqrt(_nearest_squared(_columns(points_m), _columns(line_m), float(within_m)))


def distances_to_m(points_m: Floats, point_m: Floats) -> Floats:
    """Return each point's distance to one point. Columns after the third are ignored."""
    return _distances_to(packed(points_m), packed(point_m))


def norms_m(vectors_m: Floats) -> Floats:
    return distances_to_m(vectors_m, np.zeros(3))


def first_reached(points_m: Floats, line_m: Floats, radius_m: float) -> Floats:
    """Return for each point the first row at which the line is within the radius, or infinity."""
    if segment_tree.pays_off(points_m, line_m):
        tree = segment_tree.tree_of(line_m)
        return segment_tree.first_within(packed(points_m), tree, float(radius_m**2))
    return _first_within(_columns(points_m), _columns(line_m), radius_m**2)


def from_above(points_m: Floats) -> Points:
    """Return the points seen from above, as complex numbers x + iy."""
    return np.ascontiguousarray(points_m[:, :2], dtype=np.float64).view(np.complex128)[:, 0]


def runs_of(flags: Bools) -> Ints:
    """Return each unbroken run of true flags, as a row of its first index and the one after it."""
    padded = np.zeros(len(flags) + 2, dtype=bool)
    padded[1:-1] = flags
    return np.flatnonzero(padded[1:] != padded[:-1]).reshape(-1, 2)


def median(values: Floats) -> float:
    """Return the median. For short arrays, this takes a tenth of the time of numpy's own."""
    ordered = np.sort(values)
    return float(ordered[(len(values) - 1) // 2] + ordered[len(values) // 2]) / 2


def _columns(points_m: Floats) -> Floats:
    return packed(points_m.T)


@jit()
def _arc_lengths(points: Floats) -> Floats:
    along = np.zeros(len(points))
    for i in range(1, len(points)):
        squared = 0.0
        for axis in range(points.shape[1]):
            squared += (points[i, axis] - points[i - 1, axis]) ** 2
        along[i] = along[i - 1] + math.sqrt(squared)
    return along


@jit()
def _distances_to(points: Floats, point: Floats) -> Floats:
    gaps = np.empty(len(points))
    for i in range(len(points)):
        x, y, z = points[i, 0] - point[0], points[i, 1] - point[1], points[i, 2] - point[2]
        gaps[i] = math.sqrt(x * x + y * y + z * z)
    return gaps


@jit(fastmath=True)
def _lower_to_segment(squared: Floats, points: Floats, first: int, line: Floats, end: int) -> None:
    """Lower `squared`, for the points from `first` on, to the segment that ends at row `end`."""
    start = max(end - 1, 0)
    ax, ay, az = line[0, start], line[1, start], line[2, start]
    ux, uy, uz = line[0, end] - ax, line[1, end] - ay, line[2, end] - az
    inverse = 1 / max(ux * ux + uy * uy + uz * uz, 1e-30)
    xs, ys, zs = points[0, first:], points[1, first:], points[2, first:]
    for i in range(len(squared)):
        x, y, z = xs[i] - ax, ys[i] - ay, zs[i] - az
        share = min(max((x * ux + y * uy + z * uz) * inverse, 0.0), 1.0)
        here = (x - share * ux) ** 2 + (y - share * uy) ** 2 + (z - share * uz) ** 2
        squared[i] = min(squared[i], here)


@jit()
def _nearest_squared(points: Floats, line: Floats, within: float) -> Floats:
    """Return each point's squared distance to the line.

    A batch of points is measured only against the segments that come near its bounding box.
    """
    count = points.shape[1]
    squared, low, high = np.full(count, _FAR**2), np.empty(3), np.empty(3)
    for first in range(0, count, _BATCH):
        for axis in range(3):
            low[axis], high[axis] = _FAR, -_FAR
            for value in points[axis, first : first + _BATCH]:
                low[axis] = min(low[axis], value - within)
                high[axis] = max(high[axis], value + within)
        for row in range(line.shape[1]):
            for axis in range(3):
                start, end = line[axis, max(row - 1, 0)], line[axis, row]
                if max(start, end) < low[axis] or min(start, end) > high[axis]:
                    break
            else:
                _lower_to_segment(squared[first : first + _BATCH], points, first, line, row)
    return squared


@jit()
def _first_within(points: Floats, line: Floats, limit: float) -> Floats:
    """Return the first row whose segment is within a squared `limit` of a point, or infinity."""
    squared = np.full(points.shape[1], _FAR**2)
    rows = np.full(points.shape[1], np.inf)
    for row in range(line.shape[1]):
        _lower_to_segment(squared, points, 0, line, row)
        for i in range(len(rows)):
            if squared[i] <= limit:
                rows[i] = min(rows[i], row)
    return rows
