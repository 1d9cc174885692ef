"""The flown path, from a task's start and the actions on the console."""

import math
from collections.abc import Sequence

import numpy as np

from skytwin_replay.aerialdojo import MOVE_M, is_move, step
from skytwin_replay.episode import NOMINAL_STEP_S
from skytwin_replay.readers.aerialdojo.dataset import TaskRow
from skytwin_replay.readers.aerialdojo.outputs import Attempt, LoggedAction
from skytwin_replay.track import Track

TOLERANCE_M = 0.02
"""The console rounds to 0.005 m. The rest is for the simulator's single precision."""

_OPENING_STEPS = 3


def rebuild(row: TaskRow, attempt: Attempt, moves: Sequence[LoggedAction]) -> Track:
    """The start, and the pose after each move. A collision cuts its move short."""
    poses, flown_m = [row.start], 0.0
    for move in moves:
        share = min(max((attempt.travelled_m - flown_m) / MOVE_M, 0), 1) if move.collided else 1
        poses.append(step(poses[-1], move.action, share))
        flown_m += MOVE_M * is_move(move.action)
    return Track.of(
        np.arange(len(poses)) * NOMINAL_STEP_S,
        np.array([pose.position_m for pose in poses]),
        np.array([pose.wxyz for pose in poses]),
    )


def first_mismatch(row: TaskRow, track: Track, moves: Sequence[LoggedAction]) -> int | None:
    """The first step at which the track is not at the logged distance from the goal."""
    errors_m = row.distances_m(track.positions_m[1:]) - [move.distance_m for move in moves]
    wrong = np.flatnonzero(np.abs(errors_m) > TOLERANCE_M)
    return int(wrong[0]) + 1 if len(wrong) else None


def could_be_of(row: TaskRow, attempt: Attempt) -> bool:
    """It flew far enough to end where it did, and its first steps are at the logged distances."""
    start_m = min(math.dist(row.start_ned_m, goal) for goal in row.goals_ned_m)
    if abs(start_m - attempt.final_m) > attempt.travelled_m + TOLERANCE_M:
        return False
    return follows_log(row, attempt, _OPENING_STEPS)


def follows_log(row: TaskRow, attempt: Attempt, steps: int | None = None) -> bool:
    """True too where there is no whole log to contradict it."""
    moves = (attempt.moves or [])[:steps]
    return not moves or first_mismatch(row, rebuild(row, attempt, moves), moves) is None
