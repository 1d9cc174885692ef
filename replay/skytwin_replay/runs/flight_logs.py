"""Places a flight log in its scene, gives it the user's reference, and analyses it."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from skytwin_core.geometry.camera import Intrinsics, Mount
from skytwin_core.geometry.transforms import wrap
from skytwin_core.utils.errors import SkyTwinError
from skytwin_replay.analysis.analyse import Analysis, analyse
from skytwin_replay.analysis.collisions import reasons
from skytwin_replay.analysis.diagnosis.logs import (
    has_task,
    log_verdict,
    setpoints_bind,
    without_ground_passes,
)
from skytwin_replay.analysis.logs import scored_span
from skytwin_replay.analysis.logs.heights import with_known_takeoff
from skytwin_replay.analysis.logs.incidents import gravest
from skytwin_replay.analysis.logs.registration import Placement, beside, placed
from skytwin_replay.analysis.logs.transit_collision import with_collision_off_route
from skytwin_replay.analysis.metrics.registry import unknown_scores
from skytwin_replay.analysis.places import Places
from skytwin_replay.analysis.result import content_key
from skytwin_replay.analysis.verdict import Diagnosis
from skytwin_replay.episode.episode import Episode
from skytwin_replay.episode.scoring_config import ScoringConfig, rules_for
from skytwin_replay.episode.task import Route, Task
from skytwin_replay.episode.trajectory import Trajectory
from skytwin_replay.readers.base import LoadOptions
from skytwin_scene.consistency.optional_splats import splats_if_indexed
from skytwin_scene.scene import Scene

CAMERA = Mount("assumed_camera", Intrinsics.from_fov(480, 270, 84.0), pitch_deg=-20.0)
"""A survey drone's gimbal. A log does not say what the aircraft carried."""

_ROUTE_STEP_M, _ROUTE_STEP_RAD = 1.0, math.radians(10)
_NO_FAILURE = ("none", "ended_in_air", "unknown")
"""These verdicts leave `success` as the scores have it, which is None for a log with no task."""
_KEPT_ITS_TASK = "It has a task of its own, so --reference does not apply to it."


def with_scene_and_reference(episode: Episode, options: LoadOptions) -> Episode:
    """Return a flight log placed in its scene, and any taskless episode with the reference.

    Most episodes come with both a scene and a task, and stay as they are.
    """
    log_info, reference = episode.metadata.log, options.reference
    if log_info is None and reference is None:
        return episode
    # A log that names no scene is taken to be where its reference is.
    naming = reference if reference and not (episode.scene or episode.scene_source) else episode
    scene = options.scenes.find(naming.scene, naming.scene_source)
    logged = with_known_takeoff(episode, options.placement) if log_info else None
    if logged:
        episode = _in_scene(logged, scene, options)
    if reference is None:
        return episode
    if has_task(episode):
        return replace(episode, notes=(*episode.notes, _KEPT_ITS_TASK))
    from skytwin_replay.readers.missions.placing import Datums
    from skytwin_replay.readers.missions.tasks import task_to_score
    from skytwin_replay.readers.missions.waypoints import waypoints_of

    if waypoints := waypoints_of(reference):
        datums = Datums.of(logged, episode) if logged else Datums()
        task = task_to_score(waypoints, scene, options.placement, datums, episode.flown)
        return replace(episode, task=task, notes=(*episode.notes, *waypoints.notes))
    return replace(
        episode, task=_task_of(reference, scene, options.placement, rules_for(options.rules, None))
    )


def analyse_log(
    episode: Episode,
    scene: Scene | None,
    options: LoadOptions,
    rules: ScoringConfig,
    why_no_sweep: str | None,
) -> tuple[Episode, Analysis]:
    """Return a flight log narrowed to the part that is scored, and its analysis."""
    if episode.metadata.log and episode.metadata.log.never_armed:
        verdict = Diagnosis("none", "The aircraft was never armed, so there is no flight to judge.")
        return episode, replace(_unscored(episode, rules, reasons.NEVER_ARMED), diagnosis=verdict)
    mesh, places = scene.mesh if scene else None, Places.of(scene)
    aloft = scored_span.airborne(episode, mesh, rules) if mesh else None
    scored = whole = aloft or episode
    if mesh and episode.metadata.log and episode.metadata.log.is_coarse:
        why_no_sweep = why_no_sweep or reasons.ROUNDED
    if mesh and not why_no_sweep:
        why_no_sweep = scored_span.why_not_aloft(episode, aloft, mesh)
    has_landed = whole.scored_span_s[1] != episode.scored_span_s[1]
    if scored.task.route is not None and not scored.task.is_search:
        scored = scored_span.on_route(scored, scored.task.route, rules)
    if _lacks_heading(episode) or (options.reference and _lacks_heading(options.reference)):
        rules = replace(rules, tolerance_deg=180.0)
    if scored.flown is None:
        analysis = _unscored(episode, rules, reasons.NO_POSITION)
    else:
        judged = scored if setpoints_bind(scored) else replace(scored, commanded=None)
        splats = splats_if_indexed(scene).store
        run = partial(analyse, mesh=mesh, rules=rules, places=places, splats=splats)
        analysis = run(judged, why_no_sweep=why_no_sweep)
        if scored.scored_span_s != whole.scored_span_s:
            # The way out and home is not compared with the route, but a collision there counts.
            overall = run(replace(whole, task=Task(), commanded=None), why_no_sweep=why_no_sweep)
            if overall.why_unchecked and analysis.metrics["collision"] is False:
                analysis = run(judged, why_no_sweep=overall.why_unchecked)
            elif overall.metrics["collision"]:
                analysis = with_collision_off_route(analysis, overall)
        if analysis.metrics["collision"] is False and not has_landed and gravest(whole, None):
            analysis = run(judged, why_no_sweep=reasons.STILL_FALLING)
    checked = analysis.metrics["collision"] is not None
    contact = analysis.sweep.contact if analysis.sweep else None
    contact_s = contact.t_s if contact else None
    armed_s = episode.scored_span_s
    if has_landed:  # As on a roof, which only the mesh shows.
        scored = replace(scored, events=tuple(e for e in scored.events if e.kind != "ends_in_air"))
    verdict = log_verdict(scored, armed_s, analysis.diagnosis, rules, checked, contact_s)
    if aloft:
        verdict = without_ground_passes(verdict, armed_s, aloft.scored_span_s)
    success = analysis.success if verdict.cause in _NO_FAILURE else False
    return scored, replace(analysis, success=success, diagnosis=verdict)


def _unscored(episode: Episode, rules: ScoringConfig, why: str) -> Analysis:
    metrics = unknown_scores("flights", rules)
    return Analysis(None, metrics, None, None, None, None, episode.notes, why_unchecked=why)


def _lacks_heading(episode: Episode) -> bool:
    log_info = episode.metadata.log
    return log_info is not None and not log_info.has_heading


def _in_scene(episode: Episode, scene: Scene | None, options: LoadOptions) -> Episode:
    """Return a flight log placed in the scene, with a camera to render its view from."""
    log_info = episode.metadata.log
    assert log_info is not None
    theirs = options.reference.metadata.log if options.reference else None
    by_gps = scene and scene.georeference and not options.placement.is_given
    if log_info.origin and theirs and theirs.origin and not by_gps:
        episode = beside(episode, log_info.origin, theirs.origin)
    episode = placed(episode, log_info, scene, options.placement)
    if scene is None:
        return episode
    mounts, frames = episode.mounts or (CAMERA,), episode.frames
    if (pitch_deg := options.camera_pitch_deg) is not None:
        tilted = partial(replace, pitch_deg=pitch_deg)
        mounts = tuple(map(tilted, mounts))
        frames = tuple(replace(f, mount=f.mount and tilted(f.mount)) for f in frames)
    episode = replace(episode, mounts=mounts, frames=frames)
    return replace(episode, scene=scene.name, scene_source=scene.source)


def _task_of(
    reference: Episode, scene: Scene | None, given: Placement, rules: ScoringConfig
) -> Task:
    """Return the task that a reference sets. It has the same key, so `compare` pairs the two."""
    task = replace(reference.task, key=reference.task.key or content_key(reference))
    if has_task(reference):
        return replace(task, step_budget=None)
    if log_info := reference.metadata.log:
        # A plan in x, y and z is in the scene already, wherever the log is told to be.
        reference = placed(
            reference, log_info, scene, Placement() if log_info.in_scene_frame else given
        )
        if scene and scene.mesh:
            reference = scored_span.airborne(reference, scene.mesh, rules) or reference
    if reference.flown is None:
        raise SkyTwinError(f"{reference.path}: it has no task and no path. Give another reference.")
    return replace(task, route=_route_along(reference.flown))


def _route_along(flown: Trajectory) -> Route:
    """Return a route along a flight. It is thinned, so that a hover's jitter is left out."""
    rows, positions_m, yaw_rad = [0], flown.positions_m.tolist(), flown.yaw_rad.tolist()
    for row in range(1, len(flown)):
        moved = math.dist(positions_m[row], positions_m[rows[-1]]) >= _ROUTE_STEP_M
        turned = abs(wrap(yaw_rad[row] - yaw_rad[rows[-1]])) >= _ROUTE_STEP_RAD
        if moved or turned or row == len(flown) - 1:
            rows.append(row)
    return Route(np.array(flown.positions_m[rows]), np.array(flown.yaw_rad[rows]))
