"""SkyTwin's own interface: typed observations, and waypoint, velocity and stop actions."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from skytwin_hil.errors import PolicyError
from skytwin_hil.interfaces.protocol import Situation
from skytwin_hil.motion import Command, Move
from skytwin_replay.episode import NOMINAL_STEP_S
from skytwin_replay.task import Task
from skytwin_scene.arrays import Floats, Image, Vec3, vec3
from skytwin_scene.camera import Intrinsics, Mount
from skytwin_scene.frames import Pose


@dataclass(frozen=True, eq=False)
class Observation:
    instruction: str
    step: int
    t_s: float
    position_m: Floats
    yaw_rad: float
    velocity_m_s: Floats
    images: dict[str, Image]


@dataclass(frozen=True)
class Waypoint:
    position_m: Vec3
    yaw_rad: float


@dataclass(frozen=True)
class Stop:
    pass


class NativeSettings(BaseModel):
    model_config = ConfigDict(extra="forbid")

    step_s: Annotated[float, Field(gt=0)] = NOMINAL_STEP_S


class Native:
    ignores_contact = False
    notes: tuple[str, ...] = ()

    def __init__(self, settings: NativeSettings, task: Task) -> None:
        self._settings, self._task = settings, task
        self.settings = settings.model_dump(mode="json")
        level = task.kind == "traversal" or task.is_search
        lens = Intrinsics.from_fov(343, 257, 74)
        self.mounts: tuple[Mount, ...] = (
            Mount("front", lens) if level else Mount("down", lens, pitch_deg=-90),
        )
        self.step_budget = 2 * (task.step_budget or 500)

    def observe(self, situation: Situation) -> Observation:
        return Observation(
            self._task.instruction,
            situation.step,
            situation.t_s,
            situation.pose.position_m.copy(),
            situation.pose.yaw_rad,
            situation.velocity_m_s.copy(),
            situation.images(),
        )

    def interpret(self, action: Any, step: int) -> Command:
        if isinstance(action, Stop):
            return Command((), {"stop": {}})
        if not isinstance(action, Waypoint):
            raise PolicyError(f"Expected a Waypoint or Stop, not {type(action).__name__}.")
        move = Move(np.array(action.position_m), action.yaw_rad, "absolute", self._settings.step_s)
        return Command((move,), {"waypoint": asdict(action)})

    def action_along(self, previous: Pose, ahead: Sequence[Pose]) -> Waypoint | Stop:
        return Waypoint(vec3(ahead[0].position_m), ahead[0].yaw_rad) if ahead else Stop()
