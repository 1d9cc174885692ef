"""What cost a flight its task: where it went, then what it did there, then how it ended."""

import numpy as np

from skytwin_core.geometry.polyline import runs_of
from skytwin_replay.analysis.diagnosis.fault import Fault
from skytwin_replay.analysis.diagnosis.route import phrases
from skytwin_replay.analysis.diagnosis.route.drift import drifted
from skytwin_replay.analysis.diagnosis.route.errors import RouteErrors
from skytwin_replay.analysis.diagnosis.route.goal import goal_fault
from skytwin_replay.analysis.diagnosis.route.heading import wrong_heading
from skytwin_replay.analysis.diagnosis.route.incomplete import never_moved, oscillation
from skytwin_replay.analysis.diagnosis.route.main_stage import (
    main_stage_fault,
    shortcut,
    wrong_direction,
)
from skytwin_replay.analysis.diagnosis.route.way_in import (
    flew_away,
    got_nowhere,
    way_in_unfinished,
    wrong_target,
)
from skytwin_replay.analysis.diagnosis.route.way_out import missed_last_climb


def route_fault(evidence: RouteErrors) -> Fault:
    """Name the cause for a flight that did not pass every stage."""
    if fault := never_moved(evidence):
        return fault
    if evidence.reading.is_done:
        return _done_untidily(evidence)
    fault = (
        drifted(evidence) or wrong_target(evidence) or _at_target(evidence) or _unknown(evidence)
    )
    heading = wrong_heading(evidence) if evidence.strayed is None else None
    return fault.beside(heading)


def _at_target(evidence: RouteErrors) -> Fault | None:
    if evidence.plan.has_goal:
        return goal_fault(evidence)
    if evidence.reading.swept_another_way:
        return missed_last_climb(evidence)
    if evidence.reading.main:
        return main_stage_fault(evidence)
    lost = flew_away(evidence) or oscillation(evidence)
    return lost or way_in_unfinished(evidence) or got_nowhere(evidence)


def _done_untidily(evidence: RouteErrors) -> Fault:
    if (evidence.progress.positions_passed or evidence.strayed is None) and (
        fault := wrong_heading(evidence)
    ):
        return fault
    if evidence.reading.swept_another_way and (fault := drifted(evidence)):
        return fault
    return wrong_direction(evidence) or shortcut(evidence, True) or _off_reference(evidence)


def _off_reference(evidence: RouteErrors) -> Fault:
    row = int(evidence.off_route_m.argmax())
    failed = next((stage for stage in evidence.progress.stages if stage.status == "failed"), None)
    if evidence.off_route_m[row] > evidence.tolerance_m or failed is None or not failed.span_s:
        t_s = evidence.flown.t_s[evidence.left_route(evidence.strayed or row)]
        text = f"Did the task, but strayed from the reference: it was {evidence.off_route(row)}."
        return Fault("off_reference", text, float(t_s))
    t_s = evidence.t_after(int(evidence.flown.t_s.searchsorted(failed.span_s[0])))
    text = f"Did the task, but did not keep to the reference in the stage “{failed.name}”."
    return Fault("off_reference", text, t_s)


def recovered_slip(evidence: RouteErrors, fault: Fault) -> Fault | None:
    """Return the widest excursion from the route that was over before the cause began."""
    off_m, t_s = evidence.off_route_m, evidence.flown.t_s
    before = int(t_s.searchsorted(fault.t_s or 0.0))
    over = [(a, b) for a, b in runs_of(off_m > evidence.tolerance_m).tolist() if b <= before]
    if not over:
        return None
    row = max((a + int(off_m[a:b].argmax()) for a, b in over), key=lambda row: off_m[row])
    text = f"Was {evidence.off_route(row)}, and came back to it."
    return Fault("off_reference", text, float(t_s[row]))


def _unknown(evidence: RouteErrors) -> Fault:
    """No cause is claimed, so give what was measured."""
    row = int(np.argmax(evidence.off_route_m))
    t_s = float(evidence.flown.t_s[evidence.left_route(evidence.strayed or row)])
    text = (
        f"No one cause explains it: it was {evidence.off_route(row)}, and ended "
        f"{phrases.from_the_end(evidence.reading)}."
    )
    return Fault("unknown", text, t_s)
