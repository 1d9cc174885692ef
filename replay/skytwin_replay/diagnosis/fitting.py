"""Fitting a deformed route to a flight, whatever the flight's speed and wherever it ends.

A fit alternates two things: match the flight to the deformed route in order, then take a
Gauss-Newton step on the distances across the route. Distances along it say nothing.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from skytwin_replay.alignment import ROW, at_rows, match, poses, retrace, warp
from skytwin_replay.diagnosis.evidence import Evidence
from skytwin_scene.arrays import Floats

_MOST_ROUNDS = 8
_DAMPING = 0.02
"""In strides. It holds at zero whatever the flight gives no evidence of."""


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
    starts: Iterable[Floats], trial: Callable[[Floats], Fit], slopes: Callable[[Fit], Floats]
) -> Fit:
    """Improve the best of some first guesses. `slopes` is (stride, axis, parameter)."""
    best = min(map(trial, starts), key=lambda fit: fit.rms_m)
    for _ in range(_MOST_ROUNDS):
        gradients, along = slopes(best), tangents(best)
        across = gradients - along[:, :, None] * (along[:, None, :] @ gradients)
        fit = trial(best.values + solve(across, best.misses_m, best.weights))
        settled = fit.rms_m > 0.93 * best.rms_m - 0.01
        best = fit if fit.rms_m < best.rms_m else best
        if settled:
            break
    return best


def solve(slopes: Floats, misses_m: Floats, weights: Floats) -> Floats:
    """Weighted, damped least squares."""
    flat = slopes.reshape(-1, slopes.shape[2])
    weighted = flat.T * np.repeat(weights, 3)
    normal = weighted @ flat
    normal.flat[:: len(normal) + 1] += _DAMPING + 1e-9 * normal.trace()
    return np.asarray(np.linalg.solve(normal, weighted @ misses_m.ravel()))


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
    return nodes[warp(_courses(evidence.strides), _courses(nodes), 0.0, 0.5), ROW]


def _courses(strides: Floats) -> Floats:
    legs_m = np.diff(strides[:, :3], axis=0, append=strides[-1:, :3])
    legs_m[-1] = legs_m[max(len(legs_m) - 2, 0)]
    return poses(legs_m / (np.linalg.norm(legs_m, axis=1, keepdims=True) + 1e-9))
