"""Faults of the system around the policy that ended a flight, or spoilt its commands."""

import numpy as np

from skytwin_replay.analysis.causes import CAUSES
from skytwin_replay.analysis.diagnosis.fault import Fault, when, with_words
from skytwin_replay.episode.episode import Episode

_ENDINGS = {
    "policy_error": "The policy failed",
    "policy_stall": "The policy stalled",
    "server_error": "The policy's server failed",
    "link_lost": "The link was lost",
    "takeover": "The flight was taken over",
    "safety_stop": "A safety limit ended the flight",
    "interrupted": "Was cut short",
}


def ended_by(episode: Episode) -> Fault | None:
    """Return the fault that ended a flight, if the policy did not choose to end it."""
    cause = next((cause for cause in _ENDINGS if cause == episode.ending), None)
    if cause is None:
        return None
    layer, text = CAUSES[cause].layer, _ENDINGS[cause]
    event = next((event for event in episode.events if event.kind == cause), None)
    if cause == "interrupted" and event is None:
        return None  # Only its record is cut short, which says nothing of the flight.
    t_s = event.t_s if event else end_s(episode)
    if event and event.layer and cause != "takeover":
        layer = event.layer
    text += "" if t_s is None else f" at {when(episode, t_s)}"
    return Fault(cause, with_words(text, event), t_s, layer)


def invalid_commands(episode: Episode) -> Fault | None:
    """Return a fault if the policy asked for a pose that is NaN or absurd.

    A flight log has no steps, and the gaps in its setpoints are not a policy's.
    """
    commanded = episode.commanded
    if commanded is None or episode.step_t_s is None or commanded.valid.all():
        return None
    t_s = float(commanded.t_s[np.argmin(commanded.valid)])
    text = (
        f"The policy gave a pose that is NaN or absurd at {when(episode, t_s)}; "
        f"{np.sum(~commanded.valid)} of its {len(commanded)} poses are."
    )
    return Fault("policy_error", text, t_s)


def end_s(episode: Episode) -> float | None:
    """Return the time at which an episode ends, if it has any pose or step."""
    if episode.flown is not None:
        return float(episode.flown.t_s[-1])
    has_steps = episode.step_t_s is not None and len(episode.step_t_s) > 0
    return float(episode.step_t_s[-1]) if episode.step_t_s is not None and has_steps else None
