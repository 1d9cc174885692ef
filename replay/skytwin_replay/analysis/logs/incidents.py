"""The incidents in a flight log as faults: stopped motors, crashes, and an end in the air."""

from skytwin_replay.analysis.causes import CAUSES
from skytwin_replay.analysis.diagnosis.events import scored_events
from skytwin_replay.analysis.diagnosis.fault import Fault, with_words
from skytwin_replay.episode.episode import Episode, Event

INCIDENTS = {
    "kill_switch": ("motors_stopped", "The kill switch stopped the motors in the air"),
    "termination": ("motors_stopped", "The flight was terminated in the air"),
    "motors_off": ("motors_stopped", "A kill switch or a flight termination stopped the motors"),
    "disarmed_in_air": ("motors_stopped", "The aircraft was disarmed in the air"),
    "crash": ("crash", "The autopilot reported a crash"),
    "free_fall": ("crash", "The aircraft went into a free fall"),
    "dive": ("dive", "The aircraft went into a free fall, which it flew on from,"),
    "vehicle_failure": ("vehicle_failure", "The autopilot reported a failure of the vehicle"),
    "ends_in_air": ("ended_in_air", "The log ends in the air"),
}
"""For each kind of event, the cause or finding that it gives, and how its sentence begins."""


def incident_faults(episode: Episode) -> list[Fault]:
    return [_fault(event) for event in scored_events(episode, *INCIDENTS)]


def gravest(episode: Episode, before_s: float | None) -> Fault | None:
    """Return the incident that brought the aircraft down, unless a collision came before it.

    What the autopilot said explains more than the fall itself does.
    """
    kinds = [kind for kind, (cause, _) in INCIDENTS.items() if cause in ("motors_stopped", "crash")]
    events = [e for e in scored_events(episode, *kinds) if before_s is None or e.t_s <= before_s]
    first = min(events, key=lambda event: (event.kind == "free_fall", event.t_s), default=None)
    return _fault(first) if first else None


def _fault(event: Event) -> Fault:
    cause, text = INCIDENTS[event.kind]
    layer = CAUSES[cause].layer if cause in CAUSES else None
    return Fault(cause, with_words(f"{text} at {event.t_s:.1f} s", event), event.t_s, layer)
