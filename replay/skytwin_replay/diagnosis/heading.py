"""Right positions, wrong yaw."""

import math

import numpy as np

from skytwin_replay.alignment import at_rows, poses
from skytwin_replay.diagnosis.evidence import Evidence
from skytwin_replay.diagnosis.fault import Fault
from skytwin_replay.stages import is_turn
from skytwin_replay.task import Stage
from skytwin_scene.arrays import Floats
from skytwin_scene.frames import wrap


def wrong_heading(evidence: Evidence) -> Fault | None:
    """For a flight that would have passed if yaw did not count."""
    errors_rad, moves_m = _errors_rad(evidence), _moves_m(evidence)
    off_m = moves_m[errors_rad > math.radians(evidence.rules.tolerance_deg)].sum()
    route, t_s = evidence.route, evidence.flown.t_s
    judged = zip(route.stages, evidence.progress.stages, strict=True)
    failed = ((stage, r.span_s[0]) for stage, r in judged if r.span_s and r.status == "failed")
    stage, begun_s = next(failed, (Stage(0, "route", 0, len(route) - 1), t_s[0]))
    if is_turn(route, stage):
        turned_s = evidence.t_after(int(np.searchsorted(t_s, begun_s)))
        if off_m > evidence.tolerance_m:
            return _faced_away(evidence, errors_rad, turned_s)
        if np.interp(turned_s, t_s, evidence.gaps_m) > 0.8 * evidence.tolerance_m:
            return None  # It may have made the turn, just outside the tolerance.
        text = (
            f"Kept to the route, but missed the heading of its turn at {evidence.when(turned_s)}."
        )
        return Fault("wrong_heading", text, turned_s)
    length_m = route.along_m[stage.last] - route.along_m[max(stage.first - 1, 0)]
    if off_m <= (1 - evidence.rules.followed_share) * length_m / 2:
        return None  # Its positions were so marginal that a little yaw tipped it.
    return _faced_away(evidence, errors_rad, _onset_s(evidence, errors_rad, begun_s))


def faced_away(evidence: Evidence) -> Fault | None:
    """For an unfinished flight on its route: whether its yaw would have failed it anyway."""
    errors_rad, moves_m = _errors_rad(evidence), _moves_m(evidence)
    off_m = moves_m[errors_rad > math.radians(evidence.rules.tolerance_deg)].sum()
    if off_m <= max(2 * evidence.tolerance_m, (1 - evidence.rules.followed_share) * moves_m.sum()):
        return None
    return _faced_away(evidence, errors_rad, _onset_s(evidence, errors_rad, evidence.flown.t_s[0]))


def _onset_s(evidence: Evidence, errors_rad: Floats, after_s: float) -> float:
    """From where the yaw has clearly gone wrong, go back to where it was last right."""
    limit_rad = math.radians(evidence.rules.tolerance_deg)
    off_m = np.cumsum(_moves_m(evidence) * (errors_rad > limit_rad))
    before_m = np.interp(after_s, evidence.flown.t_s, off_m)
    clearly = int(np.searchsorted(off_m, min(before_m + evidence.tolerance_m, off_m[-1])))
    right = np.flatnonzero(errors_rad[:clearly] <= limit_rad / 2)
    return evidence.t_after(int(right[-1]) if len(right) else 0)


def _faced_away(evidence: Evidence, errors_rad: Floats, t_s: float) -> Fault:
    moves_m = _moves_m(evidence)
    off = (errors_rad > math.radians(evidence.rules.tolerance_deg)) & (moves_m > 0)
    text = (
        f"Kept to the route, but from {evidence.when(t_s)} faced "
        f"{math.degrees(np.median(errors_rad[off])):.0f}° off its heading, for "
        f"{moves_m[off].sum():.0f} m of {moves_m.sum():.0f} m."
    )
    return Fault("wrong_heading", text, t_s)


def _errors_rad(evidence: Evidence) -> Floats:
    planned_rad = poses(evidence.route.positions_m, evidence.route.yaw_rad)[:, 3]
    return np.abs(wrap(evidence.flown.yaw_rad - at_rows(planned_rad, evidence.progress.route_rows)))


def _moves_m(evidence: Evidence) -> Floats:
    return np.diff(evidence.along_m, prepend=evidence.along_m[0])
