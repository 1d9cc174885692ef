"""The topics of an episode file, and the JSON that some of them carry."""

import base64
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np

from skytwin_core.geometry.camera import Mount
from skytwin_core.utils.arrays import Vec3
from skytwin_replay.episode.episode import Ending, RolloutRows, SearchOutcome
from skytwin_replay.episode.task import Goal, Route, Stage, Task
from skytwin_replay.episode.task_kinds import TaskKind
from skytwin_scene.annotations import Landmark

if TYPE_CHECKING:
    from rosbags.typesys.store import Typestore

FORMAT = 1

TrackName = Literal["true", "estimated", "commanded", "sent", "original"]
TRACK_TOPICS: dict[TrackName, str] = {name: f"/skytwin/{name}" for name in get_args(TrackName)}
HEADER = "/skytwin/header"
REFERENCE = "/skytwin/reference"
MARK = "/skytwin/mark"
THROTTLE = "/skytwin/throttle"
AIM = "/skytwin/aim"
STEP = "/skytwin/step"
DECISION = "/skytwin/decision"
EVENT = "/skytwin/event"
END = "/skytwin/end"
CAMERAS = "/skytwin/camera/"

TEXT = "std_msgs/msg/String"
NUMBER = "std_msgs/msg/Float32"
POSE = "geometry_msgs/msg/PoseStamped"
PATH = "nav_msgs/msg/Path"
IMAGE = "sensor_msgs/msg/CompressedImage"
CAMERA_INFO = "sensor_msgs/msg/CameraInfo"


def frames_topic(camera: str) -> str:
    return f"{CAMERAS}{camera}/compressed"


@cache
def ros_types() -> "Typestore":
    from rosbags.typesys import Stores, get_typestore

    return get_typestore(Stores.ROS2_HUMBLE)


@dataclass(frozen=True)
class PoseFlags:
    """Flags for the latest pose of a trajectory. A pose with none is valid, and not a reset."""

    track: TrackName
    valid: bool
    reset: bool


@dataclass(frozen=True)
class FrameAim:
    """How a gimbal had turned the camera of the latest frame, in the terms of its mount."""

    pitch_deg: float
    yaw_deg: float


@dataclass(frozen=True)
class End:
    """The message that ends the scored part of a flight."""

    t_s: float
    ending: Ending


@dataclass(frozen=True)
class StoredRoute:
    positions_m: list[Vec3]
    yaw_rad: list[float]
    stages: tuple[Stage, ...]

    def route(self) -> Route:
        bounds = [0, *(stage.last + 1 for stage in self.stages)]
        covered = bounds == [*(stage.first for stage in self.stages), len(self.yaw_rad)]
        if not 0 < len(self.positions_m) == len(self.yaw_rad) or (self.stages and not covered):
            raise ValueError("the route's rows and stages do not agree")
        return Route(np.array(self.positions_m), np.array(self.yaw_rad), self.stages)


@dataclass(frozen=True)
class StoredGoal:
    position_m: Vec3
    name: str
    picture_base64: str | None
    shortest_path_m: float | None

    def goal(self) -> Goal:
        picture = base64.b64decode(self.picture_base64) if self.picture_base64 else None
        return Goal(self.position_m, self.name, picture, self.shortest_path_m)


@dataclass(frozen=True)
class StoredTask:
    kind: TaskKind | None = None
    instruction: str = ""
    route: StoredRoute | None = None
    goal: StoredGoal | None = None
    step_budget: int | None = None
    split: str | None = None
    key: str | None = None
    goal_unknown: bool = False

    @staticmethod
    def of(task: Task) -> "StoredTask":
        route = goal = None
        if task.route is not None:
            positions_m = [(x, y, z) for x, y, z in task.route.positions_m.tolist()]
            route = StoredRoute(positions_m, task.route.yaw_rad.tolist(), task.route.stages)
        if task.goal is not None:
            picture = base64.b64encode(task.goal.picture).decode() if task.goal.picture else None
            goal = StoredGoal(
                task.goal.position_m, task.goal.name, picture, task.goal.shortest_path_m
            )
        rest = task.step_budget, task.split, task.key, task.goal_unknown
        return StoredTask(task.kind, task.instruction, route, goal, *rest)

    def task(self) -> Task:
        route = self.route.route() if self.route else None
        goal = self.goal.goal() if self.goal else None
        rest = self.step_budget, self.split, self.key, self.goal_unknown
        return Task(self.kind, self.instruction, route, goal, *rest)


@dataclass(frozen=True)
class StoredRollout:
    reference: list[tuple[float, float, float, float]]
    predicted: list[tuple[float, float, float, float]]

    @staticmethod
    def of(rows: RolloutRows) -> "StoredRollout":
        arrays = (array[:, :4].astype(float) for array in (rows.reference, rows.predicted))
        return StoredRollout(*([tuple(row) for row in array.tolist()] for array in arrays))

    def rows(self) -> RolloutRows:
        if not (self.reference and self.predicted):
            raise ValueError("the rollout has no rows")
        return RolloutRows(np.array(self.reference), np.array(self.predicted))


@dataclass(frozen=True)
class EpisodeHeader:
    """The first message of a file. It holds all that is known before the flight."""

    task: StoredTask
    scene: str | None = None
    scene_source: str | None = None
    mounts: tuple[Mount, ...] = ()
    nominal_clock: bool = False
    settings: dict[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    format: int = FORMAT

    # Only a file that was made from another source needs the rest.
    time_origin_s: float = 0.0
    """The episode's time at log time 0."""
    scored_span_s: tuple[float, float] | None = None
    """The time that is scored, if that is not from the first step to the end."""
    incomplete: bool = False
    """The source was cut off, although this file is whole."""
    is_reference: bool = False
    rollout: StoredRollout | None = None
    outcome: SearchOutcome | None = None
    other_goals: tuple[Landmark, ...] = ()
