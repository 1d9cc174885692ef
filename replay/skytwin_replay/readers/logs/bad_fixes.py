"""Bad GPS fixes: a few rows that lie far from the path, which then goes on where it was."""

from itertools import pairwise

import numpy as np

from skytwin_core.utils.arrays import Bools
from skytwin_replay.episode.trajectory import Trajectory
from skytwin_replay.readers.logs import tracks

_LONGEST_S = 2.0
"""A position that stays away for longer has jumped, unless it is a single row."""
_MOST_PASSES = 3


def bad_fixes(track: Trajectory) -> Bools:
    """Return which rows are bad fixes: short excursions by a jump, or at an end of the log."""
    bad = np.zeros(len(track), dtype=bool)
    for _ in range(_MOST_PASSES):  # One bad fix can hide its neighbour.
        rows = np.flatnonzero(track.valid & ~bad)
        if len(rows) < 3 or not (found := _excursions(track[track.valid & ~bad])).any():
            break
        bad[rows[found]] = True
    return bad


def _excursions(track: Trajectory) -> Bools:
    found, positions_m = np.zeros(len(track), dtype=bool), track.positions_m
    jumps = np.flatnonzero(tracks.jumps(track)).tolist()
    for first, end in pairwise([0, *jumps, len(track)] if jumps else []):
        if track.t_s[end - 1] - track.t_s[first] >= _LONGEST_S or track.resets[first]:
            continue
        if first == 0 or end == len(track):
            is_still = (positions_m[first:end] == positions_m[first]).all()
            found[first:end] = is_still and end - first < len(track) / 4
        elif not found[first - 1]:
            before_m, after_m = positions_m[first - 1], positions_m[end]
            out_m, back_m = positions_m[first] - before_m, after_m - positions_m[end - 1]
            found[first:end] = out_m @ back_m < 0
    return found
