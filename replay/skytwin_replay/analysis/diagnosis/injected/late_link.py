"""Whether a policy went too far only because its link was late.

Such a policy sees an old position and its answer arrives late, so its own commands overshoot.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from skytwin_core.geometry.polyline import distances_m, norms_m, runs_of
from skytwin_replay.analysis.diagnosis.events import outages
from skytwin_replay.analysis.diagnosis.tracking_errors import LAG_S
from skytwin_replay.episode.episode import Episode
from skytwin_replay.episode.scoring_config import ScoringConfig
from skytwin_replay.episode.trajectory import Trajectory
from skytwin_scene.mesh.swept_sphere import Contact

_LEAST_M = 0.2
"""A link that cost less than this explains nothing."""
_IN_DOUBT_M = 1.0
"""A link that cost less than this is no reason to doubt that a policy would have hit."""
_STILL_M = 0.05


@dataclass(frozen=True)
class Lateness:
    """What a late link cost, where that is enough to account for a failure."""

    flown_m: float
    """How far the vehicle flew in one round trip."""
    verdict: Literal["link", "either"]


def lateness(episode: Episode, contact: Contact | None, rules: ScoringConfig) -> Lateness | None:
    """Return what the link's lateness accounts for, or None if the policy erred by more."""
    if episode.commanded is None or episode.flown is None or not episode.commanded.valid.any():
        return None
    asked = episode.commanded[episode.commanded.valid]
    if contact:
        return _into_the_mesh(episode, asked, contact)
    return _off_the_route(episode, asked, rules.tolerance_m)


def _into_the_mesh(episode: Episode, asked: Trajectory, contact: Contact) -> Lateness | None:
    """Compare how far beyond the surface the policy aimed with what one round trip covers."""
    recent = asked[asked.t_s >= min(contact.t_s - 2 * LAG_S, asked.t_s[-1])]
    beyond_m = (contact.centre_m - recent.positions_m) @ np.array(contact.normal)
    flown_m = _round_trip_m(episode, contact.t_s)
    if flown_m < max(_LEAST_M, beyond_m.max()):
        return None
    stopped_s = recent.t_s[np.argmax(beyond_m >= beyond_m.max() - _STILL_M)]
    if stopped_s < contact.t_s - 1e-3:
        return Lateness(flown_m, "link")
    # A policy that was still pressing on may never have meant to stop.
    return Lateness(flown_m, "either") if flown_m >= _IN_DOUBT_M else None


def _off_the_route(episode: Episode, asked: Trajectory, tolerance_m: float) -> Lateness | None:
    """See whether the commands were still on the route one round trip before their worst."""
    if episode.task.route is None or episode.task.is_search:
        return None
    off_m = distances_m(asked.positions_m, episode.task.route.positions_m)
    if off_m.max() <= tolerance_m:
        return None
    worst_s = float(asked.t_s[np.argmax(off_m >= off_m.max() - _STILL_M)])
    flown_m = _round_trip_m(episode, worst_s)
    if flown_m < _LEAST_M:
        return None
    before_m = np.interp(worst_s - _round_trip_s(episode, worst_s), asked.t_s, off_m)
    if before_m <= tolerance_m and off_m.max() - tolerance_m <= flown_m:
        return Lateness(flown_m, "link")
    swings = len(runs_of(off_m > tolerance_m)) > 1
    return Lateness(flown_m, "either") if swings and flown_m > off_m.max() / 2 else None


def _round_trip_s(episode: Episode, at_s: float) -> float:
    """Return the injected delay both ways, plus the longest outage about a time."""
    near = (each for each in outages(episode) if each.start_s - LAG_S <= at_s <= each.end_s + LAG_S)
    delay_s = episode.metadata.link_delay_s
    # A delay reads as an outage too, which must not count twice.
    return max(2 * delay_s, *((each.end_s - each.start_s) / 2 + delay_s for each in near), 0.0)


def _round_trip_m(episode: Episode, at_s: float) -> float:
    """Return the furthest that the vehicle flew in one round trip, shortly before a time."""
    assert episode.flown is not None
    ends_s = np.linspace(at_s - LAG_S, at_s, 9)
    starts_m = episode.flown.positions_at(ends_s - _round_trip_s(episode, at_s))
    return float(norms_m(episode.flown.positions_at(ends_s) - starts_m).max())
