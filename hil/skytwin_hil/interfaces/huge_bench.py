"""HUGE-Bench's interface: a state, two pictures and a prompt in; a chunk of deltas out."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
import PIL.Image
from pydantic import BaseModel, ConfigDict, PositiveInt

from skytwin_core.geometry.camera import Mount
from skytwin_core.geometry.transforms import Pose, wrap
from skytwin_core.utils.arrays import Floats, Ints, Vec3
from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.interfaces.base import InterfaceKind, SensorReadings
from skytwin_hil.interfaces.extras import extras_of, without_extras
from skytwin_hil.interfaces.huge_bench_frame import range_warnings, state_offset_m
from skytwin_hil.interfaces.validate import flyable
from skytwin_hil.vehicles.errors import PolicyError
from skytwin_hil.vehicles.types import Command, Move
from skytwin_replay.episode.conventions import huge_bench
from skytwin_replay.episode.task import Task
from skytwin_scene.scene import Scene

HORIZON = 20
"""The rows in a chunk of the released checkpoints. Any other number works too."""


class HugeBenchSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    exec_steps: PositiveInt = 10
    smooth_overlap: bool = True
    obstacle_angle_mode: huge_bench.ObstacleAngles = "yaw_legacy"
    camera: Literal["per-task", "released"] = "per-task"
    """The released run looks down in every task. The dataset looks forward in a traversal."""
    depth: bool = False
    depth_unit: Literal["cm", "m", "mm"] = "cm"
    """Centimetres are uint16, as in the benchmark's files. LeRobot's two units are float32."""
    state_offset_m: Vec3 | None = None
    """Added to a position to make a state. By default it is worked out from the scene."""


class HugeBench:
    """The `huge-bench` interface."""

    ignores_contact = True

    def __init__(self, settings: HugeBenchSettings, task: Task, scene: Scene) -> None:
        if task.is_search or task.route is None or len(task.route) < 2:
            raise SkyTwinError(
                "The huge-bench interface has no stop action, and ends at the length of a "
                "reference route, so it flies only the tasks that follow one. "
                "Give such a --task, or for a search a policy written for aerialdojo or native."
            )
        if settings.depth and scene.mesh is None:
            raise SkyTwinError(f"{scene.source}: `depth = true` needs a mesh, and it has none.")
        offset_m = settings.state_offset_m or state_offset_m(scene)
        self._settings = settings
        self._prompt = task.instruction
        self._offset_m = np.array(offset_m)
        self._are_yaw = huge_bench.angles_are_yaw(task.kind, settings.obstacle_angle_mode)
        self._averager = _ChunkAverager()
        forward = task.kind == "traversal" and settings.camera == "per-task"
        self.mounts: tuple[Mount, ...] = (huge_bench.camera_mount(forward, self._are_yaw),)
        self.step_budget = task.step_budget or len(task.route) - 1
        self.notes = range_warnings(task.route.positions_m[0] + self._offset_m)
        self.settings = settings.model_dump(mode="json") | {"state_offset_m": list(offset_m)}

    def observe(self, readings: SensorReadings) -> dict[str, Any]:
        (mount,) = self.mounts
        image = readings.images()[mount.name]
        observation = {
            "observation/state": self.state(readings.pose),
            "observation/image": image,
            "observation/first_image": readings.first_image(),
            "prompt": self._prompt,
        }
        if self._settings.depth:
            depth_cm = _depth_cm(readings.depths_m()[mount.name], mount)
            observation["observation/depth"] = _in_unit(depth_cm, self._settings.depth_unit)
        return observation

    def state(self, pose: Pose) -> Floats:
        """Return the state that a policy is given at a pose, as float32."""
        angle_rad = huge_bench.swap_angles(np.array([pose.yaw_rad]), self._are_yaw)
        return np.append(pose.position_m + self._offset_m, angle_rad).astype(np.float32)

    def interpret(self, action: Any, step: int) -> Command:
        action, extras = without_extras(action)
        chunk = _chunk(action)
        count = min(self._settings.exec_steps, len(chunk), self.step_budget - step)
        flown = (
            self._averager.take(chunk, count) if self._settings.smooth_overlap else chunk[:count]
        )
        record = {"actions": chunk.tolist()}
        return Command(self._moves(flown), record, self._moves(chunk), extras_of(action) | extras)

    def action_along(self, previous: Pose, ahead: Sequence[Pose]) -> dict[str, Floats]:
        horizon = max(HORIZON, self._settings.exec_steps)
        poses = [previous, *(ahead[:horizon] or [previous] * horizon)]
        deltas = np.diff([[*pose.position_m, pose.yaw_rad] for pose in poses], axis=0)
        deltas[:, 3] = wrap(self._turn_rad(deltas[:, 3]))
        return {"actions": self._averager.chunk_for(deltas)}

    def _moves(self, deltas: Floats) -> tuple[Move, ...]:
        rows = zip(deltas[:, :3], self._turn_rad(deltas[:, 3]).tolist(), strict=True)
        return tuple(Move(offset_m, turn_rad, "scene_offset") for offset_m, turn_rad in rows)

    def _turn_rad(self, turns_rad: Floats) -> Floats:
        """Convert changes of a state's angle to changes of yaw, or the reverse."""
        return turns_rad if self._are_yaw else -turns_rad


class _ChunkAverager:
    """Averages overlapping chunks: a step flies the mean of all that were proposed for it."""

    def __init__(self) -> None:
        self._unflown: list[Floats] = []

    def take(self, chunk: Floats, count: int) -> Floats:
        """Add a chunk, and return the mean deltas of the next `count` steps, which are used up."""
        sums, counts = self._totals(count)
        self._unflown = [rows[count:] for rows in (*self._unflown, chunk) if len(rows) > count]
        return (sums + chunk[:count]) / (counts + 1)

    def chunk_for(self, means: Floats) -> Floats:
        """Return the chunk after which the next steps' means would be these."""
        sums, counts = self._totals(len(means))
        return means * (counts + 1) - sums

    def _totals(self, count: int) -> tuple[Floats, Ints]:
        sums, counts = np.zeros((count, 4)), np.zeros((count, 1), np.int64)
        for rows in self._unflown:
            sums[: len(rows)] += rows[:count]
            counts[: len(rows)] += 1
        return sums, counts


def _chunk(reply: Any) -> Floats:
    if isinstance(reply, Mapping):
        if "actions" not in reply:
            raise PolicyError(f"The reply has no `actions`; its keys are {list(reply)}.")
        reply = reply["actions"]
    chunk = flyable(reply, "`actions`")
    if chunk.ndim not in (1, 2) or chunk.shape[-1] != 4 or chunk.size == 0:
        raise PolicyError(f"`actions` should have the shape (n, 4) or (4,), not {chunk.shape}.")
    return chunk.reshape(-1, 4)


def _in_unit(depth_cm: Ints, unit: str) -> Ints | Floats:
    if unit == "cm":
        return depth_cm
    return np.asarray(depth_cm * {"m": 0.01, "mm": 10.0}[unit], np.float32)


def _depth_cm(depth_m: Floats, mount: Mount) -> Ints:
    """Return depth as in the benchmark's files, with 0 for no hit, at the image's size."""
    depth_cm = np.where(np.isfinite(depth_m), np.minimum(np.rint(depth_m * 100), 2**16 - 1), 0)
    picture = PIL.Image.fromarray(depth_cm.astype(np.uint16))
    # Blending across an edge would invent a surface between its two sides.
    size = mount.delivered_size or picture.size
    return np.array(picture.resize(size, PIL.Image.Resampling.NEAREST))


KIND = InterfaceKind(make=HugeBench, settings=HugeBenchSettings)
