"""Morton order, in which every voxel of every power-of-two grid is one unbroken run."""

from dataclasses import dataclass

import numpy as np

from skytwin_core.utils.arrays import Floats, Ints

AXIS_BITS = 21

_ROOM_AROUND_BULK = 64
_SPREAD_STEPS = (
    (32, 0x001F00000000FFFF),
    (16, 0x001F0000FF0000FF),
    (8, 0x100F00F00F00F00F),
    (4, 0x10C30C30C30C30C3),
    (2, 0x1249249249249249),
)


@dataclass(frozen=True, eq=False)
class Grid:
    """The finest grid. Dropping a key's last three bits gives the key on one twice as coarse."""

    corner_m: Floats
    cell_m: float

    @staticmethod
    def around(points_m: Floats) -> "Grid":
        """Return a grid sized by the bulk of the points, so far floaters cost no resolution."""
        low_m, middle_m, high_m = np.quantile(points_m.astype(np.float64), [0.1, 0.5, 0.9], axis=0)
        bulk_m = (high_m - low_m).max() or np.ptp(points_m, axis=0).max() or 1.0
        side_m = 2.0 ** np.ceil(np.log2(_ROOM_AROUND_BULK * bulk_m))
        # A third is 0.0101… in binary, so level ground is far from a voxel's face on every grid.
        return Grid(middle_m - side_m / 3, float(side_m / 2**AXIS_BITS))

    def keys(self, points_m: Floats) -> Ints:
        """Return each point's Morton key. A point beyond the grid gets that of the nearest cell."""
        keys = np.zeros(len(points_m), np.int64)
        for axis in range(3):
            cells = (points_m[:, axis] - self.corner_m[axis]) / self.cell_m
            bits = np.clip(cells, 0, 2**AXIS_BITS - 1).astype(np.int64)
            for shift, mask in _SPREAD_STEPS:
                bits |= bits << shift
                bits &= mask
            keys |= bits << axis
        return keys


def compact_runs(keys: Ints, longest: int) -> Ints:
    """Return the starts of runs of sorted keys, halving space until none is over `longest`."""
    jumps = keys[1:] ^ keys[:-1]
    starts, pending = [], [(0, len(keys))]
    while pending:
        start, stop = pending.pop()
        if stop - start <= longest:
            starts.append(start)
            continue
        widest = start + int(jumps[start : stop - 1].argmax())
        cut = widest + 1 if jumps[widest] else (start + stop) // 2
        pending += [(cut, stop), (start, cut)]
    return np.array(starts, np.int64)
