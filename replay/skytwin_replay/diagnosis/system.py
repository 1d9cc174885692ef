"""Faults of the system around the policy: how the flight was ended, and its three tracks."""

import math
from dataclasses import dataclass

import numpy as np

from skytwin_replay.alignment import poses
from skytwin_replay.diagnosis.fault import Fault, when
from skytwin_replay.episode import Episode, Layer
from skytwin_replay.polyline import interpolate
from skytwin_replay.rules import Rules
from skytwin_replay.track import Track
from skytwin_replay.verdict import Cause
from skytwin_scene.arrays import Floats
from skytwin_scene.frames import wrap

LAG_S = 2.0
"""A vehicle that is where it was asked to be this recently is lagging, not failing."""

_ENDINGS: dict[Cause, tuple[Layer | None, str]] = {
    "policy_error": ("policy", "The policy failed"),
    "policy_stall": ("policy", "The policy stalled"),
    "link_lost": ("link", "The link was lost"),
    "takeover": (None, "The flight was taken over"),
    "safety_stop": ("policy", "A safety limit ended the flight"),
}
_CHECK_EVERY_S = 0.1
_LAGS = 24


@dataclass(frozen=True, eq=False)
class Disagreement:
    """Between two tracks that should agree."""

    cause: Cause
    layer: Layer
    t_s: Floats
    gaps_m: Floats
    gaps_rad: Floats

    def worst_m(self, start_s: float, end_s: float) -> float:
        first, last = np.searchsorted(self.t_s, [start_s, end_s])
        return float(self.gaps_m[min(first, len(self.t_s) - 1) : last + 1].max())


def ended_by(episode: Episode) -> Fault | None:
    """An ending that the policy did not choose."""
    cause = next((cause for cause in _ENDINGS if cause == episode.ending), None)
    if cause is None:
        return None
    layer, text = _ENDINGS[cause]
    event = next((event for event in episode.events if event.kind == cause), None)
    t_s = event.t_s if event else end_s(episode)
    if event and event.layer and cause != "takeover":
        layer = event.layer
    text += "" if t_s is None else f" at {when(episode, t_s)}"
    detail = " ".join(event.text.split()).rstrip(".") if event else ""
    return Fault(cause, f"{text}: {detail}." if detail else f"{text}.", t_s, layer)


def invalid_commands(episode: Episode) -> Fault | None:
    """A policy asked for NaN. A flight log has no steps, and its gaps are not a policy's."""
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
    if episode.flown is not None:
        return float(episode.flown.t_s[-1])
    has_steps = episode.step_t_s is not None and len(episode.step_t_s) > 0
    return float(episode.step_t_s[-1]) if episode.step_t_s is not None and has_steps else None


def disagreements(episode: Episode) -> list[Disagreement]:
    """Commanded against estimated, and estimated against true, wherever both are known."""
    if episode.flown is None:
        return []
    believed = episode.true if episode.estimated is None else episode.estimated
    pairs: list[tuple[Cause, Layer, Track | None, Track | None, float]] = [
        ("estimator_error", "estimator", episode.true, episode.estimated, 0.0),
        ("tracking_error", "vehicle", believed, episode.commanded, LAG_S),
    ]
    found = []
    for cause, layer, track, wanted, lag_s in pairs:
        if track is None or wanted is None or track is wanted or not wanted.valid.any():
            continue
        wanted, (start_s, stop_s) = wanted[wanted.valid], episode.flown.t_s[[0, -1]]
        start_s, stop_s = max(start_s, wanted.t_s[0]), min(stop_s, wanted.t_s[-1] + 2 * lag_s)
        track = track[track.valid & (track.t_s >= start_s) & (track.t_s <= stop_s)]
        if len(track):
            track = track[np.diff(track.t_s // _CHECK_EVERY_S, append=np.inf) > 0]
            found.append(Disagreement(cause, layer, track.t_s, *_gaps(track, wanted, lag_s)))
    return found


def _gaps(track: Track, wanted: Track, lag_s: float) -> tuple[Floats, Floats]:
    """From each pose to the nearest that was wanted lately, or is wanted next."""
    at_s = track.t_s[:, None]
    if lag_s > 0:
        due = np.searchsorted(wanted.t_s, track.t_s)
        earliest_s = np.minimum(track.t_s - lag_s, wanted.t_s.take(due - 2, mode="clip"))
        at_s = np.linspace(earliest_s, wanted.t_s.take(due, mode="clip"), _LAGS, axis=1)
    asked = interpolate(at_s, wanted.t_s, poses(wanted.positions_m, wanted.yaw_rad))
    gaps_m = np.linalg.norm(asked[..., :3] - track.positions_m[:, None], axis=2)
    return gaps_m.min(axis=1), np.abs(wrap(asked[..., 3] - track.yaw_rad[:, None])).min(axis=1)


def position_fault(episode: Episode, found: Disagreement, rules: Rules, at_s: float) -> Fault:
    """The disagreement that stood at a time, from when it began."""
    t_s = _began_s(found.t_s, found.gaps_m, rules.tolerance_m / 4, at_s)
    worst = f"up to {found.worst_m(t_s, math.inf):.1f} m"
    if found.layer == "vehicle":
        text = f"The vehicle was {worst} from where the policy asked it to be"
    else:
        text = f"The position estimate was {worst} from the truth"
    return Fault(found.cause, f"{text}, from {when(episode, t_s)}.", t_s, found.layer)


def yaw_fault(episode: Episode, found: Disagreement, rules: Rules, after_s: float) -> Fault | None:
    """A disagreement in yaw that lasts for longer than a lag, after a time."""
    limit_rad = math.radians(rules.tolerance_deg)
    off = (found.gaps_rad > 0.75 * limit_rad) & (found.t_s >= after_s)
    if np.diff(found.t_s, prepend=found.t_s[0])[off].sum() <= LAG_S:
        return None
    t_s = _began_s(found.t_s, found.gaps_rad, limit_rad / 4, float(found.t_s[off.argmax()]))
    worst = f"up to {math.degrees(found.gaps_rad.max()):.0f}°"
    if found.layer == "vehicle":
        text = f"The vehicle faced {worst} from where the policy asked it to"
    else:
        text = f"The heading estimate was {worst} from the truth"
    return Fault(found.cause, f"{text}, from {when(episode, t_s)}.", t_s, found.layer)


def _began_s(t_s: Floats, gaps: Floats, calm: float, at_s: float) -> float:
    row = min(int(np.searchsorted(t_s, at_s)), len(t_s) - 1)
    before = np.flatnonzero(gaps[: row + 1] <= calm)
    return float(t_s[min(before[-1] + 1, row) if len(before) else 0])
