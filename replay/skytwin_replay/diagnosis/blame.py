"""Whether the vehicle or its estimator, and not the policy, accounts for a failure."""

import numpy as np

from skytwin_replay.diagnosis.evidence import Evidence
from skytwin_replay.diagnosis.fault import ENDED_SHORT, Fault
from skytwin_replay.diagnosis.system import LAG_S, Disagreement, position_fault, yaw_fault
from skytwin_replay.episode import Episode
from skytwin_replay.rules import Rules


def culprit(
    episode: Episode, found: list[Disagreement], rules: Rules, at_s: float, least_m: float
) -> Fault | None:
    """The larger disagreement at a moment, if it is at least `least_m`."""
    worst = max(found, key=lambda each: each.worst_m(at_s, at_s), default=None)
    if worst is None or worst.worst_m(at_s, at_s) < least_m:
        return None
    return position_fault(episode, worst, rules, at_s)


def route_culprit(evidence: Evidence, found: list[Disagreement], fault: Fault) -> Fault | None:
    """A layer is blamed if it makes up most of the offset when the flight leaves its route."""
    episode, rules, t_s = evidence.episode, evidence.rules, evidence.flown.t_s
    if fault.cause == "wrong_heading":
        faults = (yaw_fault(episode, each, rules, fault.t_s or 0.0) for each in found)
        return next(filter(None, faults), None)
    if fault.cause in ENDED_SHORT:
        # On its route, it can only have been held back, or have believed itself further on.
        return culprit(episode, found, rules, float(t_s[-1]), 0.8 * rules.tolerance_m)
    if evidence.strayed is None:
        return None
    least_m = max(float(evidence.gaps_m[evidence.strayed]), rules.tolerance_m) / 2
    return culprit(episode, found, rules, float(t_s[evidence.strayed]), least_m)


def lasting_faults(episode: Episode, found: list[Disagreement], rules: Rules) -> list[Fault]:
    """Every disagreement that is beyond the tolerance for more than a moment."""
    faults = []
    for each in found:
        off = each.gaps_m > rules.tolerance_m
        if np.diff(each.t_s, prepend=each.t_s[0])[off].sum() >= LAG_S / 2:
            faults.append(position_fault(episode, each, rules, float(each.t_s[off.argmax()])))
    return faults
