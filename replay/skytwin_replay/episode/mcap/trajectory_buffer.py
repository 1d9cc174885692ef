"""Collects a trajectory while its file is being read."""

from array import array
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skytwin_replay.episode.trajectory import Trajectory, usable_rows

_ROW_NUMBERS = 10
"""A row is (t, x, y, z, qw, qx, qy, qz, valid, reset)."""
_MOST_WAITING = 4096 * _ROW_NUMBERS


class TrajectoryBuffer:
    """A trajectory that grows. Rows are only added, so all snapshots share one copy of them."""

    def __init__(self) -> None:
        self._count = 0
        self._columns: list[NDArray[Any]] = [np.empty((0, *shape)) for shape in ((), (3,), (4,))]
        self._columns.append(np.empty((0, 2), bool))
        # Numpy is slow to take one row at a time.
        self._waiting = array("d")

    def add(self, t_s: float, pose: Any) -> None:
        """Append a geometry_msgs/Pose."""
        p, q = pose.position, pose.orientation
        self._waiting.fromlist([t_s, p.x, p.y, p.z, q.w, q.x, q.y, q.z, 1.0, 0.0])
        if len(self._waiting) >= _MOST_WAITING:
            self._take_waiting()

    def mark_last(self, valid: bool, reset: bool) -> None:
        if self._waiting:
            self._waiting[-2], self._waiting[-1] = valid, reset
        else:
            self._columns[-1][: self._count][-1] = valid, reset

    def snapshot(self) -> Trajectory | None:
        if self._waiting:
            self._take_waiting()
        if self._count == 0:
            return None
        t_s, positions_m, wxyz, marks = (column[: self._count] for column in self._columns)
        # The marks are copied, since the last row's may come after this snapshot.
        valid, resets = marks.T.copy()
        return Trajectory(t_s, positions_m, wxyz, valid & usable_rows(positions_m, wxyz), resets)

    def _take_waiting(self) -> None:
        rows = np.frombuffer(self._waiting).reshape(-1, _ROW_NUMBERS)
        start, stop = self._count, self._count + len(rows)
        if stop > len(self._columns[0]):
            self._columns = [_enlarged(column[:start], 2 * stop) for column in self._columns]
        parts = rows[:, 0], rows[:, 1:4], rows[:, 4:8], rows[:, 8:]
        for column, part in zip(self._columns, parts, strict=True):
            column[start:stop] = part
        self._count, self._waiting = stop, array("d")


def _enlarged(column: NDArray[Any], row_count: int) -> NDArray[Any]:
    """Return a copy with room for more rows, which take no memory until they are written."""
    larger = np.empty((row_count, *column.shape[1:]), column.dtype)
    larger[: len(column)] = column
    return larger
