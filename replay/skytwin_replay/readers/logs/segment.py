"""Splits a log into episodes: one for each time that the aircraft was armed."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from skytwin_core.utils.validation import plain
from skytwin_replay.episode.episode import Episode, Event
from skytwin_replay.episode.metadata import LogInfo, Origin
from skytwin_replay.episode.task import Task
from skytwin_replay.episode.trajectory import Trajectory
from skytwin_replay.readers.logs import tracks
from skytwin_replay.readers.logs.events import arming, events_of, was_stopped
from skytwin_replay.readers.logs.incidents import (
    Heights,
    comes_down_disarmed,
    end_in_air,
    incidents_in,
)
from skytwin_replay.readers.logs.log import CUT_OFF, Log, value_at
from skytwin_replay.readers.logs.origins import origin_of

_BEFORE_S, _AFTER_S = 30.0, 5.0
"""What is kept around an arming cycle: enough for the refusals before it."""
_EPOCH_S = 1e8
"""A clock past this counts from 1970, not from boot."""
_OTHER_DATUM_M = 2.0
"""Heights that are this far apart from the start are measured from different levels."""

_NEVER_ARMED = "The aircraft is never armed in this log."
_STILL_ARMED = "Incomplete: the log ends while the aircraft is armed."
_NO_HEADING = "The log has no heading, so the drone is drawn facing the way it goes."


@dataclass(frozen=True, eq=False)
class LogSegment:
    """One flight in a log: the time that it was armed, and the time kept around that."""

    log: Log
    armed_s: tuple[float, float]
    kept_s: tuple[float, float] = (-math.inf, math.inf)


def flights_in(logs: Sequence[Log]) -> dict[str, LogSegment]:
    """Return the flights in a file's logs, by the suffix that each adds to the file's name.

    The suffix is empty if there is only one flight.
    """
    logs = [log for log in logs if log.estimated or log.true]
    armed = [log for log in logs if not log.armed or any(on for _, on in log.armed)]
    by_label: dict[str, list[LogSegment]] = {}
    for log in armed or logs:
        by_label.setdefault(log.label, []).extend(_cycles(log) or [LogSegment(log, log.span_s)])
    by_suffix = {}
    for label, own in by_label.items():
        aircraft = f"-{label}" if len(by_label) > 1 else ""
        for number, flight in enumerate(own, start=1):
            by_suffix[f"{aircraft}-flight-{number}" if len(own) > 1 else aircraft] = flight
    return by_suffix


def _cycles(log: Log) -> list[LogSegment]:
    armed = arming(log)
    bounds_s = [-math.inf, *(t_s for t_s, _ in armed[1:]), math.inf]
    flights = []
    for n in (n for n, (_, on) in enumerate(armed) if on):
        start_s, end_s = bounds_s[n : n + 2]
        last_disarmed_s = bounds_s[max(n - 1, 0)]
        next_armed_s = bounds_s[min(n + 2, len(armed))]
        kept_s = max(start_s - _BEFORE_S, last_disarmed_s), min(end_s + _AFTER_S, next_armed_s)
        flights.append(LogSegment(log, (start_s, end_s), kept_s))
    return [f for f in flights if _during(log.estimated or log.true, *f.armed_s)]


def episode_of(path: Path, flight: LogSegment) -> Episode:
    log = flight.log
    estimated = _during(log.estimated, *flight.kept_s)
    origin = origin_of(log.fixes, *flight.armed_s) if estimated else log.true_origin
    true = _beside(_during(log.true, *flight.kept_s), log.true_origin, estimated, origin)
    events = _kept(events_of(log), flight)
    if estimated:
        estimated, gaps = tracks.with_gaps(estimated)
        events += gaps
    true = tracks.with_gaps(true)[0] if true else None
    best = true or estimated
    assert best is not None  # A flight has a track, or `flights_in` leaves it out.
    missing = _what_is_missing(flight)
    changed = {name: to for t_s, name, to in log.parameter_changes if t_s <= flight.armed_s[0]}
    episode = Episode(
        path=path,
        task=Task(key=hashlib.sha256(best.positions_m.tobytes()).hexdigest()[:16]),
        true=true,
        estimated=estimated,
        commanded=_with_headings(_during(log.commanded, *flight.kept_s), estimated or best),
        throttle=log.throttle,
        logged_setpoints=log.setpoints,
        logged_parameters={**log.parameters, **changed},
        scored_span_s=flight.armed_s,
        nominal_clock=log.nominal_clock,
        mounts=log.mounts,
        frames=tuple(f for f in log.frames if flight.kept_s[0] <= f.t_s <= flight.kept_s[1]),
        ending="interrupted" if missing else None,
        finished=not missing,
        notes=(*filter(None, [missing]), *log.notes, *_notes(log)),
    )
    start_s = _clock_start_s(log)
    ground_z_m = _ground_z_m(flight, episode.flown)
    heights = Heights(best.valid_part(), log.airborne, ground_z_m)
    events += _incidents(flight, heights, events)
    if comes_down_disarmed(heights, events, flight.armed_s[1]):
        episode = replace(episode, scored_span_s=(flight.armed_s[0], flight.kept_s[1]))
    episode = replace(episode, events=tuple(sorted(events, key=lambda event: event.t_s)))
    log_info = LogInfo(
        log.source,
        origin,
        ground_z_m,
        log.has_heading,
        log.in_scene_frame,
        start_s,
        is_coarse=log.is_coarse,
        never_armed=_is_never_armed(log),
        has_state=bool(log.failsafe or (log.armed and any(e.kind == "message" for e in events))),
        unread_state=log.unread_state,
    )
    return (_earlier(episode, start_s) if start_s else episode).with_settings(log=plain(log_info))


def _incidents(flight: LogSegment, heights: Heights, events: list[Event]) -> list[Event]:
    log = flight.log
    if log.nominal_clock or _is_never_armed(log):
        return []
    found = incidents_in(heights, events, log.reports, flight.armed_s)
    if flight.armed_s[1] == math.inf and not was_stopped(log):
        found += filter(None, [end_in_air(heights, is_armed=bool(log.armed))])
    return found


def _is_never_armed(log: Log) -> bool:
    return bool(log.armed) and not any(on for _, on in log.armed)


def _during(track: Trajectory | None, start_s: float, end_s: float) -> Trajectory | None:
    return track[(track.t_s >= start_s) & (track.t_s <= end_s)] or None if track else None


def _kept(events: list[Event], flight: LogSegment) -> list[Event]:
    """Return a flight's events, starting with the mode that was in force."""
    start_s, end_s = flight.kept_s
    modes = [event for event in events if event.kind == "mode" and event.t_s <= start_s]
    kept = [event for event in events if start_s < event.t_s < end_s]
    return [replace(event, t_s=start_s) for event in modes[-1:]] + kept


def _beside(
    true: Trajectory | None,
    true_origin: Origin | None,
    estimated: Trajectory | None,
    origin: Origin | None,
) -> Trajectory | None:
    """Return the true trajectory in the estimate's frame.

    They are aligned by their origins on the Earth, or else by where both begin. A simulator's
    heights may count from its own ground, whatever its origin says.
    """
    if true is None or estimated is None or true_origin is None or not true.valid.any():
        return true
    row = int(estimated.valid.argmax())
    offset_m = estimated.positions_m[row] - true[true.valid].positions_at(estimated.t_s[row])
    if origin and origin.height_m is not None:
        on_earth_m = origin.frame.position_enu_m(np.array(true_origin.frame.origin))
        axes = 2 if abs(on_earth_m[2] - offset_m[2]) > _OTHER_DATUM_M else 3
        offset_m[:axes] = on_earth_m[:axes]
    return replace(true, positions_m=true.positions_m + np.nan_to_num(offset_m))


def _with_headings(commanded: Trajectory | None, flown: Trajectory) -> Trajectory | None:
    """Return the setpoints, with the aircraft's own heading in those that ask for none."""
    if commanded is None or not commanded.valid.any():
        return None
    held = Trajectory.level(flown.t_s, flown.positions_m, np.nan_to_num(flown.yaw_rad)).wxyz
    held = held[tracks.latest(commanded.t_s, flown.t_s)]
    return replace(commanded, wxyz=np.where(np.isfinite(commanded.wxyz), commanded.wxyz, held))


def _ground_z_m(flight: LogSegment, flown: Trajectory | None) -> float | None:
    """Return the height of the take-off point, or None if the valid estimate begins in the air."""
    log, armed_s = flight.log, flight.armed_s[0]
    if flown is None or log.ground_z_m is not None:
        return log.ground_z_m
    if log.airborne:
        on_ground = not value_at(log.airborne, float(flown.t_s[0]))
    else:
        on_ground = flown.t_s[0] - armed_s < 1.0
    return float(flown.positions_m[0, 2]) if on_ground else None


def _what_is_missing(flight: LogSegment) -> str | None:
    """Return a note if a flight's log is incomplete.

    A cut affects only the last flight, but damage may be anywhere.
    """
    log = flight.log
    is_last = not any(on and t_s > flight.armed_s[1] for t_s, on in log.armed)
    if was_stopped(log) and log.damage in (None, CUT_OFF):
        return None
    if log.damage and (is_last or log.damage != CUT_OFF):
        return log.damage
    return _STILL_ARMED if is_last and log.armed and log.armed[-1][1] else None


def _notes(log: Log) -> tuple[str, ...]:
    notes = {_NEVER_ARMED: _is_never_armed(log), _NO_HEADING: not log.has_heading}
    return tuple(note for note, holds in notes.items() if holds)


def _clock_start_s(log: Log) -> float:
    """Return the time to subtract, so that no time is negative or counts from 1970."""
    firsts_s = [float(t.t_s[0]) for t in (log.estimated, log.true, log.commanded) if t]
    firsts_s += [t_s for t_s, _ in log.modes[:1]] + [event.t_s for event in log.events]
    if firsts_s[0] < _EPOCH_S:
        return min(*firsts_s, 0.0)
    return min(t_s for t_s in firsts_s if t_s >= _EPOCH_S)


def _earlier(episode: Episode, by_s: float) -> Episode:
    def moved(track: Trajectory | None) -> Trajectory | None:
        track = _during(track, by_s, math.inf)
        return replace(track, t_s=track.t_s - by_s) if track else None

    start_s, end_s = episode.scored_span_s
    throttle, setpoints = episode.throttle, episode.logged_setpoints
    return replace(
        episode,
        true=moved(episode.true),
        estimated=moved(episode.estimated),
        commanded=moved(episode.commanded),
        throttle=throttle and replace(throttle, t_s=throttle.t_s - by_s),
        logged_setpoints=setpoints and replace(setpoints, t_s=setpoints.t_s - by_s),
        scored_span_s=(start_s - by_s, end_s - by_s),
        events=tuple(replace(e, t_s=max(e.t_s - by_s, 0.0)) for e in episode.events),
        frames=tuple(replace(f, t_s=f.t_s - by_s) for f in episode.frames if f.t_s >= by_s),
    )
