"""Jumps of the estimate. Where it is the only track, they look like flying, and are not."""

from dataclasses import dataclass, replace

import numpy as np

from skytwin_replay.diagnosis.fault import Fault, when
from skytwin_replay.diagnosis.ground import touchdowns
from skytwin_replay.episode import Episode, Event
from skytwin_replay.polyline import norms_m
from skytwin_replay.track import Track
from skytwin_scene.arrays import Bools
from skytwin_scene.mesh import Mesh
from skytwin_scene.sweep import Sweep, sweep

_LEAST_M = 0.5
"""An autopilot also resets its heading, and its position by centimetres. Those excuse nothing."""
_RECOVERY_M_S = 1.0
"""The slowest that a vehicle is taken to fly back to its target."""
_LONGEST_RECOVERY_S = 10.0


@dataclass(frozen=True)
class Jump:
    t_s: float
    size_m: float

    @property
    def recovered_s(self) -> float:
        return self.t_s + min(self.size_m / _RECOVERY_M_S, _LONGEST_RECOVERY_S)


def jumps_of(episode: Episode) -> list[Jump]:
    track = episode.estimated
    if track is None or not track.resets.any():
        return []
    track = track[track.valid]
    rows = np.flatnonzero(track.resets[1:]) + 1
    sizes_m = norms_m(track.positions_m[rows] - track.positions_m[rows - 1])
    return [
        Jump(t_s, size_m)
        for t_s, size_m in zip(track.t_s[rows].tolist(), sizes_m.tolist(), strict=True)
        if size_m >= _LEAST_M
    ]


def sweep_flight(episode: Episode, flown: Track, mesh: Mesh, radius_m: float) -> Sweep:
    """An estimate may jump into a wall, or fly back through one, while the vehicle does neither.

    Nor is a touchdown a contact.
    """
    swept = sweep(mesh, flown.t_s, flown.positions_m, radius_m, flown.resets)
    if swept.contact is None:
        return swept
    jumps = jumps_of(episode) if episode.true is None else []
    doubted = np.zeros(len(flown), dtype=bool)
    if jumps:
        doubted = _doubted(jumps, flown, swept.clearances_m <= radius_m)
    for stay in touchdowns(episode, mesh, radius_m):
        doubted[stay] = True
    if doubted.all() or not doubted.any():
        return swept
    # Each doubted row stands still at a trusted one, so that the rows keep their numbers.
    trusted = np.where(doubted, doubted.argmin(), np.arange(len(flown)))
    path_m = flown.positions_m[np.maximum.accumulate(trusted)]
    return sweep(mesh, flown.t_s, path_m, radius_m, flown.resets | np.append(False, doubted[:-1]))


def without_false_contact(episode: Episode) -> Episode:
    """A flight that was ended by such a contact was stopped by its estimate."""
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
    """A jump between two times, where there is no true track to show that it was one."""
    for jump in jumps_of(episode) if episode.true is None else ():
        if start_s <= jump.t_s <= end_s and jump.size_m >= least_m:
            text = f"The position estimate jumped {jump.size_m:.1f} m at {when(episode, jump.t_s)}."
            return Fault("estimator_error", text, jump.t_s, "estimator")
    return None


def _doubted(jumps: list[Jump], flown: Track, touching: Bools) -> Bools:
    """From each jump until the vehicle has had time to recover, and the estimate is in the open."""
    doubted = np.zeros(len(flown), dtype=bool)
    for jump in jumps:
        first, last = flown.t_s.searchsorted([jump.t_s, jump.recovered_s])
        if jump.t_s >= flown.t_s[0]:
            doubted[first : last + np.append(touching[last:], False).argmin()] = True
    return doubted
