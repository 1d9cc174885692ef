"""What a vehicle is. It follows setpoints and reports; it knows nothing of policies or tasks."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from skytwin_core.geometry.camera import Mount
from skytwin_core.geometry.georeference import Georeference
from skytwin_core.geometry.transforms import Pose
from skytwin_core.utils.arrays import Floats
from skytwin_hil.vehicles.airframe import Settings
from skytwin_hil.vehicles.setpoint_generator import TICK_S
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
    """What a flight flies. Inherit from it to get the methods that most vehicles leave empty."""

    teleports: bool = False
    """Whether it has no physics, and so no clock of its own."""
    failsafe_pause_s: float = 6.0
    """How long its autopilot may hover before a failsafe goes on. PX4's waits 5 s by default."""
    facts: dict[str, Any]
    """Data for the episode's settings. It must be complete by the first sample."""

    def start(self, pose: Pose, t_s: float) -> Iterable[VehicleState]:
        """Come to rest at the pose, with the clock starting at `t_s`. This part is not scored."""

    def follow(self, setpoint: Setpoint) -> Sequence[VehicleState]:
        """Fly one step, and report at least its end."""

    def idle(self, target: Pose) -> Sequence[VehicleState]:
        """Fly one tick with no new setpoint; `target` is the last. Return nothing if it cannot.

        It is called after `wind_down`, and on a simulated vehicle while its policy thinks.
        """
        return self.follow(Setpoint(target, TICK_S))

    def come_to_rest(self) -> Sequence[VehicleState]:
        """Catch up with the last setpoint."""
        return ()

    def allowed(self, target: Pose) -> Pose:
        """Return the last step's target, after any limit. The next step builds on it."""
        return target

    def meanwhile(self) -> Sequence[VehicleState]:
        """Return what a real-time vehicle has reported since the last call."""
        return ()

    def halt(self) -> None:
        """Stop following, because the flight has ended. This must neither wait nor fail."""
        return

    def wind_down(self, ending: Event) -> Iterable[VehicleState]:
        """Begin to hold, or land. From here on, only what it touches is judged."""
        return ()

    def close(self, episode: Path | None = None) -> None:
        """Release everything. Save any logs of its own beside the episode's file."""
        return


@dataclass(frozen=True, kw_only=True)
class SimulatedAutopilot:
    """An autopilot (SITL) that the user has built, and that a vehicle starts for each flight."""

    name: str
    setting: str
    """The setting that holds its path, and that flag's name. A file may not name a program."""
    build_files: Callable[[str], list[Path]]
    """Returns the files that a path leads to. It raises if there is no autopilot there."""
    most_at_once: Callable[[Mapping[str, Any]], int | None] = lambda settings: None
    """Returns how many with these settings can run on one machine, if there is a limit."""
    reserved_parameters: str
    """A regular expression for the parameters that only the twin may set."""
    tuning_parameters: str
    """The same, for those that mean the same on any airframe, and so carry over from a log."""
    limit_parameters: Mapping[str, tuple[str, float]]
    """Its `Sitl`'s. They also give the built-in controller the limits of a log."""

    @property
    def variable(self) -> str:
        return f"SKYTWIN_{self.setting.upper()}"

    def path(self, given: str | None = None) -> str | None:
        """Return the path that was given, or else the one in its environment variable."""
        return given or os.environ.get(self.variable) or None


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
    autopilot: SimulatedAutopilot | None = None
    sim: Callable[[Any, VehicleContext, Any], Any] | None = None
    """For `skytwin sim`: takes the settings and a `SimLaunch`, and returns a `SimAutopilot`."""
