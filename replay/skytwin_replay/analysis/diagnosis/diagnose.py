"""One cause for an episode: a collision first, then the system, then the policy's own flying."""

from dataclasses import replace

import numpy as np

from skytwin_core.utils.arrays import vec3
from skytwin_replay.analysis.diagnosis import attribution, system
from skytwin_replay.analysis.diagnosis.collision import (
    Collision,
    asked_for_contact,
    collision_of,
    near_misses,
)
from skytwin_replay.analysis.diagnosis.events import survived
from skytwin_replay.analysis.diagnosis.fault import ENDED_SHORT, Fault, step_at, when
from skytwin_replay.analysis.diagnosis.injected.blame import with_injected_blamed
from skytwin_replay.analysis.diagnosis.route import phrases
from skytwin_replay.analysis.diagnosis.route.causes import recovered_slip, route_fault
from skytwin_replay.analysis.diagnosis.route.errors import RouteErrors
from skytwin_replay.analysis.diagnosis.route.story import tell_story
from skytwin_replay.analysis.diagnosis.search.causes import diagnose_search
from skytwin_replay.analysis.diagnosis.search.reading import Search, read_search
from skytwin_replay.analysis.diagnosis.search.story import with_search_story
from skytwin_replay.analysis.diagnosis.tracking_errors import Disagreement, disagreements
from skytwin_replay.analysis.places import Places
from skytwin_replay.analysis.verdict import Diagnosis
from skytwin_replay.episode.episode import Episode
from skytwin_replay.episode.scoring_config import ScoringConfig
from skytwin_scene.mesh.swept_sphere import Sweep

_ON_TARGET_M = 0.05
_OF_AN_ENDING = (*ENDED_SHORT, "missed_goal", "missed_return", "unknown")
"""Causes that say nothing of a flight which something else has ended."""


def diagnose(
    episode: Episode,
    errors: RouteErrors | None,
    sweep: Sweep | None,
    rules: ScoringConfig,
    places: Places,
    checked: bool,
) -> Diagnosis:
    """Return an episode's cause, story and findings.

    The cause is `none` exactly when the episode did not fail. `checked` says whether collisions
    were checked.
    """
    gaps = disagreements(episode, of_limits=True)
    ended = system.ended_by(episode) or system.invalid_commands(episode)
    search = read_search(episode, sweep, rules, places) if episode.task.is_search else None

    if collision := collision_of(episode, sweep, places):
        if errors is not None and collision.t_s is not None:
            errors = errors.until(collision.t_s)
        fault = _collision_fault(episode, errors, collision, gaps, sweep, rules)
        diagnosis = _diagnosis(episode, errors, fault.beside(ended))
        diagnosis = replace(diagnosis, contact_step=step_at(episode, collision.t_s))
    elif search is not None:
        diagnosis = _search_diagnosis(search, ended, gaps, rules)
    elif errors is not None:
        diagnosis = _diagnosis(episode, errors, _route_fault(errors, ended, gaps))
    else:
        faults = [*filter(None, [ended]), *attribution.lasting_faults(episode, gaps, rules)]
        nothing = Fault("none", "Nothing went wrong that shows without a route or a goal.")
        diagnosis = _diagnosis(episode, None, faults[0].beside(*faults[1:]) if faults else nothing)

    diagnosis = with_injected_blamed(diagnosis, episode, sweep.contact if sweep else None, rules)
    if errors is not None:
        diagnosis = _with_story(diagnosis, errors, collision.t_s if collision else None)
    if search is not None:
        diagnosis = with_search_story(diagnosis, search)
    if diagnosis.cause == "none":
        ending = ", with no collision." if checked else "; collisions were not checked."
        diagnosis = replace(diagnosis, summary=diagnosis.summary.removesuffix(".") + ending)
    named = {diagnosis.cause, *(finding.kind for finding in diagnosis.findings)}
    others = [f for f in attribution.lasting_faults(episode, gaps, rules) if f.cause not in named]
    findings = tuple(finding for fault in others for finding in fault.as_findings(episode))
    findings = (
        diagnosis.findings + findings + survived(episode) + near_misses(episode, sweep, rules)
    )
    return replace(diagnosis, findings=findings)


def _route_fault(errors: RouteErrors, ended: Fault | None, gaps: list[Disagreement]) -> Fault:
    """Return why a flight along a route failed, whether by its policy or by the system."""
    if errors.has_passed:
        return _passed(errors).beside(ended)
    fault = route_fault(errors)
    blamed = attribution.system_fault_on_route(errors, gaps, fault)
    if ended:
        return ended.beside(*([blamed] if blamed else _deviations(errors, fault)))
    if blamed or any(each.gaps_m.max() > errors.tolerance_m for each in gaps):
        return blamed or fault  # A slip may then be the vehicle's, which has its own finding.
    return fault.beside(recovered_slip(errors, fault))


def _passed(errors: RouteErrors) -> Fault:
    """Return the sentence for a flight that passed, with any detour as a finding."""
    row, progress = int(errors.off_route_m.argmax()), errors.progress
    worst_m, t_s = errors.off_route_m[row], float(errors.flown.t_s[row])
    detour = Fault("off_reference", f"Was {errors.off_route(row)}.", t_s)
    lesser = (detour,) if worst_m > errors.tolerance_m else ()
    if not progress.all_passed:
        text = f"Ended {phrases.from_the_end(errors.reading)}, by a way of its own."
        return Fault("none", text, also=lesser)
    action = "Passed every stage" if len(progress.stages) > 1 else "Followed the whole route"
    off = "though once" if lesser else "never more than"
    return Fault("none", f"{action}, {off} {worst_m:.1f} m off.", also=lesser)


def _with_story(diagnosis: Diagnosis, errors: RouteErrors, contact_s: float | None) -> Diagnosis:
    """Add the story, and the place that the policy went to instead of its target."""
    diagnosis = replace(diagnosis, story=tell_story(errors, contact_s))
    causes = {diagnosis.cause, *(finding.kind for finding in diagnosis.findings)}
    destination = errors.reading.destination if "wrong_target" in causes else None
    if destination and destination.place:
        return replace(
            diagnosis, place=destination.place.name, place_m=destination.place.position_m
        )
    if destination and destination.action != "headed":
        return replace(diagnosis, place_m=destination.point_m)
    return diagnosis


def _collision_fault(
    episode: Episode,
    errors: RouteErrors | None,
    collision: Collision,
    gaps: list[Disagreement],
    sweep: Sweep | None,
    rules: ScoringConfig,
) -> Fault:
    """Return a collision as a fault, with the layer that is to blame.

    It begins where the flight left its route. With no route, it begins where the clearance began to
    fall.
    """
    fault = Fault("collision", collision.text, collision.closing_s or collision.t_s)
    if collision.t_s is None:
        return fault
    off_m = 0.0
    if errors is not None:
        off_m = float(errors.gaps_m[-1])
        if earlier := _before_contact(errors, collision.t_s):
            left_s = float(errors.flown.t_s[errors.left_route(len(errors.flown) - 1)])
            fault = replace(fault, t_s=min(left_s, collision.t_s), also=earlier)
            if when(episode, left_s) != when(episode, collision.t_s):
                then = f"then {collision.text[0].lower()}{collision.text[1:]}"
                fault = replace(fault, text=f"Left the route at {when(episode, left_s)}, {then}")
    least_m = max(off_m / 2, rules.tolerance_m / 3)
    if gaps and sweep and not asked_for_contact(episode, sweep.mesh, collision.t_s, rules):
        least_m = max(off_m / 2, _ON_TARGET_M)  # In a narrow gap, a small error is enough.
    if blamed := attribution.system_fault_at(episode, gaps, rules, collision.t_s, least_m):
        fault = replace(fault, layer=blamed.layer, also=(blamed,))
    return replace(fault, layer=collision.layer or fault.layer)


def _before_contact(errors: RouteErrors, contact_s: float) -> tuple[Fault, ...]:
    """Return how a flight that ends in contact had left its route, if it had."""
    last = len(errors.flown) - 1
    is_off = errors.gaps_m[last] > errors.tolerance_m
    if not is_off and errors.left_route(last) == last:
        return ()
    if is_off and not errors.is_done and (named := _deviations(errors, route_fault(errors))):
        return tuple(named)
    off_m = np.interp(contact_s, errors.flown.t_s, errors.off_route_m)
    return (Fault("off_reference", f"Was {off_m:.1f} m off the route at contact.", contact_s),)


def _search_diagnosis(
    search: Search, ended: Fault | None, gaps: list[Disagreement], rules: ScoringConfig
) -> Diagnosis:
    episode, own = search.episode, diagnose_search(search)
    if own.cause == "none":
        return replace(own, findings=own.findings + (ended.as_findings(episode) if ended else ()))
    end_s = system.end_s(episode) or 0.0
    fault = ended or attribution.system_fault_at(episode, gaps, rules, end_s, rules.goal_radius_m)
    return _diagnosis(episode, None, fault) if fault else own


def _deviations(errors: RouteErrors, fault: Fault) -> list[Fault]:
    """Return what a flight had already done wrong when it was cut short."""
    faults = [replace(fault, also=()), *fault.also]
    if errors.strayed is None:
        faults = [each for each in faults if each.cause == "wrong_heading"]
    return [f for f in faults if f.cause not in _OF_AN_ENDING and f.layer is not None]


def _diagnosis(episode: Episode, errors: RouteErrors | None, fault: Fault) -> Diagnosis:
    findings, t_s = fault.as_findings(episode)[1:], fault.t_s
    if fault.cause == "none":
        return Diagnosis("none", fault.text, findings=findings)
    if t_s is None:
        return Diagnosis(fault.cause, fault.text, fault.layer, findings=findings)
    stage = errors.attempt_at(t_s).stage if errors and errors.route.stages else None
    return Diagnosis(
        cause=fault.cause,
        summary=fault.text,
        layer=fault.layer,
        step=episode.step_at(t_s),
        t_s=t_s,
        stage=stage.id if stage else None,
        position_m=vec3(episode.flown.pose_at(t_s).position_m) if episode.flown else None,
        findings=findings,
    )
