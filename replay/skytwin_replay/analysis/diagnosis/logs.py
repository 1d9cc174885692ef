"""The verdict on a flight log, which often has no task: what the aircraft says went wrong."""

import math
from dataclasses import replace

import numpy as np

from skytwin_core.geometry.polyline import runs_of
from skytwin_core.utils.arrays import vec3
from skytwin_core.utils.text import count
from skytwin_replay.analysis.collisions.estimator_resets import jumps_of
from skytwin_replay.analysis.diagnosis.events import SURVIVED, scored_events, survived
from skytwin_replay.analysis.diagnosis.fault import ENDED_SHORT, Fault, with_words
from skytwin_replay.analysis.logs.incidents import gravest, incident_faults
from skytwin_replay.analysis.verdict import Diagnosis, Finding
from skytwin_replay.episode.episode import Episode
from skytwin_replay.episode.scoring_config import ScoringConfig
from skytwin_replay.episode.trajectory import Trajectory

_NOT_CHECKED = "; collisions were not checked"
_BARE_TRACK = "the log does not hold its state"
_IN_AIR = "ended_in_air"
_INCOMPLETE = "The log is incomplete."
_NO_PATH = Fault("unknown", "It has no position while armed.", layer=None)
_POLICY_MODES = ("Offboard", "Guided", "Guided nogps", "SDK control")
_CUT_SHORT = (*ENDED_SHORT, "main_stage_cut", "missed_return", "missed_goal")
_LASTING_S = 2.0
_CLOSING_M = 0.5
"""A vehicle that gains this much on its setpoint in that time is on its way."""
_STRIDE_M = 0.5
"""Distance is counted in strides of at least this, so that a hover's noise adds none."""


def log_verdict(
    episode: Episode,
    armed_s: tuple[float, float],
    general: Diagnosis | None,
    rules: ScoringConfig,
    checked: bool,
    contact_s: float | None,
) -> Diagnosis:
    """Return the diagnosis of a flight log, using the faults that the aircraft itself logged.

    `general` is the diagnosis that any episode gets, if this one has a path to judge.
    `checked` says whether collisions were checked, and `contact_s` when the mesh was first hit.
    """
    whole = replace(episode, scored_span_s=armed_s)
    incidents = incident_faults(whole)
    faults = [*_no_position(whole), *_failsafes(whole), *_jumps(whole, rules)]
    faults += [] if setpoints_bind(episode) else _not_followed(whole, rules)
    faults += [fault for fault in incidents if fault.cause == "vehicle_failure"]
    faults.sort(key=lambda fault: fault.t_s or 0.0)
    cause = _cause_among(faults, incidents, general, whole, contact_s)
    others = [fault for fault in dict.fromkeys(faults + incidents) if not _is_same(fault, cause)]
    if cause or general is None:
        cause = cause or _NO_PATH
        known = whole.flown and cause.t_s is not None and whole.flown.pose_at(cause.t_s)
        position_m = vec3(known.position_m) if known else None
        verdict = Diagnosis(cause.cause, cause.text, cause.layer, None, cause.t_s, None, position_m)
        return replace(verdict, findings=_findings(whole, others, general, cause))
    if general.cause == "none" and not has_task(episode):
        general = _uneventful(whole, general, checked)
    if general.layer == "policy" and not _had_policy(whole, general.t_s):
        general = replace(general, layer=None)
    return replace(general, findings=_findings(whole, others, general, None))


def has_task(episode: Episode) -> bool:
    return episode.task.route is not None or episode.task.is_search


def setpoints_bind(episode: Episode) -> bool:
    """Return whether a log's setpoints are ones that the vehicle should have kept close to.

    With no task, or from a program, they may be distant waypoints. After a failsafe nobody follows
    them.
    """
    if episode.metadata.sim and episode.metadata.sim.flown_by != "mission":
        return False
    return has_task(episode) and not scored_events(episode, "failsafe")


def without_ground_passes(
    verdict: Diagnosis, armed_s: tuple[float, float], aloft_s: tuple[float, float]
) -> Diagnosis:
    """Return a diagnosis without the near misses that are only its take-off and its landing."""
    ends_s = set(aloft_s) - set(armed_s)
    kept = (
        finding
        for finding in verdict.findings
        if finding.kind != "near_miss" or all(abs((finding.t_s or 0) - t_s) > 1 for t_s in ends_s)
    )
    return replace(verdict, findings=tuple(kept))


def _cause_among(
    faults: list[Fault],
    incidents: list[Fault],
    general: Diagnosis | None,
    episode: Episode,
    contact_s: float | None,
) -> Fault | None:
    """Return the logged fault that replaces the general diagnosis, if one does."""
    is_done = general is not None and general.cause == "none" and has_task(episode)
    has_crashed = any(fault.cause == "crash" for fault in incidents)
    if (grave := gravest(episode, before_s=contact_s)) and (has_crashed or not is_done):
        return grave
    if faults and (general is None or _explains(faults[0], general, has_task(episode))):
        return faults[0]
    # A bare track may be any part of a flight, so its end in the air is only a finding.
    was_armed = episode.metadata.log and episode.metadata.log.has_state and not episode.finished
    is_cut_short = general and not is_done and general.cause in ("none", *_CUT_SHORT)
    ends = (replace(f, text=f"{f.text} {_INCOMPLETE}") for f in incidents if f.cause == _IN_AIR)
    return next(ends, None) if is_cut_short and was_armed else None


def _is_same(fault: Fault, other: Fault | None) -> bool:
    return other is not None and (fault.cause, fault.t_s) == (other.cause, other.t_s)


def _had_policy(episode: Episode, t_s: float | None) -> bool:
    """Return whether a log shows that a program steered the aircraft at a time."""
    if episode.metadata.sim and episode.metadata.sim.flown_by != "outside":
        return True
    modes = [event for event in episode.events if event.kind == "mode"]
    if not modes:
        return episode.commanded is not None
    until_s = math.inf if t_s is None else t_s
    return ([e for e in modes if e.t_s <= until_s] or modes[:1])[-1].text in _POLICY_MODES


def _explains(fault: Fault, general: Diagnosis, judged: bool) -> bool:
    """Return whether a logged fault should replace the general diagnosis.

    A collision comes first, and a task that was done stays done.
    """
    if general.cause == "none":
        return not judged
    in_time = general.t_s is None or (fault.t_s or 0.0) <= general.t_s + _LASTING_S
    return general.cause != "collision" and (in_time or general.cause in ENDED_SHORT)


def _no_position(episode: Episode) -> list[Fault]:
    """Return a fault if the position estimate was invalid for a while.

    A short spell is ignored, because an estimator may still be settling before take-off. So is
    the wait for the first fix, in a log that does not show whether the aircraft was flying then.
    """
    track = episode.best_track
    if track is None:
        return []
    start_s, end_s = episode.scored_span_s
    track = track[(track.t_s >= start_s) & (track.t_s <= end_s)]
    if episode.metadata.log and not episode.metadata.log.has_state and track.valid.any():
        track = track[int(track.valid.argmax()) :]
    took_s = np.diff(track.t_s, append=track.t_s[-1:])
    lost_s = float(took_s[~track.valid].sum())
    if track.valid.all() or (track.valid.any() and lost_s < _LASTING_S):
        return []
    t_s = float(track.t_s[track.valid.argmin()])
    if track.valid.any():
        text = f"The position estimate was invalid for {lost_s:.0f} s, from {t_s:.1f} s."
    else:
        text = f"The position estimate was invalid for all {lost_s:.0f} s, so no path is shown."
    return [Fault("estimator_error", text, t_s, "estimator")]


def _failsafes(episode: Episode) -> list[Fault]:
    return [
        Fault(
            "link_lost" if event.layer == "link" else "safety_stop",
            with_words(f"Failsafe at {event.t_s:.1f} s", event),
            event.t_s,
            event.layer,
        )
        for event in scored_events(episode, "failsafe")
    ]


def _jumps(episode: Episode, rules: ScoringConfig) -> list[Fault]:
    """Return a fault for each jump of the estimate that is larger than the tolerance.

    An estimator makes small jumps on every flight.
    """
    # The way across a silence counts as a jump too, but has no such event.
    resets_s = {event.t_s for event in scored_events(episode, "reset")}
    return [
        Fault(
            "estimator_error",
            f"The position estimate jumped {jump.size_m:.1f} m at {jump.t_s:.1f} s.",
            jump.t_s,
            "estimator",
        )
        for jump in jumps_of(episode)
        if jump.size_m > rules.tolerance_m and any(abs(jump.t_s - t) < 1e-6 for t in resets_s)
    ]


def _not_followed(episode: Episode, rules: ScoringConfig) -> list[Fault]:
    """Return a fault if the vehicle stayed far from its setpoint, and was not catching up.

    Distance alone is not enough, because a log's setpoint may be a distant waypoint.
    """
    asked, track = episode.commanded, replace(episode, true=None).flown
    if asked is None or track is None:
        return []
    asked = asked[(asked.t_s >= track.t_s[0] + _LASTING_S) & (asked.t_s <= track.t_s[-1])]
    gaps_m, earlier_m = (
        np.linalg.norm(asked.positions_m - track.positions_at(asked.t_s - ago_s), axis=1)
        for ago_s in (0.0, _LASTING_S)
    )
    stuck = asked.valid & (gaps_m > rules.tolerance_m) & (gaps_m > earlier_m - _CLOSING_M)
    for first, end in runs_of(stuck):
        if asked.t_s[end - 1] - asked.t_s[first] >= _LASTING_S:
            t_s, worst_m = float(asked.t_s[first]), gaps_m[first:end].max()
            text = f"The vehicle stayed up to {worst_m:.1f} m from its setpoint, from {t_s:.1f} s."
            return [Fault("tracking_error", text, t_s, "vehicle")]
    return []


def _findings(
    episode: Episode, faults: list[Fault], general: Diagnosis | None, chosen: Fault | None
) -> tuple[Finding, ...]:
    """Return each other fault once, leaving out the one that the summary already tells."""
    told = general.summary if general and not chosen else ""
    found = [Finding(f.cause, f.text, None, f.t_s) for f in faults if f.text not in told]
    if general and chosen and general.cause not in ("none", chosen.cause):
        found.append(Finding(general.cause, general.summary, None, general.t_s))
    told_s = {fault.t_s for fault in [*faults, *filter(None, [chosen])]}
    rest = general.findings if general else survived(episode)
    return (*found, *(f for f in rest if f.kind not in SURVIVED or f.t_s not in told_s))


def _uneventful(episode: Episode, general: Diagnosis, checked: bool) -> Diagnosis:
    """Return the diagnosis of a log with no task, in which no fault was found."""
    flown = episode.flown
    assert flown is not None  # There is no general diagnosis without a path.
    length_m, took_s = _length_m(flown), flown.t_s[-1] - flown.t_s[0]
    action = f"Flew {length_m:,.0f} m in" if length_m >= 1 else "Stayed in one place for"
    took = f"{took_s:.2g} s" if took_s < 10 else f"{took_s:.0f} s"
    clock = count(len(flown), "row") if episode.nominal_clock else took
    contact = " and no collision" if checked else _NOT_CHECKED
    log_info, cause = episode.metadata.log, "none"
    if log_info and log_info.has_state and not log_info.unread_state:
        summary = f"{action} {clock}, with no fault logged{contact}."
    else:
        why = log_info and log_info.unread_state
        cause = "unknown" if why else cause
        summary = f"{action} {clock}{', with no collision' if checked else contact}. "
        summary += f"Whether the autopilot reported a fault is unknown: {why or _BARE_TRACK}."
    ends = (fault.text for fault in incident_faults(episode) if fault.cause == _IN_AIR)
    cut = [] if episode.finished else [_INCOMPLETE]
    return replace(general, cause=cause, summary=" ".join([summary, *ends, *cut]))


def _length_m(flown: Trajectory) -> float:
    length_m, points_m = 0.0, flown.positions_m.tolist()
    last_m = points_m[0]
    for point_m, jumped in zip(points_m, flown.resets.tolist(), strict=True):
        stride_m = math.dist(point_m, last_m)
        if jumped or stride_m >= _STRIDE_M:
            length_m, last_m = length_m + stride_m * (not jumped), point_m
    return length_m
