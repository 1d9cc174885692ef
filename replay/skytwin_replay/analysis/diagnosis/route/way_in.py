"""Flights that never get to their target: they go to another place, fly away or end on the way."""

import numpy as np

from skytwin_core.geometry.polyline import distances_m, distances_to_m, from_above, length_m
from skytwin_replay.analysis.alignment import ROW
from skytwin_replay.analysis.diagnosis.fault import Fault
from skytwin_replay.analysis.diagnosis.route import phrases
from skytwin_replay.analysis.diagnosis.route.errors import RouteErrors
from skytwin_replay.analysis.diagnosis.route.incomplete import out_of_steps
from skytwin_replay.analysis.diagnosis.route.main_stage import misjudged, wrong_direction
from skytwin_replay.analysis.task_reading import Reading
from skytwin_replay.analysis.task_reading.destination import Destination

_AIMED = 0.95
"""The cosine of the angle within which a stride is aimed at the goal."""
_NEAR = 8.0
"""In tolerances. A flight that stays within this of its way in has not gone anywhere else."""


def wrong_target(evidence: RouteErrors) -> Fault | None:
    reading, destination = evidence.reading, evidence.reading.destination
    if destination is None:
        return None
    t_s = evidence.set_off_s(evidence.flown.positions_m[0])
    t_s = min(t_s, evidence.failed_turn_s(0) or t_s)
    fault = Fault("wrong_target", f"{_went(reading, destination)}.", t_s)
    if reading.main is None:
        return fault
    # It is another lap, and not the right one reversed, once their middles are a radius apart.
    others = [*filter(None, [wrong_direction(evidence)]), *misjudged(evidence)]
    shift_m = abs(reading.main.site.shift_m)
    if others and others[0].cause == "wrong_direction" and shift_m < evidence.plan.radius_m / 2:
        return others[0].beside(fault, *others[1:])
    return fault.beside(*others)


def _went(reading: Reading, destination: Destination) -> str:
    plan, place = reading.plan, phrases.elsewhere(destination)
    apart = phrases.from_target(reading, complex(*destination.point_m[:2]))
    instead = f"{place} instead of {phrases.target(reading)}" if destination.place else place
    if destination.deed == "headed":
        sample, near = phrases.nearest_pass(reading)
        made = f"Made for {instead}" if destination.place else "Flew straight for somewhere else"
        return f"{made}, and at its nearest, at {phrases.at(reading, sample)}, was {near}"
    if destination.deed == "descended":
        return f"{phrases.came_down(reading, destination)}, {apart}"
    if destination.deed == "stopped":
        return f"Stopped by {place}, {apart}"
    if plan.shape == "loop" or (plan.is_sweep and reading.main is None):
        return f"{phrases.verb(reading)} {place}, {apart}"
    if reading.main is None:
        return f"Followed {instead}"
    there = f", at {place}" if destination.place else ""
    return (
        f"Flew the {plan.name} {abs(reading.main.site.shift_m):.1f} m from its right place{there}"
    )


def way_in_unfinished(evidence: RouteErrors) -> Fault | None:
    """Name the cause for a flight that stopped, or ran out of steps, on its way in."""
    reading = evidence.reading
    if not reading.is_on_its_way_in:
        return None
    if reading.has_stopped:
        return _stopped_on_the_way_in(evidence)
    return out_of_steps(evidence, _how_far_in(evidence))


def flew_away(evidence: RouteErrors) -> Fault | None:
    reading, gaps_m = evidence.reading, evidence.reading.locator.gaps_m
    if not reading.locator.ends_much_further():
        return None
    plan = evidence.plan
    what = phrases.target(reading) if plan.has_goal else f"the planned {plan.name}"
    # It has been getting further away ever since it was last about as near as it ever came.
    sample = int((gaps_m <= gaps_m.min() + evidence.tolerance_m / 3).nonzero()[0][-1])
    t_s = float(reading.samples.t_s[min(sample + 1, reading.samples.last)])
    t_s = min(t_s, last_aimed_s(evidence)) if plan.has_goal else t_s
    text = (
        f"Flew off at {evidence.when(t_s)}: seen from above, it began {gaps_m[0]:.1f} m from "
        f"{what} and {phrases.ended(reading, f'{gaps_m[-1]:.1f} m from it')}."
    )
    return Fault("flew_away", text, t_s)


def got_nowhere(evidence: RouteErrors) -> Fault | None:
    """Name the cause for a flight that stayed near its way in: it rested, milled about or crept."""
    reading, plan, tolerance_m = evidence.reading, evidence.plan, evidence.tolerance_m
    positions_m, had_its_steps = reading.samples.positions_m, evidence.had_all_its_steps
    reach_m = float(distances_to_m(positions_m, positions_m[0]).max())
    stayed = f"never more than {reach_m:.1f} m from its start"
    if had_its_steps and length_m(reading.motion.strides[:, :3]) >= max(
        4 * reach_m, 10 * tolerance_m
    ):
        text = f"Used up its steps milling about, {stayed}."
        return Fault("oscillation", text, evidence.left_route_s)
    way_in_m = evidence.route.positions_m[: None if plan.has_goal else plan.first + 1]
    if reading.has_stopped and distances_m(positions_m[-1:], way_in_m)[0] <= _NEAR * tolerance_m:
        return _stopped_on_the_way_in(evidence)
    if had_its_steps and reach_m <= min(_NEAR * tolerance_m, evidence.route.length_m / 5):
        return Fault("early_stop", f"Hardly got going: it was {stayed}.", evidence.t_after(0))
    return None


def _stopped_on_the_way_in(evidence: RouteErrors) -> Fault:
    t_s = evidence.stopped_s
    return Fault("early_stop", f"Stopped at {evidence.when(t_s)}, {_how_far_in(evidence)}.", t_s)


def _how_far_in(evidence: RouteErrors) -> str:
    if evidence.plan.has_goal:
        return phrases.from_the_end(evidence.reading)
    return f"before it began the {evidence.plan.name}"


def last_aimed_s(evidence: RouteErrors) -> float:
    """Return when the flight was last heading for its goal, or over it, seen from above."""
    strides = evidence.reading.motion.strides
    spokes_m = evidence.plan.centre_m - from_above(strides)
    legs_m = spokes_m[:-1] - spokes_m[1:]
    lengths_m2 = np.abs(legs_m) * np.abs(spokes_m[:-1])
    aimed = (legs_m * spokes_m[:-1].conj()).real > _AIMED * lengths_m2
    (good,) = (aimed | (np.abs(spokes_m[1:]) <= evidence.tolerance_m / 2)).nonzero()
    if len(good) == 0:
        return evidence.left_route_s
    return evidence.t_after_sample(int(strides[good[-1] + 1, ROW]))
