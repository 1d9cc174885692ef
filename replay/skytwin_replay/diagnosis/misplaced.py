"""Reading a placement: the wrong target, radius, level or direction."""

import cmath
import math
from dataclasses import replace

import numpy as np

from skytwin_replay.diagnosis.evidence import Evidence
from skytwin_replay.diagnosis.fault import Fault
from skytwin_replay.diagnosis.fitting import explains
from skytwin_replay.diagnosis.placement import Placement, fit_placement, reversed_routes
from skytwin_replay.polyline import distances_to_m
from skytwin_replay.verdict import Cause

_NOTICEABLE = 0.8
"""In tolerances. Noise can fail a flight whose offset is a little under one."""


def sizes_m(evidence: Evidence, placement: Placement) -> dict[Cause, float]:
    """How far each part of a placement moves the main stage. `unknown` has what has no name."""
    outline, similarity = evidence.outline, placement.similarity
    grown_m = abs(abs(similarity) - 1) * outline.radius_m
    twisted_m = abs(cmath.phase(similarity)) * outline.radius_m * (not outline.is_round)
    return {
        "wrong_target": abs(placement.shift_m),
        "wrong_altitude": abs(placement.lift_m),
        "wrong_radius": grown_m if outline.laps else 0.0,
        "unknown": twisted_m if outline.laps else math.hypot(grown_m, twisted_m),
    }


def _was_flown(evidence: Evidence, placement: Placement) -> bool:
    """Whether enough of the placed part was flown to tell, and all of that in order."""
    along_m, tolerance_m = evidence.route.along_m, evidence.tolerance_m
    length_m, scale = along_m[placement.last] - along_m[placement.first], abs(placement.similarity)
    enough_m = 1.5 * tolerance_m if evidence.outline.is_landing else 20 * tolerance_m
    return bool(
        placement.flown_m >= min(0.3 * length_m, enough_m)
        and placement.skipped_m <= 0.15 * placement.flown_m * scale
        and placement.fit.rms_m <= 0.3 * scale * length_m / math.tau + tolerance_m / 3
    )


def _began_right(evidence: Evidence, placement: Placement) -> bool:
    """A flight that was well into the right main stage did not set out for a wrong one."""
    if evidence.strayed is None or evidence.outline.is_landing:
        return False
    left_m = evidence.along_m[max(evidence.left_route(evidence.strayed) - 1, 0)]
    return bool(left_m > evidence.route.along_m[placement.first] + 3 * evidence.tolerance_m)


def misplaced(evidence: Evidence, placement: Placement) -> Fault | None:
    """The part of the placement that makes up most of the error, if one does."""
    if not _was_flown(evidence, placement) or not (faults := _faults(evidence, placement)):
        return None
    sizes = sizes_m(evidence, placement)
    named = [sizes.pop(fault.cause) for fault in faults]
    left_m = math.hypot(placement.fit.rms_m, placement.stray_end_m / 3, *sizes.values())
    if named[0] <= math.hypot(left_m, *named[1:]):
        return None
    if not explains(math.hypot(*named), left_m, evidence.tolerance_m):
        return None
    return None if _began_right(evidence, placement) else replace(faults[0], also=tuple(faults[1:]))


def wrong_direction(evidence: Evidence) -> tuple[Fault, Placement] | None:
    """The same loop, the other way round."""
    outline = evidence.outline
    spokes_m = evidence.strides[:, 0] + 1j * evidence.strides[:, 1] - outline.centre_m
    swept_m2 = np.vdot(spokes_m[:-1], spokes_m[1:]).imag / 2
    if swept_m2 * outline.laps >= 0 or abs(swept_m2) < 0.3 * outline.radius_m**2:
        return None
    placements = (fit_placement(evidence, route_m) for route_m in reversed_routes(evidence))
    placement = min(placements, key=lambda each: each.fit.rms_m)
    close = placement.fit.rms_m <= min(evidence.tolerance_m, 0.25 * outline.radius_m)
    if not (close and _was_flown(evidence, placement)):
        return None
    t_s = evidence.set_off_s(placement.fit.line[outline.first])
    t_s = min(t_s, evidence.failed_turn_s(outline.first) or t_s)
    ways = "clockwise", "counter-clockwise"
    flown, planned = ways if outline.laps > 0 else ways[::-1]
    text = f"Flew the {outline.name} {flown} from {evidence.when(t_s)}; it should go {planned}."
    faults = [Fault("wrong_direction", text, t_s), *_faults(evidence, placement)]
    if abs(placement.shift_m) > outline.radius_m:  # Then it is not the same loop.
        faults.sort(key=lambda fault: fault.cause != "wrong_target")
    return replace(faults[0], also=tuple(faults[1:])), placement


def _faults(evidence: Evidence, placement: Placement) -> list[Fault]:
    """Each noticeable part of a placement, the largest first."""
    sizes = sizes_m(evidence, placement)
    rules = {"wrong_target": _target, "wrong_altitude": _altitude, "wrong_radius": _radius}
    named = [c for c in sizes if c in rules and sizes[c] >= _NOTICEABLE * evidence.tolerance_m]
    named.sort(key=lambda cause: -sizes[cause])
    faults = (rules[cause](evidence, placement, len(named) == 1) for cause in named)
    return [fault for fault in faults if fault]


def _target(evidence: Evidence, placement: Placement, _alone: bool) -> Fault | None:
    positions_m, outline = evidence.route.positions_m, evidence.outline
    goes_home = math.dist(positions_m[0], positions_m[-1]) <= evidence.tolerance_m
    if evidence.end_gap_m <= evidence.tolerance_m and not goes_home and not outline.laps:
        return None  # It found the right end, so the offset did not stay.
    t_s = evidence.set_off_s(evidence.flown.positions_m[0])
    t_s = min(t_s, evidence.failed_turn_s(0) or t_s)
    deed = "Descended" if outline.is_landing else f"Flew the {outline.name}"
    text = (
        f"{deed} {abs(placement.shift_m):.1f} m from the right place, "
        f"having made for the wrong one from {evidence.when(t_s)}."
    )
    return Fault("wrong_target", text, t_s)


def _altitude(evidence: Evidence, placement: Placement, alone: bool) -> Fault:
    outline, lift_m = evidence.outline, placement.lift_m
    z_m = evidence.route.positions_m[:, 2]
    changing = np.abs(z_m[: placement.first + 1] - z_m[0]) > 1e-3
    row = outline.last if outline.is_landing else int(changing.argmax()) - 1
    t_s = _leg_start_s(evidence, placement, max(row, 0))
    if evidence.strayed is not None and lift_m * (z_m[placement.first] - z_m[0]) < 0:
        entry_m = evidence.route.positions_m[placement.first]
        before_m = evidence.flown.positions_m[: evidence.strayed + 1]
        if distances_to_m(before_m, entry_m).min() <= evidence.tolerance_m / 3:
            # It got to the right level first, so the way in was not at fault.
            t_s = float(evidence.flown.t_s[evidence.left_route(evidence.strayed)])
    deed = "Ended the descent" if outline.is_landing else f"Flew the {outline.name}"
    text = f"{deed} {height(lift_m)}, from {evidence.when(t_s)}"
    return Fault("wrong_altitude", text + "; seen from above, it was right" * alone + ".", t_s)


def _radius(evidence: Evidence, placement: Placement, alone: bool) -> Fault:
    outline, scale = evidence.outline, abs(placement.similarity)
    t_s = _leg_start_s(evidence, placement, 0)
    text = (
        f"Flew the {outline.name} at {scale:.2f} times its radius, "
        f"{scale * outline.radius_m:.1f} m for {outline.radius_m:.1f} m, from {evidence.when(t_s)}"
    )
    return Fault("wrong_radius", text + "; the centre and height were right" * alone + ".", t_s)


def height(lift_m: float) -> str:
    return f"{abs(lift_m):.1f} m too {'high' if lift_m > 0 else 'low'}"


def _leg_start_s(evidence: Evidence, placement: Placement, row: int) -> float:
    return evidence.set_off_s(placement.fit.line[row])
