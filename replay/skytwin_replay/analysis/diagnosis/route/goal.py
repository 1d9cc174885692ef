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


def goal_fault(evidence: RouteErrors) -> Fault | None:
    reading, tolerance_m = evidence.reading, evidence.tolerance_m
    gaps_m = reading.locator.gaps_m
    away = flew_away(evidence) if gaps_m.min() > 2 * tolerance_m else None
    if fault := _wrong_height(evidence) or away or oscillation(evidence):
        return fault
    if _ended_on_the_way(evidence) and (fault := way_in_unfinished(evidence)):
        return fault
    if gaps_m.min() <= max(0.6 * gaps_m[0], 2 * tolerance_m):
        return _missed_goal(evidence)
    return got_nowhere(evidence)


def _wrong_height(evidence: RouteErrors) -> Fault | None:
    """A landing that is still too high is its own descent cut short, so that is not counted."""
    reading, route, plan = evidence.reading, evidence.route, evidence.plan
    up_m = float(reading.samples.z_m[-1] - route.positions_m[-1, 2])
    across_m = reading.locator.gaps_m[-1]
    if abs(up_m) < max(across_m, 1.5 * (across_m - evidence.tolerance_m / 2)):
        return None
    if plan.shape == "landing" and up_m > 0:
        return None
    if plan.shape == "traversal" and evidence.off_route_m[-1] <= evidence.tolerance_m:
        return None
    t_s = evidence.left_route_s
    if plan.shape == "landing":
        t_s = evidence.t_after_sample(evidence.attempts[-1].first)
    where = f"{phrases.height(up_m)} and {across_m:.1f} m to the side of the goal"
    return Fault("wrong_altitude", f"{phrases.capital(phrases.ended(reading, where))}.", t_s)


def _ended_on_the_way(evidence: RouteErrors) -> bool:
    """Whether the goal was still ahead of it, neither passed nor settled beside."""
    reading, tolerance_m = evidence.reading, evidence.tolerance_m
    gaps_m = distances_to_m(reading.samples.positions_m, evidence.route.positions_m[-1])
    if gaps_m.min() <= tolerance_m < gaps_m[-1] - tolerance_m / 3:
        return False
    above_m = reading.samples.z_m[-1] - evidence.route.positions_m[-1, 2]
    is_down = evidence.plan.shape == "landing" and above_m <= tolerance_m
    if (
        is_down
        and reading.locator.gaps_m[-1] > above_m
        and not reading.motion.heads_for(evidence.route.positions_m[-1])
    ):
        return False
    is_beside = reading.locator.gaps_m[-1] <= 0.4 * reading.locator.gaps_m[0]
    is_over = reading.locator.gaps_m[-1] <= tolerance_m
    on_route = evidence.off_route_m[-1] <= tolerance_m
    return bool(on_route or is_over or not (reading.has_stopped and is_beside))


def _missed_goal(evidence: RouteErrors) -> Fault:
    reading, gaps_m = evidence.reading, evidence.reading.locator.gaps_m
    sample, near = phrases.nearest_pass(reading)
    ended = phrases.ended(reading)
    text = f"Set off the right way, but {ended}."
    if gaps_m[-1] > gaps_m[sample] + evidence.tolerance_m:
        text = f"Passed {near} at {phrases.at(reading, sample)}, flew on, and {ended}."
    return Fault("missed_goal", text, last_aimed_s(evidence))
