"""Parts of a flight with no position, and whether the aircraft could have reached the mesh."""

import numpy as np

from skytwin_core.geometry.polyline import norms_m
from skytwin_core.utils.arrays import Bools, Floats
from skytwin_replay.episode.episode import Episode
from skytwin_replay.episode.trajectory import Trajectory
from skytwin_scene.mesh.collision import Mesh
from skytwin_scene.mesh.swept_sphere import sweep

_HARDEST_TURN_M_S2 = 5.0
_SPEED_MARGIN = 1.25
_LEAST_SPEED_M_S = 1.0
_LATE_S = 1.0
"""The first and the last position may be this far in time from the ends of the flight."""


def first_unsafe_gap_s(
    flown: Trajectory, gaps: Bools, jumps: Bools, mesh: Mesh, radius_m: float
) -> float | None:
    """Return when the first move began that is not known, and that may have touched the mesh.

    `gaps` and `jumps` mark the rows that such moves lead to. Across a gap the aircraft flew from
    one row to the other, by some way. During a jump it flew on as before.
    """
    top_m_s = _top_speed_m_s(flown)
    for row in np.flatnonzero(gaps | jumps).tolist():
        t_s, ends_m = flown.t_s[row - 1 : row + 1], flown.positions_m[row - 1 : row + 1].copy()
        if jumps[row]:
            ends_m[1], detour_m = ends_m[0] + flown.expected_move_m(row), 0.0
        else:
            detour_m = _detour_m(float(t_s[1] - t_s[0]), ends_m, top_m_s)
        if sweep(mesh, t_s, ends_m, radius_m).least_m <= radius_m + detour_m:
            return float(t_s[0])
    return None


def unsafe_end_s(episode: Episode, flown: Trajectory, mesh: Mesh, radius_m: float) -> float | None:
    """Return when the estimate was lost at either end, if for long enough to reach the mesh."""
    track = episode.estimated
    if episode.true is not None or track is None:
        return None
    start_s, end_s = episode.scored_span_s
    start_s = max(start_s, float(track.t_s[0]))
    end_s = end_s if np.isfinite(end_s) else float(track.t_s[-1])
    for row, from_s, to_s in ((0, start_s, flown.t_s[0]), (-1, flown.t_s[-1], end_s)):
        if to_s - from_s > _LATE_S:
            reach_m = radius_m + _top_speed_m_s(flown) * (to_s - from_s)
            if mesh.clearance_m(flown.positions_m[[row]])[0] <= reach_m:
                return float(from_s)
    return None


def _top_speed_m_s(flown: Trajectory) -> float:
    """Return a little more than the fastest that the flight is known to have gone."""
    took_s = np.diff(flown.t_s)
    known = ~flown.resets[1:] & (took_s > 0)
    speeds_m_s = norms_m(np.diff(flown.positions_m, axis=0))[known] / took_s[known]
    # The very fastest moves are noise, or messages that came in a burst.
    fastest_m_s = float(np.quantile(speeds_m_s, 0.95)) if known.any() else 0.0
    return _SPEED_MARGIN * max(fastest_m_s, _LEAST_SPEED_M_S)


def _detour_m(took_s: float, ends_m: Floats, top_m_s: float) -> float:
    """Return how far an aircraft can have strayed from the straight line between two rows."""
    straight_m = float(np.linalg.norm(ends_m[1] - ends_m[0]))
    longest_m = max(top_m_s * took_s, _SPEED_MARGIN * straight_m)
    by_speed_m = float(np.sqrt(longest_m**2 - straight_m**2)) / 2
    return min(by_speed_m, _HARDEST_TURN_M_S2 * took_s**2 / 8)
