"""Flights that never get to their target: they go to another place, fly away or end on the way."""

import numpy as np

from skytwin_core.geometry.polyline import distances_m, distances_to_m, from_above, length_m
from skytwin_replay.analysis.alignment import ROW
from skytwin_replay.analysis.diagnosis.fault import Fault
from skytwin_replay.analysis.diagnosis.route import phrases
from skytwin_replay.analysis.diagnosis.route.errors import RouteErrors
from skytwin_replay.analysis.diagnosis.route.incomplete import out_of_steps
from skytwin_replay.analysis.diagnosis.route.main_stage import misjudged, wrong_direction
from skytwin_replay.analysis.task_reading import FlightReading
from skytwin_replay.analysis.task_reading.destination import Destination

_AIMED = 0.95
"""The cosine of the angle within which a stride is aimed at the goal."""
_NEAR = 8.0
"""In tolerances. A flight that stays within this of its way in has not gone anywhere else."""


def wrong_target(errors: RouteErrors) -> Fault | None:
    """Name `wrong_target` for a flight that went to another place than its target."""
    reading, destination = errors.reading, errors.reading.destination
    if destination is None:
        return None
    t_s = errors.set_off_s(errors.flown.positions_m[0])
    t_s = min(t_s, errors.failed_turn_s(0) or t_s)
    fault = Fault("wrong_target", f"{_went(reading, destination)}.", t_s)
    if reading.main is None:
        return fault
    # It is another lap, and not the right one reversed, once their middles are a radius apart.
    others = [*filter(None, [wrong_direction(errors)]), *misjudged(errors)]
    shift_m = abs(reading.main.site.shift_m)
    if others and others[0].cause == "wrong_direction" and shift_m < errors.plan.radius_m / 2:
        return others[0].beside(fault, *others[1:])
    return fault.beside(*others)


def _went(reading: FlightReading, destination: Destination) -> str:
    plan, place = reading.plan, phrases.elsewhere(destination)
    apart = phrases.from_target(reading, complex(*destination.point_m[:2]))
    instead = f"{place} instead of {phrases.target(reading)}" if destination.place else place
    if destination.action == "headed":
        sample, near = phrases.nearest_pass(reading)
        made = f"Made for {instead}" if destination.place else "Flew straight for somewhere else"
        return f"{made}, and at its nearest, at {phrases.at(reading, sample)}, was {near}"
    if destination.action == "descended":
        return f"{phrases.came_down(reading, destination)}, {apart}"
    if destination.action == "stopped":
        return f"Stopped by {place}, {apart}"
    if plan.shape == "loop" or (plan.is_sweep and reading.main is None):
        return f"{phrases.verb(reading)} {place}, {apart}"
    if reading.main is None:
        return f"Followed {instead}"
    there = f", at {place}" if destination.place else ""
    return (
        f"Flew the {plan.name} {abs(reading.main.site.shift_m):.1f} m from its right place{there}"
    )


def way_in_unfinished(errors: RouteErrors) -> Fault | None:
    """Name the cause for a flight that stopped, or ran out of steps, on its way in."""
    reading = errors.reading
    if not reading.is_on_its_way_in:
        return None
    if reading.has_stopped:
        return _stopped_on_the_way_in(errors)
    return out_of_steps(errors, _how_far_in(errors))


def flew_away(errors: RouteErrors) -> Fault | None:
    """Name `flew_away` for a flight that ended much further from its target than it began."""
    reading, gaps_m = errors.reading, errors.reading.locator.gaps_m
    if not reading.locator.ends_much_further():
        return None
    plan = errors.plan
    what = phrases.target(reading) if plan.has_goal else f"the planned {plan.name}"
    # It has been getting further away ever since it was last about as near as it ever came.
    sample = int((gaps_m <= gaps_m.min() + errors.tolerance_m / 3).nonzero()[0][-1])
    t_s = float(reading.samples.t_s[min(sample + 1, reading.samples.last)])
    t_s = min(t_s, last_aimed_s(errors)) if plan.has_goal else t_s
    text = (
        f"Flew off at {errors.when(t_s)}: seen from above, it began {gaps_m[0]:.1f} m from "
        f"{what} and {phrases.ended(reading, f'{gaps_m[-1]:.1f} m from it')}."
    )
    return Fault("flew_away", text, t_s)


def got_nowhere(errors: RouteErrors) -> Fault | None:
    """Name the cause for a flight that stayed near its way in: it rested, milled about or crept."""
    reading, plan, tolerance_m = errors.reading, errors.plan, errors.tolerance_m
    positions_m, had_its_steps = reading.samples.positions_m, errors.had_all_its_steps
    reach_m = float(distances_to_m(positions_m, positions_m[0]).max())
    stayed = f"never more than {reach_m:.1f} m from its start"
    if had_its_steps and length_m(reading.motion.strides[:, :3]) >= max(
        4 * reach_m, 10 * tolerance_m
    ):
        text = f"Used up its steps milling about, {stayed}."
        return Fault("oscillation", text, errors.left_route_s)
    way_in_m = errors.route.positions_m[: None if plan.has_goal else plan.first + 1]
    if reading.has_stopped and distances_m(positions_m[-1:], way_in_m)[0] <= _NEAR * tolerance_m:
        return _stopped_on_the_way_in(errors)
    if had_its_steps and reach_m <= min(_NEAR * tolerance_m, errors.route.length_m / 5):
        return Fault("early_stop", f"Hardly got going: it was {stayed}.", errors.t_after(0))
    return None


def _stopped_on_the_way_in(errors: RouteErrors) -> Fault:
    t_s = errors.stopped_s
    return Fault("early_stop", f"Stopped at {errors.when(t_s)}, {_how_far_in(errors)}.", t_s)


def _how_far_in(errors: RouteErrors) -> str:
    if errors.plan.has_goal:
        return phrases.from_the_end(errors.reading)
    return f"before it began the {errors.plan.name}"


def last_aimed_s(errors: RouteErrors) -> float:
    """Return when the flight was last heading for its goal, or over it, seen from above."""
    strides = errors.reading.motion.strides
    spokes_m = errors.plan.centre_m - from_above(strides)
    legs_m = spokes_m[:-1] - spokes_m[1:]
    lengths_m2 = np.abs(legs_m) * np.abs(spokes_m[:-1])
    aimed = (legs_m * spokes_m[:-1].conj()).real > _AIMED * lengths_m2
    (good,) = (aimed | (np.abs(spokes_m[1:]) <= errors.tolerance_m / 2)).nonzero()
    if len(good) == 0:
        return errors.left_route_s
    return errors.t_after_sample(int(strides[good[-1] + 1, ROW]))
