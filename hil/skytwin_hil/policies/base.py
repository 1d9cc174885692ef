"""What a policy is to the flight loop. Users' objects and servers are adapted to this."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from skytwin_core.geometry.transforms import Pose
from skytwin_hil.interfaces.base import Interface
from skytwin_hil.vehicles.airframe import Settings
from skytwin_hil.vehicles.types import VehicleState
from skytwin_replay.episode.config import ComponentConfig, FlightSpec
from skytwin_replay.episode.episode import Ending, Event
from skytwin_replay.episode.task import Task


@dataclass(frozen=True)
class Answer:
    """What a policy returns for one observation."""

    action: Any
    reply: str | None = None
    """A model's raw text."""
    latency_s: float | None = None
    """The time that the answer counts as having taken. By default the call is timed."""


class FlightAccess(Protocol):
    """The flight, as SkyTwin's own policies may see it. A user's policy never gets this."""

    @property
    def spec(self) -> FlightSpec: ...
    @property
    def task(self) -> Task: ...
    @property
    def interface(self) -> Interface: ...
    @property
    def step_count(self) -> int: ...
    @property
    def target(self) -> Pose: ...
    @property
    def path(self) -> Path | None: ...
    @property
    def ending(self) -> Ending | None: ...
    @property
    def is_real(self) -> bool:
        """Whether it is a real aircraft. Then `start` comes before arming, with a preview."""

    @property
    def listeners(self) -> list[Callable[[VehicleState | Event], None]]:
        """The callbacks for each sample and event. They run on the flight's thread: be quick."""


class Policy(Protocol):
    """What the flight loop calls."""

    def start(self, observation: Any, flight: FlightAccess) -> None:
        """Begin an episode, and warm up. The longer, warm-up deadline applies."""

    def act(self, observation: Any) -> Answer: ...

    def close(self) -> None: ...


@dataclass(frozen=True, kw_only=True)
class PolicyKind:
    """A kind of policy, as the `kind` of a policy's file names it."""

    make: Callable[[Any, str], Policy]
    """Takes the checked settings, and the name of the interface that it will fly through."""
    settings: type = Settings
    interface: str | Callable[[Any], ComponentConfig] = "native"
    """The interface that it uses by default, or a function from its settings to that."""


@runtime_checkable
class ServerPolicy(Protocol):
    """A policy behind a server. From outside, a slow model and a frozen server look the same."""

    @property
    def host(self) -> str: ...


@runtime_checkable
class ResettingPolicy(Protocol):
    """A policy that may ask to fly its task again."""

    def wants_reset(self) -> bool:
        """Return whether to fly the task again. It is called once the episode has ended."""
