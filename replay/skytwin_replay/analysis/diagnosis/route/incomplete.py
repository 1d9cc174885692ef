"""Flights whose steps were not enough: they stay put, dither, start late or are slow."""

import math

import numpy as np

from skytwin_core.geometry.polyline import distances_m, distances_to_m, interpolate, norms_m
from skytwin_core.utils.arrays import Floats
from skytwin_replay.analysis.alignment import at_rows
from skytwin_replay.analysis.diagnosis.fault import Fault
from skytwin_replay.analysis.diagnosis.route import phrases
from skytwin_replay.analysis.diagnosis.route.errors import RouteErrors
from skytwin_replay.analysis.task_reading.motion.manoeuvre import Manoeuvre
from skytwin_replay.analysis.task_reading.motion.pauses import cruise_m

_DITHERING_SHARE = 0.25


def never_moved(errors: RouteErrors) -> Fault | None:
    """Name `never_moved` for a flight that stayed within the tolerance of its start."""
    flown, route, tolerance_m = errors.flown, errors.route, errors.tolerance_m
    reach_m = distances_to_m(flown.positions_m, flown.positions_m[0]).max()
    if reach_m > tolerance_m:
        return None
    if distances_to_m(route.positions_m, flown.positions_m[0]).max() <= tolerance_m:
        return None  # Nor should it have.
    stayed = f"Stayed within {reach_m:.1f} m of" if reach_m >= 0.05 else "Never left"
    text = f"{stayed} its start; the route is {route.length_m:.0f} m long."
    return Fault("never_moved", text, errors.t_after(0))


def oscillation(errors: RouteErrors, since: int | None = None) -> Fault | None:
    """Name `oscillation` if dithers took a quarter of the steps, or the flight ended in one.

    With `since`, the longest must have been under way by that sample.
    """
    reading, steps = errors.reading, errors.reading.samples.steps
    dithers = [each for each in reading.motion.pauses if _is_own_dither(errors, each)]
    if not dithers or not errors.had_all_its_steps:
        return None
    longest = max(dithers, key=lambda each: each.last - each.first)
    share = sum(steps[each.last] - steps[each.first] for each in dithers) / (steps[-1] - steps[0])
    lasts = steps[-1] - steps[dithers[-1].last] <= (steps[-1] - steps[dithers[-1].first]) / 3
    if share < _DITHERING_SHARE / (2 if lasts else 1) or (reading.motion.rest and not lasts):
        return None
    if since is not None and not (lasts and _is_under_way(errors, longest, since)):
        return None
    action = phrases.manoeuvre(reading, longest)
    text = f"Used up its steps: it {action}, and {phrases.ended(reading)}."
    return Fault("oscillation", text, float(reading.samples.t_s[longest.first]))


def _is_own_dither(errors: RouteErrors, pause: Manoeuvre) -> bool:
    """Whether a pause is a dither, and not a slow copy of the stops that the reference makes."""
    if pause.kind != "dither" or pause.reverses:
        return pause.kind == "dither"
    samples = errors.reading.samples
    flown_m = samples.positions_m[pause.first : pause.last + 1]
    if distances_to_m(flown_m, flown_m[0]).max() <= 3 * errors.tolerance_m:
        return True
    span_s = samples.t_s[[pause.first, pause.last]]
    first, last = np.interp(span_s, errors.flown.t_s, errors.progress.route_rows).astype(int)
    planned = _share_at_rest(errors.route.positions_m[first : last + 1])
    return _share_at_rest(flown_m) >= planned + 0.2 * (1 - planned)


def _share_at_rest(positions_m: Floats) -> float:
    moves_m = norms_m(np.diff(positions_m, axis=0))
    return float(np.mean(moves_m < 0.25 * cruise_m(moves_m))) if len(moves_m) else 0.0


def _is_under_way(errors: RouteErrors, dither: Manoeuvre, sample: int) -> bool:
    """Whether a dither had begun by a sample, or began at the same spot."""
    apart_m = math.dist(*errors.reading.samples.positions_m[[dither.first, sample]])
    return (dither.first <= sample or apart_m <= 2 * errors.tolerance_m) and sample <= dither.last


def out_of_steps(errors: RouteErrors, where: str) -> Fault:
    """Name the cause for a flight that ended while doing the right thing, `where` it was."""
    end_s = float(errors.flown.t_s[-1])
    on_its_way = f"Was still on its way at {errors.when(end_s)}, {where}"
    if not errors.had_all_its_steps:
        return Fault("unknown", f"{on_its_way}, when it was ended.", end_s, layer=None)
    if errors.episode.step_t_s is None:
        return Fault("budget_exhausted", f"{on_its_way}, when its record ends.", end_s)
    row, t_s = _row_reached(errors), _fell_behind_s(errors)
    why, late_s = _late(errors, row) or (_slow(errors, row), t_s)
    text = f"{on_its_way}, when its steps ran out: {why}."
    return Fault("budget_exhausted", text, min(t_s, late_s))


def _late(errors: RouteErrors, row: float) -> tuple[str, float] | None:
    """Say that a flight was late to start, and from when, if that is half of what it is behind."""
    reading, route, away_m = errors.reading, errors.route, 2 * errors.tolerance_m
    due, steps = int(route.along_m.searchsorted(away_m)), float(reading.samples.steps[-1])
    if not reading.steps_match_rows or not due < row < steps - 1:
        return None
    # It has set off once it is nearer to what follows the route's first metres than to those.
    first_m = interpolate(np.array([away_m]), route.along_m, route.positions_m)
    onward_m = np.vstack(
        [first_m, route.positions_m[due : route.along_m.searchsorted(3 * away_m) + 1]]
    )
    before_m, flown_m = np.vstack([route.positions_m[:due], first_m]), reading.samples.positions_m
    away = distances_m(flown_m, onward_m) <= distances_m(flown_m, before_m) + 1e-9
    set_off = round(reading.samples.steps[away.argmax()])
    later_pace = min((row - due) / max(steps - set_off, 1.0), 1.0)
    if set_off - due / later_pace < (steps - row) / 2:
        return None
    text = (
        f"it was late to start, and took {set_off} steps for the first {away_m:g} m of the route, "
        f"where the reference takes {due}"
    )
    return text, float(np.interp(due, reading.samples.steps, reading.samples.t_s))


def _slow(errors: RouteErrors, row: float) -> str:
    """Say how slow a flight was, by the steps that it took to get as far as a row of its route."""
    reading, along_m = errors.reading, errors.route.along_m
    if (reading.scale - 1) * errors.plan.radius_m > errors.tolerance_m:
        return f"it flew a wider {errors.plan.name} than the reference does"
    if reading.swept_another_way:
        return "it flew other passes than the reference does"
    if not reading.steps_match_rows:
        pace = float(np.interp(row, np.arange(len(along_m)), along_m)) / errors.route.length_m
        return f"it was slow, at {pace:.2f} times the pace that its steps called for"
    pace = row / max(float(reading.samples.steps[-1]), 1.0)
    if pace >= 0.995:
        return f"it kept the reference's pace, but that takes {len(along_m) - 1} steps"
    return f"it was slow, at {pace:.2f} times the reference's pace"


def _row_reached(errors: RouteErrors) -> float:
    """Return the row of the route at which the reference is as far on as the flight's end."""
    reading, plan, route = errors.reading, errors.plan, errors.route
    main, rows = reading.main, slice(0, None if plan.has_goal else plan.first + 1)
    if errors.gaps_m[-1] <= errors.tolerance_m:
        return float(errors.progress.route_rows[-1])
    if main and main.stays and not plan.has_goal:
        return plan.row_at(abs(main.share) if plan.shape == "loop" else main.shares[main.left])
    if main and not plan.has_goal:
        rows = slice(plan.last, None)
    gaps_m = distances_to_m(route.positions_m[rows], reading.samples.positions_m[-1])
    return float(rows.start + gaps_m.argmin())


def _fell_behind_s(errors: RouteErrors) -> float:
    """Return when it fell behind for good: behind a row a step, or less if its steps allow."""
    step_t_s, along_m, t_s = errors.episode.step_t_s, errors.route.along_m, errors.flown.t_s
    assert step_t_s is not None
    due_m = at_rows(along_m, np.linspace(0, min(len(along_m), len(step_t_s)) - 1, len(step_t_s)))
    behind_m = due_m - at_rows(along_m, np.interp(step_t_s, t_s, errors.progress.route_rows))
    level = np.flatnonzero(behind_m <= errors.tolerance_m / 2)
    return float(step_t_s[min(level[-1] + 1 if len(level) else 0, len(step_t_s) - 1)])
