"""What a vehicle is. It follows setpoints and reports; it knows nothing of policies or tasks."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from skytwin_core.geometry.camera import Mount
from skytwin_core.geometry.georeference import Georeference
from skytwin_core.geometry.transforms import Pose
from skytwin_core.utils.arrays import Floats
from skytwin_hil.vehicles.airframe import Settings
from skytwin_hil.vehicles.types import Setpoint, VehicleState
from skytwin_replay.episode.episode import Event
from skytwin_scene.mesh.collision import Mesh


@dataclass(frozen=True, eq=False)
class VehicleContext:
    """What a vehicle may know before it starts."""

    mesh: Mesh | None
    georeference: Georeference | None
    start: Pose
    route_m: Floats
    """The reference route, or only its start. It is checked, never flown by."""
    body_radius_m: float = 0.5
    seed: int = 0
    mounts: tuple[Mount, ...] = ()
    """The interface's cameras, for an aircraft with a gimbal to point."""


class Vehicle(Protocol):
    """Inherit from it for the methods that most vehicles leave empty."""

    teleports: bool = False
    """Whether it has no physics, and so no clock of its own."""
    facts: dict[str, Any]
    """For the episode's settings. They are known by the first sample."""

    def start(self, pose: Pose, t_s: float) -> Iterable[VehicleState]:
        """Come to rest at the pose, with the clock starting at `t_s`. This part is not scored."""

    def follow(self, setpoint: Setpoint) -> Sequence[VehicleState]:
        """Fly one step, and report at least its end."""

    def come_to_rest(self) -> Sequence[VehicleState]:
        """Catch up with the last setpoint."""
        return ()

    def allowed(self, target: Pose) -> Pose:
        """The last step's target, after any limit. The next step builds on it."""
        return target

    def meanwhile(self) -> Sequence[VehicleState]:
        """On the wall clock, what has happened since it last reported."""
        return ()

    def halt(self) -> None:
        """The flight has ended: stop following. This neither waits nor fails."""
        return

    def wind_down(self, ending: Event) -> Iterable[VehicleState]:
        """Hold, and perhaps land. This part is not scored."""
        return ()

    def close(self, episode: Path | None = None) -> None:
        """Logs of its own are kept beside the episode."""
        return


@dataclass(frozen=True, kw_only=True)
class VehicleKind:
    """A kind of vehicle, as `--vehicle` names it."""

    real: bool
    """Whether it can move anything in the real world. If so, every rule for real aircraft holds."""
    make: Callable[[Any, VehicleContext], Any]
    """Takes the checked settings. Returns a `Vehicle`, or an `Aircraft` if the kind is real."""
    settings: type[Settings] = Settings
    """A real kind's must extend `AircraftSettings`."""
    stored: Callable[[dict[str, Any], object], dict[str, Any]] | None = None
    """Checks the settings, and returns them as an episode stores them: with named files read in.

    Its second argument is what to call the settings in an error.
    """
