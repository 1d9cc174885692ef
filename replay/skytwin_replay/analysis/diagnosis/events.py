"""What a flight survived, and the stretches of time in which that accounts for an error."""

import re
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from skytwin_core.utils.arrays import Bools, Floats
from skytwin_replay.analysis.diagnosis.fault import when, with_words
from skytwin_replay.analysis.verdict import Finding
from skytwin_replay.episode.episode import Episode, Event

_SURVIVED = {
    "link_gap": "The link dropped out",
    "stale_telemetry": "Telemetry went stale",
    "policy_late": "The policy was late, and the vehicle held",
    "limited": "A safety limit changed a target",
    "reset": "The estimate jumped",
    "failsafe": "The autopilot went into a failsafe",
    "frames_dropped": "Frames were dropped",
}
"""`fault_injected` is not here: it says what was asked for, not what happened."""
SURVIVED = tuple(_SURVIVED)

_OUTAGES = ("link_gap", "stale_telemetry")
_DURATION = re.compile(r"(\d+(?:\.\d+)?) ?(ms|s)\b")
_USUAL_OUTAGE_S = 1.0


@dataclass(frozen=True)
class FaultInterval:
    """A stretch of time in which the link or the estimate was at fault."""

    start_s: float
    end_s: float


def scored_events(episode: Episode, *kinds: str) -> list[Event]:
    """Return the events of some kinds that lie within the scored part of a flight.

    Take-off and landing have their own resets and contacts, which say nothing of the task.
    """
    start_s, end_s = episode.scored_span_s
    return [e for e in episode.events if e.kind in kinds and start_s <= e.t_s <= end_s + 1e-6]


def survived(episode: Episode) -> tuple[Finding, ...]:
    """Return a finding for each kind of trouble that the flight survived, at its first time."""
    if not episode.events:
        return ()
    by_kind = defaultdict(list)
    for event in scored_events(episode, *SURVIVED):
        by_kind[event.kind].append(event)
    return tuple(_finding(episode, events) for events in by_kind.values())


def outages(episode: Episode) -> list[FaultInterval]:
    """Return the intervals in which the link was down or the telemetry was stale.

    An event may be logged as an outage begins or when it ends, so its length is counted to both
    sides.
    """
    found = []
    for event in episode.events:
        if event.kind in _OUTAGES:
            said = _DURATION.search(event.text)
            length_s = (
                float(said[1]) / (1000 if said[2] == "ms" else 1) if said else _USUAL_OUTAGE_S
            )
            found.append(FaultInterval(event.t_s - length_s, event.t_s + length_s))
    return found


def during(intervals: list[FaultInterval], t_s: Floats, after_s: float = 0.0) -> Bools:
    """Return which of some increasing times fall in an interval, or up to `after_s` after one."""
    inside = np.zeros(len(t_s), dtype=bool)
    for interval in intervals:
        first = t_s.searchsorted(interval.start_s)
        last = t_s.searchsorted(interval.end_s + after_s, "right")
        inside[first:last] = True
    return inside


def _finding(episode: Episode, events: list[Event]) -> Finding:
    first = events[0]
    often = f" {len(events):,} times, first" if len(events) > 1 else ""
    text = with_words(f"{_SURVIVED[first.kind]}{often} at {when(episode, first.t_s)}", first)
    return Finding(first.kind, text, episode.step_at(first.t_s), first.t_s)
