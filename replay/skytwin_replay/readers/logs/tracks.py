"""Builds trajectories from the streams of a log, and marks the moves that were not flown."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from skytwin_core.geometry.ned import swap_attitude
from skytwin_core.geometry.polyline import interpolate
from skytwin_core.geometry.transforms import wxyz_from_yaw, yaw_from_bearing
from skytwin_core.utils.arrays import Bools, Floats, Ints
from skytwin_replay.episode.episode import Event
from skytwin_replay.episode.metadata import Origin
from skytwin_replay.episode.trajectory import LoggedSetpoints, Throttle, Trajectory
from skytwin_replay.readers.logs.log import Fixes

_LEAST_JUMP_M = 2.0
_HARDEST_TURN_M_S2 = 10.0
_NOTICEABLE_M = 0.2
_LONGEST_HOLD_S = 2.0
"""A logger may repeat a position for this long, until its receiver has the next."""


def in_order(t_s: Floats) -> Bools:
    """Return the rows whose time increases. One wrong stamp loses only its own row."""
    ahead = np.zeros(len(t_s), dtype=bool)
    ahead[:-2] = (t_s[:-2] > t_s[1:-1]) & (t_s[:-2] > t_s[2:])
    sane_s = np.where(ahead | ~np.isfinite(t_s), -np.inf, t_s)
    return np.asarray(sane_s > np.append(-np.inf, np.maximum.accumulate(sane_s)[:-1]))


def track_of(
    t_s: Floats, positions_m: Floats, wxyz: Floats, valid: Bools | bool = True
) -> Trajectory:
    """Return a trajectory with unit attitudes, without the rows that are out of order."""
    with np.errstate(invalid="ignore", divide="ignore"):
        track = Trajectory.of(t_s, positions_m, wxyz / np.linalg.norm(wxyz, axis=1, keepdims=True))
    return replace(track, valid=track.valid & valid)[in_order(t_s)]


def setpoint_track(t_s: Floats, positions_m: Floats, yaw_rad: Floats) -> Trajectory | None:
    """Return setpoints as a trajectory, which is valid wherever a whole position was given."""
    track = Trajectory.level(t_s, positions_m, yaw_rad)
    track = replace(track, valid=Trajectory.level(t_s, positions_m, np.zeros(len(t_s))).valid)
    return track[in_order(t_s)] if track.valid.any() else None


def logged_setpoints(
    t_s: Floats, ned: Sequence[Floats], bearing_rad: Floats, is_output: bool
) -> LoggedSetpoints | None:
    """Return setpoints from their positions, velocities and accelerations, if any is whole.

    `is_output` marks a position controller's own record, whose rates include its corrections.
    """
    rows = in_order(t_s)
    positions_m, velocities_m_s, accelerations_m_s2 = (_enu(each[rows]) for each in ned)
    if is_output:
        velocities_m_s = np.where(np.isfinite(positions_m), np.nan, velocities_m_s)
        accelerations_m_s2 = np.full_like(positions_m, np.nan)
    yaw_rad = yaw_from_bearing(bearing_rad[rows])
    found = LoggedSetpoints(
        t_s[rows], positions_m, velocities_m_s, accelerations_m_s2, yaw_rad, not is_output
    )
    return found if found.is_whole.any() else None


def _enu(ned: Floats) -> Floats:
    """Convert axis by axis, since `swap_world` would spread one axis's NaN to the others."""
    return np.column_stack([ned[:, 1], ned[:, 0], -ned[:, 2]])


def throttle_of(t_s: Floats, shares: Floats) -> Throttle | None:
    rows = in_order(t_s) & (shares >= 0) & (shares <= 1)
    return Throttle(t_s[rows], shares[rows]) if shares[rows].any() else None


def latest(t_s: Floats, known_t_s: Floats) -> Ints:
    """Return for each time the last row that is known by then, or else the first row."""
    return np.maximum(np.searchsorted(known_t_s, t_s, side="right") - 1, 0)


def attitudes_at(t_s: Floats, known_t_s: Floats, wxyz: Floats) -> Floats:
    """Return the attitudes interpolated to these times. They are not yet of unit length."""
    usable = in_order(known_t_s) & (np.abs(wxyz).sum(axis=1) > 0.5)
    if not usable.any():
        return np.full((len(t_s), 4), np.nan)
    wxyz = wxyz[usable]
    flips = np.where(np.sum(wxyz[1:] * wxyz[:-1], axis=1) < 0, -1.0, 1.0)
    return interpolate(t_s, known_t_s[usable], wxyz * np.cumprod(np.append(1, flips))[:, None])


def wxyz_from_euler(yaw_rad: Floats, pitch_rad: Floats, roll_rad: Floats) -> Floats:
    """Return the attitudes that turn about z, then y, then x. An unknown angle gives NaN."""
    with np.errstate(invalid="ignore"):
        halves = np.array([yaw_rad, pitch_rad, roll_rad], np.float64) / 2
        (cy, cp, cr), (sy, sp, sr) = np.cos(halves), np.sin(halves)
    w, x = cy * cp * cr + sy * sp * sr, cy * cp * sr - sy * sp * cr
    y, z = cy * sp * cr + sy * cp * sr, sy * cp * cr - cy * sp * sr
    return np.column_stack([w, x, y, z])


def wxyz_from_ned_euler(yaw_rad: Floats, pitch_rad: Floats, roll_rad: Floats) -> Floats:
    return swap_attitude(wxyz_from_euler(yaw_rad, pitch_rad, roll_rad))


def wxyz_from_bearing(bearing_rad: Floats) -> Floats:
    return wxyz_from_yaw(yaw_from_bearing(bearing_rad))


def wxyz_along(positions_m: Floats) -> Floats:
    """Return attitudes that face along the path, for a log with no heading.

    A hover keeps the last direction.
    """
    rows, yaws_rad, last = [0], [], None
    for row, point in enumerate(positions_m[:, 0] + 1j * positions_m[:, 1]):
        if last is None or np.isnan(last):
            last = point
        elif abs(point - last) >= 0.5:
            rows.append(row)
            yaws_rad.append(np.angle(point - last))
            last = point
    yaw_rad = np.interp(np.arange(len(positions_m)), rows[1:] or [0], np.unwrap(yaws_rad or [0]))
    return wxyz_from_yaw(yaw_rad)


def on_earth(geodetic: Floats) -> Bools:
    """Return which rows are real coordinates. A receiver with no fix reports zeros."""
    latitude, longitude = np.abs(geodetic[:, :2]).T
    return np.asarray((latitude <= 90) & (longitude <= 360) & (latitude + longitude > 0))


def fixes_of(
    t_s: Floats, geodetic: Floats, track: Trajectory, on_sphere: bool = False
) -> Fixes | None:
    """Return the GPS fixes that were taken while the trajectory was valid, or None."""
    during = (t_s >= track.t_s[0]) & (t_s <= track.t_s[-1]) & track.valid[latest(t_s, track.t_s)]
    if not (known := on_earth(geodetic) & during).any():
        return None
    return Fixes(t_s[known], track.positions_at(t_s[known]), geodetic[known], on_sphere)


def about_first_fix(geodetic: Floats) -> tuple[Floats, Origin | None]:
    """Return positions east, north and up from the first real fix, and that origin.

    Rows that are not real fixes become NaN.
    """
    known, positions_m = on_earth(geodetic) & np.isfinite(geodetic[:, 2]), geodetic * np.nan
    if not known.any():
        return positions_m, None
    origin = Origin(*geodetic[known.argmax()].tolist())
    positions_m[known] = origin.frame.position_enu_m(geodetic[known])
    return positions_m, origin


def counted(counter: Floats) -> Bools:
    """Return the rows at which a reset counter changed."""
    return np.asarray(np.diff(counter, prepend=counter[:1]) != 0)


def jumps(track: Trajectory) -> Bools:
    """Return the rows that follow a move which no aircraft could have flown."""
    jumped = np.zeros(len(track), dtype=bool)
    rows, usual_s = _fresh_rows(track)
    if len(rows) < 3:
        return jumped
    moves_m = np.diff(track.positions_m[rows], axis=0)
    # Messages that arrive in a burst must not look fast.
    took_s = np.maximum(np.diff(track.t_s[rows]), usual_s)
    moved_m = np.linalg.norm(moves_m, axis=1)
    speeds_m_s = np.pad(moved_m / took_s, 1, constant_values=np.inf)
    around_m_s = np.minimum(speeds_m_s[:-2], speeds_m_s[2:])
    reach_m = _LEAST_JUMP_M + 3 * around_m_s * took_s + _HARDEST_TURN_M_S2 * took_s**2 / 2
    spikes = _spikes(moves_m, took_s)
    jumped[rows[1:]] = (moved_m > reach_m) | spikes[:-1] | spikes[1:]
    return jumped


def _fresh_rows(track: Trajectory) -> tuple[Ints, float]:
    """Return the valid rows that do not just repeat a slow receiver, and their usual interval."""
    rows = np.flatnonzero(track.valid)
    if len(rows) < 3:
        return rows, 0.0
    t_s = track.t_s[rows]
    usual_s = float(np.median(np.diff(t_s)))
    changed = np.append(True, np.diff(track.positions_m[rows], axis=0).any(axis=1))
    hold_s = float(np.median(np.diff(t_s[changed]))) if changed.sum() > 4 else 0.0
    if not 1.5 * usual_s < hold_s <= _LONGEST_HOLD_S:
        return rows, usual_s
    held_s = t_s - np.maximum.accumulate(np.where(changed, t_s, -np.inf))
    return rows[changed | (held_s > 1.5 * hold_s)], hold_s


def _spikes(moves_m: Floats, took_s: Floats) -> Bools:
    """Return which rows lie far off a path that is smooth without them. A bounce is not smooth."""
    spikes = np.zeros(len(moves_m) + 1, dtype=bool)
    into_s, out_s = took_s[1:-2], took_s[2:-1]
    velocities_m_s = moves_m / took_s[:, None]
    past_m_s = (moves_m[1:-2] + moves_m[2:-1]) / (into_s + out_s)[:, None]
    off_m = np.linalg.norm(moves_m[1:-2] - past_m_s * into_s[:, None], axis=1)
    bend_m = into_s * np.linalg.norm(past_m_s - velocities_m_s[:-3], axis=1)
    bend_m += out_s * np.linalg.norm(past_m_s - velocities_m_s[3:], axis=1)
    reach_m = _LEAST_JUMP_M + _HARDEST_TURN_M_S2 * into_s * out_s / 4
    spikes[2:-2] = (off_m > reach_m) & (bend_m < off_m / 2)
    return spikes


def noticeable(track: Trajectory) -> Bools:
    """Return the rows where the position visibly jumped.

    Odometry has one counter for resets of every kind, so this picks those of the position.
    """
    return sizes_of_jumps_m(track) > _NOTICEABLE_M


def with_resets(track: Trajectory, resets: Bools) -> tuple[Trajectory, list[Event]]:
    """Return the trajectory with these resets marked, and an event for each.

    A jump into or out of an invalid estimate is expected, and gets no event.
    """
    events = [
        Event(
            float(track.t_s[row]),
            "reset",
            f"position by {_jump_m(track, int(row)):.1f} m",
            "estimator",
        )
        for row in np.flatnonzero(resets[1:] & track.valid[1:] & track.valid[:-1]) + 1
    ]
    return replace(track, resets=track.resets | resets), events


def sizes_of_jumps_m(track: Trajectory) -> Floats:
    """Return how far each row is from where the move before it was leading."""
    moves_m, took_s = np.diff(track.positions_m, axis=0), np.diff(track.t_s)
    expected_m = np.zeros_like(moves_m)
    expected_m[1:] = moves_m[:-1] * np.minimum(took_s[1:] / took_s[:-1], 3.0)[:, None]
    return np.append(0.0, np.linalg.norm(moves_m - expected_m, axis=1))


def with_gaps(track: Trajectory) -> tuple[Trajectory, list[Event]]:
    """Return the trajectory with each long gap marked as a reset, and an event for each.

    The path across such a gap is not known.
    """
    took_s, gaps = np.diff(track.t_s, prepend=track.t_s[0]), track.silences()
    events = [
        Event(float(track.t_s[row - 1]), "link_gap", f"no position for {took_s[row]:.1f} s", "link")
        for row in np.flatnonzero(gaps)
    ]
    return replace(track, resets=track.resets | gaps), events


def _jump_m(track: Trajectory, row: int) -> float:
    first = row - 2 if row > 1 and track.valid[row - 2] else row - 1
    return float(sizes_of_jumps_m(track[first : row + 1])[-1])
