"""One cause for an episode: a collision first, then the system, then the policy's own flying."""

from dataclasses import replace

from skytwin_replay.diagnosis import blame, system
from skytwin_replay.diagnosis.contact import (
    Collision,
    asked_for_contact,
    collision_of,
    near_misses,
    was_checked,
)
from skytwin_replay.diagnosis.events import survived
from skytwin_replay.diagnosis.evidence import Evidence
from skytwin_replay.diagnosis.fault import ENDED_SHORT, Fault, step_at, when
from skytwin_replay.diagnosis.route import route_fault
from skytwin_replay.diagnosis.search import diagnose_search
from skytwin_replay.diagnosis.search_reading import Search, read_search
from skytwin_replay.diagnosis.search_story import with_search_story
from skytwin_replay.diagnosis.tracks import Disagreement, disagreements
from skytwin_replay.episode import Episode
from skytwin_replay.places import Places
from skytwin_replay.rules import Rules
from skytwin_replay.stages import Progress
from skytwin_replay.verdict import Diagnosis
from skytwin_scene.arrays import vec3
from skytwin_scene.sweep import Sweep

_ON_TARGET_M = 0.05


def diagnose(
    episode: Episode,
    progress: Progress | None,
    sweep: Sweep | None,
    rules: Rules,
    places: Places,
) -> Diagnosis:
    """The cause is `none` exactly when the episode did not fail."""
    route, flown = episode.task.route, episode.flown
    evidence = None
    if progress and route is not None and flown is not None:
        evidence = Evidence(episode, route, flown, progress, rules)
    gaps = disagreements(episode, of_limits=True)
    ended = system.ended_by(episode) or system.invalid_commands(episode)
    search = read_search(episode, sweep, rules, places) if episode.task.is_search else None

    if collision := collision_of(episode, sweep, places):
        fault = _collision_fault(episode, evidence, collision, gaps, sweep, rules)
        diagnosis = _diagnosis(episode, progress, _beside(fault, ended))
        diagnosis = replace(diagnosis, contact_step=step_at(episode, collision.t_s))
    elif search is not None:
        diagnosis = _search_diagnosis(search, ended, gaps, rules)
    elif evidence is not None:
        diagnosis = _diagnosis(episode, progress, _route_fault(evidence, ended, gaps))
    else:
        faults = [*filter(None, [ended]), *blame.lasting_faults(episode, gaps, rules)]
        nothing = Fault("none", "Nothing went wrong that shows without a route or a goal.")
        diagnosis = _diagnosis(episode, None, _beside(*faults) if faults else nothing)

    if search is not None:
        diagnosis = with_search_story(diagnosis, search)
    if diagnosis.cause == "none":
        checked = was_checked(episode, sweep)
        ending = ", with no collision." if checked else "; collisions were not checked."
        diagnosis = replace(diagnosis, summary=diagnosis.summary.removesuffix(".") + ending)
    named = {diagnosis.cause, *(finding.kind for finding in diagnosis.findings)}
    others = [f for f in blame.lasting_faults(episode, gaps, rules) if f.cause not in named]
    findings = tuple(finding for fault in others for finding in fault.as_findings(episode))
    findings = (
        diagnosis.findings + findings + survived(episode) + near_misses(episode, sweep, rules)
    )
    return replace(diagnosis, findings=findings)


def _route_fault(evidence: Evidence, ended: Fault | None, gaps: list[Disagreement]) -> Fault:
    if evidence.progress.all_passed:
        return _beside(_passed(evidence), ended)
    fault = route_fault(evidence)
    blamed = blame.route_culprit(evidence, gaps, fault)
    if ended:
        return _beside(ended, *([blamed] if blamed else _deviations(evidence, fault)))
    return blamed or fault


def _passed(evidence: Evidence) -> Fault:
    stages, row = evidence.progress.stages, int(evidence.gaps_m.argmax())
    worst_m, t_s = evidence.gaps_m[row], float(evidence.flown.t_s[row])
    deed = "Passed every stage" if len(stages) > 1 else "Followed the whole route"
    if worst_m <= evidence.tolerance_m:
        return Fault("none", f"{deed}, never more than {worst_m:.1f} m off.")
    detour = Fault("unknown", f"Was {worst_m:.1f} m off the route at {evidence.when(t_s)}.", t_s)
    return Fault("none", f"{deed}, though once {worst_m:.1f} m off.", also=(detour,))


def _collision_fault(
    episode: Episode,
    evidence: Evidence | None,
    collision: Collision,
    gaps: list[Disagreement],
    sweep: Sweep | None,
    rules: Rules,
) -> Fault:
    """It begins where the flight left its route; with none, where clearance began to fall."""
    fault = Fault("collision", collision.text, collision.closing_s or collision.t_s)
    if collision.t_s is None:
        return fault
    off_m = 0.0
    if evidence is not None:
        evidence = evidence.until(collision.t_s)
        off_m = float(evidence.gaps_m[-1])
        if earlier := _before_contact(evidence):
            left_s = float(evidence.flown.t_s[evidence.left_route(len(evidence.flown) - 1)])
            fault = replace(fault, t_s=min(left_s, collision.t_s), also=earlier)
            if when(episode, left_s) != when(episode, collision.t_s):
                then = f"then {collision.text[0].lower()}{collision.text[1:]}"
                fault = replace(fault, text=f"Left the route at {when(episode, left_s)}, {then}")
    least_m = max(off_m / 2, rules.tolerance_m / 3)
    if gaps and sweep and not asked_for_contact(episode, sweep.mesh, collision.t_s, rules):
        least_m = max(off_m / 2, _ON_TARGET_M)  # In a narrow gap, a small error is enough.
    if blamed := blame.culprit(episode, gaps, rules, collision.t_s, least_m):
        fault = replace(fault, layer=blamed.layer, also=(blamed,))
    return replace(fault, layer=collision.layer or fault.layer)


def _before_contact(evidence: Evidence) -> tuple[Fault, ...]:
    """How a flight that ends in contact had left its route, if it had."""
    last = len(evidence.flown) - 1
    left, off_m = evidence.left_route(last), evidence.gaps_m[last]
    if left == last and off_m <= evidence.tolerance_m:
        return ()
    if off_m > evidence.tolerance_m:
        faults = _deviations(evidence, route_fault(evidence))
        if named := tuple(fault for fault in faults if fault.cause != "unknown"):
            return named
    t_s = float(evidence.flown.t_s[left])
    text = f"Was {off_m:.1f} m off the route at contact."
    return (Fault("unknown", text, t_s),)


def _search_diagnosis(
    search: Search, ended: Fault | None, gaps: list[Disagreement], rules: Rules
) -> Diagnosis:
    episode, own = search.episode, diagnose_search(search)
    if own.cause == "none":
        return replace(own, findings=own.findings + (ended.as_findings(episode) if ended else ()))
    end_s = system.end_s(episode) or 0.0
    fault = ended or blame.culprit(episode, gaps, rules, end_s, rules.goal_radius_m)
    return _diagnosis(episode, None, fault) if fault else own


def _deviations(evidence: Evidence, fault: Fault) -> list[Fault]:
    """What a flight that was cut short had already done wrong."""
    if evidence.strayed is None and fault.cause != "wrong_heading":
        return []
    faults = (replace(fault, also=()), *fault.also)
    return [f for f in faults if f.cause not in ENDED_SHORT and f.layer is not None]


def _beside(fault: Fault, *others: Fault | None) -> Fault:
    return replace(fault, also=(*fault.also, *filter(None, others)))


def _diagnosis(episode: Episode, progress: Progress | None, fault: Fault) -> Diagnosis:
    findings, t_s = fault.as_findings(episode)[1:], fault.t_s
    if fault.cause == "none":
        return Diagnosis("none", fault.text, findings=findings)
    if t_s is None:
        return Diagnosis(fault.cause, fault.text, fault.layer, findings=findings)
    reached = [stage for stage in (progress.stages if progress else ()) if stage.span_s]
    stage = next(
        (s for s in reached if s.span_s and t_s <= s.span_s[1]), reached[-1] if reached else None
    )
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
