"""SkyTwin's own interface: typed observations, and waypoint, velocity and stop actions."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated, Any, Literal, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel, ConfigDict, Field, PositiveInt

from skytwin_core.files.images import decode_image
from skytwin_core.geometry.transforms import Pose
from skytwin_core.utils.arrays import Floats, Image, vec3
from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.interfaces.base import InterfaceKind, SensorReadings
from skytwin_hil.interfaces.extras import without_extras
from skytwin_hil.interfaces.validate import flyable
from skytwin_hil.vehicles.camera_settings import CameraSettings
from skytwin_hil.vehicles.errors import PolicyError
from skytwin_hil.vehicles.types import Command, Move
from skytwin_replay.episode.episode import NOMINAL_STEP_S
from skytwin_replay.episode.task import Task
from skytwin_scene.scene import Scene

_T = TypeVar("_T")


@dataclass(frozen=True, eq=False)
class Observation:
    """What a `native` policy is shown. All of it is in the scene frame: z is up."""

    instruction: str
    step: int
    t_s: float
    position_m: Floats
    yaw_rad: float
    """Counter-clockwise from +x."""
    velocity_m_s: Floats
    images: Mapping[str, Image]
    """(height, width, 3) RGB, by camera. They are rendered when they are first read."""
    depths_m: Mapping[str, Floats] = field(default_factory=dict)
    """(height, width), along each camera's axis; infinity for sky. Empty unless asked for."""
    goal_picture: Image | None = None
    """What to find, in an `image-goal` task."""
    _first_image: Callable[[], Image] | None = field(default=None, repr=False)

    @cached_property
    def first_image(self) -> Image | None:
        """What the first camera showed at step 0, to which an instruction may refer."""
        return self._first_image() if self._first_image else None


@dataclass(frozen=True)
class Waypoint:
    """Go here, and face this way, in one step."""

    position_m: ArrayLike
    yaw_rad: float


@dataclass(frozen=True)
class Velocity:
    """Move like this for one step. The `body` frame is forward, left and up."""

    velocity_m_s: ArrayLike
    yaw_rate_rad_s: float = 0.0
    frame: Literal["scene", "body"] = "scene"


@dataclass(frozen=True)
class Stop:
    """End the episode here."""


_ACTIONS: dict[str, type] = {"waypoint": Waypoint, "velocity": Velocity, "stop": Stop}
"""The action types, by the key under which an episode records them."""


class NativeSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    cameras: tuple[CameraSettings, ...] | None = None
    """By default one, which looks ahead in a traversal or a search, and otherwise down."""
    depth: bool | Literal["auto"] = False
    """`auto` gives depth if the scene has a mesh."""
    step_s: Annotated[float, Field(ge=0.001, le=60)] = NOMINAL_STEP_S
    step_budget: PositiveInt | None = None
    """By default a search's own budget, or twice the steps of a reference route."""


class Native:
    """The `native` interface."""

    ignores_contact = False
    notes: tuple[str, ...] = ()

    def __init__(self, settings: NativeSettings, task: Task, scene: Scene) -> None:
        cameras = (_usual_camera(task),) if settings.cameras is None else settings.cameras
        if len({camera.name for camera in cameras}) < len(cameras):
            raise SkyTwinError("Two of the interface's cameras have the same name. Rename one.")
        if settings.depth == "auto":
            settings = settings.model_copy(update={"depth": scene.mesh is not None})
        if settings.depth and scene.mesh is None:
            raise SkyTwinError(f"{scene.source}: `depth = true` needs a mesh, and it has none.")
        self._settings, self._instruction = settings, task.instruction
        picture = task.goal and task.goal.picture
        self._goal_picture = decode_image(picture, "The goal picture") if picture else None
        self.mounts = tuple(camera.mount() for camera in cameras)
        self.step_budget = settings.step_budget or _usual_budget(task)
        self.settings = settings.model_dump(mode="json")

    def observe(self, readings: SensorReadings) -> Observation:
        names = [mount.name for mount in self.mounts]
        return Observation(
            self._instruction,
            readings.step,
            readings.t_s,
            readings.pose.position_m.copy(),
            readings.pose.yaw_rad,
            readings.velocity_m_s.copy(),
            _OnDemand(names, readings.images, "`cameras`"),
            _OnDemand(names if self._settings.depth else [], readings.depths_m, "`depth`"),
            None if self._goal_picture is None else self._goal_picture.copy(),
            readings.first_image if names else None,
        )

    def interpret(self, action: Any, step: int) -> Command:
        action, extras = without_extras(action)
        return replace(self._command(action), extras=extras)

    def _command(self, action: Any) -> Command:
        step_s = self._settings.step_s
        match _from_record(action):
            case Stop():
                return Command((), {"stop": {}})
            case Waypoint(position_m, yaw_rad):
                to_m, yaw = _vector(position_m, "position_m"), _number(yaw_rad, "yaw_rad")
                record = {"waypoint": {"position_m": to_m.tolist(), "yaw_rad": yaw}}
                return Command((Move(to_m, yaw, "absolute", step_s),), record)
            case Velocity() as velocity:
                return _velocity_command(velocity, step_s)
        keys = f" with the keys {list(action)!r:.200}" if isinstance(action, Mapping) else ""
        found = f"{type(action).__name__}{keys}"
        raise PolicyError(f"Expected a Waypoint, Velocity or Stop, not {found}.")

    def action_along(self, previous: Pose, ahead: Sequence[Pose]) -> Waypoint | Stop:
        return Waypoint(vec3(ahead[0].position_m), ahead[0].yaw_rad) if ahead else Stop()


class _OnDemand(Mapping[str, _T]):
    """A mapping of camera names to images, which are rendered when one is first read."""

    def __init__(self, names: list[str], make: Callable[[], dict[str, _T]], setting: str) -> None:
        self._names, self._make, self._setting = names, make, setting

    def __getitem__(self, name: str) -> _T:
        if name not in self._names:
            there = f"has only {', '.join(self._names)}" if self._names else "gives none"
            raise KeyError(f"{name}, but this flight {there}. Set {self._setting} in its interface")
        return self._make()[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __repr__(self) -> str:
        return f"<pictures from {self._names}>"


def _usual_camera(task: Task) -> CameraSettings:
    if task.kind == "traversal" or task.is_search:
        return CameraSettings(name="front")
    return CameraSettings(name="down", pitch_deg=-90)


def _usual_budget(task: Task) -> int:
    if task.is_search or task.route is None:
        return task.step_budget or 300
    return 2 * (task.step_budget or len(task.route))


def _from_record(action: Any) -> Any:
    if not (isinstance(action, dict) and len(action) == 1 and action.keys() <= _ACTIONS.keys()):
        return action
    ((kind, fields),) = action.items()
    try:
        return _ACTIONS[kind](**fields)
    except TypeError as error:
        raise PolicyError(f"This is no {kind} action: {error}.") from error


def _velocity_command(action: Velocity, step_s: float) -> Command:
    if action.frame not in ("scene", "body"):
        raise PolicyError(f"`frame` should be 'scene' or 'body', not {action.frame!r}.")
    velocity_m_s = _vector(action.velocity_m_s, "velocity_m_s")
    rate_rad_s = _number(action.yaw_rate_rad_s, "yaw_rate_rad_s")
    move = Move(
        velocity_m_s * step_s,
        rate_rad_s * step_s,
        "body_offset" if action.frame == "body" else "scene_offset",
        step_s,
    )
    fields = {"velocity_m_s": velocity_m_s.tolist(), "yaw_rate_rad_s": rate_rad_s}
    return Command((move,), {"velocity": fields | {"frame": action.frame}})


def _vector(values: Any, name: str) -> Floats:
    vector = flyable(values, f"`{name}`")
    if vector.shape != (3,):
        raise PolicyError(f"`{name}` should have the shape (3,), not {vector.shape}.")
    return vector


def _number(value: Any, name: str) -> float:
    number = flyable(value, f"`{name}`")
    if np.size(number) != 1:
        raise PolicyError(f"`{name}` should be one number, not of the shape {number.shape}.")
    return float(number.item())


KIND = InterfaceKind(make=Native, settings=NativeSettings)
