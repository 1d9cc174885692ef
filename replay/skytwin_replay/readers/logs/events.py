"""A log's changes of state as events, each at the time when it really happened."""

import re
from collections.abc import Callable, Sequence
from typing import TypeVar

from skytwin_replay.episode.episode import Event
from skytwin_replay.readers.logs.log import Changes, Log, value_at

_T = TypeVar("_T")

SIMULATION_STOPPED = "SkyTwin stopped the simulation"
"""What SkyTwin has a simulated autopilot write last in its log. ArduPilot adds its sender."""

LATE_S = 1.5
"""A heartbeat shows a change up to a second after the message that announces it."""

_ARMED = re.compile(r"(?<!dis)armed by|^arming motors|^throttle armed", re.IGNORECASE)
_DISARMED = re.compile(r"disarmed by|^disarming motors|^throttle disarmed", re.IGNORECASE)
_FAILSAFE = re.compile(r"failsafe (activated|enabled|on)\b|failsafe$", re.IGNORECASE)
_TROUBLE = re.compile(
    r"batter|\b(rc|radio|gcs|gps|ekf)\b|fence|offboard|wind|fail(ure|ed)|lost|crash|^ERR ",
    re.IGNORECASE,
)
_MODULE = re.compile(r"^\[\w+\] ")
_STREAM_STOPPED_S = 0.45
"""Just under the shortest timeout that PX4 has had by default."""


def events_of(log: Log) -> list[Event]:
    """Return a log's modes, armings, failsafes and messages as events, in order of time."""
    status_texts = [event for event in log.events if event.kind == "message"]
    armed = arming(log)
    failsafes = [
        t_s for t_s in _failsafes_t_s(log, status_texts) if value_at(armed, t_s) is not False
    ]
    announced = failsafes + [t_s for t_s, on in armed[1:] if on]
    modes = _backdated(log, log.modes, lambda _: announced)
    events = [
        *(Event(t_s, "mode", name) for t_s, name in modes),
        *(Event(t_s, "armed" if on else "disarmed") for t_s, on in armed[1:]),
        *(_failsafe(log, t_s, status_texts) for t_s in failsafes),
        *log.events,
    ]
    return sorted(events, key=lambda event: event.t_s)


def arming(log: Log) -> Changes[bool]:
    """Return when the aircraft was armed and disarmed, by its messages where those are earlier."""
    status_texts = [event for event in log.events if event.kind == "message"]
    times_s = {on: _times_s(status_texts, _ARMED if on else _DISARMED) for on in (True, False)}
    return _backdated(log, log.armed, times_s.__getitem__)


def quoted(text: str) -> str:
    """Return an autopilot's message in quotation marks, without the name of its module."""
    return f"“{_MODULE.sub('', text)}”"


def was_stopped(log: Log) -> bool:
    """Return whether the log ends where its simulation did, and so is whole even in the air."""
    return any(event.text.endswith(SIMULATION_STOPPED) for event in log.events)


def _backdated(
    log: Log, changed: Changes[_T], announced_s: Callable[[_T], Sequence[float]]
) -> Changes[_T]:
    """Move each change that a heartbeat showed back to the message that announced it."""
    if not log.by_heartbeat:
        return changed
    dated = list(changed[:1])
    for t_s, value in changed[1:]:
        since = [other for other in announced_s(value) if other > dated[-1][0]]
        dated.append((_earliest(t_s, since), value))
    return dated


def _failsafes_t_s(log: Log, status_texts: Sequence[Event]) -> list[float]:
    """Return the time of each failsafe once. A log shows one in up to three ways."""
    flagged = [_earliest(t_s, _times_s(status_texts, _TROUBLE)) for t_s, on in log.failsafe if on]
    announced = [*log.failsafes_t_s, *_times_s(status_texts, _FAILSAFE)]
    flagged = [t_s for t_s in flagged if all(abs(t_s - other) > LATE_S for other in announced)]
    merged: list[float] = []
    for t_s in sorted(flagged + announced):
        if not merged or t_s > merged[-1] + LATE_S:
            merged.append(t_s)
    return merged


def _failsafe(log: Log, t_s: float, status_texts: Sequence[Event]) -> Event:
    """Return a failsafe's event, with its reason and the aircraft's response if they are logged."""
    before, after = value_at(log.modes, t_s - 0.1), value_at(log.modes, t_s + LATE_S)
    answer = [] if after == before else [f"switched to {after}"]
    sent_s = log.setpoints_t_s[log.setpoints_t_s <= t_s]
    if before == "Offboard" and len(sent_s) and t_s - sent_s[-1] > _STREAM_STOPPED_S:
        reason = f"no setpoint for {t_s - sent_s[-1]:.1f} s"
        return Event(t_s, "failsafe", "; ".join([reason, *answer]), "link")
    near = (
        e.text
        for e in status_texts
        if t_s - LATE_S <= e.t_s <= t_s + 0.1 and _TROUBLE.search(e.text)
    )
    reasons = [quoted(text) for text in near]
    return Event(t_s, "failsafe", "; ".join(reasons[-1:] + answer))


def _times_s(status_texts: Sequence[Event], pattern: re.Pattern[str]) -> list[float]:
    return [event.t_s for event in status_texts if pattern.search(event.text)]


def _earliest(t_s: float, announced_s: Sequence[float]) -> float:
    return min((other for other in announced_s if t_s - LATE_S <= other <= t_s), default=t_s)
