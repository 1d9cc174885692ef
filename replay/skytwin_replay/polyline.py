"""Lengths of, points along and distances to (n, 3) polylines."""

import numpy as np

from skytwin_scene.arrays import Floats
from skytwin_scene.jit import jit


def arc_lengths_m(points_m: Floats) -> Floats:
    """The length up to each point, from 0."""
    legs_m = np.diff(points_m, axis=0)
    return np.concatenate([[0.0], np.cumsum(np.sqrt(np.einsum("ij,ij->i", legs_m, legs_m)))])


def length_m(points_m: Floats) -> float:
    return float(arc_lengths_m(points_m)[-1])


def interpolate(at: Floats, known_at: Floats, points: Floats) -> Floats:
    """`np.interp` for each column."""
    return np.stack([np.interp(at, known_at, column) for column in points.T], axis=-1)


def resample(points_m: Floats, spacing_m: float) -> Floats:
    """A point every `spacing_m`, and the end."""
    along_m = arc_lengths_m(points_m)
    # The margin keeps rounding from adding a second point at the very end.
    at_m = np.append(np.arange(0, along_m[-1] - 1e-6, spacing_m), along_m[-1])
    return interpolate(at_m, along_m, points_m)


def distances_m(points_m: Floats, line_m: Floats) -> Floats:
    """From each point to the nearest place on the line."""
    return np.sqrt(_nearest_squared(_columns(points_m), _columns(line_m)))


def distances_to_m(points_m: Floats, point_m: Floats) -> Floats:
    """From each point to one point. Columns after the third are ignored."""
    gaps_m = points_m[:, :3] - point_m[:3]
    return np.asarray(np.sqrt(np.einsum("ij,ij->i", gaps_m, gaps_m)))


def first_reached(points_m: Floats, line_m: Floats, radius_m: float) -> Floats:
    """For each point, the row at which the line has first come within the radius; else infinity."""
    return _first_within(_columns(points_m), _columns(line_m), radius_m**2)


def _columns(points_m: Floats) -> Floats:
    return np.ascontiguousarray(points_m.T, dtype=np.float64)


@jit(fastmath=True)
def _lower_to_segment(squared: Floats, points: Floats, line: Floats, end: int) -> None:
    """Lower `squared` to each point's squared distance from the segment that ends at row `end`."""
    start = max(end - 1, 0)
    ax, ay, az = line[0, start], line[1, start], line[2, start]
    ux, uy, uz = line[0, end] - ax, line[1, end] - ay, line[2, end] - az
    inverse = 1 / max(ux * ux + uy * uy + uz * uz, 1e-30)
    for i in range(len(squared)):
        x, y, z = points[0, i] - ax, points[1, i] - ay, points[2, i] - az
        share = min(max((x * ux + y * uy + z * uz) * inverse, 0.0), 1.0)
        here = (x - share * ux) ** 2 + (y - share * uy) ** 2 + (z - share * uz) ** 2
        squared[i] = min(squared[i], here)


@jit()
def _nearest_squared(points: Floats, line: Floats) -> Floats:
    squared = np.full(points.shape[1], 1e300)
    for row in range(line.shape[1]):
        _lower_to_segment(squared, points, line, row)
    return squared


@jit()
def _first_within(points: Floats, line: Floats, limit: float) -> Floats:
    squared = np.full(points.shape[1], 1e300)
    rows = np.full(points.shape[1], np.inf)
    for row in range(line.shape[1]):
        _lower_to_segment(squared, points, line, row)
        for i in range(len(rows)):
            if squared[i] <= limit:
                rows[i] = min(rows[i], row)
    return rows
