"""Right positions, wrong yaw."""

import math

import numpy as np

from skytwin_replay.alignment import at_rows, poses
from skytwin_replay.diagnosis.evidence import Evidence
from skytwin_replay.diagnosis.fault import Fault
from skytwin_scene.arrays import Floats
from skytwin_scene.frames import wrap


def wrong_heading(evidence: Evidence) -> Fault:
    """For a flight that only its yaw has failed."""
    errors_rad, moves_m = _errors_rad(evidence), _moves_m(evidence)
    off = errors_rad > math.radians(evidence.rules.tolerance_deg)
    failed = next((stage for stage in evidence.progress.stages if stage.status == "failed"), None)
    begun_s = failed.span_s[0] if failed and failed.span_s else evidence.flown.t_s[0]
    if moves_m[off].sum() > evidence.tolerance_m:
        return _faced_away(evidence, errors_rad, begun_s)
    t_s = evidence.t_after(int(np.searchsorted(evidence.flown.t_s, begun_s)))
    where = f'in the stage "{failed.name}"' if failed else "on the way"
    text = f"Kept to the route, but faced the wrong way {where}, from {evidence.when(t_s)}."
    return Fault("wrong_heading", text, t_s)


def faced_away(evidence: Evidence) -> Fault | None:
    """For an unfinished flight on its route: whether its yaw would have failed it anyway."""
    errors_rad, moves_m = _errors_rad(evidence), _moves_m(evidence)
    off_m = moves_m[errors_rad > math.radians(evidence.rules.tolerance_deg)].sum()
    if off_m <= max(2 * evidence.tolerance_m, (1 - evidence.rules.followed_share) * moves_m.sum()):
        return None
    return _faced_away(evidence, errors_rad, float(evidence.flown.t_s[0]))


def _faced_away(evidence: Evidence, errors_rad: Floats, begun_s: float) -> Fault:
    limit_rad, moves_m = math.radians(evidence.rules.tolerance_deg), _moves_m(evidence)
    off = errors_rad > limit_rad
    off_m = np.cumsum(moves_m * off)
    # From where it has clearly gone wrong, go back to where it was last right.
    before_m = np.interp(begun_s, evidence.flown.t_s, off_m)
    clearly = int(np.searchsorted(off_m, min(before_m + evidence.tolerance_m, off_m[-1])))
    right = np.flatnonzero(errors_rad[:clearly] <= limit_rad / 2)
    t_s = evidence.t_after(int(right[-1]) if len(right) else 0)
    text = (
        f"Kept to the route, but from {evidence.when(t_s)} faced "
        f"{math.degrees(np.median(errors_rad[off & (moves_m > 0)])):.0f}° off its heading, for "
        f"{off_m[-1]:.0f} m of {moves_m.sum():.0f} m."
    )
    return Fault("wrong_heading", text, t_s)


def _errors_rad(evidence: Evidence) -> Floats:
    planned_rad = poses(evidence.route.positions_m, evidence.route.yaw_rad)[:, 3]
    return np.abs(wrap(evidence.flown.yaw_rad - at_rows(planned_rad, evidence.progress.route_rows)))


def _moves_m(evidence: Evidence) -> Floats:
    return np.diff(evidence.along_m, prepend=evidence.along_m[0])
