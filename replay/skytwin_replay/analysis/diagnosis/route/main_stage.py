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


def main_stage_fault(errors: RouteErrors) -> Fault | None:
    """Name the cause for a flight that took up its main stage at the right place."""
    main = errors.reading.main
    assert main is not None
    offsets = misjudged(errors)
    if fault := wrong_direction(errors) or shortcut(errors, straight_only=True):
        return fault.beside(*offsets)
    ending = _ending(errors, main)
    if ending is None or (offsets and _outweighs(errors, main, ending)):
        return offsets[0].beside(*offsets[1:], ending) if offsets else _left_part_out(errors, main)
    return ending.beside(*offsets)


def _outweighs(errors: RouteErrors, main: MainPass, ending: Fault) -> bool:
    """Whether a wrong height or size cost the task more plainly than the way that it ended."""
    size = max(abs(main.level_m), _grown_m(errors)) / errors.tolerance_m
    if ending.cause in ("main_stage_cut", "shortcut"):
        return size > 3 and abs(main.share) > 0.5
    is_tidy = main.misfit_m <= errors.tolerance_m / 2 and ending.cause != "overran"
    return size > (_PLAINLY if is_tidy else 2.5)


def _ending(errors: RouteErrors, main: MainPass) -> Fault | None:
    """Return what was wrong with how the stage ended, and with what came after it."""
    plan = errors.plan
    got = abs(main.share) if plan.shape == "loop" else main.shares[main.left]
    to_go_m = (1 - got) * plan.length_m
    if main.stays and to_go_m > (1.5 if plan.has_way_out else 0.5) * errors.tolerance_m:
        return oscillation(errors) or _ended_on_it(errors, main)
    if got < WHOLE:
        dithered = oscillation(errors, since=main.left)
        return shortcut(errors) or dithered or _cut(errors, main)
    if abs(main.share) < WHOLE:  # It got to the end of a line, but joined it late.
        return _left_part_out(errors, main)
    return overran(errors, main) or way_out_fault(errors, main)


def _ended_on_it(errors: RouteErrors, main: MainPass) -> Fault:
    reading, after = errors.reading, f"after {phrases.amount(errors.reading, main)}"
    if abs(main.share) * errors.plan.length_m < errors.tolerance_m:
        after = f"at the start of the {errors.plan.name}"
    if reading.has_stopped:
        t_s = errors.stopped_s
        return Fault("early_stop", f"Stopped at {errors.when(t_s)}, {after}.", t_s)
    if main.left < reading.motion.strides[-4:][0, ROW] and not reading.motion.last_pause:
        return _cut(errors, main)  # It is still moving, but no longer along the stage.
    return out_of_steps(errors, after)


def _cut(errors: RouteErrors, main: MainPass) -> Fault:
    reading, plan = errors.reading, errors.plan
    t_s = float(reading.samples.t_s[main.left])
    after = f"after {phrases.amount(reading, main).replace(f'the {plan.name}', 'it')}"
    if abs(main.share) * plan.length_m < errors.tolerance_m:
        after = "as soon as it got there"
    then = ", turned for home" if reading.turned_for_home and plan.goes_home else ""
    text = f"Left the {plan.name} at {errors.when(t_s)}, {after}{then}, and "
    text += f"{phrases.ended(reading)}."
    return Fault("main_stage_cut", text, t_s)


def _left_part_out(errors: RouteErrors, main: MainPass) -> Fault | None:
    """Name the cause for a flight that ended well, but was off the stage for too much of it."""
    reading, plan = errors.reading, errors.plan
    if cut := shortcut(errors):
        return cut
    across_m, up_m = np.abs(main.misses_m[main.span]), main.up_m[main.span]
    wide, high = across_m > plan.near_m, np.abs(up_m) > 2 * errors.tolerance_m
    if high.sum() > wide.sum():
        worst = int(np.abs(up_m).argmax())
        at = phrases.at(reading, main.entered + worst)
        text = (
            f"Flew part of the {plan.name} off its height: {phrases.height(up_m[worst])} at {at}."
        )
        return Fault(
            "wrong_altitude", text, errors.t_after_sample(main.entered + int(high.argmax()))
        )
    sample = main.entered + int(wide.argmax()) if wide.any() else main.arrived
    t_s, worst = float(reading.samples.t_s[sample]), int(errors.off_route_m.argmax())
    text = f"Left out part of the {plan.name}: it was {errors.off_route(worst)}."
    return Fault("main_stage_cut", text, t_s)


def wrong_direction(errors: RouteErrors) -> Fault | None:
    """Name `wrong_direction` for a lap that was flown the other way round."""
    plan, main = errors.plan, errors.reading.main
    if main is None or main.share * abs(plan.laps) > (-1 / 6 if main.stays else -1 / 3):
        return None
    if main.share > -0.6 and main.misfit_m > errors.tolerance_m:
        return None  # It may only be wandering.
    entry_m = errors.reading.samples.positions_m[main.entered].copy()
    entry_m[2] = plan.line_m[0, 2] + main.level_m
    t_s = errors.set_off_s(entry_m)
    t_s = min(t_s, errors.failed_turn_s(plan.first) or t_s)
    flown, planned = phrases.sense(-plan.laps), phrases.sense(plan.laps)
    return Fault("wrong_direction", f"Flew the {plan.name} {flown}; it should go {planned}.", t_s)


def misjudged(errors: RouteErrors) -> list[Fault]:
    """Return a wrong height and a wrong radius, the larger first, if enough was flown to tell."""
    reading, plan, main = errors.reading, errors.plan, errors.reading.main
    if main is None or abs(main.share) * plan.length_m < min(0.1 * plan.length_m, 30):
        return []
    found = []
    if abs(main.level_m) > errors.tolerance_m:
        text = f"Flew the {plan.name} {phrases.height(main.level_m)}."
        found.append(Fault("wrong_altitude", text, _wrong_level_s(errors, main)))
    if _grown_m(errors) > errors.tolerance_m:
        text = f"Flew the {plan.name} at {reading.scale:.2f} times its radius."
        found.append(Fault("wrong_radius", text, errors.set_off_s(errors.route.positions_m[0])))
    return found[::-1] if _grown_m(errors) > abs(main.level_m) else found


def _grown_m(errors: RouteErrors) -> float:
    return abs(errors.reading.scale - 1) * errors.plan.radius_m


def _wrong_level_s(errors: RouteErrors, main: MainPass) -> float:
    """Return the start of the leg that led to the wrong level, unless it got to the right one."""
    positions_m, first = errors.route.positions_m, errors.plan.first
    changing = np.abs(positions_m[: first + 1, 2] - positions_m[0, 2]) > 1e-3
    before_m = errors.flown.positions_m[: (errors.strayed or 0) + 1]
    fell_short = main.level_m * (positions_m[first, 2] - positions_m[0, 2]) < 0
    got_there = distances_to_m(before_m, positions_m[first]).min() <= errors.tolerance_m / 3
    if not changing.any() or (fell_short and got_there):
        return errors.left_route_s
    return errors.set_off_s(positions_m[max(int(changing.argmax()) - 1, 0)])


def shortcut(errors: RouteErrors, straight_only: bool = False) -> Fault | None:
    """Name `shortcut` for a flight that left its main stage and cut across to the final point."""
    route, plan, tolerance_m = errors.route, errors.plan, errors.tolerance_m
    if errors.reading.end_gap_m > tolerance_m or errors.strayed is None:
        return None
    left = errors.left_route(errors.strayed)
    before = max(left - 1, 0)
    left_m, (begins_m, ends_m) = errors.along_m[before], route.along_m[[plan.first, plan.last]]
    if not begins_m - 2 * tolerance_m <= left_m < ends_m - 1.5 * tolerance_m:
        return None
    after = errors.strides[:, ROW] > before
    way_m = np.vstack([errors.flown.positions_m[before], errors.strides[after, :3]])
    arrived = max(int(np.argmax(distances_to_m(way_m, route.positions_m[-1]) <= tolerance_m)), 1)
    if distances_to_m(way_m[arrived:], route.positions_m[-1]).max(initial=0) <= 2 * tolerance_m:
        way_m = np.vstack([way_m[:arrived], route.positions_m[-1]])  # Waiting there is no detour.
    planned_m = route.length_m - left_m
    is_straight = distances_m(way_m, way_m[[0, -1]]).max() <= 0.65 * tolerance_m
    is_shorter = planned_m - length_m(way_m) >= max(2 * tolerance_m, 0.08 * planned_m)
    if not is_straight and (straight_only or not is_shorter):
        return None
    t_s, end = float(errors.flown.t_s[left]), "the start" if plan.goes_home else "the final point"
    text = (
        f"Left the {plan.name} and cut across to {end}, from {errors.when(t_s)}: it was "
        f"{errors.off_route(int(errors.off_route_m.argmax()))}."
    )
    return Fault("shortcut", text, t_s)
