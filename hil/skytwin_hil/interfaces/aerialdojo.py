"""AerialDojo's interface: four RGB-D cameras and a goal in words or a picture; eight actions."""

import math
from collections.abc import Sequence
from enum import Enum
from functools import lru_cache, partial
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, PositiveInt

from skytwin_core.files.png import png_bytes
from skytwin_core.geometry.camera import Intrinsics
from skytwin_core.geometry.transforms import Pose, wrap
from skytwin_core.utils.arrays import Floats, Image
from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.interfaces.aerialdojo_fields import history_item, ned_pose, sensors, task_row
from skytwin_hil.interfaces.base import InterfaceKind, SensorReadings
from skytwin_hil.interfaces.deferred import DeferredList
from skytwin_hil.interfaces.extras import without_extras
from skytwin_hil.vehicles.errors import PolicyError
from skytwin_hil.vehicles.types import Command, Move
from skytwin_replay.episode.conventions import aerialdojo
from skytwin_replay.episode.conventions.aerialdojo import Action
from skytwin_replay.episode.task import Task
from skytwin_scene.scene import Scene

MAX_RANGE_M = 65.535
"""The simulator sends depth as 16-bit millimetres."""

_AT_ORIGIN = Pose.level(np.zeros(3), 0.0)
_MOVES = {
    action: Move(after.position_m, after.yaw_rad, "body_offset")
    for action in aerialdojo.ACTIONS.values()
    for after in [aerialdojo.step(_AT_ORIGIN, action)]
    if action != "stop"
}
_UNDER_WAY = dict.fromkeys(("done", "success", "collision", "terminated", "truncated"), False)


class AerialDojoSettings(BaseModel):
    """The interface's settings, named as in the benchmark's own YAML files."""

    model_config = ConfigDict(extra="forbid")

    cameras: tuple[Literal["0", "1", "2", "3", 0, 1, 2, 3], ...] = ("0", "1", "2", "3")
    """Front, left, right and down."""
    rgb_mode: Literal["png", "raw"] = "png"
    depth_mode: Literal["float32_m", "uint8", "off"] = "float32_m"
    max_actions: PositiveInt | None = None
    """By default the task's own budget."""
    task_fields: dict[str, str] = {}
    """What the task's row in a `Task.json` says, in place of what the scene would."""


class AerialDojo:
    """The `aerialdojo` interface."""

    ignores_contact = False

    def __init__(self, settings: AerialDojoSettings, task: Task, scene: Scene) -> None:
        if not task.is_search:
            raise SkyTwinError(
                "The aerialdojo interface is for searches: its moves of 1 m and 15° cannot follow "
                f"the route of {task.kind or 'this task'}. Give --task semantic-goal or "
                "image-goal, or a policy that is written for huge-bench or native."
            )
        self.mounts = tuple(aerialdojo.MOUNTS[int(camera)] for camera in settings.cameras)
        if len(set(self.mounts)) < len(self.mounts):
            raise SkyTwinError("The interface's `cameras` names one twice. Remove the second.")
        self._settings, self._task, self._scene = settings, task, scene
        self._has_depth = settings.depth_mode != "off" and scene.mesh is not None
        self._row: dict[str, Any] = {}
        self._history: list[dict[str, Any]] = []
        self._actions: dict[int, Action] = {}
        self._before: SensorReadings | None = None
        self.step_budget = settings.max_actions or task.step_budget or 300
        lacks_depth = settings.depth_mode != "off" and scene.mesh is None
        note = "The scene has no mesh, so every `depth` entry is None."
        self.notes: tuple[str, ...] = (note,) if lacks_depth else ()
        self.settings = settings.model_dump(mode="json")

    def observe(self, readings: SensorReadings) -> dict[str, Any]:
        poses = [*readings.earlier, readings.pose]
        self._extend_history(poses)
        if not self._row:
            self._row = task_row(self._task, self._scene, poses[0], self._settings.task_fields)
        images = readings.images()
        depths = partial(self._depths, readings)
        before, self._before = self._before, readings
        return {
            "rgb": [self._rgb(images[mount.name]) for mount in self.mounts],
            "depth": DeferredList(depths) if readings.defers_depth else depths(),
            "pose": ned_pose(readings.pose),
            "task": dict(self._row),
            **sensors(readings, before, self._scene.georeference),
            "step": readings.step,
            "move_distance": self._history[-1]["move_distance"],
            "trajectory": list(self._history),
            **_UNDER_WAY,
            "termination_reason": None,
        }

    def interpret(self, action: Any, step: int) -> Command:
        action, extras = without_extras(action)
        value = action.value if isinstance(action, Enum) else action
        known = [a for a in aerialdojo.ACTIONS.values() if isinstance(value, str) and a == value]
        if not known:
            choices = ", ".join(aerialdojo.ACTIONS.values())
            raise PolicyError(f"Expected a PolicyAction or one of {choices}; not {action!r:.80}.")
        self._actions[step] = chosen = known[0]
        return Command(() if chosen == "stop" else (_MOVES[chosen],), chosen, extras=extras)

    def action_along(self, previous: Pose, ahead: Sequence[Pose]) -> Action:
        # A published route may end with a `stop`, which repeats its last pose.
        if not ahead or (len(ahead) == 1 and _gap(previous, ahead[0]) < 0.1):
            return "stop"
        return _nearest_action(previous, ahead[0])

    def _extend_history(self, poses: Sequence[Pose]) -> None:
        if not self._history:
            self._history.append(history_item(poses[0], "reset", 0.0))
        for step in range(len(self._history), len(poses)):
            before, pose = poses[step - 1], poses[step]
            # A branch's parent may have flown through another interface.
            action = self._actions.get(step - 1) or _nearest_action(before, pose)
            moved_m = math.dist(before.position_m, pose.position_m)
            travelled_m = self._history[-1]["move_distance"] + moved_m
            self._history.append(history_item(pose, action, travelled_m))

    def _rgb(self, image: Image) -> bytes | Image:
        """Return the image as a PNG, or as the benchmark's raw array of blue, green and red."""
        return png_bytes(image) if self._settings.rgb_mode == "png" else image[..., ::-1].copy()

    def _depths(self, readings: SensorReadings) -> list[Floats | Image | None]:
        depths_m = readings.depths_m() if self._has_depth else {}
        return [self._depth(depths_m.get(mount.name), mount.intrinsics) for mount in self.mounts]

    def _depth(self, depth_m: Floats | None, lens: Intrinsics) -> Floats | Image | None:
        """Convert depth along the camera's axis to range along each ray."""
        if depth_m is None:
            return None
        range_m = depth_m * _range_over_depth(lens)
        np.minimum(range_m, MAX_RANGE_M, out=range_m).round(3, out=range_m)
        if self._settings.depth_mode == "uint8":
            return np.asarray(range_m / 100 * 255, np.uint8)
        return np.asarray(range_m, np.float32)


@lru_cache(maxsize=4)
def _range_over_depth(lens: Intrinsics) -> Floats:
    x = (np.arange(lens.width) + 0.5 - lens.cx) / lens.fx
    y = (np.arange(lens.height) + 0.5 - lens.cy) / lens.fy
    return np.asarray(np.sqrt(1 + x**2 + y[:, None] ** 2), np.float32)


@lru_cache(maxsize=4096)  # A probe asks about the same steps of a flight many times.
def _nearest_action(pose: Pose, wanted: Pose) -> Action:
    return min(_MOVES, key=lambda action: _gap(_MOVES[action].target(pose), wanted))


def _gap(pose: Pose, other: Pose) -> float:
    """Return the distance between two poses in actions. A turn counts as much as a move."""
    turns = math.degrees(abs(wrap(pose.yaw_rad - other.yaw_rad))) / aerialdojo.TURN_DEG
    return math.dist(pose.position_m, other.position_m) / aerialdojo.MOVE_M + turns


KIND = InterfaceKind(make=AerialDojo, settings=AerialDojoSettings, pacing="settle")
