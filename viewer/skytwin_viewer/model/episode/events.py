"""What happened in a flight and when: its events, and what the analysis found."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from skytwin_replay.analysis.logs.incidents import INCIDENTS
from skytwin_replay.episode.episode import Episode, Event, Layer
from skytwin_replay.runs.run import AnalysedEpisode
from skytwin_viewer.model.episode.trajectories import invalid_spans_s

Topic = Literal["fault", "contact", "safety", "estimate", "other", "mode", "message"]

SIGNS: dict[Topic, str] = {
    "contact": "✸",
    "fault": "▲",
    "safety": "◆",
    "estimate": "×",
    "other": "•",
    "mode": "▸",
    "message": "○",
}
"""The most important first."""

_TOPICS: dict[str, Topic] = {
    "contact": "contact",
    "mode": "mode",
    "armed": "mode",
    "disarmed": "mode",
    "message": "message",
    "output": "message",
    "reset": "estimate",
    "safety_stop": "safety",
    "takeover": "safety",
    "failsafe": "safety",
    **dict.fromkeys(INCIDENTS, "safety"),
    "link_lost": "safety",
    "link_gap": "safety",
    "stale_telemetry": "safety",
    "policy_late": "safety",
    "policy_stall": "safety",
    "server_error": "safety",
    "limited": "safety",
    "refused": "safety",
    "fault_injected": "safety",
}
_SAME_RESET_S = 0.5


@dataclass(frozen=True)
class TimelineEvent:
    t_s: float
    kind: str
    """`fault`, `contact` or `event`."""
    text: str
    topic: Topic = "other"
    name: str = ""
    """The kind of event in words, where the text is about more than that."""
    layer: Layer | None = None


def timeline_events(analysed: AnalysedEpisode) -> list[TimelineEvent]:
    """Return an episode's own events and what the analysis found, in order of time."""
    episode = analysed.episode
    diagnosis = analysed.analysis.diagnosis
    sweep = analysed.analysis.sweep
    contact = sweep.contact if sweep else None
    found = [TimelineEvent(contact.t_s, "contact", "Contact", "contact")] if contact else []
    if diagnosis:
        if diagnosis.t_s is not None:
            found.append(TimelineEvent(diagnosis.t_s, "fault", "The cause began", "fault"))
        # A finding at the time of an event only retells it.
        told_s = {event.t_s for event in episode.events}
        findings = [finding for finding in diagnosis.findings if finding.t_s not in told_s]
        found += [TimelineEvent(f.t_s, "event", f.text) for f in findings if f.t_s]
    parent, times_s = episode.metadata.parent, episode.step_t_s
    if parent and times_s is not None and parent.step < len(times_s):
        found.append(TimelineEvent(float(times_s[parent.step]), "event", "The branch begins"))
    found += [_of_event(e) for e in episode.events if e.kind != "contact" or contact is None]
    return sorted(found + _of_the_estimate(episode), key=lambda event: event.t_s)


def _of_event(event: Event) -> TimelineEvent:
    name, topic = event.kind.replace("_", " "), _TOPICS.get(event.kind, "other")
    kind = "contact" if topic == "contact" else "event"
    needs_name = event.text and event.kind not in ("message", "stop", "budget")
    text = event.text or name.capitalize()
    return TimelineEvent(event.t_s, kind, text, topic, name if needs_name else "", event.layer)


def _of_the_estimate(episode: Episode) -> list[TimelineEvent]:
    """Return events for the holes and jumps that only the track records."""
    found = [
        TimelineEvent(
            start_s, "event", f"No valid position for {end_s - start_s:.1f} s", "estimate"
        )
        for start_s, end_s in invalid_spans_s(episode)
    ]
    if (track := episode.estimated) is not None:
        told_s = np.array([event.t_s for event in episode.events if event.kind == "reset"])
        for t_s in track.t_s[track.resets & track.valid]:
            if not (np.abs(told_s - t_s) < _SAME_RESET_S).any():
                found.append(
                    TimelineEvent(t_s, "event", "The estimate jumped", "estimate", "reset")
                )
    return found
