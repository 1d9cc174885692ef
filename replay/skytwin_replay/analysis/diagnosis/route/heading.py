"""Right positions, wrong yaw."""

import math

import numpy as np

from skytwin_core.geometry.transforms import wrap
from skytwin_core.utils.arrays import Floats
from skytwin_replay.analysis.alignment import at_rows, poses
from skytwin_replay.analysis.diagnosis.fault import Fault
from skytwin_replay.analysis.diagnosis.route.errors import RouteErrors
from skytwin_replay.analysis.stages import is_turn

_MUCH = 0.15
"""Facing wrongly for less of the way than this is only leaving the reference."""


def wrong_heading(errors: RouteErrors) -> Fault | None:
    """Name the cause for a flight that kept to its route, but faced wrongly for much of it."""
    errors_rad, moves_m = _errors_rad(errors), _moves_m(errors)
    off_m = moves_m[errors_rad > math.radians(errors.rules.tolerance_deg)].sum()
    if off_m <= max(2 * errors.tolerance_m, _MUCH * moves_m.sum()):
        return None
    route, t_s = errors.route, errors.flown.t_s
    judged = zip(route.stages, errors.progress.stages, strict=True)
    failed = ((stage, r.span_s[0]) for stage, r in judged if r.span_s and r.status == "failed")
    stage, begun_s = next(failed, (None, t_s[0]))
    if stage and is_turn(route, stage):
        return _faced_away(errors, errors_rad, errors.t_after(int(t_s.searchsorted(begun_s))))
    return _faced_away(errors, errors_rad, _onset_s(errors, errors_rad, begun_s))


def _onset_s(errors: RouteErrors, errors_rad: Floats, after_s: float) -> float:
    """From where the yaw has clearly gone wrong, go back to where it was last right."""
    limit_rad = math.radians(errors.rules.tolerance_deg)
    off_m = np.cumsum(_moves_m(errors) * (errors_rad > limit_rad))
    before_m = np.interp(after_s, errors.flown.t_s, off_m)
    clearly = int(np.searchsorted(off_m, min(before_m + errors.tolerance_m, off_m[-1])))
    right = np.flatnonzero(errors_rad[:clearly] <= limit_rad / 2)
    return errors.t_after(int(right[-1]) if len(right) else 0)


def _faced_away(errors: RouteErrors, errors_rad: Floats, t_s: float) -> Fault:
    moves_m = _moves_m(errors)
    off = (errors_rad > math.radians(errors.rules.tolerance_deg)) & (moves_m > 0)
    text = (
        f"Kept to the route, but from {errors.when(t_s)} faced "
        f"{math.degrees(np.median(errors_rad[off])):.0f}° off its heading for "
        f"{moves_m[off].sum():.0f} m of it."
    )
    return Fault("wrong_heading", text, t_s)


def _errors_rad(errors: RouteErrors) -> Floats:
    planned_rad = poses(errors.route.positions_m, errors.route.yaw_rad)[:, 3]
    return np.abs(wrap(errors.flown.yaw_rad - at_rows(planned_rad, errors.progress.route_rows)))


def _moves_m(errors: RouteErrors) -> Floats:
    return np.diff(errors.along_m, prepend=errors.along_m[0])
