"""Why a flight failed its route: the rules, in the order in which they are asked."""

import math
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
from skytwin_replay.polyline import arc_lengths_m, distances_m, length_m

_Explained = tuple[Fault, Fit] | None

_CLEARLY = 0.8
"""A fit displaces a simpler one only if it leaves less than this share of that one's error."""
_WORTH_SAYING_M = 0.5


def route_fault(evidence: Evidence) -> Fault:
    """For a flight that did not pass every stage."""
    if fault := never_moved(evidence):
        return fault
    if evidence.progress.positions_passed and (fault := wrong_heading(evidence)):
        return fault
    return _on_route(evidence) or _off_route(evidence) or _unknown(evidence)


def _on_route(evidence: Evidence) -> Fault | None:
    """It kept to its route as far as it went."""
    tolerance_m, rows = evidence.tolerance_m, evidence.strides[:, ROW]
    gaps_m = at_rows(evidence.gaps_m, rows)
    off = gaps_m > tolerance_m
    if tolerance_m < gaps_m.max() <= 3 * tolerance_m:  # Backing up a little is not leaving.
        behind_m = evidence.route.positions_m[: int(evidence.progress.route_rows[-1]) + 2]
        off[off] = distances_m(evidence.strides[off, :3], behind_m) > tolerance_m
    if off[-1] or off.mean() > 1 - evidence.rules.followed_share:
        return None
    at_end = evidence.along_m[-1] >= evidence.route.length_m - 2 * tolerance_m
    if at_end and evidence.end_gap_m <= tolerance_m:
        return None
    advances_m = np.diff(at_rows(evidence.along_m, rows))
    # Round a hairpin, a stride covers far more of the route than its own length.
    flown_m = np.diff(at_rows(arc_lengths_m(evidence.flown.positions_m), rows))
    if (advances_m > np.maximum(2 * evidence.stride_m, flown_m) + 3 * tolerance_m).any():
        return None
    stop = stopped_short(evidence, evidence.flown.t_s, evidence.progress.route_rows)
    heading = faced_away(evidence) if stop else None
    return replace(heading, also=(stop,)) if heading and stop else stop


def _off_route(evidence: Evidence) -> Fault | None:
    """The simplest deformation of the route that explains the flight, or else a shortcut."""
    if evidence.route.length_m <= evidence.tolerance_m or len(evidence.strides) < 4:
        return None
    if cut := shortcut(evidence, straight_only=True):
        return cut
    if turned := wrong_direction(evidence):
        return _with_ending(evidence, turned[0], turned[1].fit)
    placement = fit_placement(evidence, evidence.route.positions_m)
    best = biased(evidence, placement)
    # A placement has far more freedom than a bias, so it must also beat the noise.
    margin_m = evidence.tolerance_m / 12
    best = _better(best, misplaced(evidence, placement), placement.fit, margin_m)
    if best is None and (cut := shortcut(evidence)):
        return cut
    ramp = fit_ramp(evidence)
    grown = built_up(evidence, ramp)
    if best is None or (grown and grown.cause != "unknown"):
        best = _better(best, grown, ramp, margin_m / 4)
    return _with_ending(evidence, *best) if best else None


def _better(best: _Explained, fault: Fault | None, fit: Fit, margin_m: float) -> _Explained:
    if fault and (best is None or fit.rms_m + margin_m < _CLEARLY * best[1].rms_m):
        return fault, fit
    return best


def _with_ending(evidence: Evidence, fault: Fault, fit: Fit) -> Fault:
    """Add that the flight also stopped short of the end of its own, deformed, route."""
    along_m = evidence.route.along_m
    if along_m[-1] - at_rows(along_m, fit.rows[-1:])[0] <= 3 * evidence.tolerance_m:
        return fault
    stop = stopped_short(evidence, evidence.strides_s, fit.rows)
    return replace(fault, also=(*fault.also, stop)) if stop else fault


def _unknown(evidence: Evidence) -> Fault:
    """No cause is claimed, so give what was measured."""
    row = int(evidence.gaps_m.argmax()) if evidence.strayed is None else evidence.strayed
    t_s = float(evidence.flown.t_s[evidence.left_route(row)])
    left = f"the route at {evidence.when(t_s)}"
    end = f"ended {evidence.end_gap_m:.1f} m from the final point"
    if line_m := _straight_line_m(evidence):
        text = f"Flew {line_m:.0f} m in one straight line: it left {left}, and {end}."
    else:
        measured = ", and ".join(filter(None, [_furthest_off(evidence), end]))
        text = f"Left {left} in a way that no single cause explains: it {measured}."
    return Fault("unknown", text, t_s)


def _straight_line_m(evidence: Evidence) -> float | None:
    """The flight's length, if it never turned, as when a policy ignores what it is shown."""
    flown_m, tolerance_m = evidence.flown.positions_m, evidence.tolerance_m
    line_m = math.dist(flown_m[0], flown_m[-1])
    if line_m <= 3 * tolerance_m or length_m(evidence.strides[:, :3]) > line_m + tolerance_m:
        return None
    return line_m if distances_m(flown_m, flown_m[[0, -1]]).max() <= tolerance_m / 3 else None


def _furthest_off(evidence: Evidence) -> str:
    east_m, north_m, up_m = evidence.offsets_m.T
    worst_m = {"to the side": np.hypot(east_m, north_m).max(), "off in height": np.abs(up_m).max()}
    ways = [f"{off_m:.1f} m {way}" for way, off_m in worst_m.items() if off_m >= _WORTH_SAYING_M]
    return f"got up to {' and '.join(ways)}" if ways else ""
