"""HUGE-Bench's own conventions: its task ids, its angles and its camera."""

from typing import Literal

from skytwin_core.geometry.camera import Intrinsics, Mount
from skytwin_core.geometry.transforms import wrap, yaw_from_bearing
from skytwin_core.utils.arrays import Floats
from skytwin_replay.episode.task_kinds import BUILT_IN_TASKS, TaskKind

TASK_KINDS = {d.huge_bench_id: name for name, d in BUILT_IN_TASKS.items() if d.huge_bench_id}
"""The kind of task that each of HUGE-Bench's ids stands for."""
TASK_IDS = {kind: task_id for task_id, kind in TASK_KINDS.items()}

ObstacleAngles = Literal["yaw_legacy", "phi"]

_SCALE = 0.065
INTRINSICS = Intrinsics(
    343, 257, 3480.185791 * _SCALE, 3600.918701 * _SCALE, 2690.748469 * _SCALE, 1960.206342 * _SCALE
)
"""The office survey camera, scaled down. The render server uses it for every scene."""


def angles_are_yaw(kind: TaskKind | None, obstacle_angles: ObstacleAngles) -> bool:
    """Return whether a state's angle is a yaw.

    In every other case it is a bearing, although the dataset calls it yaw.
    """
    return kind == "traversal" and obstacle_angles == "yaw_legacy"


def swap_angles(angles_rad: Floats, are_yaw: bool) -> Floats:
    """Convert a state's angles to yaw, or back: the conversion is its own inverse."""
    return wrap(angles_rad) if are_yaw else yaw_from_bearing(angles_rad)


def camera_mount(forward: bool, are_yaw: bool = False) -> Mount:
    """Return the benchmark's camera. Looking down, it treats any state's angle as a bearing."""
    return Mount(
        name="front" if forward else "down",
        intrinsics=INTRINSICS,
        pitch_deg=0.0 if forward else -90.0,
        look="huge-bench",
        delivered_size=(256, 256),
        yaw_as_bearing=are_yaw and not forward,
    )
