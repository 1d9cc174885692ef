"""An offset that builds up over time, and a route flown with a bias in every step."""

import cmath
import math
from collections.abc import Iterator

import numpy as np

from skytwin_replay.alignment import ROW, at_rows, poses
from skytwin_replay.diagnosis.evidence import Evidence
from skytwin_replay.diagnosis.fault import Fault
from skytwin_replay.diagnosis.fitting import (
    Fit,
    deformed,
    explains,
    measure,
    refine,
    rows_by_clock,
    rows_by_course,
)
from skytwin_replay.diagnosis.misplaced import height
from skytwin_replay.diagnosis.placement import Placement
from skytwin_replay.polyline import norms_m
from skytwin_scene.arrays import Floats
from skytwin_scene.jit import jit

_ONSETS = np.linspace(0, 0.95, 20)
_SPANS = np.array([(a, b) for a in _ONSETS for b in (a + 0.05, a + 0.15, (a + 1) / 2, 1) if b <= 1])
"""The ramps that are tried first, as shares of the flight's time."""
_SHORTEST_SPAN = 0.005
_MOST_BIAS = 0.25
_MOST_BIAS_RAD = math.radians(6)


def fit_ramp(evidence: Evidence) -> Fit:
    """The route, plus an offset that grows steadily between two times and then stays.

    The values are that offset, and the two times as shares of the flight.
    """
    line, strides, clock = poses(evidence.route.positions_m), evidence.strides, evidence.clock

    def trial(values: Floats) -> Fit:
        start = min(max(values[3], 0.0), 1 - _SHORTEST_SPAN)
        values[3:] = start, min(max(values[4], start + _SHORTEST_SPAN), 1.0)
        return measure(evidence, values, line, _without_ramp(strides, clock, values))

    def slopes(fit: Fit) -> Floats:
        return _ramp_slopes(clock, fit.values)

    ramps = _ramps(clock, _SPANS)
    norms = np.einsum("ij,ij->i", ramps, ramps) + 1e-9

    def guess(rows: Floats) -> Floats:
        moments_m = ramps @ (strides[:, :3] - at_rows(line, rows)[:, :3])
        best = (norms_m(moments_m) ** 2 / norms).argmax()
        return np.concatenate([moments_m[best] / norms[best], _SPANS[best]])

    def starts() -> Iterator[Floats]:
        yield guess(rows_by_clock(evidence))
        yield guess(at_rows(evidence.progress.route_rows, strides[:, ROW]))
        yield guess(rows_by_course(evidence, line))

    return refine(starts(), trial, slopes, 3, evidence.tolerance_m / 6)


def built_up(evidence: Evidence, fit: Fit) -> Fault | None:
    """Drift, if the offset kept growing. If it settled, a wrong level or an offset with no name."""
    offset_m, (start, end) = fit.values[:3], fit.values[3:]
    size_m, clock, t_s = math.hypot(*offset_m), evidence.clock, evidence.flown.t_s
    if not _ramp_holds(evidence, fit, size_m):
        return None
    # The offset shows once it is larger than what the fit leaves over.
    shows = start + (end - start) * min(max(fit.rms_m, 0.05 * evidence.tolerance_m) / size_m, 0.5)
    onset_s = float(t_s[0] + shows * (t_s[-1] - t_s[0]))
    since, across_m = evidence.when(onset_s), math.hypot(*offset_m[:2])
    if np.sum(clock > end) <= 0.5 * np.sum((clock > start) & (clock <= end)):
        parts = f"{across_m:.1f} m across and {abs(offset_m[2]):.1f} m in height"
        return Fault("drift", f"Drifted off from {since}, by {parts} at the end.", onset_s)
    settles = explains(size_m, fit.rms_m, evidence.tolerance_m)
    if settles and abs(offset_m[2]) > 2 * across_m:
        text = f"Flew {height(offset_m[2])} from {since}; seen from above, it was right."
        return Fault("wrong_altitude", text, onset_s)
    settled_m = float(np.interp(end, clock, at_rows(evidence.route.along_m, fit.rows)))
    first_leg_m = evidence.route.along_m[evidence.outline.first] or evidence.route.length_m / 3
    early = settled_m <= first_leg_m + 2 * evidence.stride_m and not evidence.outline.is_landing
    if settles and early:
        text = f"Flew the route {size_m:.1f} m from the right place, from {since}."
        return Fault("wrong_target", text, onset_s)
    text = f"Moved {size_m:.1f} m off the route from {since}, and then flew on beside it."
    return Fault("unknown", text, onset_s)


def _ramp_holds(evidence: Evidence, fit: Fit, size_m: float) -> bool:
    tolerance_m = evidence.tolerance_m
    if size_m < 0.8 * tolerance_m:
        return False
    after = slice(evidence.clock.searchsorted(fit.values[3]), None)
    along_m = at_rows(evidence.route.along_m, fit.rows[after])
    advances_m = along_m[1:] - along_m[:-1]
    left_m = math.sqrt((fit.misses_m[after] ** 2).sum() / len(along_m))
    worst_m = at_rows(evidence.gaps_m, evidence.strides[after, ROW]).max()
    return bool(
        worst_m >= 0.8 * tolerance_m
        and max(left_m, fit.rms_m) <= min(0.22 * worst_m, tolerance_m / 4 + 0.08 * worst_m)
        # Flying off in a straight line is not drift: it must go on along its route meanwhile.
        and size_m <= 0.75 * advances_m.sum()
        and advances_m[advances_m > 3 * evidence.stride_m].sum() <= 0.15 * advances_m.sum()
    )


def biased(evidence: Evidence, placement: Placement) -> tuple[Fault, Fit] | None:
    """Every step a little short or long, or a little to one side: the route, scaled or turned
    about its start. On a loop that mimics a wrong target, so it is looked for by itself.
    """
    positions_m, outline = evidence.route.positions_m, evidence.outline
    x, y, z = (positions_m - positions_m[0]).T
    lever_m = outline.centre_m - complex(*positions_m[0, :2])
    if outline.is_landing:
        lever_m = complex(x[-1], y[-1])
    seen = (
        placement.shift_m / lever_m if abs(lever_m) > outline.radius_m else placement.similarity - 1
    )
    reach_m = float(np.hypot(x, y).max())
    if abs(seen) > 1.5 * _MOST_BIAS or abs(seen) * reach_m < evidence.tolerance_m / 3:
        return None

    scaled = abs(seen.real) > abs(seen.imag)
    basis = np.zeros((len(x), 3, 2))
    basis[:, 0, 0], basis[:, 1, 0], basis[:, 2, 0] = (x, y, z) if scaled else (-y, x, 0)
    if not scaled:
        basis[:, 0, 1], basis[:, 1, 1] = x, y  # A turn shortens them a little, too.

    def trial(values: Floats) -> Fit:
        values[1] = math.cos(values[0]) - 1
        return measure(evidence, values, deformed(positions_m, basis, values), evidence.strides)

    start = np.array([seen.real if scaled else cmath.phase(1 + seen), 0.0])
    fit = refine([start], trial, lambda fit: at_rows(basis, fit.rows) * [1, 0], lengths=0)
    bias = float(fit.values[0])
    if abs(bias) > (_MOST_BIAS if scaled else _MOST_BIAS_RAD):
        return None
    offsets_m = norms_m(at_rows(fit.line[:, :3] - positions_m, fit.rows))
    if not explains(offsets_m.max(), fit.rms_m, evidence.tolerance_m):
        return None
    return _bias_fault(evidence, bias, scaled, offsets_m), fit


def _bias_fault(evidence: Evidence, bias: float, scaled: bool, offsets_m: Floats) -> Fault:
    onset_s = float(evidence.strides_s[np.argmax(offsets_m > evidence.tolerance_m / 10)])
    if scaled:
        habit = f"{abs(bias) * 100:.0f} % too {'long' if bias > 0 else 'short'}"
    else:
        habit = f"{abs(math.degrees(bias)):.1f}° too far {'left' if bias > 0 else 'right'}"
    marks_m = np.interp([0, 1 / 3, 2 / 3, 1], np.linspace(0, 1, len(offsets_m)), offsets_m)
    growing = np.diff(marks_m).min() > 0.05 * offsets_m.max()
    text = (
        f"Every move from {evidence.when(onset_s)} was {habit}, "
        f"which put it up to {offsets_m.max():.1f} m from its place on the route."
    )
    return Fault("drift" if growing else "unknown", text, onset_s)


@jit()
def _ramp(now: float, start: float, end: float) -> float:
    return min(max((now - start) / (end - start), 0.0), 1.0)


@jit()
def _ramps(clock: Floats, spans: Floats) -> Floats:
    ramps = np.empty((len(spans), len(clock)))
    for k in range(len(spans)):
        for i in range(len(clock)):
            ramps[k, i] = _ramp(clock[i], spans[k, 0], spans[k, 1])
    return ramps


@jit()
def _without_ramp(strides: Floats, clock: Floats, values: Floats) -> Floats:
    corrected = strides.copy()
    for i in range(len(clock)):
        for axis in range(3):
            corrected[i, axis] -= _ramp(clock[i], values[3], values[4]) * values[axis]
    return corrected


@jit()
def _ramp_slopes(clock: Floats, values: Floats) -> Floats:
    start, end = values[3], values[4]
    slopes, settled = np.zeros((len(clock), 3, 5)), clock[-2] >= end
    for i in range(len(clock)):
        ramp = _ramp(clock[i], start, end)
        for axis in range(3):
            rate_m = values[axis] / (end - start) if 0 < ramp < 1 else 0.0
            slopes[i, axis, axis] = ramp
            slopes[i, axis, 3] = rate_m * (ramp - 1)
            slopes[i, axis, 4] = rate_m * -ramp * settled
    return slopes
