"""Whether the vehicle, its estimator or the link, and not the policy, accounts for a failure."""

import numpy as np

from skytwin_core.geometry.polyline import distances_m
from skytwin_replay.analysis.collisions.estimator_resets import jump_fault
from skytwin_replay.analysis.diagnosis.fault import ENDED_SHORT, Fault
from skytwin_replay.analysis.diagnosis.route.errors import RouteErrors
from skytwin_replay.analysis.diagnosis.tracking_errors import (
    LAG_S,
    Disagreement,
    position_fault,
    yaw_fault,
)
from skytwin_replay.analysis.stages import stage_progress
from skytwin_replay.episode.episode import Episode
from skytwin_replay.episode.scoring_config import ScoringConfig


def system_fault_at(
    episode: Episode, found: list[Disagreement], rules: ScoringConfig, at_s: float, least_m: float
) -> Fault | None:
    """Return the largest disagreement between trajectories at a time, as a fault.

    Return None if it is smaller than `least_m`.
    """
    found = [
        each for each in found if each.cause != "safety_stop" or _on_route(episode, rules, at_s)
    ]
    worst = max(found, key=lambda each: each.worst_m(at_s, at_s), default=None)
    if worst is None or worst.worst_m(at_s, at_s) < least_m:
        return None
    return position_fault(episode, worst, rules, at_s)


def system_fault_on_route(
    errors: RouteErrors, found: list[Disagreement], fault: Fault
) -> Fault | None:
    """Return the fault of the vehicle, estimator or link that explains a route's `fault`."""
    return _on_leaving(errors, found, fault) or _despite_right_commands(errors, found)


def _on_leaving(errors: RouteErrors, found: list[Disagreement], fault: Fault) -> Fault | None:
    """Return the layer's fault that makes up most of the offset which cost the task."""
    episode, rules, t_s = errors.episode, errors.rules, errors.flown.t_s
    if fault.cause == "wrong_heading":
        faults = (yaw_fault(episode, each, rules, fault.t_s or 0.0) for each in found)
        return next(filter(None, faults), None)
    strayed = errors.strayed_about(fault.t_s or 0.0)
    if strayed is None or fault.cause in ENDED_SHORT:
        # On its route, it can only have been held back, or have believed itself further on.
        return system_fault_at(episode, found, rules, float(t_s[-1]), 0.8 * rules.tolerance_m)
    least_m = max(float(errors.gaps_m[strayed]), rules.tolerance_m) / 2
    at_s = float(t_s[strayed])
    jumped = jump_fault(episode, at_s - LAG_S, at_s, least_m)
    return jumped or system_fault_at(episode, found, rules, at_s, least_m)


def _despite_right_commands(errors: RouteErrors, found: list[Disagreement]) -> Fault | None:
    """Return the fault of a vehicle that failed although its commands pass every stage.

    A push back along the route first looks like lag, and shows as a gap only later.
    """
    episode, rules, commanded = errors.episode, errors.rules, errors.episode.commanded
    worst = max(found, key=lambda each: float(each.gaps_m.max()), default=None)
    if commanded is None or worst is None or worst.gaps_m.max() < rules.tolerance_m / 2:
        return None
    asked = commanded[commanded.valid]
    if len(asked) == 0 or not stage_progress(errors.route, asked, rules).all_passed:
        return None
    return position_fault(episode, worst, rules, float(worst.t_s[worst.gaps_m.argmax()]))


def lasting_faults(
    episode: Episode, found: list[Disagreement], rules: ScoringConfig
) -> list[Fault]:
    """Return a fault for each disagreement that stays beyond the tolerance for a while.

    What a safety limit withheld is left out.
    """
    faults = []
    for each in (each for each in found if each.cause != "safety_stop"):
        off = each.gaps_m > rules.tolerance_m
        if np.diff(each.t_s, prepend=each.t_s[0])[off].sum() >= LAG_S / 2:
            faults.append(position_fault(episode, each, rules, float(each.t_s[off.argmax()])))
    return faults


def _on_route(episode: Episode, rules: ScoringConfig, at_s: float) -> bool:
    """Return whether the policy asked for a point on its route at a time.

    If it did not, a safety limit only softened the policy's own mistake.
    """
    route, commanded = episode.task.route, episode.commanded
    if route is None or commanded is None or episode.task.is_search:
        return False
    asked_m = commanded[commanded.valid].positions_at(np.array([at_s]))
    return bool(distances_m(asked_m, route.positions_m)[0] <= rules.tolerance_m)
