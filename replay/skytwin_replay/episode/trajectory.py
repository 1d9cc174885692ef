"""Poses over time, and the other signals of a flight."""

from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from skytwin_core.geometry.polyline import interpolate
from skytwin_core.geometry.transforms import Pose, wxyz_from_yaw, yaw_from_wxyz
from skytwin_core.utils.arrays import Bools, Floats

FARTHEST_M = 1e7
"""A position beyond this is a numerical accident, and is marked invalid."""
_LEAST_SILENCE_S = 3.0
_SILENT_ROWS = 5


def usable_rows(positions_m: Floats, wxyz: Floats) -> Bools:
    """Return which rows have a finite attitude, and a position within `FARTHEST_M`."""
    within = (np.abs(positions_m) <= FARTHEST_M).all(axis=1)
    return np.asarray(within & np.isfinite(wxyz).all(axis=1))


@dataclass(frozen=True, eq=False)
class Trajectory:
    """Poses in the scene frame, as float64, in order of time."""

    t_s: Floats
    positions_m: Floats
    wxyz: Floats
    valid: Bools
    """False where the source had no usable pose. Such rows are never scored or drawn."""
    resets: Bools
    """True where the estimator jumped to this row, so that the move into it was not flown."""

    def __post_init__(self) -> None:
        for array in (self.t_s, self.positions_m, self.wxyz, self.valid, self.resets):
            array.setflags(write=False)

    @staticmethod
    def of(t_s: Floats, positions_m: Floats, wxyz: Floats) -> "Trajectory":
        """Return a trajectory with no resets, which is valid wherever its numbers are usable."""
        t_s, positions_m, wxyz = (np.array(a, np.float64) for a in (t_s, positions_m, wxyz))
        valid = usable_rows(positions_m, wxyz)
        return Trajectory(t_s, positions_m, wxyz, valid, np.zeros(len(t_s), dtype=bool))

    @staticmethod
    def level(t_s: Floats, positions_m: Floats, yaw_rad: Floats) -> "Trajectory":
        """Return a trajectory with no pitch or roll."""
        with np.errstate(invalid="ignore"):
            return Trajectory.of(t_s, positions_m, wxyz_from_yaw(yaw_rad))

    def __len__(self) -> int:
        return len(self.t_s)

    def __getitem__(self, rows: slice | Bools) -> "Trajectory":
        """Return some rows. If they are consecutive, they share this trajectory's memory."""
        if isinstance(rows, np.ndarray) and rows.dtype == bool and len(rows) == len(self) > 0:
            first, count = int(rows.argmax()), np.count_nonzero(rows)
            if count == len(self):
                return self
            if rows[first : first + count].all():
                rows = slice(first, first + count)
        return Trajectory(*(getattr(self, column.name)[rows] for column in fields(self)))

    @cached_property
    def yaw_rad(self) -> Floats:
        return yaw_from_wxyz(self.wxyz)

    def valid_part(self) -> "Trajectory":
        """Return the valid rows.

        The path across invalid rows is not known, so the row after them is marked as a reset.
        """
        after_gap = np.append(False, ~self.valid[:-1])
        return replace(self, resets=self.resets | after_gap)[self.valid]

    def expected_move_m(self, row: int) -> Floats:
        """Return the move into a row, if the last move had continued at the same velocity."""
        last = row - 1
        while last > 0 and self.resets[last]:
            last -= 1
        if last < 1 or (took_s := self.t_s[last] - self.t_s[last - 1]) <= 0:
            return np.zeros(3)
        # After messages that came in a burst, the velocity is not known well.
        times = min((self.t_s[row] - self.t_s[row - 1]) / took_s, 3.0)
        return np.asarray((self.positions_m[last] - self.positions_m[last - 1]) * times)

    def silences(self) -> Bools:
        """Return which rows follow a gap in time that is too long to interpolate across."""
        took_s = np.diff(self.t_s, prepend=self.t_s[:1])
        usual_s = float(np.median(took_s[1:])) if len(self) > 1 else 0.0
        return np.asarray(took_s > max(_LEAST_SILENCE_S, _SILENT_ROWS * usual_s))

    def positions_at(self, t_s: Floats) -> Floats:
        return interpolate(t_s, self.t_s, self.positions_m)

    def pose_at(self, t_s: float) -> Pose:
        """Return the interpolated pose. Before the start or after the end, return that end's."""
        after = min(int(np.searchsorted(self.t_s, t_s)), len(self) - 1)
        before = max(after - 1, 0)
        span_s = self.t_s[after] - self.t_s[before]
        share = min(max((t_s - self.t_s[before]) / span_s, 0.0), 1.0) if span_s > 0 else 1.0
        first, second = self.wxyz[before], self.wxyz[after]
        wxyz = (1 - share) * first + share * np.copysign(1, first @ second) * second
        position_m = (1 - share) * self.positions_m[before] + share * self.positions_m[after]
        return Pose(position_m, wxyz / np.linalg.norm(wxyz))


@dataclass(frozen=True, eq=False)
class LoggedSetpoints:
    """All that a position controller was asked for. NaN marks an axis that was left free."""

    t_s: Floats
    positions_m: Floats
    velocities_m_s: Floats
    accelerations_m_s2: Floats
    yaw_rad: Floats
    has_feed_forward: bool = True
    """False if the log does not say which rates came with a position. They are then NaN."""
    are_waypoints: bool = False
    """True if each is only the place that the autopilot was making for, by a path of its own."""

    @staticmethod
    def of_track(track: Trajectory) -> "LoggedSetpoints":
        unknown = np.full_like(track.positions_m, np.nan)
        positions_m = np.where(track.valid[:, None], track.positions_m, unknown)
        return LoggedSetpoints(track.t_s, positions_m, unknown, unknown, track.yaw_rad, False)

    @property
    def is_whole(self) -> Bools:
        """Which rows have a position or a velocity for every axis."""
        asked = np.isfinite(self.positions_m) | np.isfinite(self.velocities_m_s)
        return np.asarray(asked.all(axis=1))


@dataclass(frozen=True, eq=False)
class Throttle:
    """The collective command to the motors over time, from 0 to 1."""

    t_s: Floats
    shares: Floats
