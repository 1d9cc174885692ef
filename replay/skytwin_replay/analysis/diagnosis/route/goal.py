"""Why a landing or a traversal that made for its goal did not end there."""

from skytwin_core.geometry.polyline import distances_to_m
from skytwin_replay.analysis.diagnosis.fault import Fault
from skytwin_replay.analysis.diagnosis.route import phrases
from skytwin_replay.analysis.diagnosis.route.errors import RouteErrors
from skytwin_replay.analysis.diagnosis.route.incomplete import oscillation
from skytwin_replay.analysis.diagnosis.route.way_in import (
    flew_away,
    got_nowhere,
    last_aimed_s,
    way_in_unfinished,
)


def goal_fault(errors: RouteErrors) -> Fault | None:
    """Name the cause for a landing or a traversal that did not end at its goal."""
    reading, tolerance_m = errors.reading, errors.tolerance_m
    gaps_m = reading.locator.gaps_m
    away = flew_away(errors) if gaps_m.min() > 2 * tolerance_m else None
    if fault := _wrong_height(errors) or away or oscillation(errors):
        return fault
    if _ended_on_the_way(errors) and (fault := way_in_unfinished(errors)):
        return fault
    if gaps_m.min() <= max(0.6 * gaps_m[0], 2 * tolerance_m):
        return _missed_goal(errors)
    return got_nowhere(errors)


def _wrong_height(errors: RouteErrors) -> Fault | None:
    """Name `wrong_altitude` for a flight that ended above or below its goal.

    A landing that is still too high has only cut its descent short, so it is not counted.
    """
    reading, route, plan = errors.reading, errors.route, errors.plan
    up_m = float(reading.samples.z_m[-1] - route.positions_m[-1, 2])
    across_m = reading.locator.gaps_m[-1]
    if abs(up_m) < max(across_m, 1.5 * (across_m - errors.tolerance_m / 2)):
        return None
    if plan.shape == "landing" and up_m > 0:
        return None
    if plan.shape == "traversal" and errors.off_route_m[-1] <= errors.tolerance_m:
        return None
    t_s = errors.left_route_s
    if plan.shape == "landing":
        t_s = errors.t_after_sample(errors.attempts[-1].first)
    where = f"{phrases.height(up_m)} and {across_m:.1f} m to the side of the goal"
    return Fault("wrong_altitude", f"{phrases.capital(phrases.ended(reading, where))}.", t_s)


def _ended_on_the_way(errors: RouteErrors) -> bool:
    """Whether the goal was still ahead of it, neither passed nor settled beside."""
    reading, tolerance_m = errors.reading, errors.tolerance_m
    gaps_m = distances_to_m(reading.samples.positions_m, errors.route.positions_m[-1])
    if gaps_m.min() <= tolerance_m < gaps_m[-1] - tolerance_m / 3:
        return False
    above_m = reading.samples.z_m[-1] - errors.route.positions_m[-1, 2]
    is_down = errors.plan.shape == "landing" and above_m <= tolerance_m
    if (
        is_down
        and reading.locator.gaps_m[-1] > above_m
        and not reading.motion.heads_for(errors.route.positions_m[-1])
    ):
        return False
    is_beside = reading.locator.gaps_m[-1] <= 0.4 * reading.locator.gaps_m[0]
    is_over = reading.locator.gaps_m[-1] <= tolerance_m
    on_route = errors.off_route_m[-1] <= tolerance_m
    return bool(on_route or is_over or not (reading.has_stopped and is_beside))


def _missed_goal(errors: RouteErrors) -> Fault:
    reading, gaps_m = errors.reading, errors.reading.locator.gaps_m
    sample, near = phrases.nearest_pass(reading)
    ended = phrases.ended(reading)
    text = f"Set off the right way, but {ended}."
    if gaps_m[-1] > gaps_m[sample] + errors.tolerance_m:
        text = f"Passed {near} at {phrases.at(reading, sample)}, flew on, and {ended}."
    return Fault("missed_goal", text, last_aimed_s(errors))
