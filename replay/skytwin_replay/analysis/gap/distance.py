"""How far apart two flights were at each moment, which was later, and when they parted."""

from dataclasses import dataclass

import numpy as np

from skytwin_core.geometry.polyline import distances_m, norms_m, runs_of
from skytwin_core.utils.arrays import Bools, Floats
from skytwin_replay.episode.trajectory import Trajectory

APART_M, APART_S = 1.0, 1.0
"""Two flights have parted once they stay over this distance apart for this long."""
LONGEST_LAG_S = 3.0
STEP_S = 0.1

_LAG_STEP_S = 0.02
_MOST_LAG_ROWS = 2000
_MOST_ROWS = 200_000
_LEAST_MOVE_M = 1.0
"""A track that spans less than this is a hover, which looks the same at any lag."""


@dataclass(frozen=True)
class Gap:
    """The distance between two flights. Times count from the start of the part that is compared."""

    duration_s: float
    rms_m: float
    max_m: float
    max_at_s: float
    path_rms_m: float
    """From the second flight to the nearest point of the first one's path, whatever the time."""
    lag_s: float | None
    """How much later the second flight was. None in a hover, or beyond `LONGEST_LAG_S`."""
    parted_s: float | None
    """None if they never parted."""


def known_at(track: Trajectory, t_s: Floats) -> Bools:
    """Return the times at which a track's position is known: not in a hole or a jump."""
    after = np.searchsorted(track.t_s, t_s - 1e-6).clip(max=len(track) - 1)
    is_joined = np.append(True, track.valid[:-1]) & ~track.resets & ~track.silences()
    is_on_row = np.abs(track.t_s[after] - t_s) <= 1e-6
    inside = (t_s >= track.t_s[0] - 1e-6) & (t_s <= track.t_s[-1] + 1e-6)
    return np.asarray(inside & track.valid[after] & (is_joined[after] | is_on_row))


def distances_over_time(first: Trajectory, second: Trajectory) -> tuple[Floats, Floats]:
    """Return times that two tracks on one clock share, and the distance between them at each."""
    start_s, end_s = max(first.t_s[0], second.t_s[0]), min(first.t_s[-1], second.t_s[-1])
    t_s = np.arange(start_s, end_s + 1e-6, max(STEP_S, (end_s - start_s) / _MOST_ROWS))
    t_s = t_s[known_at(first, t_s) & known_at(second, t_s)]
    if len(t_s) == 0:
        return t_s, t_s
    return t_s, norms_m(_at(second, t_s) - _at(first, t_s))


def gap_between(first: Trajectory, second: Trajectory) -> Gap | None:
    """Return the gap between two tracks on one clock, or None if they share no time."""
    t_s, apart_m = distances_over_time(first, second)
    if len(t_s) < 2:
        return None
    since_s = np.round(t_s - t_s[0], 3)
    lasting = (
        float(since_s[row])
        for row, end in runs_of(apart_m > APART_M)
        if end == len(t_s) or since_s[end] - since_s[row] >= APART_S
    )
    path_m = first.positions_m[first.valid]
    return Gap(
        duration_s=float(since_s[-1]),
        rms_m=_rms(apart_m),
        max_m=float(apart_m.max()),
        max_at_s=float(since_s[apart_m.argmax()]),
        path_rms_m=_rms(distances_m(_at(second, t_s), path_m)),
        lag_s=lag_behind_s(first, second),
        parted_s=next(lasting, None),
    )


def lag_behind_s(leader: Trajectory, follower: Trajectory) -> float | None:
    """Return the delay that best lays one track on another, if they moved enough to show it."""
    t_s = distances_over_time(leader, follower)[0]
    t_s = t_s[:: len(t_s) // _MOST_LAG_ROWS + 1]
    if len(t_s) < 2 or np.linalg.norm(np.ptp(_at(leader, t_s), axis=0)) < _LEAST_MOVE_M:
        return None
    followed_m, known = _at(follower, t_s), leader[leader.valid]
    lags_s = np.arange(-LONGEST_LAG_S, LONGEST_LAG_S + 1e-6, _LAG_STEP_S)
    # A steady offset, as of wind or of an estimate, is no delay.
    spreads = [(followed_m - known.positions_at(t_s - lag_s)).var(axis=0).sum() for lag_s in lags_s]
    best = int(np.argmin(spreads))
    return round(float(lags_s[best]), 2) + 0.0 if 0 < best < len(lags_s) - 1 else None


def _at(track: Trajectory, t_s: Floats) -> Floats:
    return track[track.valid].positions_at(t_s)


def _rms(values: Floats) -> float:
    return float(np.sqrt(np.mean(values**2)))
