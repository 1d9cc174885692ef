"""What cost a flight its task: where it went, then what it did there, then how it ended."""

from dataclasses import replace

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


def route_fault(errors: RouteErrors) -> Fault:
    """Name the cause for a flight that did not pass every stage."""
    if fault := never_moved(errors):
        return fault
    if errors.reading.is_done:
        return _done_untidily(errors)
    fault = drifted(errors) or wrong_target(errors) or _at_target(errors) or _unknown(errors)
    leg = next((stage for stage in errors.progress.stages if stage.status != "passed"), None)
    if errors.plan.has_legs and leg:
        fault = replace(fault, text=f"{fault.text} The first leg not flown was “{leg.name}”.")
    heading = wrong_heading(errors) if errors.strayed is None else None
    return fault.beside(heading)


def _at_target(errors: RouteErrors) -> Fault | None:
    """Name the cause for a flight that made for no other place."""
    if errors.plan.has_goal:
        return goal_fault(errors)
    if errors.reading.swept_another_way:
        return missed_last_climb(errors)
    if errors.reading.main:
        return main_stage_fault(errors)
    lost = flew_away(errors) or oscillation(errors)
    return lost or way_in_unfinished(errors) or got_nowhere(errors)


def _done_untidily(errors: RouteErrors) -> Fault:
    """Name the cause for a flight that did its task, but did not follow the reference."""
    if (errors.progress.positions_passed or errors.strayed is None) and (
        fault := wrong_heading(errors)
    ):
        return fault
    if errors.reading.swept_another_way and (fault := drifted(errors)):
        return fault
    return wrong_direction(errors) or shortcut(errors, True) or _off_reference(errors)


def _off_reference(errors: RouteErrors) -> Fault:
    row = int(errors.off_route_m.argmax())
    failed = next((stage for stage in errors.progress.stages if stage.status == "failed"), None)
    if errors.off_route_m[row] > errors.tolerance_m or failed is None or not failed.span_s:
        t_s = errors.flown.t_s[errors.left_route(errors.strayed or row)]
        text = f"Did the task, but strayed from the reference: it was {errors.off_route(row)}."
        return Fault("off_reference", text, float(t_s))
    t_s = errors.t_after(int(errors.flown.t_s.searchsorted(failed.span_s[0])))
    text = f"Did the task, but did not keep to the reference in the stage “{failed.name}”."
    return Fault("off_reference", text, t_s)


def recovered_slip(errors: RouteErrors, fault: Fault) -> Fault | None:
    """Return the widest excursion from the route that was over before the cause began."""
    off_m, t_s = errors.off_route_m, errors.flown.t_s
    before = int(t_s.searchsorted(fault.t_s or 0.0))
    over = [(a, b) for a, b in runs_of(off_m > errors.tolerance_m).tolist() if b <= before]
    if not over:
        return None
    row = max((a + int(off_m[a:b].argmax()) for a, b in over), key=lambda row: off_m[row])
    text = f"Was {errors.off_route(row)}, and came back to it."
    return Fault("off_reference", text, float(t_s[row]))


def _unknown(errors: RouteErrors) -> Fault:
    """Return `unknown`, with the offsets that were measured."""
    row = int(np.argmax(errors.off_route_m))
    t_s = float(errors.flown.t_s[errors.left_route(errors.strayed or row)])
    text = (
        f"No one cause explains it: it was {errors.off_route(row)}, and ended "
        f"{phrases.from_the_end(errors.reading)}."
    )
    return Fault("unknown", text, t_s)
