"""An offset that builds up over time, and a route flown with a bias in every step."""

import cmath
import math
from collections.abc import Iterator

import numpy as np

from skytwin_core.geometry.polyline import from_above, length_m, median, norms_m
from skytwin_core.utils.arrays import Floats
from skytwin_core.utils.jit import jit
from skytwin_replay.analysis.alignment import ROW, at_rows, poses
from skytwin_replay.analysis.diagnosis.fault import Fault
from skytwin_replay.analysis.diagnosis.route.errors import RouteErrors
from skytwin_replay.analysis.diagnosis.route.fitting import (
    Fit,
    deformed,
    measure,
    refine,
    rows_by_clock,
    rows_by_course,
)
from skytwin_replay.analysis.task_reading.main_stage import AT_TARGET

_ONSETS = np.linspace(0, 0.95, 20)
_SPANS = np.array([(a, b) for a in _ONSETS for b in (a + 0.05, a + 0.15, (a + 1) / 2, 1) if b <= 1])
"""The ramps that are tried first, as shares of the flight's time."""
_SHORTEST_SPAN = 0.005
_MOST_BIAS = 0.25
_MOST_BIAS_RAD = math.radians(6)


def drifted(errors: RouteErrors) -> Fault | None:
    """Name drift, if an offset that keeps growing fits the flight better than a steady one."""
    reading, tolerance_m = errors.reading, errors.tolerance_m
    if errors.strayed is None or errors.route.length_m <= tolerance_m:
        return None
    if len(errors.strides) < 4 or errors.off_route_m.max() < 0.8 * tolerance_m:
        return None
    route_m = errors.route.length_m
    is_far_short = reading.end_gap_m > route_m / 2 or length_m(errors.strides[:, :3]) < route_m / 2
    if is_far_short and not errors.was_cut_short:
        return None
    if fault := _biased(errors):
        return fault
    if reading.end_gap_m <= tolerance_m or not _beats_a_steady_offset(errors, tolerance_m / 30):
        return None
    fit = _fit_ramp(errors)
    return _built_up(errors, fit) if _beats_a_steady_offset(errors, fit.rms_m) else None


def _beats_a_steady_offset(errors: RouteErrors, rms_m: float) -> bool:
    """Whether a fit leaves less over than the main stage does at a wrong site or level."""
    reading, main = errors.reading, errors.reading.main
    if reading.destination and errors.plan.shape == "landing":
        return rms_m + errors.tolerance_m / 30 < 0.7 * reading.locator.landing_misfit_m
    if main is None or (main.site is AT_TARGET and abs(main.level_m) <= errors.tolerance_m):
        return True
    span = main.span
    left_m2 = np.abs(main.misses_m[span]) ** 2 + (main.up_m[span] - main.level_m) ** 2
    return rms_m < 0.85 * math.sqrt(left_m2.mean())


def _fit_ramp(errors: RouteErrors) -> Fit:
    """Fit the route, plus an offset that grows steadily between two times and then stays.

    The values are that offset, and the two times as shares of the flight.
    """
    line, strides, clock = poses(errors.route.positions_m), errors.strides, errors.clock

    def trial(values: Floats) -> Fit:
        start = min(max(values[3], 0.0), 1 - _SHORTEST_SPAN)
        values[3:] = start, min(max(values[4], start + _SHORTEST_SPAN), 1.0)
        return measure(errors, values, line, _without_ramp(strides, clock, values))

    def slopes(fit: Fit) -> Floats:
        return _ramp_slopes(clock, fit.values)

    ramps = _ramps(clock, _SPANS)
    norms = np.einsum("ij,ij->i", ramps, ramps) + 1e-9

    def guess(rows: Floats) -> Floats:
        moments_m = ramps @ (strides[:, :3] - at_rows(line, rows)[:, :3])
        best = (norms_m(moments_m) ** 2 / norms).argmax()
        return np.concatenate([moments_m[best] / norms[best], _SPANS[best]])

    def starts() -> Iterator[Floats]:
        yield guess(rows_by_clock(errors))
        yield guess(at_rows(errors.progress.route_rows, strides[:, ROW]))
        yield guess(rows_by_course(errors, line))

    return refine(starts(), trial, slopes, 3, errors.tolerance_m / 6)


def _built_up(errors: RouteErrors, fit: Fit) -> Fault | None:
    offset_m, (start, end) = fit.values[:3], fit.values[3:]
    size_m, clock, t_s = math.hypot(*offset_m), errors.clock, errors.flown.t_s
    settles = np.sum(clock > end) > 0.5 * np.sum((clock > start) & (clock <= end))
    if settles or not (_ramp_holds(errors, fit, size_m) and _spoils_the_task(errors, fit)):
        return None
    if errors.plan.shape == "landing" and abs(offset_m[2]) > math.hypot(*offset_m[:2]):
        return None  # That is a descent of the wrong length.
    # The offset shows once it is larger than what the fit leaves over.
    shows = start + (end - start) * min(max(fit.rms_m, 0.05 * errors.tolerance_m) / size_m, 0.5)
    return _drift(errors, float(t_s[0] + shows * (t_s[-1] - t_s[0])), "")


def _drift(errors: RouteErrors, onset_s: float, habit: str) -> Fault:
    worst = errors.off_route(int(errors.off_route_m.argmax()))
    text = f"Drifted off from {errors.when(onset_s)}{habit}, and was {worst}."
    return Fault("drift", text, onset_s)


def _flew_it_all(errors: RouteErrors, fit: Fit) -> bool:
    """Whether a fit takes the flight to the route's end. One that was ended early need not."""
    route = errors.route
    left_m = route.length_m - float(at_rows(route.along_m, fit.rows[-1:])[0])
    # A drift back along the route looks like a shortfall, so a very close fit is allowed more.
    allowed_m = (0.2 if fit.rms_m <= errors.tolerance_m / 4 else 0.05) * route.length_m
    return left_m <= allowed_m + errors.tolerance_m or errors.was_cut_short


def _spoils_the_task(errors: RouteErrors, fit: Fit) -> bool:
    """Whether the offset grew during the main stage, in a flight that went on with its route.

    A veer at the end of that stage or after it, and a flight that gives up, have other names.
    """
    plan, along_m = errors.plan, at_rows(errors.route.along_m, fit.rows)
    if not _flew_it_all(errors, fit):
        return False
    latest_m = errors.route.along_m[plan.last] - (0 if plan.has_goal else 0.12) * plan.length_m
    if np.interp(fit.values[3], errors.clock, along_m) <= latest_m:
        return True
    # An offset along the route shows only by the clock, so that needs a flight which keeps time.
    rows, flown = rows_by_clock(errors), errors.flown
    due_s = np.interp(plan.last, [0, len(errors.route) - 1], flown.t_s[[0, -1]])
    offset_m = flown.pose_at(float(due_s)).position_m - errors.route.positions_m[plan.last]
    grown_m = offset_m @ fit.values[:3] / math.hypot(*fit.values[:3])
    return bool(median(np.abs(fit.rows - rows)) <= 1.5 and grown_m > errors.tolerance_m / 3)


def _ramp_holds(errors: RouteErrors, fit: Fit, size_m: float) -> bool:
    tolerance_m = errors.tolerance_m
    if size_m < 0.8 * tolerance_m:
        return False
    after = slice(errors.clock.searchsorted(fit.values[3]), None)
    along_m = at_rows(errors.route.along_m, fit.rows[after])
    advances_m = along_m[1:] - along_m[:-1]
    left_m = math.sqrt((fit.misses_m[after] ** 2).sum() / len(along_m))
    worst_m = at_rows(errors.gaps_m, errors.strides[after, ROW]).max()
    return bool(
        worst_m >= 0.8 * tolerance_m
        and max(left_m, fit.rms_m) <= min(0.22 * worst_m, tolerance_m / 4 + 0.07 * worst_m)
        # Flying off in a straight line is not drift: it must go on along its route meanwhile.
        and size_m <= 0.5 * advances_m.sum()
        and advances_m[advances_m > 3 * errors.stride_m].sum() <= 0.15 * advances_m.sum()
    )


def _biased(errors: RouteErrors) -> Fault | None:
    """Name drift where every step is a little short or long, or a little to one side.

    That scales or turns the route about its start, which on a loop mimics a wrong target.
    """
    positions_m, tolerance_m = errors.route.positions_m, errors.tolerance_m
    planned_m = from_above(at_rows(positions_m, rows_by_clock(errors)) - positions_m[0])
    flown_m = from_above(errors.strides[:, :3] - positions_m[0])
    seen = (
        complex(np.vdot(planned_m, flown_m)) / (float(np.vdot(planned_m, planned_m).real) + 1e-9)
        - 1
    )
    left_m = np.abs(flown_m - (1 + seen) * planned_m).mean()
    if abs(seen) > 1.5 * _MOST_BIAS or left_m > abs(seen) * np.abs(planned_m).mean() + tolerance_m:
        return None

    scaled, (x, y, z) = abs(seen.real) > abs(seen.imag), (positions_m - positions_m[0]).T
    basis = np.zeros((len(x), 3, 2))
    basis[:, 0, 0], basis[:, 1, 0], basis[:, 2, 0] = (x, y, z) if scaled else (-y, x, 0)
    if not scaled:
        basis[:, 0, 1], basis[:, 1, 1] = x, y  # A turn shortens them a little, too.

    def trial(values: Floats) -> Fit:
        values[1] = math.cos(values[0]) - 1
        return measure(errors, values, deformed(positions_m, basis, values), errors.strides)

    start = np.array([seen.real if scaled else cmath.phase(1 + seen), 0.0])
    fit = refine([start], trial, lambda fit: at_rows(basis, fit.rows) * [1, 0], lengths=0)
    bias, offsets_m = fit.values[0], norms_m(at_rows(fit.line[:, :3] - positions_m, fit.rows))
    if (
        abs(bias) > (_MOST_BIAS if scaled else _MOST_BIAS_RAD)
        or offsets_m.max() < 0.8 * tolerance_m
    ):
        return None
    # It must leave little over, end as it began, and do about as well as a steady offset does.
    if (
        fit.rms_m > min(0.2 * offsets_m.max(), tolerance_m / 3)
        or norms_m(fit.misses_m)[-1] > tolerance_m / 2
    ):
        return None
    if not _flew_it_all(errors, fit) or bias * start[0] < 0:
        return None
    keeps_time = left_m <= min(tolerance_m / 4, 0.1 * offsets_m.max())
    if not (keeps_time or _beats_a_steady_offset(errors, 0.7 * fit.rms_m - tolerance_m / 30)):
        return None
    habit = f"{abs(math.degrees(bias)):.1f}° too far {'left' if bias > 0 else 'right'}"
    if scaled:
        habit = f"{abs(bias) * 100:.0f} % too {'long' if bias > 0 else 'short'}"
    onset_s = float(errors.strides_s[np.argmax(offsets_m > tolerance_m / 10)])
    return _drift(errors, onset_s, f", as if every move were {habit}")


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
