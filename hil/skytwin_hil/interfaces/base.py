"""What an interface is: the observations that a policy gets, and the actions that it has."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from skytwin_core.geometry.camera import Mount
from skytwin_core.geometry.transforms import Pose
from skytwin_core.utils.arrays import Floats, Image
from skytwin_hil.vehicles.airframe import Settings
from skytwin_hil.vehicles.types import Command
from skytwin_replay.episode.task import Task
from skytwin_scene.scene import Scene


@dataclass(frozen=True, eq=False)
class SensorReadings:
    """The vehicle's own estimate of its state, and its cameras, at one step."""

    step: int
    t_s: float
    pose: Pose
    velocity_m_s: Floats
    images: Callable[[], dict[str, Image]]
    """It returns the images by mount name. Nothing is rendered or recorded until then."""
    depths_m: Callable[[], dict[str, Floats]]
    """It returns the mesh's depth along each camera's axis; infinity where there is none."""
    first_image: Callable[[], Image]
    """What the first mount showed at step 0, or the dataset's own picture of that."""
    earlier: Sequence[Pose]
    """The pose at each step before this one, a branch's parent included."""
    defers_depth: bool = False
    """True where no clock runs, so a list of depth images may be made when it is first read."""


class Interface(Protocol):
    """Makes a policy's observations and reads its actions. Each episode gets a new one."""

    mounts: tuple[Mount, ...]
    step_budget: int
    ignores_contact: bool
    """Whether a vehicle that teleports flies on through the mesh, as in HUGE-Bench."""
    notes: tuple[str, ...]
    """Warnings for the user, which the episode keeps."""
    settings: dict[str, Any]
    """Every setting as plain data, with those that it chose for itself. The episode keeps them."""

    def observe(self, readings: SensorReadings) -> Any:
        """Return the observation to give to the policy."""

    def interpret(self, action: Any, step: int) -> Command:
        """Return the command that an action, or a `Command.record`, means.

        Raise PolicyError for an action that cannot be flown.
        """

    def action_along(self, previous: Pose, ahead: Sequence[Pose]) -> Any:
        """Return the action that follows these poses, one a step. With none left, it stops."""


@dataclass(frozen=True, kw_only=True)
class InterfaceKind:
    """A kind of interface, as `--interface` names it."""

    make: Callable[[Any, Task, Scene], Interface]
    """Takes the checked settings, the task and the scene."""
    settings: type = Settings
    pacing: Literal["settle", "stream"] = "stream"
    """How a vehicle flies its steps by default. `settle` suits moves that have no speed."""
