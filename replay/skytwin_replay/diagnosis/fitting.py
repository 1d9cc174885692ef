"""Fitting a deformed route to a flight, whatever the flight's speed and wherever it ends.

A fit alternates two things: match the flight to the deformed route in order, then take a
Gauss-Newton step on the distances across the route. Distances along it say nothing.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from skytwin_replay.alignment import ROW, at_rows, match, poses, retrace, warp
from skytwin_replay.diagnosis.evidence import Evidence
from skytwin_scene.arrays import Floats

_MOST_ROUNDS = 8
_DAMPING = 0.005
"""The pull towards zero, where one stride pulls with 1."""


@dataclass(frozen=True, eq=False)
class Fit:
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


def measure(
    evidence: Evidence, values: Floats, line: Floats, strides: Floats, weights: Floats | None = None
) -> Fit:
    """Match strides to a line whose rows may have `weights`."""
    rows = match(strides, line, evidence.stride_m, max(evidence.tolerance_m, evidence.stride_m))
    misses_m = strides[:, :3] - at_rows(line, rows)[:, :3]
    weights = np.ones(len(rows)) if weights is None else weights[(rows + 0.5).astype(np.intp)]
    rms_m = float(np.sqrt(np.einsum("i,ij,ij->", weights, misses_m, misses_m) / weights.sum()))
    return Fit(values, line, rows, misses_m, weights, rms_m)


def refine(
    starts: Iterable[Floats],
    trial: Callable[[Floats], Fit],
    slopes: Callable[[Fit], Floats],
    lengths: int,
    near_m: float = 0.0,
) -> Fit:
    """Improve the best of some first guesses, or the first whose error is within `near_m`.

    `slopes` is (stride, axis, parameter). The first `lengths` parameters are in metres, and are
    drawn gently to zero, so that no offset is claimed which the flight gives no evidence of.
    """

    def cost_m(fit: Fit) -> float:
        claimed_m2 = fit.values[:lengths] @ fit.values[:lengths]
        return math.sqrt(fit.rms_m**2 + _DAMPING * claimed_m2 / len(fit.rows))

    tried = []
    for values in starts:
        tried.append(trial(values))
        if tried[-1].rms_m <= near_m:
            break
    best = min(tried, key=cost_m)
    for _ in range(_MOST_ROUNDS):
        gradients, along = slopes(best), tangents(best)
        across = gradients - along[:, :, None] * (along[:, None, :] @ gradients)
        drawn_m = best.values * (np.arange(len(best.values)) < lengths)
        fit = trial(best.values + solve(across, best.misses_m, best.weights, drawn_m))
        before_m, after_m = cost_m(best), cost_m(fit)
        best = fit if after_m < before_m else best
        if after_m > 0.93 * before_m - 0.01:
            break
    return best


def explains(offset_m: float, left_m: float, tolerance_m: float) -> bool:
    """Whether an offset accounts for a flight, when its fit leaves `left_m` over.

    A small offset must stand well clear of the noise, and a large one must still have the shape.
    """
    return left_m <= min(0.3 * offset_m, tolerance_m / 4 + 0.06 * offset_m, tolerance_m)


def solve(
    slopes: Floats, misses_m: Floats, weights: Floats, drawn_m: Floats | float = 0.0
) -> Floats:
    """Weighted, damped least squares."""
    flat = slopes.reshape(-1, slopes.shape[2])
    weighted = flat.T * np.repeat(weights, 3)
    normal = weighted @ flat
    normal.flat[:: len(normal) + 1] += _DAMPING + 1e-9 * normal.trace()
    return np.asarray(np.linalg.solve(normal, weighted @ misses_m.ravel() - _DAMPING * drawn_m))


def tangents(fit: Fit) -> Floats:
    """The way in which each stride is free to slide. Beyond a corner or an end, it is not."""
    before = np.minimum(fit.rows.astype(np.intp), len(fit.line) - 2)
    legs_m = fit.line[before + 1, :3] - fit.line[before, :3]
    along = legs_m / (np.sqrt(np.einsum("ij,ij->i", legs_m, legs_m))[:, None] + 1e-9)
    free = np.abs(np.einsum("ij,ij->i", along, fit.misses_m)) < 0.3
    return np.asarray(along * free[:, None])


def rows_by_clock(evidence: Evidence) -> Floats:
    """Each stride's row of the route, if the flight kept to the route's timing."""
    t_s = evidence.flown.t_s
    return np.interp(evidence.strides_s, t_s[[0, -1]], [0, len(evidence.route) - 1])


def rows_by_course(evidence: Evidence, line: Floats) -> Floats:
    """Each stride's row of a line, by the direction of travel, which no offset changes."""
    nodes = retrace(line, evidence.stride_m)
    pairs = warp(_courses(evidence.strides), _courses(nodes), 0.0, 0.5, 2.0)
    return np.asarray(nodes[pairs, ROW])


def _courses(strides: Floats) -> Floats:
    legs_m = np.diff(strides[:, :3], axis=0, append=strides[-1:, :3])
    legs_m[-1] = legs_m[max(len(legs_m) - 2, 0)]
    return poses(legs_m / (np.linalg.norm(legs_m, axis=1, keepdims=True) + 1e-9))
