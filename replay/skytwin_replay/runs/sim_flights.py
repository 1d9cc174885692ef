"""Analyses an episode of `sim`. Like a flight log, it begins on the ground and has no steps."""

from dataclasses import replace

import numpy as np

from skytwin_core.geometry.polyline import distances_to_m
from skytwin_replay.analysis.analyse import Analysis
from skytwin_replay.analysis.collisions import reasons
from skytwin_replay.analysis.diagnosis.logs import has_task
from skytwin_replay.analysis.logs.program import (
    diagnose_unflown,
    first_event,
    sim_outcome,
    with_program_told,
)
from skytwin_replay.analysis.metrics.built_in import MIN_CLEARANCE, OF_RUN_OUT
from skytwin_replay.analysis.metrics.definition import scope_of
from skytwin_replay.analysis.metrics.registry import unknown_scores
from skytwin_replay.analysis.run_out.outcome import Outcome, RunOut
from skytwin_replay.analysis.verdict import Diagnosis
from skytwin_replay.episode import sim
from skytwin_replay.episode.episode import AT_REST, Episode
from skytwin_replay.episode.mission import MISSION
from skytwin_replay.episode.scoring_config import ScoringConfig
from skytwin_replay.readers.base import LoadOptions
from skytwin_replay.runs.flight_logs import analyse_log
from skytwin_scene.scene import Scene

_TAKE_OFF_M = 0.5
_SLOW_SHARE = 0.9
_PAD_RADIUS_M, _LEVEL_SHARE = 3.0, 0.85
"""Over its pad, a clearance of at least this share of its height is that of the ground."""


def analyse_sim(
    episode: Episode,
    scene: Scene | None,
    options: LoadOptions,
    rules: ScoringConfig,
    why_no_sweep: str | None,
) -> tuple[Episode, Analysis]:
    """Return an episode of `sim` narrowed to the part that is scored, and its analysis."""
    notes = episode.notes + _notes_on_pace(episode) + _notes_on_frames(episode)
    episode = replace(episode, notes=notes)
    armed = first_event(episode, "armed")
    if armed is None or not (_has_taken_off(episode) or episode.ending == "contact"):
        return episode, _unflown(episode, rules, was_armed=armed is not None)
    episode = replace(episode, scored_span_s=(armed.t_s, episode.scored_span_s[1]))
    if episode.task.kind == MISSION and episode.flown:
        from skytwin_replay.readers.missions.tasks import with_return_as_flown

        episode = replace(episode, task=with_return_as_flown(episode.task, episode.flown))
        rules = replace(rules, tolerance_deg=180.0)
    scored, analysis = analyse_log(episode, scene, options, rules, why_no_sweep)
    if not episode.has_ended or analysis.diagnosis is None:
        return scored, replace(analysis, success=None, diagnosis=None)
    analysis = _with_run_out(_without_pads(analysis, episode), episode)
    diagnosis = with_program_told(analysis.diagnosis or Diagnosis("unknown", ""), episode)
    return scored, replace(
        analysis, diagnosis=diagnosis, success=_success(episode, analysis, diagnosis)
    )


def _success(episode: Episode, analysis: Analysis, diagnosis: Diagnosis) -> bool | None:
    """Return whether it passed. With no task, a program's exit status says if it did its work."""
    if diagnosis.cause not in ("none", "unknown", "ended_in_air"):
        return False
    if analysis.metrics["collision"] is None:
        return analysis.success and None
    if has_task(episode):
        return analysis.success
    outcome = sim_outcome(episode)
    return (diagnosis.cause == "none" and outcome is not None and outcome.exit_status == 0) or None


def _has_taken_off(episode: Episode) -> bool:
    positions_m = episode.true.positions_m if episode.true else np.zeros((1, 3))
    return bool(distances_to_m(positions_m, positions_m[0]).max() > _TAKE_OFF_M)


def _unflown(episode: Episode, rules: ScoringConfig, was_armed: bool) -> Analysis:
    metrics = unknown_scores(scope_of(episode.task) if has_task(episode) else "flights", rules)
    why = reasons.NEVER_TOOK_OFF if was_armed else reasons.NEVER_ARMED
    unjudged = Analysis(None, metrics, None, None, None, None, episode.notes, why_unchecked=why)
    if not episode.has_ended:
        return replace(unjudged, why_unchecked=reasons.NOT_UP_YET)
    return replace(unjudged, success=False, diagnosis=diagnose_unflown(episode))


def _without_pads(analysis: Analysis, episode: Episode) -> Analysis:
    """Return the analysis with a least clearance that is not just that of a take-off or landing."""
    flight, sweep, rest = analysis.flight, analysis.sweep, first_event(episode, AT_REST)
    if not (flight and sweep and episode.true) or analysis.metrics["collision"] is not False:
        return analysis
    pads_m = episode.true.positions_m[[0, -1] if rest and rest.text == sim.ON_THE_GROUND else [0]]
    path_m, clearances_m = sweep.path_m, sweep.clearances_m
    over_pad = np.zeros(len(path_m), dtype=bool)
    for pad_m, rest_m in zip(pads_m, sweep.mesh.clearance_m(pads_m), strict=True):
        is_near = np.linalg.norm(path_m[:, :2] - pad_m[:2], axis=1) <= _PAD_RADIUS_M
        over_pad |= is_near & (clearances_m >= _LEVEL_SHARE * (path_m[:, 2] - pad_m[2] + rest_m))
    if not over_pad[clearances_m.argmin()]:
        return analysis
    least_m = float(clearances_m[~over_pad].min(initial=clearances_m[over_pad].max()))
    return replace(analysis, metrics=analysis.metrics | {MIN_CLEARANCE.name: least_m})


def _with_run_out(analysis: Analysis, episode: Episode) -> Analysis:
    """Return the analysis with how the aircraft ended up once its program or mission was over."""
    track, rest = episode.flown, first_event(episode, AT_REST)
    if analysis.flight is None or track is None or episode.ending not in ("stop", "contact"):
        return analysis
    outcome: Outcome = "crashed" if episode.ending == "contact" else "still_moving"
    distance_m = None
    if rest:
        outcome = "landed" if rest.text == sim.ON_THE_GROUND else "holds"
        over = first_event(episode, sim.EXIT_STATUS) or rest
        after_m = track.positions_m[min(track.t_s.searchsorted(over.t_s), len(track) - 1) :]
        distance_m = float(distances_to_m(after_m, after_m[0]).max())
    flight = replace(analysis.flight, run_out=RunOut(outcome, distance_m))
    metrics = analysis.metrics | {metric.name: metric.compute(flight) for metric in OF_RUN_OUT}
    if outcome == "still_moving" and metrics["collision"] is False:
        metrics["collision"] = None
        analysis = replace(analysis, why_unchecked=reasons.STILL_MOVING)
    return replace(analysis, metrics=metrics, flight=flight)


def _notes_on_frames(episode: Episode) -> tuple[str, ...]:
    """Return a note for each camera or lidar that dropped more than a few of its frames."""
    outcome = sim_outcome(episode)
    return tuple(
        f"`{name}` dropped {count.dropped:,} of {count.due:,} frames, which were not made in time."
        for name, count in (outcome.frames if outcome else {}).items()
        if count.dropped > (1 - _SLOW_SHARE) * count.due
    )


def _notes_on_pace(episode: Episode) -> tuple[str, ...]:
    """Return a note if a program, which keeps the wall clock's time, saw a slow simulation."""
    outcome, info = sim_outcome(episode), episode.metadata.sim
    if not (outcome and info and outcome.real_time_factor) or info.flown_by == "mission":
        return ()
    if outcome.real_time_factor >= _SLOW_SHARE * outcome.speed:
        return ()
    return (
        f"The simulation ran at {outcome.real_time_factor:.2f} times real time, and not "
        f"{outcome.speed:g}. The program's waits may have been too short for it.",
    )
