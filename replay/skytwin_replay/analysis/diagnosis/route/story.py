"""The story of a flight along a route: a plain line for each stage."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from skytwin_replay.analysis.diagnosis.route import phrases
from skytwin_replay.analysis.diagnosis.route.errors import RouteErrors
from skytwin_replay.analysis.diagnosis.route.phrases import at, between, height
from skytwin_replay.analysis.task_reading import FlightReading
from skytwin_replay.analysis.task_reading.attempts import StageAttempt
from skytwin_replay.analysis.task_reading.main_stage import AT_TARGET, WHOLE, MainPass
from skytwin_replay.analysis.task_reading.motion.manoeuvre import Manoeuvre

_NOT_BEGUN = "Did not get this far."
_WORTH_SAYING = 1 / 3
"""In tolerances. A smaller error is left out."""
_LONG_HOVER_STEPS = 15


def tell_story(errors: RouteErrors, contact_s: float | None) -> tuple[str, ...]:
    """Return a line for each stage of the plan."""
    reading, attempts = errors.reading, errors.attempts
    lines = [[_line(errors, attempt), *_lost_time(reading, attempt)] for attempt in attempts]
    beside_m = abs(reading.samples.points_m[-1] - complex(*errors.route.positions_m[-1, :2]))
    is_told = attempts[-1].role == "way out" or contact_s is not None
    if not (reading.is_done or is_told) and beside_m > reading.tolerance_m / 2:
        lines[-1].append(f"It {phrases.ended(reading)}.")
    if contact_s is not None:
        lines[-1].append(f"It collided at {errors.when(contact_s)}.")
    unbegun = [_NOT_BEGUN] * (len(reading.plan.stages) - len(attempts))
    return (*(" ".join(line) for line in lines), *unbegun)


def _line(errors: RouteErrors, attempt: StageAttempt) -> str:
    if attempt.role == "turn":
        return _turn(errors, attempt)
    if attempt.role == "leg":
        return _leg(errors, attempt)
    tell = {"way in": _way_in, "change of level": _level, "main": _main, "way out": _way_out}
    return tell[attempt.role](errors.reading, attempt)


def _leg(errors: RouteErrors, attempt: StageAttempt) -> str:
    if attempt.made:
        return f"Flew this leg {between(errors.reading, attempt.first, attempt.last)}."
    return errors.progress.stages[attempt.stage.id].reason


def _turn(errors: RouteErrors, attempt: StageAttempt) -> str:
    reading, plan, stage = errors.reading, errors.plan, attempt.stage
    way = phrases.target(reading)
    if plan.shape == "traversal":
        way = "along the reference"
    elif stage.first > plan.last:
        way = "home"
    elif stage.last == plan.first and not plan.has_goal:
        way = f"along the {plan.name}"
    if not attempt.made:
        went_on = attempt.last < reading.samples.last and errors.attempts[-1] is not attempt
        return f"Went on without facing {way}." if went_on else f"Did not face {way}."
    if attempt.last == attempt.first:
        return f"Already faced {way}."
    moved_m = math.dist(*reading.samples.positions_m[[attempt.first, attempt.last]])
    if moved_m <= reading.tolerance_m:
        return f"Faced {way} by {at(reading, attempt.last)}."
    span = between(reading, attempt.first, attempt.last)
    return f"Turned to face {way}, but moved {moved_m:.1f} m meanwhile, {span}."


def _way_in(reading: FlightReading, attempt: StageAttempt) -> str:
    plan, destination = reading.plan, reading.destination
    if not attempt.made:
        return _astray(reading, attempt)
    place = phrases.elsewhere(destination) if destination else phrases.target(reading)
    if plan.shape == "line":
        there = f"a {plan.name} in another place" if destination else f"the {plan.name}"
        place = place if destination and destination.place else there
    elif plan.shape == "loop":
        place = f"the {plan.name} round {place}"
    instead = " instead" if destination and plan.shape != "line" else ""
    up_m = reading.samples.z_m[attempt.last] - plan.route.positions_m[attempt.stage.last, 2]
    is_off = abs(up_m) > _WORTH_SAYING * reading.tolerance_m and plan.shape != "traversal"
    off = f", {_beside_reference(up_m)}" if is_off else ""
    return f"Reached {place}{instead} at {at(reading, attempt.last)}{off}."


def _astray(reading: FlightReading, attempt: StageAttempt) -> str:
    """Tell of a way in that never got there: its longest moves, and how near it came."""
    destination, (sample, near) = reading.destination, phrases.nearest_pass(reading)
    came = f"Seen from above, it was nearest at {at(reading, sample)}, {near}."
    if destination and destination.place:
        return f"Made for {phrases.elsewhere(destination)} instead. {came}"
    if destination and destination.action == "descended":
        return f"{phrases.came_down(reading, destination)} instead. {came}"
    moves = [each for each in reading.motion.moves if each.first + each.last > 2 * attempt.first]
    moves = [each for each in moves if _goes_somewhere(reading, each)] or moves
    longest = sorted(moves, key=lambda each: each.first - each.last)[:2]
    actions = ", and later ".join(
        phrases.manoeuvre(reading, each) for each in moves if each in longest
    )
    return f"{phrases.capital(actions or 'did not set off')}. {came}"


def _goes_somewhere(reading: FlightReading, move: Manoeuvre) -> bool:
    apart_m = math.dist(*reading.samples.positions_m[[move.first, move.last]])
    return move.kind == "lap" or apart_m > reading.tolerance_m


def _level(reading: FlightReading, attempt: StageAttempt) -> str:
    positions_m, stage = reading.plan.route.positions_m, attempt.stage
    climbs = positions_m[stage.last, 2] > positions_m[max(stage.first - 1, 0), 2]
    is_last = stage is reading.plan.stages[-1] and not reading.is_done
    end = reading.motion.rest.first if reading.motion.rest else reading.samples.last
    last = max(end, attempt.first) if is_last else attempt.last
    z_m = reading.samples.z_m[[attempt.first, last]].tolist()
    up_m, rise_m = z_m[1] - positions_m[stage.last, 2], z_m[1] - z_m[0]
    is_level = abs(up_m) <= _WORTH_SAYING * reading.tolerance_m
    level = "at the reference's height" if is_level else _beside_reference(up_m)
    if abs(rise_m) < reading.tolerance_m / 3:
        if attempt.made:
            return f"Was already {level} at {at(reading, last)}."
        return f"Did not {'climb' if climbs else 'come down'}."
    action = f"{'Climbed' if rise_m > 0 else 'Came down'} {abs(rise_m):.0f} m"
    return f"{action} {between(reading, attempt.first, last)}, and was then {level}."


def _beside_reference(up_m: float) -> str:
    """Return a height as compared with the reference's at the end of the stage."""
    return f"{abs(up_m):.1f} m {'above' if up_m > 0 else 'below'} the reference"


def _main(reading: FlightReading, attempt: StageAttempt) -> str:
    plan, main, destination = reading.plan, reading.main, reading.destination
    if reading.swept_another_way:
        return (
            f"Covered the region by other passes, {between(reading, attempt.first, attempt.last)}."
        )
    if main is None and destination and destination.action == "flew":
        span = between(reading, destination.first, destination.last)
        return f"{phrases.verb(reading)} {phrases.elsewhere(destination)} instead, {span}."
    if main is None:
        return _astray(reading, attempt)
    if abs(main.share) * plan.length_m < reading.tolerance_m:
        return f"Did not set off along the {plan.name}{_then(reading, main, 'but')}."
    flew = f"Flew {phrases.amount(reading, main)} {between(reading, main.entered, main.left)}"
    return ", ".join([flew, *_manner(reading, main)]) + f"{_then(reading, main, 'then')}."


def _manner(reading: FlightReading, main: MainPass) -> Iterator[str]:
    """Yield each way in which the main stage was flown unlike the planned one."""
    plan, least_m = reading.plan, _WORTH_SAYING * reading.tolerance_m
    if main.share < 0:
        yield phrases.sense(-plan.laps)
    if abs(main.level_m) > least_m:
        yield height(main.level_m)
    if abs(reading.scale - 1) * plan.radius_m > 2 * least_m:
        yield f"at {reading.scale:.2f} times its radius"
    elif plan.shape == "line" and main.site is AT_TARGET and _strays(reading, main):
        yield f"up to {reading.locator.gaps_m[main.span].max():.1f} m to the side"


def _strays(reading: FlightReading, main: MainPass) -> bool:
    return bool(np.abs(main.misses_m[main.span]).max() > reading.tolerance_m)


def _then(reading: FlightReading, main: MainPass, link: str) -> str:
    """Tell what came after a main stage that was left unfinished."""
    plan = reading.plan
    if abs(main.share) >= WHOLE or main.stays:
        return ""
    if reading.turned_for_home:
        return f", {link} {'turned for home' if plan.goes_home else 'made for the final point'}"
    return f", {link} left it"


def _way_out(reading: FlightReading, attempt: StageAttempt) -> str:
    if not attempt.made:
        return f"{phrases.capital(phrases.ended(reading))}."
    end = "Came back to the start" if reading.plan.goes_home else "Reached the final point"
    return f"{end} at {at(reading, attempt.last)}."


def _lost_time(reading: FlightReading, attempt: StageAttempt) -> Sequence[str]:
    """Tell of a stage's longest dither or hover. Waiting when all is done is no loss."""
    steps = reading.samples.steps
    is_last = attempt.stage is reading.plan.stages[-1]
    end = reading.samples.last if is_last and not reading.is_done else attempt.last
    pauses = [
        each
        for each in reading.motion.pauses
        if each.kind in ("hover", "dither")
        and attempt.first <= each.first < end
        and steps[each.last] - steps[each.first] >= _LONG_HOVER_STEPS
        and not (reading.is_done and each is reading.motion.rest)
    ]
    longest = max(pauses, key=lambda each: each.last - each.first, default=None)
    return [f"It {phrases.manoeuvre(reading, longest)}."] if longest else []
