"""AerialDojo's own conventions: its frame, actions, budgets, cameras and map names.

Its world is north-east-down with forward-right-down bodies. In the scene frame, x is east, y north
and z up.
"""

import math
import re
from typing import Literal

import numpy as np

from skytwin_core.geometry.camera import Intrinsics, Mount
from skytwin_core.geometry.transforms import Pose
from skytwin_core.utils.arrays import Floats

Action = Literal["forward", "left", "right", "ascend", "descend", "rotl", "rotr", "stop"]

ACTIONS: dict[str, Action] = {
    "MoveForward": "forward",
    "MoveLeft": "left",
    "MoveRight": "right",
    "MoveUp": "ascend",
    "MoveDown": "descend",
    "TurnLeft": "rotl",
    "TurnRight": "rotr",
    "Stop": "stop",
}
"""Each action, by the name that the console prints. Files hold the values."""

MOVE_M = 1.0
TURN_DEG = 15.0

_MOVES_BODY = {
    "forward": (1, 0, 0),
    "left": (0, 1, 0),
    "right": (0, -1, 0),
    "ascend": (0, 0, 1),
    "descend": (0, 0, -1),
}
_TURNS = {"rotl": 1, "rotr": -1}

BUDGETS = {"base_task": 90, "standard_task": 180, "long_task": 300}
"""The paper's step budgets. Stop is not counted, but an episode ends as soon as one is reached."""

_LENS = Intrinsics.from_fov(640, 640, 90.0)

MOUNTS = (
    Mount("front", _LENS, offset_body_m=(0.55, 0.0, -0.08), stabilised=False),
    Mount("left", _LENS, yaw_deg=90.0, offset_body_m=(0.0, 0.55, -0.08), stabilised=False),
    Mount("right", _LENS, yaw_deg=-90.0, offset_body_m=(0.0, -0.55, -0.08), stabilised=False),
    Mount("down", _LENS, pitch_deg=-90.0, stabilised=False),
)
"""The four cameras, in the order of their ids, "0" to "3"."""

_FAMILIES = {"U": "Urban", "N": "Natural", "I": "Infrastructure", "D": "Disaster"}
_MAP_NAME = re.compile(r"([UNID])_\w+_\d+")


def swap_ned(positions_m: Floats) -> Floats:
    """Convert NED positions to the scene frame, or back: the conversion is its own inverse."""
    # Adding zero turns the minus zero of a flipped axis into zero.
    return np.asarray(positions_m, dtype=np.float64)[..., [1, 0, 2]] * (1, 1, -1) + 0.0


def wxyz_from_ned(xyzw_ned: Floats) -> Floats:
    """Convert the benchmark's `[x, y, z, w]` attitudes to the scene frame."""
    x, y, z, w = np.moveaxis(np.asarray(xyzw_ned, dtype=np.float64), -1, 0)
    wxyz = np.stack([w + z, x + y, x - y, w - z], axis=-1)
    return np.asarray(wxyz / np.linalg.norm(wxyz, axis=-1, keepdims=True))


def ned_from_wxyz(wxyz: Floats) -> Floats:
    """Convert attitudes in the scene frame to the benchmark's `[x, y, z, w]`."""
    w, x, y, z = np.moveaxis(wxyz, -1, 0)
    return np.asarray(np.stack([x + y, x - y, w - z, w + z], axis=-1) / math.sqrt(2))


def is_move(action: Action) -> bool:
    return action in _MOVES_BODY


def step(pose: Pose, action: Action, share: float = 1.0) -> Pose:
    """Return the pose after an action, or after the share of a move that an obstacle allowed.

    A move is level or vertical and keeps the attitude. A turn also levels the body.
    """
    if action in _TURNS:
        return Pose.level(pose.position_m, pose.yaw_rad + math.radians(TURN_DEG) * _TURNS[action])
    forward, left, up = _MOVES_BODY.get(action, (0, 0, 0))
    yaw_rad = pose.yaw_rad
    cos, sin = math.cos(yaw_rad), math.sin(yaw_rad)
    direction = np.array([forward * cos - left * sin, forward * sin + left * cos, up])
    return Pose(pose.position_m + share * MOVE_M * direction, pose.wxyz)


def family_of(map_name: str | None) -> str | None:
    """Return a map's family, such as `Natural` for `N_Island_0`, or None for any other scene."""
    match = _MAP_NAME.fullmatch(map_name or "")
    return _FAMILIES[match[1]] if match else None
