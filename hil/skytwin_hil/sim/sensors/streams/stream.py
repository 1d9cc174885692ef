"""What passes between a simulation and the process of one of its streams."""

from abc import ABC, abstractmethod
from contextlib import ExitStack
from dataclasses import dataclass

from skytwin_core.geometry.camera import Mount
from skytwin_core.geometry.transforms import Pose
from skytwin_hil.flight.cameras.twin import Capture
from skytwin_scene.scene import Scene


@dataclass(frozen=True, eq=False)
class StreamRequest:
    """The moment of which a frame is wanted."""

    t_s: float
    wall_s: float
    fault_s: float
    """The time on the faults' clock, which is negative before the first arming."""
    body: Pose
    mount: Mount | None
    """How a camera points at that moment."""


@dataclass(frozen=True, eq=False)
class FrameReport:
    """A frame is done. Any that were requested before it, and not reported, were dropped."""

    t_s: float
    kept: Capture | None
    """The picture, if the episode is to keep it."""


class Stream(ABC):
    """A source of frames. It is pickled, and then opened in its own process."""

    name: str
    rate_hz: float

    @abstractmethod
    def open(self, scene: Scene, trial: StreamRequest, closing: ExitStack) -> None:
        """Get ready, and make one frame that is not sent, so that the first real one is quick."""

    @abstractmethod
    def send(self, request: StreamRequest) -> Capture | None:
        """Make a frame and send it out. Return the picture if the episode is to keep it."""
