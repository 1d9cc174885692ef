"""Jumps of the estimate. Where it is the only track, they look like flying, and are not."""

from dataclasses import dataclass, replace

import numpy as np

from skytwin_core.utils.arrays import Bools
from skytwin_replay.analysis.diagnosis.fault import Fault, when
from skytwin_replay.episode.episode import Episode, Event
from skytwin_replay.episode.trajectory import Trajectory

_LEAST_M = 0.5
"""An autopilot also resets its heading, and its position by centimetres. Those excuse nothing."""
_RECOVERY_M_S = 1.0
"""The slowest that a vehicle is taken to fly back to its target."""
_LONGEST_RECOVERY_S = 10.0


@dataclass(frozen=True)
class Jump:
    """A sudden change of the estimated position, which the aircraft did not fly."""

    t_s: float
    size_m: float

    @property
    def recovered_s(self) -> float:
        """The time by which the vehicle has flown back to its target."""
        return self.t_s + min(self.size_m / _RECOVERY_M_S, _LONGEST_RECOVERY_S)


def jumps_of(episode: Episode) -> list[Jump]:
    """Return the resets of the estimate that moved it far enough to matter."""
    return [reset for reset in _resets(episode) if reset.size_m >= _LEAST_M]


def small_resets_s(episode: Episode) -> list[float]:
    """Return the times of the resets in which the flight's best track moved as if flown."""
    track = episode.best_track
    if track is None or episode.true is not None:
        return []
    after_valid_s = set(track.t_s[1:][track.valid[:-1]].tolist())
    return [r.t_s for r in _resets(episode) if r.size_m < _LEAST_M and r.t_s in after_valid_s]


def _resets(episode: Episode) -> list[Jump]:
    """Return every reset, with how far it moved the estimate beyond the aircraft's own move."""
    track = episode.estimated
    if track is None or not track.resets.any():
        return []
    track = track[track.valid]
    resets = []
    for row in (np.flatnonzero((track.resets & ~track.silences())[1:]) + 1).tolist():
        move_m = track.positions_m[row] - track.positions_m[row - 1]
        is_still = np.linalg.norm(move_m) < _LEAST_M  # As when it has just hit something.
        size_m = np.linalg.norm(move_m if is_still else move_m - track.expected_move_m(row))
        resets.append(Jump(float(track.t_s[row]), float(size_m)))
    return resets


def without_false_contact(episode: Episode) -> Episode:
    """Return the episode with a contact that only a jump caused turned into a safety stop."""
    if episode.ending != "contact" or episode.true is not None:
        return episode
    contact = next((event for event in episode.events if event.kind == "contact"), None)
    for jump in jumps_of(episode):
        if contact and jump.t_s - 1e-6 <= contact.t_s <= jump.recovered_s:
            text = f"the estimate touched the mesh after it jumped {jump.size_m:.1f} m"
            stop = Event(contact.t_s, "safety_stop", text, "estimator")
            events = tuple(stop if event is contact else event for event in episode.events)
            return replace(episode, events=events, ending="safety_stop")
    return episode


def jump_fault(episode: Episode, start_s: float, end_s: float, least_m: float) -> Fault | None:
    """Return a fault for a jump of at least `least_m` between two times, if there was one.

    It is None where there is a true track, which shows the estimate's error directly.
    """
    for jump in jumps_of(episode) if episode.true is None else ():
        if start_s <= jump.t_s <= end_s and jump.size_m >= least_m:
            text = f"The position estimate jumped {jump.size_m:.1f} m at {when(episode, jump.t_s)}."
            return Fault("estimator_error", text, jump.t_s, "estimator")
    return None


def doubted_rows(jumps: list[Jump], flown: Trajectory, touching: Bools) -> Bools:
    """Return the rows from each jump until the vehicle has recovered, and the estimate is clear."""
    doubted = np.zeros(len(flown), dtype=bool)
    for jump in jumps:
        first, last = flown.t_s.searchsorted([jump.t_s, jump.recovered_s])
        if jump.t_s > flown.t_s[0]:
            doubted[first : last + np.append(touching[last:], False).argmin()] = True
    return doubted
