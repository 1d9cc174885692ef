"""What an interface is: all that a policy knows of the world, and all that it can do."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from skytwin_core.geometry.camera import Mount
from skytwin_core.geometry.transforms import Pose
from skytwin_core.utils.arrays import Floats, Image
from skytwin_hil.vehicles.airframe import Settings
from skytwin_hil.vehicles.types import Command
from skytwin_replay.episode.task import Task
from skytwin_scene.scene import Scene


@dataclass(frozen=True, eq=False)
class SensorReadings:
    """The vehicle as it knows itself, and its cameras."""

    step: int
    t_s: float
    pose: Pose
    velocity_m_s: Floats
    images: Callable[[], dict[str, Image]]
    """By mount name. Nothing is rendered or recorded until this is called."""
    depths_m: Callable[[], dict[str, Floats]]
    """Along each camera's axis, from the mesh; infinity where there is none."""
    first_image: Callable[[], Image]
    """What the first mount showed at step 0, or the dataset's own picture of that."""
    earlier: Sequence[Pose]
    """The pose at each step before this one, a branch's parent included."""


class Interface(Protocol):
    """Made anew for each episode."""

    mounts: tuple[Mount, ...]
    step_budget: int
    ignores_contact: bool
    """Whether a vehicle that teleports flies on through the mesh, as in HUGE-Bench."""
    notes: tuple[str, ...]
    """Warnings for the user, which the episode keeps."""
    settings: dict[str, Any]
    """Every setting as plain data, with those that it chose for itself. The episode keeps them."""

    def observe(self, situation: SensorReadings) -> Any: ...

    def interpret(self, action: Any, step: int) -> Command:
        """Takes a `Command.record` too. Raises PolicyError for an action that cannot be flown."""

    def action_along(self, previous: Pose, ahead: Sequence[Pose]) -> Any:
        """The action that goes on through these poses, one a step. With none left, it stops."""


@dataclass(frozen=True, kw_only=True)
class InterfaceKind:
    """A kind of interface, as `--interface` names it."""

    make: Callable[[Any, Task, Scene], Interface]
    """Takes the checked settings, the task and the scene."""
    settings: type = Settings
