"""What went wrong in a lap, a road or a sweep that was taken up: its sense, height, size or end."""

import numpy as np

from skytwin_core.geometry.polyline import distances_m, distances_to_m, length_m
from skytwin_replay.analysis.alignment import ROW
from skytwin_replay.analysis.diagnosis.fault import Fault
from skytwin_replay.analysis.diagnosis.route import phrases
from skytwin_replay.analysis.diagnosis.route.errors import RouteErrors
from skytwin_replay.analysis.diagnosis.route.incomplete import oscillation, out_of_steps
from skytwin_replay.analysis.diagnosis.route.way_out import overran, way_out_fault
from skytwin_replay.analysis.task_reading.main_stage import WHOLE, MainPass

_PLAINLY = 1.25
"""In tolerances. A wrong height or size as large as this outweighs a flight's ending."""


def main_stage_fault(evidence: RouteErrors) -> Fault | None:
    """Name the cause for a flight that took up its main stage at the right place."""
    main = evidence.reading.main
    assert main is not None
    offsets = misjudged(evidence)
    if fault := wrong_direction(evidence) or shortcut(evidence, straight_only=True):
        return fault.beside(*offsets)
    ending = _ending(evidence, main)
    if ending is None or (offsets and _outweighs(evidence, main, ending)):
        return (
            offsets[0].beside(*offsets[1:], ending) if offsets else _left_part_out(evidence, main)
        )
    return ending.beside(*offsets)


def _outweighs(evidence: RouteErrors, main: MainPass, ending: Fault) -> bool:
    """Whether a wrong height or size cost the task more plainly than the way that it ended."""
    size = max(abs(main.level_m), _grown_m(evidence)) / evidence.tolerance_m
    if ending.cause in ("main_stage_cut", "shortcut"):
        return size > 3 and abs(main.share) > 0.5
    is_tidy = main.misfit_m <= evidence.tolerance_m / 2 and ending.cause != "overran"
    return size > (_PLAINLY if is_tidy else 2.5)


def _ending(evidence: RouteErrors, main: MainPass) -> Fault | None:
    """Return what was wrong with how the stage ended, and with what came after it."""
    plan = evidence.plan
    got = abs(main.share) if plan.shape == "loop" else main.shares[main.left]
    to_go_m = (1 - got) * plan.length_m
    if main.stays and to_go_m > (1.5 if plan.has_way_out else 0.5) * evidence.tolerance_m:
        return oscillation(evidence) or _ended_on_it(evidence, main)
    if got < WHOLE:
        dithered = oscillation(evidence, since=main.left)
        return shortcut(evidence) or dithered or _cut(evidence, main)
    if abs(main.share) < WHOLE:  # It got to the end of a line, but joined it late.
        return _left_part_out(evidence, main)
    return overran(evidence, main) or way_out_fault(evidence, main)


def _ended_on_it(evidence: RouteErrors, main: MainPass) -> Fault:
    reading, after = evidence.reading, f"after {phrases.amount(evidence.reading, main)}"
    if abs(main.share) * evidence.plan.length_m < evidence.tolerance_m:
        after = f"at the start of the {evidence.plan.name}"
    if reading.has_stopped:
        t_s = evidence.stopped_s
        return Fault("early_stop", f"Stopped at {evidence.when(t_s)}, {after}.", t_s)
    if main.left < reading.motion.strides[-4:][0, ROW] and not reading.motion.last_pause:
        return _cut(evidence, main)  # It is still moving, but no longer along the stage.
    return out_of_steps(evidence, after)


def _cut(evidence: RouteErrors, main: MainPass) -> Fault:
    reading, plan = evidence.reading, evidence.plan
    t_s = float(reading.samples.t_s[main.left])
    after = f"after {phrases.amount(reading, main).replace(f'the {plan.name}', 'it')}"
    if abs(main.share) * plan.length_m < evidence.tolerance_m:
        after = "as soon as it got there"
    then = ", turned for home" if reading.turned_for_home and plan.goes_home else ""
    text = f"Left the {plan.name} at {evidence.when(t_s)}, {after}{then}, and "
    text += f"{phrases.ended(reading)}."
    return Fault("main_stage_cut", text, t_s)


def _left_part_out(evidence: RouteErrors, main: MainPass) -> Fault | None:
    """Name the cause for a flight that ended well, but was off the stage for too much of it."""
    reading, plan = evidence.reading, evidence.plan
    if cut := shortcut(evidence):
        return cut
    across_m, up_m = np.abs(main.misses_m[main.span]), main.up_m[main.span]
    wide, high = across_m > plan.near_m, np.abs(up_m) > 2 * evidence.tolerance_m
    if high.sum() > wide.sum():
        worst = int(np.abs(up_m).argmax())
        at = phrases.at(reading, main.entered + worst)
        text = (
            f"Flew part of the {plan.name} off its height: {phrases.height(up_m[worst])} at {at}."
        )
        return Fault(
            "wrong_altitude", text, evidence.t_after_sample(main.entered + int(high.argmax()))
        )
    sample = main.entered + int(wide.argmax()) if wide.any() else main.arrived
    t_s, worst = float(reading.samples.t_s[sample]), int(evidence.off_route_m.argmax())
    text = f"Left out part of the {plan.name}: it was {evidence.off_route(worst)}."
    return Fault("main_stage_cut", text, t_s)


def wrong_direction(evidence: RouteErrors) -> Fault | None:
    plan, main = evidence.plan, evidence.reading.main
    if main is None or main.share * abs(plan.laps) > (-1 / 6 if main.stays else -1 / 3):
        return None
    if main.share > -0.6 and main.misfit_m > evidence.tolerance_m:
        return None  # It may only be wandering.
    entry_m = evidence.reading.samples.positions_m[main.entered].copy()
    entry_m[2] = plan.line_m[0, 2] + main.level_m
    t_s = evidence.set_off_s(entry_m)
    t_s = min(t_s, evidence.failed_turn_s(plan.first) or t_s)
    flown, planned = phrases.sense(-plan.laps), phrases.sense(plan.laps)
    return Fault("wrong_direction", f"Flew the {plan.name} {flown}; it should go {planned}.", t_s)


def misjudged(evidence: RouteErrors) -> list[Fault]:
    """Return a wrong height and a wrong radius, the larger first, if enough was flown to tell."""
    reading, plan, main = evidence.reading, evidence.plan, evidence.reading.main
    if main is None or abs(main.share) * plan.length_m < min(0.1 * plan.length_m, 30):
        return []
    found = []
    if abs(main.level_m) > evidence.tolerance_m:
        text = f"Flew the {plan.name} {phrases.height(main.level_m)}."
        found.append(Fault("wrong_altitude", text, _wrong_level_s(evidence, main)))
    if _grown_m(evidence) > evidence.tolerance_m:
        text = f"Flew the {plan.name} at {reading.scale:.2f} times its radius."
        found.append(Fault("wrong_radius", text, evidence.set_off_s(evidence.route.positions_m[0])))
    return found[::-1] if _grown_m(evidence) > abs(main.level_m) else found


def _grown_m(evidence: RouteErrors) -> float:
    return abs(evidence.reading.scale - 1) * evidence.plan.radius_m


def _wrong_level_s(evidence: RouteErrors, main: MainPass) -> float:
    """Return the start of the leg that led to the wrong level, unless it got to the right one."""
    positions_m, first = evidence.route.positions_m, evidence.plan.first
    changing = np.abs(positions_m[: first + 1, 2] - positions_m[0, 2]) > 1e-3
    before_m = evidence.flown.positions_m[: (evidence.strayed or 0) + 1]
    fell_short = main.level_m * (positions_m[first, 2] - positions_m[0, 2]) < 0
    got_there = distances_to_m(before_m, positions_m[first]).min() <= evidence.tolerance_m / 3
    if not changing.any() or (fell_short and got_there):
        return evidence.left_route_s
    return evidence.set_off_s(positions_m[max(int(changing.argmax()) - 1, 0)])


def shortcut(evidence: RouteErrors, straight_only: bool = False) -> Fault | None:
    """It leaves the main stage, and reaches the final point by a shorter way."""
    route, plan, tolerance_m = evidence.route, evidence.plan, evidence.tolerance_m
    if evidence.reading.end_gap_m > tolerance_m or evidence.strayed is None:
        return None
    left = evidence.left_route(evidence.strayed)
    before = max(left - 1, 0)
    left_m, (begins_m, ends_m) = evidence.along_m[before], route.along_m[[plan.first, plan.last]]
    if not begins_m - 2 * tolerance_m <= left_m < ends_m - 1.5 * tolerance_m:
        return None
    after = evidence.strides[:, ROW] > before
    way_m = np.vstack([evidence.flown.positions_m[before], evidence.strides[after, :3]])
    arrived = max(int(np.argmax(distances_to_m(way_m, route.positions_m[-1]) <= tolerance_m)), 1)
    if distances_to_m(way_m[arrived:], route.positions_m[-1]).max(initial=0) <= 2 * tolerance_m:
        way_m = np.vstack([way_m[:arrived], route.positions_m[-1]])  # Waiting there is no detour.
    planned_m = route.length_m - left_m
    is_straight = distances_m(way_m, way_m[[0, -1]]).max() <= 0.65 * tolerance_m
    is_shorter = planned_m - length_m(way_m) >= max(2 * tolerance_m, 0.08 * planned_m)
    if not is_straight and (straight_only or not is_shorter):
        return None
    t_s, end = float(evidence.flown.t_s[left]), "the start" if plan.goes_home else "the final point"
    text = (
        f"Left the {plan.name} and cut across to {end}, from {evidence.when(t_s)}: it was "
        f"{evidence.off_route(int(evidence.off_route_m.argmax()))}."
    )
    return Fault("shortcut", text, t_s)
