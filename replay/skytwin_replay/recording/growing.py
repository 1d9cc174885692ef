"""A track that is still being read."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from skytwin_replay.track import Track, usable_rows

_FIRST_ROOM = 256


class GrowingTrack:
    """Rows are only ever added, so a live flight's snapshots all share one copy of them."""

    def __init__(self) -> None:
        self._count = 0
        self._t_s = np.empty(_FIRST_ROOM)
        self._positions_m = np.empty((_FIRST_ROOM, 3))
        self._wxyz = np.empty((_FIRST_ROOM, 4))
        self._marks = np.empty((_FIRST_ROOM, 2), bool)

    def add(self, t_s: float, pose: Any) -> None:
        """`pose` is a geometry_msgs/Pose."""
        if (row := self._count) == len(self._t_s):
            columns = self._t_s, self._positions_m, self._wxyz, self._marks
            self._t_s, self._positions_m, self._wxyz, self._marks = map(_roomier, columns)
        p, q = pose.position, pose.orientation
        self._t_s[row], self._marks[row] = t_s, (True, False)
        self._positions_m[row], self._wxyz[row] = (p.x, p.y, p.z), (q.w, q.x, q.y, q.z)
        self._count += 1

    def mark_last(self, valid: bool, reset: bool) -> None:
        self._marks[: self._count][-1] = valid, reset

    def so_far(self) -> Track | None:
        if self._count == 0:
            return None
        rows = slice(self._count)
        positions_m, wxyz = self._positions_m[rows], self._wxyz[rows]
        # The marks are copied, since the last row's may come after this snapshot.
        valid, resets = self._marks[rows].T.copy()
        return Track(
            self._t_s[rows], positions_m, wxyz, valid & usable_rows(positions_m, wxyz), resets
        )


def _roomier(column: NDArray[Any]) -> NDArray[Any]:
    """The new half takes no memory until it is written to."""
    larger = np.empty((2 * len(column), *column.shape[1:]), column.dtype)
    larger[: len(column)] = column
    return larger
