"""The right shape in the wrong place: one fit moves, scales, turns and lifts the main stage."""

import cmath
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from skytwin_replay.alignment import at_rows, poses
from skytwin_replay.diagnosis.evidence import Evidence
from skytwin_replay.diagnosis.fitting import (
    Fit,
    deformed,
    measure,
    refine,
    rows_by_clock,
    rows_by_course,
    solve,
)
from skytwin_replay.diagnosis.outline import corners
from skytwin_replay.polyline import arc_lengths_m, distances_m, packed
from skytwin_scene.arrays import Floats
from skytwin_scene.jit import jit

_TRANSIT_WEIGHT = 0.05
"""There are many ways to a misplaced main stage and back, so they count for little."""
_SETTLING_SHARE = 0.2
"""A main stage with no way in, or none out, has this much of itself to change level in."""


@dataclass(frozen=True, eq=False)
class Placement:
    fit: Fit
    first: int
    last: int
    """The rows that were placed: the main stage, or a landing's descent."""
    shift_m: complex
    """As x + iy."""
    similarity: complex
    """Its modulus scales the main stage about its centre, and its argument turns it."""
    lift_m: float
    flown_m: float
    """How much of the placed part was flown, measured along the route."""
    skipped_m: float
    """How much of it was passed over."""
    stray_end_m: float
    """How far the flight ends from a way out to the route's end, or to that end misplaced."""


def fit_placement(evidence: Evidence, positions_m: Floats) -> Placement:
    """`positions_m` is the route, or a variant of it with the same rows."""
    along_m = arc_lengths_m(positions_m)
    first, last = _placed_rows(evidence, along_m)
    line, basis = poses(positions_m), _basis(evidence, positions_m, first, last)
    weights = np.full(len(line), _TRANSIT_WEIGHT)
    weights[first : last + 1] = 1.0
    strides = evidence.strides

    def trial(values: Floats) -> Fit:
        return measure(evidence, values, deformed(positions_m, basis, values), strides, weights)

    def guess(rows: Floats) -> Floats:
        known = np.isfinite(rows)
        rows, points_m = rows[known], strides[known, :3]
        misses_m = points_m - at_rows(positions_m, rows)
        return solve(at_rows(basis, rows), misses_m, weights[rows.astype(np.intp)])

    def starts() -> Iterator[Floats]:
        yield guess(rows_by_clock(evidence))
        yield guess(rows_by_course(evidence, line))
        yield np.zeros(basis.shape[2])
        yield from map(guess, _rows_from_corners(evidence, along_m, first, last))

    fit = refine(starts(), trial, lambda fit: at_rows(basis, fit.rows), 8, evidence.tolerance_m / 4)

    x, y, grown_m, twisted_m, lift_m = fit.values[:5].tolist()
    similarity = 1 + complex(grown_m, twisted_m) / max(evidence.outline.radius_m, 1e-3)
    reached_m = at_rows(along_m, fit.rows).clip(along_m[first], along_m[last])
    advances_m = (reached_m - np.append(along_m[first], reached_m[:-1])) * abs(similarity)
    skipped_m = float(advances_m[advances_m > 3 * evidence.stride_m].sum())
    flown_m = float(reached_m.max() - along_m[first])
    if evidence.outline.is_landing:  # Too high is the same descent, ended early.
        lift_m = min(float(strides[:, 2].min() - positions_m[-1, 2]), 0.0)
    stray_end_m = 0.0
    if fit.rows[-1] > last:
        endings = (
            np.array([*fit.values[:5], *end]) for end in ((0, 0, 0), (x, y, 0), (x, y, lift_m))
        )
        ways_m = (deformed(positions_m[last:], basis[last:], values) for values in endings)
        stray_end_m = min(float(distances_m(strides[-1:, :3], way_m)[0]) for way_m in ways_m)
    return Placement(
        fit, first, last, complex(x, y), similarity, lift_m, flown_m, skipped_m, stray_end_m
    )


def reversed_routes(evidence: Evidence) -> list[Floats]:
    """The route with its loop flown the other way: backwards, and for a spiral also mirrored."""
    outline, positions_m = evidence.outline, evidence.route.positions_m
    main = slice(outline.first, outline.last + 1)
    backwards_m, mirrored_m = positions_m.copy(), positions_m.copy()
    backwards_m[main] = positions_m[main][::-1]
    if math.dist(positions_m[outline.first], positions_m[outline.last]) <= evidence.tolerance_m:
        return [backwards_m]
    centre_m = outline.centre_m
    spokes_m = positions_m[main, 0] + 1j * positions_m[main, 1] - centre_m
    flipped_m = centre_m + spokes_m.conj() * cmath.exp(2j * cmath.phase(spokes_m[0]))
    mirrored_m[main, 0], mirrored_m[main, 1] = flipped_m.real, flipped_m.imag
    level_m = backwards_m.copy()
    level_m[:, 2] = positions_m[:, 2]
    return [mirrored_m, backwards_m, level_m]


def _placed_rows(evidence: Evidence, along_m: Floats) -> tuple[int, int]:
    outline = evidence.outline
    if outline.is_landing:
        return outline.last, len(along_m) - 1
    first, last = outline.first, outline.last
    if evidence.gaps_m[0] > evidence.tolerance_m:
        return first, last  # It was misplaced from the start, and had nothing to settle into.
    settling_m = _SETTLING_SHARE * along_m[-1]
    if along_m[first] <= 1e-3:
        first = int(np.searchsorted(along_m, settling_m, side="right")) - 1
    if along_m[last] >= along_m[-1] - 1e-3:
        last = int(np.searchsorted(along_m, along_m[-1] - settling_m))
    return first, max(last, first)


def _basis(evidence: Evidence, positions_m: Floats, first: int, last: int) -> Floats:
    """(row, axis, parameter): how each row moves for a metre of each parameter.

    They are the shift in x and y, the growth and the twist at the main stage's radius, the lift,
    and the offset of the route's end in x, y and z. The ways in and out stretch to suit.
    """
    outline, positions_m = evidence.outline, packed(positions_m)
    across, up = np.ones(len(positions_m)), np.ones(len(positions_m))
    across[: first + 1], up[: first + 1] = _ramps(positions_m[: first + 1])
    across[first] = up[first] = 1.0
    basis = np.zeros((len(positions_m), 3, 8))
    if outline.is_landing:
        up[:first], up[first:] = 0.0, _ramps(positions_m[first:])[1]
    else:
        out_across, out_up = _ramps(positions_m[last:])
        across[last:], up[last:] = 1 - out_across, 1 - out_up
        basis[last:, 0, 5] = basis[last:, 1, 6] = out_across
        basis[last:, 2, 7] = out_up
        held_m = positions_m.take(np.arange(len(positions_m)).clip(first, last), axis=0)
        per_m = across / max(outline.radius_m, 1e-3)
        x = (held_m[:, 0] - outline.centre_m.real) * per_m
        y = (held_m[:, 1] - outline.centre_m.imag) * per_m
        basis[:, 0, 2], basis[:, 1, 2], basis[:, 0, 3], basis[:, 1, 3] = x, y, -y, x
    basis[:, 0, 0] = basis[:, 1, 1] = across
    basis[:, 2, 4] = up
    return basis


@jit()
def _ramps(positions_m: Floats) -> tuple[Floats, Floats]:
    """From 0 to 1 along a way in or out: by the distance gone across, and by that gone up."""
    across, up = np.zeros(len(positions_m)), np.zeros(len(positions_m))
    for i in range(1, len(positions_m)):
        here_m, before_m = positions_m[i], positions_m[i - 1]
        across_m = math.hypot(here_m[0] - before_m[0], here_m[1] - before_m[1])
        up_m = abs(here_m[2] - before_m[2])
        # Each borrows a little of the other, for a way that is all level or all upright.
        across[i] = across[i - 1] + (across_m + 1e-3 * up_m)
        up[i] = up[i - 1] + (up_m + 1e-3 * across_m)
    for i in range(len(positions_m)):
        across[i], up[i] = across[i] / max(across[-1], 1e-12), up[i] / max(up[-1], 1e-12)
    return across, up


def _rows_from_corners(evidence: Evidence, along_m: Floats, first: int, last: int) -> list[Floats]:
    """Pairings in which the placed part begins at one of the flight's first sharp corners."""
    sharp = corners(evidence.strides[::2])
    sharp = sharp[np.diff(sharp, prepend=-2) > 1][:2] * 2
    flown_m = arc_lengths_m(evidence.strides[:, :3])
    known_m = along_m[first : last + 1] - along_m[first]
    rows = np.arange(first, last + 1.0)
    return [np.interp(flown_m - flown_m[at], known_m, rows, np.nan, np.nan) for at in sharp]
