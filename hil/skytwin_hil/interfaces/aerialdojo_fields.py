"""The nested parts of AerialDojo's observation, in its frames and without its ground truth."""

import hashlib
import math
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from skytwin_core.files.access import cache_dir, written_whole
from skytwin_core.geometry.georeference import Georeference
from skytwin_core.geometry.transforms import Pose
from skytwin_core.utils.arrays import Floats
from skytwin_hil.interfaces.base import SensorReadings
from skytwin_replay.episode.conventions.aerialdojo import BUDGETS, ned_from_wxyz, swap_ned
from skytwin_replay.episode.task import Task
from skytwin_scene.scene import Scene

_GRAVITY_NED_M_S2 = (0.0, 0.0, 9.80665)


def ned_pose(pose: Pose) -> list[float]:
    """Return the pose as `[x, y, z, qx, qy, qz, qw]`, in north, east, down axes."""
    return [*swap_ned(pose.position_m).tolist(), *ned_from_wxyz(pose.wxyz).tolist()]


def history_item(pose: Pose, action: str, travelled_m: float) -> dict[str, Any]:
    """Return one entry of the observation's `trajectory`."""
    numbers = ned_pose(pose)
    state = {"position": numbers[:3], "quaternionr": numbers[3:]}
    return {"sensors": {"state": state}, "action": action, "move_distance": travelled_m}


def task_row(task: Task, scene: Scene, start: Pose, fields: dict[str, str]) -> dict[str, Any]:
    """Return the task as the benchmark's loader gives it.

    The goal's position, the actor names and `info` are left out.
    """
    numbers = ned_pose(start)
    row: dict[str, Any] = _default_fields(task, scene) if not fields else dict(fields)
    row |= {
        "task_id": row.get("episode_id", "0"),
        "start_pose": {"start_position": numbers[:3], "start_quaternion_xyzw": numbers[3:]},
        "start_position": numbers[:3],
        "start_quaternionr": numbers[3:],
    }
    if task.goal and task.goal.picture:
        file = _picture_file(task.goal.picture)
        row |= {"task_dir": str(file.parent), "image": file.name}
        row["description"] = row.get("Landmark", "")
    return row


def sensors(
    now: SensorReadings, before: SensorReadings | None, georeference: Georeference | None
) -> dict[str, Any]:
    """Return the `state` and `imu` entries. Rates are means since the last observation."""
    numbers = ned_pose(now.pose)
    attitude = Rotation.from_quat(numbers[3:])
    acceleration_m_s2: Floats = np.zeros(3)
    rate_rad_s = np.zeros(3)
    if before is not None and (span_s := now.t_s - before.t_s) > 0:
        acceleration_m_s2 = swap_ned(now.velocity_m_s - before.velocity_m_s) / span_s
        turn = Rotation.from_quat(ned_from_wxyz(before.pose.wxyz)).inv() * attitude
        rate_rad_s = turn.as_rotvec() / span_s
    time_ns = round(now.t_s * 1e9)
    state = {
        "position": numbers[:3],
        "orientation": numbers[3:],
        "linear_velocity": swap_ned(now.velocity_m_s).tolist(),
        "linear_acceleration": acceleration_m_s2.tolist(),
        "angular_velocity": rate_rad_s.tolist(),
        "angular_acceleration": [0.0, 0.0, 0.0],
        "gps_location": list(georeference.geodetic(now.pose.position_m)) if georeference else None,
        "timestamp": time_ns,
        "collision": {"has_collided": False, "object_name": ""},
    }
    imu = {
        "time_stamp": time_ns,
        "rotation": attitude.as_matrix().tolist(),
        "orientation": numbers[3:],
        "linear_acceleration": attitude.inv().apply(acceleration_m_s2 - _GRAVITY_NED_M_S2).tolist(),
        "angular_velocity": rate_rad_s.tolist(),
    }
    return {"state": state, "imu": imu}


def _default_fields(task: Task, scene: Scene) -> dict[str, str]:
    """Return what a `Task.json` would say of a task, as far as the scene knows it."""
    goal = task.goal
    name = goal.name if goal else ""
    sought = [item for item in (*scene.objects, *scene.landmarks) if item.name == name]
    others = [landmark for landmark in scene.landmarks if landmark.name != name]
    nearest = goal and min(
        others, key=lambda landmark: math.dist(landmark.position_m, goal.position_m), default=None
    )
    settings = {budget: setting for setting, budget in BUDGETS.items()}
    return {
        "episode_id": "0",
        "map_name": scene.name,
        "coordinate_system": "NED",
        "goal_true_name": name,
        "category": sought[0].category if sought else "",
        "Landmark": nearest.name if nearest else "",
        "description": task.instruction,
        "task": settings.get(task.step_budget or 0, ""),
    }


def _picture_file(content: bytes) -> Path:
    """Write the goal's picture to the cache, since the benchmark's policies open a file."""
    path = cache_dir().absolute() / "goals" / f"{hashlib.sha256(content).hexdigest()[:16]}.png"
    if not path.is_file():
        with written_whole(path) as partial:
            partial.write_bytes(content)
    return path
