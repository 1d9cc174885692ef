"""What went wrong after a main stage was flown to its end."""

import math

import numpy as np

from skytwin_core.geometry.polyline import distances_to_m, from_above, length_m
from skytwin_core.utils.arrays import Floats
from skytwin_replay.analysis.alignment import ROW
from skytwin_replay.analysis.diagnosis.fault import Fault
from skytwin_replay.analysis.diagnosis.route import phrases
from skytwin_replay.analysis.diagnosis.route.errors import RouteErrors
from skytwin_replay.analysis.diagnosis.route.incomplete import oscillation, out_of_steps
from skytwin_replay.analysis.task_reading.main_stage import MainPass

_OVERRUN_DEG = 25.0
_TURNING_STEPS = 45
"""So soon after the main stage, a flight may still be turning for home."""


def overran(errors: RouteErrors, main: MainPass) -> Fault | None:
    """Name `overran` for a flight that went on round its loop, or beyond the end of its line."""
    reading, plan, samples = errors.reading, errors.plan, errors.reading.samples
    if plan.shape == "loop":
        extra_deg = (abs(main.share) - 1) * abs(plan.laps) * 360
        # A spiral's way home leads out through its own laps, and so some way round it.
        least_deg = 90 if abs(plan.laps) > 1.5 and reading.turned_for_home else _OVERRUN_DEG
        if extra_deg < (180 if reading.end_gap_m <= errors.tolerance_m else least_deg):
            return None
        gone = np.abs(main.shares[main.span] - main.shares[main.entered])
        t_s = float(samples.t_s[main.entered + int((gone > 1).argmax())])
        text = f"Flew on past the end of the {plan.name} at {errors.when(t_s)}, and made "
        return Fault("overran", f"{text}{phrases.amount(reading, main)}.", t_s)
    before_m, end_m = from_above(plan.line_m[-5:])[[0, -1]]
    if plan.goes_home or before_m == end_m:
        return None
    onward = (end_m - before_m) / abs(end_m - before_m)
    beyond_m = ((samples.points_m[main.left :] - end_m) / onward).real
    if beyond_m[-1] < (1.5 if plan.has_way_out else 0.8) * errors.tolerance_m:
        return None
    t_s = float(samples.t_s[main.left + int((beyond_m > 0).argmax())])
    text = f"Flew on past the end of the {plan.name} at {errors.when(t_s)}, and "
    return Fault("overran", f"{text}{phrases.ended(reading)}.", t_s)


def way_out_fault(errors: RouteErrors, main: MainPass) -> Fault | None:
    """Name the cause for a flight that finished its main stage, and did not end where it should."""
    reading, tolerance_m = errors.reading, errors.tolerance_m
    if reading.end_gap_m <= tolerance_m:
        return None
    if fault := oscillation(errors):
        return fault
    after_m = reading.samples.positions_m[main.left :]
    gaps_m = distances_to_m(after_m, errors.route.positions_m[-1])
    if gaps_m.min() <= tolerance_m < gaps_m[-1] - tolerance_m:
        t_s = errors.t_after_sample(main.left + int(gaps_m.argmin()))
        text = f"Got to the end of its route, but flew on from {errors.when(t_s)}, and "
        return Fault("overran", f"{text}{phrases.ended(reading)}.", t_s)
    if not reading.has_stopped and _is_homeward(errors, gaps_m):
        return out_of_steps(errors, phrases.from_the_end(reading))
    return _not_home(errors, main, gaps_m)


def _not_home(errors: RouteErrors, main: MainPass, gaps_m: Floats) -> Fault:
    """Tell a return that missed from one that was never begun, by the `gaps_m` to its end."""
    reading, plan, tolerance_m = errors.reading, errors.plan, errors.tolerance_m
    finished, ended = f"Finished the {plan.name}", phrases.ended(reading)
    t_s = errors.t_after_sample(main.left)
    if not plan.has_way_out:
        return Fault("missed_goal", f"{finished}, but {ended}.", errors.left_route_s)
    if gaps_m[0] - gaps_m.min() > min(1.5 * tolerance_m, gaps_m[0] / 2):
        if reading.has_stopped and errors.off_route_m[-1] <= tolerance_m:
            t_s = errors.stopped_s
        back = "set off for home" if plan.goes_home else "began the way out"
        return Fault("missed_return", f"{finished} and {back}, but {ended}.", t_s)
    if reading.locator.ends_much_further() and gaps_m[-1] > gaps_m[0] + 4 * tolerance_m:
        text = f"{finished}, but flew off at {errors.when(t_s)}, and {ended}."
        return Fault("flew_away", text, t_s)
    if (
        reading.motion.rest
        and math.dist(*reading.samples.positions_m[[main.left, -1]]) <= 2 * tolerance_m
    ):
        t_s = errors.stopped_s
        text = f"{finished}, but stopped at {errors.when(t_s)}, {phrases.from_the_end(reading)}."
        return Fault("skipped_return", text, t_s)
    return Fault("skipped_return", f"{finished}, but not what follows it, and {ended}.", t_s)


def missed_last_climb(errors: RouteErrors) -> Fault:
    """Name the cause for a sweep by other passes, which asks only for the climb after it."""
    reading, end_m = errors.reading, errors.reading.samples.positions_m[-1]
    above_m = np.append(end_m[:2], errors.route.positions_m[-1, 2])
    off = phrases.height(end_m[2] - above_m[2])
    if not reading.has_stopped and reading.motion.heads_for(above_m):
        return out_of_steps(errors, "in its last climb")
    t_s = errors.t_after_sample(errors.attempts[-1].first)
    cause = "missed_return" if errors.attempts[-1].made else "skipped_return"
    return Fault(
        cause, f"Covered the region by other passes, but {phrases.ended(reading, off)}.", t_s
    )


def _is_homeward(errors: RouteErrors, gaps_m: Floats) -> bool:
    """Whether the flight's end lies on the route, or leads to the route's end, `gaps_m` away."""
    reading, home_m = errors.reading, errors.route.positions_m[-1]
    out_m = reading.motion.strides[
        reading.motion.strides[:, ROW] >= reading.samples.last + 1 - len(gaps_m), :3
    ]
    planned_m = errors.route.length_m - errors.route.along_m[errors.plan.last]
    if (
        errors.off_route_m[-1] > errors.tolerance_m / 2
        and length_m(out_m) > planned_m - errors.tolerance_m
    ):
        return False  # It has flown as far as the way out is long, so it did not lack steps.
    if errors.off_route_m[-1] <= errors.tolerance_m or reading.motion.heads_for(home_m):
        return True
    if gaps_m[-1] <= min(gaps_m.min(), 2 * errors.tolerance_m):
        return True
    steps = reading.samples.steps[-len(gaps_m) :]
    if gaps_m[0] - gaps_m.min() < errors.tolerance_m and steps[-1] - steps[0] <= _TURNING_STEPS:
        return True
    climbs_first = any(attempt.role == "change of level" for attempt in errors.attempts[-2:])
    above_m = np.append(reading.samples.positions_m[-1, :2], home_m[2])
    return climbs_first and errors.plan.goes_home and reading.motion.heads_for(above_m)
