"""Phrases that the verdicts and the story share, so that each quantity is said in one way."""

import math

from skytwin_replay.analysis.diagnosis.fault import when
from skytwin_replay.analysis.places import the
from skytwin_replay.analysis.task_reading import FlightReading
from skytwin_replay.analysis.task_reading.destination import Destination
from skytwin_replay.analysis.task_reading.line_tracking import turns_of
from skytwin_replay.analysis.task_reading.main_stage import MainPass
from skytwin_replay.analysis.task_reading.motion.manoeuvre import Manoeuvre

_NEARLY_WHOLE = 0.03


def at(reading: FlightReading, sample: int) -> str:
    """Return a sample's moment, such as `step 49`."""
    return when(reading.episode, float(reading.samples.t_s[sample]))


def between(reading: FlightReading, first: int, last: int) -> str:
    return f"from {at(reading, first)} to {at(reading, last)}"


def target(reading: FlightReading) -> str:
    """Return what to call the place that the task is about."""
    if reading.target:
        return the(reading.target)
    return "the goal" if reading.plan.shape == "traversal" else "the target"


def elsewhere(destination: Destination) -> str:
    """Return a destination's name, or else where it is."""
    if destination.place:
        return the(destination.place.name)
    return "the spot ({:.0f}, {:.0f})".format(
        *(round(each_m) for each_m in destination.point_m[:2])
    )


def came_down(reading: FlightReading, destination: Destination) -> str:
    """Return where a flight descended, as the start of a sentence."""
    level = "" if reading.plan.shape == "landing" else f" to the {reading.plan.name}'s height"
    return f"Came down{level} {'by' if destination.place else 'at'} {elsewhere(destination)}"


def height(up_m: float) -> str:
    return f"{abs(up_m):.1f} m too {'high' if up_m > 0 else 'low'}"


def amount(reading: FlightReading, main: MainPass) -> str:
    """Return how much of the main stage was flown, such as `60° of the lap`."""
    plan, share = reading.plan, abs(main.share)
    if abs(share - 1) <= _NEARLY_WHOLE:
        return f"the whole {plan.name}"
    if plan.shape != "loop":
        return f"{share * plan.length_m:.0f} m of the {plan.length_m:.0f} m {plan.name}"
    centre_m = plan.centre_m + (main.site.shift_m if reading.destination else 0)
    degrees = f"{abs(turns_of(reading.samples.points_m[main.span] - centre_m)[-1]) * 360:.0f}°"
    if share < 1 and abs(plan.laps) < 1.5:
        return f"{degrees} of the {plan.name}"
    return f"{degrees} of a {round(abs(plan.laps)) * 360}° {plan.name}"


def verb(reading: FlightReading) -> str:
    """Return what flying the main stage does to a place."""
    plan = reading.plan
    return "Circled" if plan.shape == "loop" else "Swept" if plan.is_sweep else "Followed"


def sense(swept: float) -> str:
    return "counter-clockwise" if swept > 0 else "clockwise"


def from_the_end(reading: FlightReading) -> str:
    """Return how far the flight ended from where its route does."""
    plan = reading.plan
    end = "the goal" if plan.has_goal else "the start" if plan.goes_home else "the final point"
    digits = 2 if abs(reading.end_gap_m - plan.tolerance_m) < 0.1 else 1
    return f"{reading.end_gap_m:.{digits}f} m from {end}"


def ended(reading: FlightReading, where: str | None = None) -> str:
    """Return how a flight ended, such as `ended 9.0 m from the goal`.

    A rollout flies on through what it hits. It is read up to the contact, and has not ended there.
    """
    where = where or from_the_end(reading)
    return f"was {where} at {at(reading, -1)}" if reading.is_partial else f"ended {where}"


def capital(text: str) -> str:
    return text[0].upper() + text[1:]


def from_target(reading: FlightReading, point_m: complex) -> str:
    """Return how far a point is from the target's middle, seen from above."""
    return f"{abs(point_m - reading.plan.centre_m):.1f} m from {target(reading)}"


def nearest_pass(reading: FlightReading) -> tuple[int, str]:
    """Return the sample nearest to the goal or the main stage, seen from above, and how near."""
    gaps_m, plan = reading.locator.gaps_m, reading.plan
    what = target(reading) if plan.has_goal else f"the planned {plan.name}"
    return int(gaps_m.argmin()), f"{gaps_m.min():.1f} m from {what}"


def manoeuvre(reading: FlightReading, made: Manoeuvre) -> str:
    """Return a manoeuvre as a clause in the past tense, such as `hovered from step 3 to step 9`."""
    span = between(reading, made.first, made.last)
    if made.kind == "dither":
        return f"{'went to and fro' if made.reverses else 'kept stopping and starting'} {span}"
    if made.kind == "lap" and abs(made.swept_rad) < 1.5 * math.pi:
        return f"curved to the {'left' if made.swept_rad > 0 else 'right'} {span}"
    if made.kind == "lap":
        return f"circled {sense(made.swept_rad)} {span}"
    if made.kind in ("hover", "turn"):
        return f"{'hovered' if made.kind == 'hover' else 'turned on the spot'} {span}"
    start_m, end_m = reading.samples.positions_m[[made.first, made.last]].tolist()
    if made.kind == "climb":
        up_m = end_m[2] - start_m[2]
        return f"{'climbed' if up_m > 0 else 'sank'} {abs(up_m):.0f} m {span}"
    return f"flew a leg of {math.dist(start_m[:2], end_m[:2]):.0f} m {span}"
