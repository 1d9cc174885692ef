"""Why a flight failed its route: the rules, in the order in which they are asked."""

from dataclasses import replace

import numpy as np

from skytwin_replay.alignment import ROW, at_rows
from skytwin_replay.diagnosis.drift import biased, built_up, fit_ramp
from skytwin_replay.diagnosis.evidence import Evidence
from skytwin_replay.diagnosis.fault import Fault
from skytwin_replay.diagnosis.fitting import Fit
from skytwin_replay.diagnosis.heading import faced_away, wrong_heading
from skytwin_replay.diagnosis.misplaced import misplaced, wrong_direction
from skytwin_replay.diagnosis.placement import fit_placement
from skytwin_replay.diagnosis.unfinished import never_moved, shortcut, stopped_short

_BRIEFLY = 0.05
"""A flight may be off its route for this share of its length, and still count as on it."""
_CLEARLY = 0.8
"""A fit displaces a simpler one only if it leaves less than this share of that one's error."""


def route_fault(evidence: Evidence) -> Fault:
    """For a flight that did not pass every stage."""
    if fault := never_moved(evidence):
        return fault
    if evidence.progress.positions_passed:
        return wrong_heading(evidence)
    return _on_route(evidence) or _deformed(evidence) or shortcut(evidence) or _unknown(evidence)


def _on_route(evidence: Evidence) -> Fault | None:
    """It kept to its route as far as it went."""
    tolerance_m, rows = evidence.tolerance_m, evidence.strides[:, ROW]
    gaps_m, advances_m = at_rows(evidence.gaps_m, rows), np.diff(at_rows(evidence.along_m, rows))
    if gaps_m[-1] > tolerance_m or np.mean(gaps_m > tolerance_m) > _BRIEFLY:
        return None
    if evidence.end_gap_m <= tolerance_m and advances_m.sum() > evidence.route.length_m / 2:
        return None
    if advances_m.max(initial=0) > 2 * evidence.stride_m + 3 * tolerance_m:
        return None
    stop = stopped_short(evidence, evidence.flown.t_s, evidence.progress.route_rows)
    heading = faced_away(evidence) if stop else None
    return replace(heading, also=(stop,)) if heading and stop else stop


def _deformed(evidence: Evidence) -> Fault | None:
    """The simplest deformation of the route that explains the flight."""
    if evidence.route.length_m <= evidence.tolerance_m or len(evidence.strides) < 4:
        return None
    if turned := wrong_direction(evidence):
        return _with_ending(evidence, turned[0], turned[1].fit)
    placement = fit_placement(evidence, evidence.route.positions_m)
    ramp = fit_ramp(evidence)
    candidates = [
        biased(evidence, placement),
        (misplaced(evidence, placement), placement.fit),
        (built_up(evidence, ramp), ramp),
    ]
    best: tuple[Fault, Fit] | None = None
    for fault, fit in filter(None, candidates):
        if fault and (
            best is None or fit.rms_m + 0.02 * evidence.tolerance_m < _CLEARLY * best[1].rms_m
        ):
            best = fault, fit
    return _with_ending(evidence, *best) if best else None


def _with_ending(evidence: Evidence, fault: Fault, fit: Fit) -> Fault:
    """Add that the flight also stopped short of the end of its own, deformed, route."""
    along_m = evidence.route.along_m
    if along_m[-1] - at_rows(along_m, fit.rows[-1:])[0] <= 3 * evidence.tolerance_m:
        return fault
    stop = stopped_short(evidence, evidence.strides_s, fit.rows)
    return replace(fault, also=(*fault.also, stop)) if stop else fault


def _unknown(evidence: Evidence) -> Fault:
    """No cause is claimed, so give what was measured."""
    offsets_m = evidence.offsets_m
    row = int(evidence.gaps_m.argmax()) if evidence.strayed is None else evidence.strayed
    t_s = float(evidence.flown.t_s[evidence.left_route(row)])
    text = (
        f"Left the route at {evidence.when(t_s)} in a way that no single cause explains: it got "
        f"up to {np.hypot(offsets_m[:, 0], offsets_m[:, 1]).max():.1f} m to the side and "
        f"{np.abs(offsets_m[:, 2]).max():.1f} m off in height, and ended "
        f"{evidence.end_gap_m:.1f} m from the final point."
    )
    return Fault("unknown", text, t_s)
