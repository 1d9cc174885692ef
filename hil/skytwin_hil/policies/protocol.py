"""What a policy is to the flight loop. Users' objects and servers are adapted to this."""

from dataclasses import dataclass
from typing import Any, Protocol

from skytwin_hil.interfaces.protocol import Interface
from skytwin_hil.spec import FlightSpec
from skytwin_replay.task import Task
from skytwin_scene.frames import Pose


@dataclass(frozen=True)
class Answer:
    action: Any
    reply: str | None = None
    """A model's raw text."""


class Privileged(Protocol):
    """The flight, as a scripted policy may see it. A user's policy is never given this."""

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


class Policy(Protocol):
    def start(self, observation: Any, flight: Privileged) -> None:
        """Begin an episode, and warm up. Only the longer, warm-up deadline runs."""

    def act(self, observation: Any) -> Answer: ...

    def close(self) -> None: ...
