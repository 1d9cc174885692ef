"""One episode's scores, stages and diagnosis. Every view and report shows this same analysis."""

from dataclasses import dataclass, replace

import numpy as np

from skytwin_core.utils.errors import SkyTwinError
from skytwin_replay.analysis.collisions import reasons
from skytwin_replay.analysis.collisions.check import MeshCheck, check_flight
from skytwin_replay.analysis.collisions.estimator_resets import without_false_contact
from skytwin_replay.analysis.diagnosis.collision import reported_clear, reported_contact
from skytwin_replay.analysis.diagnosis.diagnose import diagnose
from skytwin_replay.analysis.diagnosis.fault import when
from skytwin_replay.analysis.diagnosis.not_started import (
    diagnose_unstarted,
    has_started,
    is_dry_run,
)
from skytwin_replay.analysis.diagnosis.official_mismatch import official_caveats
from skytwin_replay.analysis.diagnosis.route.errors import RouteErrors
from skytwin_replay.analysis.diagnosis.scene_mismatch import (
    SplatPasses,
    passes_through_splats,
    with_scene_blamed,
)
from skytwin_replay.analysis.metrics import Scores, unless_collided
from skytwin_replay.analysis.metrics.definition import ScoredFlight, scope_of
from skytwin_replay.analysis.metrics.huge_bench_official import official_scores, rollout_rows
from skytwin_replay.analysis.metrics.registry import compute_built_in, unknown_scores
from skytwin_replay.analysis.metrics.search import approach_of, evaluator_scores, has_arrived
from skytwin_replay.analysis.places import NO_PLACES, Places
from skytwin_replay.analysis.run_out.diagnosis import with_run_out_told
from skytwin_replay.analysis.run_out.outcome import RunOut, run_out_of, with_run_out
from skytwin_replay.analysis.stages import Progress
from skytwin_replay.analysis.verdict import Diagnosis, Finding
from skytwin_replay.episode.episode import Episode, SearchOutcome
from skytwin_replay.episode.scoring_config import ScoringConfig
from skytwin_scene.mesh.collision import Mesh
from skytwin_scene.mesh.swept_sphere import Sweep
from skytwin_scene.splats.store import SplatStore

_ROUNDING_M = 1e-6
"""A flight that was stopped by contact ends at exactly the body's radius."""
_WELL_CLEAR_M = 1.0
"""No rounding of the official scorer's can make a path this far from the mesh cross it."""


@dataclass(frozen=True, eq=False)
class Analysis:
    """All that is worked out for one episode: its scores, its stages and its diagnosis."""

    success: bool | None
    """None until the episode ends, or when only an unchecked collision could have failed it."""
    metrics: Scores
    official: Scores | None
    diagnosis: Diagnosis | None
    progress: Progress | None
    sweep: Sweep | None
    notes: tuple[str, ...]
    target: str | None = None
    """The scene's name for the place that a route is about."""
    why_unchecked: str | None = None
    """A sentence that says why `metrics["collision"]` is None."""
    flight: ScoredFlight | None = None
    """What the metrics were computed from. None if there was nothing to score."""


def analyse(
    episode: Episode,
    mesh: Mesh | None,
    rules: ScoringConfig,
    places: Places = NO_PLACES,
    splats: SplatStore | None = None,
    why_no_sweep: str | None = None,
) -> Analysis:
    """Score and diagnose an episode. With `why_no_sweep`, only `official` consults the mesh."""
    if not has_started(episode) and (episode.has_ended or episode.flown is not None):
        return _unstarted(episode, rules)
    recorded, episode = episode, without_false_contact(episode)
    task, flown = episode.task, episode.flown
    if flown is None and not isinstance(episode.reported, SearchOutcome):
        raise SkyTwinError(f"{episode.path}: it holds no valid pose, so there is nothing to score.")
    check = MeshCheck(None, why_no_sweep or reasons.NO_MESH)
    if mesh is not None and flown is not None and why_no_sweep is None:
        check = check_flight(episode, flown, mesh, rules.body_radius_m + _ROUNDING_M)
    swept = check.sweep
    passes = (
        passes_through_splats(episode, swept, splats, rules) if swept and splats else SplatPasses()
    )
    if swept and not swept.contact and not check.why_unchecked:
        if episode is not recorded:
            check = MeshCheck(swept, reasons.AFTER_JUMP)
        elif passes.lacks_obstacle:
            check = MeshCheck(swept, reasons.THROUGH_SPLATS)
    run_out = run_out_of(episode, mesh if swept else None, rules.body_radius_m + _ROUNDING_M)
    collision = _collided(episode, check, run_out)

    errors = approach = official = success = None
    if task.is_search:
        approach = approach_of(episode)
        if (arrived := has_arrived(episode, approach, rules.goal_radius_m)) is not None:
            success = unless_collided(arrived, collision)
        official = evaluator_scores(episode)
    elif task.route is not None and flown is not None:
        errors = RouteErrors.of(episode, task.route, flown, rules, places)
        success = unless_collided(errors.has_passed, collision)
        official = _official(episode, mesh, swept)
    whole = with_run_out(swept, run_out)
    checked = None if check.why_unchecked or collision is None else whole
    flight = ScoredFlight(episode, rules, success, collision, checked, errors, approach, run_out)
    metrics = compute_built_in(flight, scope_of(task) if errors or task.is_search else "flights")

    notes, why = episode.notes + _invalid_rows(episode), None
    if collision is None:
        why = reasons.NO_VERDICT if _lacks_verdict(episode) else check.why_unchecked
        why = why or (run_out.why_unchecked if run_out else None)
    progress, target = (errors.progress, errors.reading.target) if errors else (None, None)
    if not episode.has_ended:
        return Analysis(None, metrics, official, None, progress, swept, notes, target, why, flight)

    progress = errors.final_progress if errors else None
    diagnosis = diagnose(episode, errors, swept, rules, places, collision is not None)
    if swept is not None and splats is not None:
        diagnosis = with_scene_blamed(diagnosis, swept, splats)
    diagnosis = with_run_out_told(diagnosis, episode, run_out, places)
    findings = passes.findings + (_unchecked_from(episode, check) if why else ())
    findings += official_caveats(success, diagnosis, metrics, official)
    diagnosis = replace(diagnosis, findings=diagnosis.findings + findings)
    return Analysis(
        success, metrics, official, diagnosis, progress, whole, notes, target, why, flight
    )


def _unstarted(episode: Episode, rules: ScoringConfig) -> Analysis:
    """Return the analysis of a flight whose task never began.

    Take-off and the transit are not the task, so they earn no score, good or bad.
    """
    metrics = unknown_scores(scope_of(episode.task), rules)
    unjudged = Analysis(None, metrics, None, None, None, None, episode.notes)
    if not episode.has_ended:
        return replace(unjudged, why_unchecked=reasons.NOT_STARTED)
    diagnosis, why = diagnose_unstarted(episode), None
    if diagnosis.cause == "collision":
        metrics["collision"] = True
    else:
        why = reasons.NOT_STARTED
    success = None if is_dry_run(episode) else False
    return replace(unjudged, success=success, diagnosis=diagnosis, why_unchecked=why)


def _collided(episode: Episode, check: MeshCheck, run_out: RunOut | None) -> bool | None:
    """Return whether it collided, by the mesh or by what the flight itself reported."""
    reported = isinstance(episode.reported, SearchOutcome) and episode.reported.collision
    if (check.sweep and check.sweep.contact) or reported or reported_contact(episode):
        return True
    if run_out and run_out.outcome == "crashed":
        return True
    if run_out and run_out.why_unchecked:
        return None
    return False if check.why_unchecked is None or reported_clear(episode) else None


def _lacks_verdict(episode: Episode) -> bool:
    return isinstance(episode.reported, SearchOutcome) and not episode.has_ended


def _unchecked_from(episode: Episode, check: MeshCheck) -> tuple[Finding, ...]:
    """Return a finding that says when, if collisions went unchecked in only a part."""
    if check.t_s is None:
        return ()
    text = f"A collision cannot be ruled out at {when(episode, check.t_s)}."
    return (Finding("unchecked", text, episode.step_at(check.t_s), check.t_s),)


def _official(episode: Episode, mesh: Mesh | None, swept: Sweep | None) -> Scores | None:
    if (rows := rollout_rows(episode)) is None:
        return None
    # A rollout's own rows are the path that was swept, unless some were invalid.
    all_swept = swept and rows is episode.reported and len(rows.predicted) == len(swept.path_m)
    clear = bool(swept and all_swept and swept.least_m > _WELL_CLEAR_M)
    return {**official_scores(rows, mesh, known_clear=clear)}


def _invalid_rows(episode: Episode) -> tuple[str, ...]:
    track = episode.best_track
    if track is None or track.valid.all():
        return ()
    start_s, end_s = episode.scored_span_s
    track = track[(track.t_s >= start_s) & (track.t_s <= end_s)]
    if track.valid.all():
        return ()
    first_s = float(track.t_s[np.argmin(track.valid)])
    step = episode.step_at(first_s)
    return (
        f"{np.sum(~track.valid)} of {len(track)} poses are invalid, the first at "
        f"{f'{first_s:.1f} s' if step is None else f'step {step}'}. `metrics` leaves them out.",
    )
