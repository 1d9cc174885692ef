"""Rebuilds the flown path from a task's start and the actions on the console."""

import math
from collections.abc import Sequence

import numpy as np

from skytwin_core.geometry.transforms import Pose, wxyz_from_yaw
from skytwin_replay.episode.conventions.aerialdojo import ACTIONS, MOVE_M, is_move, step
from skytwin_replay.episode.episode import NOMINAL_STEP_S
from skytwin_replay.episode.trajectory import Trajectory
from skytwin_replay.readers.aerialdojo.dataset import TaskRow
from skytwin_replay.readers.aerialdojo.outputs import Attempt, LoggedAction

TOLERANCE_M = 0.02
"""The console rounds to 0.005 m. The rest is for the simulator's single precision."""

_OPENING_STEPS = 3
_EFFECTS = {
    action: (*after.position_m.tolist(), after.yaw_rad)
    for action in ACTIONS.values()
    for after in [step(Pose.level(np.zeros(3), 0.0), action)]
}
"""How far each action moves the body forward, left and up, and how far it turns it."""


def rebuild(row: TaskRow, attempt: Attempt, moves: Sequence[LoggedAction]) -> Trajectory:
    """Return the start, and the pose after each move. A collision cuts its move short."""
    start = row.start
    effects = np.array([_EFFECTS["stop"], *(_EFFECTS[move.action] for move in moves)])
    if moves and moves[-1].collided:
        earlier_m = MOVE_M * sum(is_move(move.action) for move in moves[:-1])
        effects[-1, :3] *= min(max((attempt.travelled_m - earlier_m) / MOVE_M, 0), 1)
    forward_m, left_m, up_m, turns_rad = effects.T
    yaw_rad = start.yaw_rad + turns_rad.cumsum()
    cos, sin = np.cos(yaw_rad), np.sin(yaw_rad)
    legs_m = np.array([forward_m * cos - left_m * sin, forward_m * sin + left_m * cos, up_m]).T
    wxyz = wxyz_from_yaw(yaw_rad)
    wxyz[np.cumsum(turns_rad != 0) == 0] = start.wxyz  # The first turn levels the body.
    t_s = np.arange(len(effects)) * NOMINAL_STEP_S
    return Trajectory.of(t_s, start.position_m + legs_m.cumsum(axis=0), wxyz)


def first_mismatch(row: TaskRow, track: Trajectory, moves: Sequence[LoggedAction]) -> int | None:
    """Return the first step whose distance from the goal is not the logged one, or None."""
    errors_m = row.distances_m(track.positions_m[1:]) - [move.distance_m for move in moves]
    wrong = np.flatnonzero(np.abs(errors_m) > TOLERANCE_M)
    return int(wrong[0]) + 1 if len(wrong) else None


def could_be_of(row: TaskRow, attempt: Attempt) -> bool:
    """Return whether an attempt could be a flight of this task.

    It must have flown far enough to end where it did, and its first steps must be at the logged
    distances.
    """
    start_m = min(math.dist(row.start_ned_m, goal) for goal in row.goals_ned_m)
    if abs(start_m - attempt.final_m) > attempt.travelled_m + TOLERANCE_M:
        return False
    return follows_log(row, attempt, _OPENING_STEPS)


def follows_log(row: TaskRow, attempt: Attempt, steps: int | None = None) -> bool:
    """Return whether the rebuilt path has the logged distances, or there is no whole log."""
    moves = (attempt.moves or [])[:steps]
    return not moves or first_mismatch(row, rebuild(row, attempt, moves), moves) is None
