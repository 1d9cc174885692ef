"""A simulated autopilot that somebody else commands. Each kind of autopilot has a subclass."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from skytwin_core.geometry.local_frame import SceneFromLocal
from skytwin_hil.vehicles.faults.schedule import FaultSchedule
from skytwin_hil.vehicles.mavlink.client import MavlinkClient
from skytwin_hil.vehicles.mavlink.sim.clock import SimClock
from skytwin_hil.vehicles.offboard.aircraft import Telemetry
from skytwin_hil.vehicles.sim.dynamics import State
from skytwin_replay.episode.episode import Event
from skytwin_replay.episode.mission import Mission


@dataclass(frozen=True)
class SimLaunch:
    """What the start of an autopilot depends on, beside its vehicle's settings."""

    speed: float
    """The multiple of real time at which it will run."""
    needs_usual_port: bool
    """Whether the program knows only the autopilot's usual port. If that is taken, it is busy."""


class SimAutopilot(ABC):
    """An autopilot in the twin's physics, with its usual ports left to a user's program.

    SkyTwin listens on a link of its own, which has no faults. All time passes through `clock`.
    """

    name: str
    """As a sentence says it, such as "PX4"."""
    client: MavlinkClient
    """SkyTwin's own link. It passes on POSITION_TARGET_LOCAL_NED too."""
    port: int
    """The UDP port on this computer at which a program listens."""
    failsafe_pause_s: float = 6.0
    """How long it may hover before a failsafe goes on."""

    def __init__(self, faults: FaultSchedule) -> None:
        self.faults, self.clock = faults, SimClock()
        self.parameters: dict[str, float] = {}
        """Parameters to start it with, which a sensor may add to. The user's own come first."""

    @abstractmethod
    def launch(self) -> None:
        """Start it, and set `port`, `clock.lockstep` and `client`, whose clock is `clock`.

        Raise BusyError if another simulation has the ports.
        """

    @abstractmethod
    def wait_until_ready(self) -> dict[str, Any]:
        """Run until it could be armed, and return plain facts about it, such as `version`."""

    @property
    @abstractmethod
    def state(self) -> State:
        """The true state of the aircraft, in the scene frame."""

    @property
    @abstractmethod
    def telemetry(self) -> Telemetry:
        """Its latest estimate, with `true` and `touching`."""

    @abstractmethod
    def scene_from_local(self) -> SceneFromLocal:
        """Return where its own frame lies. It is the same object until that frame moves."""

    @abstractmethod
    def run(self, duration_s: float) -> list[Event]:
        """Let time pass, and return the events since the last call.

        They are `mode`, `message`, `armed`, `disarmed`, `failsafe` and `termination`. If the
        autopilot has died or hung, raise LinkLostError.
        """

    @abstractmethod
    def fly_mission(self, mission: Mission) -> None:
        """Upload a mission, arm and start it. If it refuses, raise SkyTwinError with its words."""

    @abstractmethod
    def keep_log(self, episode: Path) -> None:
        """Copy its newest log, as it is now, beside an episode's file."""

    @abstractmethod
    def close(self, episode: Path | None) -> None:
        """Stop it, whatever state it is in, and save its own log beside the episode's file."""
