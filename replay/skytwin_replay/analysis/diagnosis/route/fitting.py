"""Fitting a deformed route to a flight, whatever the flight's speed and wherever it ends.

A fit alternates two things: match the flight to the deformed route in order, then take a
Gauss-Newton step on the distances across the route. Distances along it say nothing.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from skytwin_core.geometry.polyline import norms_m
from skytwin_core.utils.arrays import Floats
from skytwin_core.utils.jit import jit
from skytwin_replay.analysis.alignment import ROW, match, poses, retrace, warp
from skytwin_replay.analysis.diagnosis.route.errors import RouteErrors

_MOST_ROUNDS = 8
_DAMPING = 0.005
"""The pull towards zero, where one stride pulls with 1."""


@dataclass(frozen=True, eq=False)
class Fit:
    """A deformed route, matched to a flight."""

    values: Floats
    """The model's parameters."""
    line: Floats
    """The deformed route, as poses."""
    rows: Floats
    """Each stride's fractional row of it."""
    misses_m: Floats
    """From that place to each stride: what the model leaves unexplained."""
    weights: Floats
    rms_m: float


def deformed(positions_m: Floats, basis: Floats, values: Floats) -> Floats:
    """Return the poses of a route whose rows are moved by a (row, axis, parameter) basis."""
    return poses(positions_m + (basis.reshape(-1, len(values)) @ values).reshape(-1, 3))


def measure(
    errors: RouteErrors,
    values: Floats,
    line: Floats,
    strides: Floats,
    weights: Floats | None = None,
) -> Fit:
    """Match strides to a line whose rows may have `weights`."""
    rows = match(strides, line, errors.stride_m, max(errors.tolerance_m, errors.stride_m))
    weights = np.ones(len(line)) if weights is None else weights
    return Fit(values, line, rows, *_misses(strides, line, rows, weights))


def refine(
    starts: Iterable[Floats],
    trial: Callable[[Floats], Fit],
    slopes: Callable[[Fit], Floats],
    lengths: int,
    near_m: float = 0.0,
) -> Fit:
    """Improve the best of some first guesses, or the first whose error is within `near_m`.

    `slopes` is (stride, axis, parameter). The first `lengths` parameters are in metres, and are
    drawn gently to zero, so that no offset is claimed which the flight gives no errors of.
    """

    def cost_m(fit: Fit) -> float:
        claimed_m = math.hypot(*fit.values[:lengths].tolist())
        return math.sqrt(fit.rms_m**2 + _DAMPING * claimed_m**2 / len(fit.rows))

    tried = []
    for values in starts:
        tried.append(trial(values))
        if tried[-1].rms_m <= near_m:
            break
    best = min(tried, key=cost_m)
    for _ in range(_MOST_ROUNDS):
        across = _across(slopes(best), best.line, best.rows, best.misses_m)
        drawn_m = best.values.copy()
        drawn_m[lengths:] = 0.0
        fit = trial(best.values + solve(across, best.misses_m, best.weights, drawn_m))
        before_m, after_m = cost_m(best), cost_m(fit)
        best = fit if after_m < before_m else best
        if after_m > 0.93 * before_m - 0.01:
            break
    return best


def solve(
    slopes: Floats, misses_m: Floats, weights: Floats, drawn_m: Floats | None = None
) -> Floats:
    """Return the solution of a weighted, damped least-squares problem."""
    from scipy.linalg.lapack import dgesv

    drawn_m = np.zeros(slopes.shape[2]) if drawn_m is None else drawn_m
    _, _, step, _ = dgesv(*_normal_equations(slopes, misses_m, weights, drawn_m))
    return np.asarray(step)


def rows_by_clock(errors: RouteErrors) -> Floats:
    """Return each stride's row of the route, supposing that the flight kept the route's timing."""
    return errors.clock * (len(errors.route) - 1)


def rows_by_course(errors: RouteErrors, line: Floats) -> Floats:
    """Return each stride's row of a line by its direction of travel, which no offset changes."""
    nodes = retrace(line, errors.stride_m)
    pairs = warp(_courses(errors.strides), _courses(nodes), 0.0, 0.5, 2.0)
    return np.asarray(nodes[pairs, ROW])


def _courses(strides: Floats) -> Floats:
    """Return the direction in which each stride leads, as poses."""
    legs_m = strides[1:, :3] - strides[:-1, :3]
    courses = np.zeros((len(strides), 4))
    courses[:-1, :3] = legs_m / (norms_m(legs_m)[:, None] + 1e-9)
    courses[-1] = courses[max(len(legs_m) - 1, 0)]
    return courses


@jit()
def _misses(
    strides: Floats, line: Floats, rows: Floats, row_weights: Floats
) -> tuple[Floats, Floats, float]:
    """Return the `misses_m`, `weights` and `rms_m` of a fit."""
    misses_m, weights = np.empty((len(rows), 3)), np.empty(len(rows))
    total_m2 = total_weight = 0.0
    for i in range(len(rows)):
        before = int(rows[i])
        after, share = min(before + 1, len(line) - 1), rows[i] - before
        weights[i] = row_weights[int(rows[i] + 0.5)]
        total_weight += weights[i]
        for axis in range(3):
            place_m = line[before, axis] + share * (line[after, axis] - line[before, axis])
            misses_m[i, axis] = strides[i, axis] - place_m
            total_m2 += weights[i] * misses_m[i, axis] ** 2
    return misses_m, weights, math.sqrt(total_m2 / total_weight)


@jit()
def _across(slopes: Floats, line: Floats, rows: Floats, misses_m: Floats) -> Floats:
    """Take out of the slopes, in place, their part along the line, where strides are free to slide.

    Beyond a corner or an end, they are not.
    """
    for i in range(len(rows)):
        j = min(int(rows[i]), len(line) - 2)
        x = line[j + 1, 0] - line[j, 0]
        y = line[j + 1, 1] - line[j, 1]
        z = line[j + 1, 2] - line[j, 2]
        length_m = math.sqrt(x * x + y * y + z * z) + 1e-9
        x, y, z = x / length_m, y / length_m, z / length_m
        if abs(x * misses_m[i, 0] + y * misses_m[i, 1] + z * misses_m[i, 2]) < 0.3:
            for k in range(slopes.shape[2]):
                along = x * slopes[i, 0, k] + y * slopes[i, 1, k] + z * slopes[i, 2, k]
                slopes[i, 0, k] -= along * x
                slopes[i, 1, k] -= along * y
                slopes[i, 2, k] -= along * z
    return slopes


@jit()
def _normal_equations(
    slopes: Floats, misses_m: Floats, weights: Floats, drawn_m: Floats
) -> tuple[Floats, Floats]:
    count = slopes.shape[2]
    normal, pulls, trace = np.zeros((count, count)), np.zeros(count), 0.0
    for i in range(len(slopes)):
        for axis in range(3):
            for j in range(count):
                weighted = weights[i] * slopes[i, axis, j]
                if weighted != 0:
                    pulls[j] += weighted * misses_m[i, axis]
                    trace += weighted * slopes[i, axis, j]
                    for k in range(count):
                        normal[j, k] += weighted * slopes[i, axis, k]
    for j in range(count):
        normal[j, j] += _DAMPING + 1e-9 * trace
        pulls[j] -= _DAMPING * drawn_m[j]
    return normal, pulls
