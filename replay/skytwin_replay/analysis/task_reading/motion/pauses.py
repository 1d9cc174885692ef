"""The parts of a flight in which it gets nowhere: turns on the spot, hovers and dithers."""

import math
from dataclasses import replace

import numpy as np

from skytwin_core.geometry.polyline import distances_to_m, median, norms_m, runs_of
from skytwin_core.utils.arrays import Floats, Ints
from skytwin_replay.analysis.alignment import ROW, at_rows
from skytwin_replay.analysis.task_reading.motion.manoeuvre import Manoeuvre
from skytwin_replay.analysis.task_reading.motion.samples import FlightSamples

_PAUSE = 3.3
"""A stride that takes this many times the usual is a pause."""
_FINAL_PAUSE = 2.3
"""The last stride needs less, as the flight's end may have cut its pause short."""
_SLOWEST = 4.0
_TURN_RAD = math.radians(12)
_TURN_RAD_A_STEP = math.radians(1)
_REVERSAL = math.cos(math.radians(120))
_SWING_STEPS = 40
"""Reversals or stops that are further apart than this are not one dither."""


def find_pauses(
    samples: FlightSamples, strides: Floats, tolerance_m: float, planned_steps: float | None
) -> list[Manoeuvre]:
    """Return the pauses and the dithers, in order.

    `strides` is the flight, retraced. A pause is measured against the flight's own pace, within
    bounds set by the `planned_steps` of a stride, if they are known. So a flight that bolts at
    first is not at rest once it slows down, and one that only ever creeps is.
    """
    dithers = _to_and_fro(samples, strides) + _stop_and_go(samples)
    spans, pace = [(0, samples.last)], 1.0
    if len(strides) >= 3:
        took = np.diff(at_rows(samples.steps, strides[:, ROW]))
        usual = float(np.sort(took[1:])[(len(took) - 1) // 3])
        if planned_steps:
            usual = min(max(usual, planned_steps), _SLOWEST * planned_steps)
            pace = planned_steps / usual
        spans = _slow_spans(samples, strides, tolerance_m, took, usual)
    found = dithers + [_pause(samples, first, last, tolerance_m, pace) for first, last in spans]
    return _without_overlaps(sorted(found, key=lambda each: each.first))


def _slow_spans(
    samples: FlightSamples, strides: Floats, tolerance_m: float, took: Floats, usual: float
) -> list[tuple[int, int]]:
    """Return where the strides `took` many more steps than the `usual` number."""
    slow = took > _PAUSE * usual
    lately = samples.steps.searchsorted(samples.steps[-1] - usual)
    is_still = math.dist(*samples.positions_m[[lately, -1]]) < 0.4 * tolerance_m
    slow[-1] |= is_still and took[-1] > _FINAL_PAUSE * max(usual, min(took[-4:-1]))
    if len(took) > 4:  # Nor is one more of the stops that it has lately been making a rest.
        slow[-1] &= took[-1] > 1.4 * np.sort(took[-7:-1])[-2]
    for start, end in runs_of(slow).tolist():
        if (
            distances_to_m(strides[start : end + 1, :3], strides[start, :3]).max()
            > 2.5 * tolerance_m
        ):
            # That is slow flight. Only what is slower still is a pause in it.
            slow[start:end] = took[start:end] > _FINAL_PAUSE * median(took[start:end])
    rows, spans = strides[:, ROW].tolist(), []
    for start, end in runs_of(slow).tolist():
        first = _stay(samples, rows[start], rows[start + 1], tolerance_m)[0]
        last = _stay(samples, rows[end - 1], rows[end], tolerance_m)[1]
        spans.append((first if start else 0, last if end < len(slow) else samples.last))
    return spans


def _stay(samples: FlightSamples, start: float, end: float, tolerance_m: float) -> tuple[int, int]:
    """Return the first and the last sample at the spot where a slow stride spent its time."""
    first = int(start)
    positions_m = samples.positions_m[first : math.ceil(end) + 1]
    gaps_m = distances_to_m(positions_m, np.sort(positions_m, axis=0)[len(positions_m) // 2])
    usual_m = median(gaps_m)
    (there,) = (gaps_m <= max(min(2 * usual_m, tolerance_m / 2), usual_m, 0.1)).nonzero()
    return first + int(there[0]), first + int(there[-1])


def _pause(
    samples: FlightSamples, first: int, last: int, tolerance_m: float, pace: float
) -> Manoeuvre:
    """Return what a pause was. A flight that moves at a slow `pace` may also turn slowly."""
    turned_rad = abs(samples.yaw_rad[last] - samples.yaw_rad[first])
    steps = samples.steps[last] - samples.steps[first]
    lately_rad = abs(samples.yaw_rad[last] - samples.yaw_rad[max(last - 3, first)])
    has_begun = last == samples.last and steps < _SWING_STEPS / 2 and lately_rad > 0.6 * _TURN_RAD
    if has_begun or turned_rad >= max(_TURN_RAD, _TURN_RAD_A_STEP * pace * steps):
        return Manoeuvre("turn", first, last)
    if _swings_regularly(samples.positions_m[first : last + 1], tolerance_m):
        return Manoeuvre("dither", first, last, reverses=True)
    return Manoeuvre("hover", first, last)


def _swings_regularly(positions_m: Floats, tolerance_m: float) -> bool:
    """Whether it swings by less than a stride, but with a rhythm that a hover's noise lacks."""
    offsets_m = positions_m - positions_m.mean(axis=0)
    spread_m2 = float(np.vdot(offsets_m, offsets_m))
    if len(offsets_m) < 12 or spread_m2 < len(offsets_m) * (tolerance_m / 4) ** 2:
        return False
    lags = range(1, min(len(offsets_m) // 6, _SWING_STEPS) + 1)
    return any(np.vdot(offsets_m[lag:], offsets_m[:-lag]) < -0.6 * spread_m2 for lag in lags)


def _to_and_fro(samples: FlightSamples, strides: Floats) -> list[Manoeuvre]:
    """Return the dithers that are repeated reversals of direction."""
    legs_m = strides[2:, :3] - strides[1:-1, :3]  # The first stride is only a remainder.
    lengths_m = norms_m(legs_m)
    back = (
        np.einsum("ij,ij->i", legs_m[1:], legs_m[:-1]) < _REVERSAL * lengths_m[1:] * lengths_m[:-1]
    )
    reversals = strides[2:-1, ROW][back].round().astype(np.int64)
    groups = _groups(samples, reversals, reversals, least=4)
    return [Manoeuvre("dither", first, last, reverses=True) for first, last in groups]


def _stop_and_go(samples: FlightSamples) -> list[Manoeuvre]:
    """Return the dithers that are repeated stops of two steps or more.

    A stop in order to turn does not count.
    """
    if samples.last < 12:
        return []
    moves_m = norms_m(samples.positions_m[1:] - samples.positions_m[:-1])
    usual_m = cruise_m(moves_m)
    (going,) = (moves_m > 0.6 * usual_m).nonzero()
    stopped = np.cumsum(moves_m < 0.25 * usual_m)
    before, after = going[:-1] + 1, going[1:]
    turned_rad = np.abs(samples.yaw_rad[after] - samples.yaw_rad[before])
    stops = (stopped[after] - stopped[before - 1] >= 2) & (turned_rad < _TURN_RAD)
    return [
        Manoeuvre("dither", first, last)
        for first, last in _groups(samples, before[stops], after[stops], least=3)
        if stopped[last] - stopped[first] >= 0.2 * (last - first)
    ]


def cruise_m(moves_m: Floats) -> float:
    """Return the length of a move at full pace, from moves of which many may be stops."""
    return float(np.sort(moves_m)[len(moves_m) * 4 // 5])


def _groups(samples: FlightSamples, firsts: Ints, lasts: Ints, least: int) -> list[tuple[int, int]]:
    """Return the samples that each quick succession of `least` or more events spans."""
    if len(firsts) < least:
        return []
    quick = samples.steps[firsts[1:]] - samples.steps[lasts[:-1]] <= _SWING_STEPS
    return [
        (int(firsts[a]), int(lasts[b])) for a, b in runs_of(quick).tolist() if b - a >= least - 1
    ]


def _without_overlaps(found: list[Manoeuvre]) -> list[Manoeuvre]:
    """Return the pauses with each overlap given to the longer. A dither takes in its own pauses."""
    kept: list[Manoeuvre] = []
    for each in found:
        before = kept[-1] if kept else None
        if before is None or each.first >= before.last:
            kept.append(each)
        elif each.last - each.first <= before.last - before.first:
            if before.kind == "dither" or each.last <= before.last:
                kept[-1] = replace(before, last=max(before.last, each.last))
            else:
                kept.append(replace(each, first=before.last))
        elif each.kind == "dither" or each.first == before.first:
            kept[-1] = replace(each, first=before.first)
        else:
            kept[-1:] = replace(before, last=each.first), each
    return kept
