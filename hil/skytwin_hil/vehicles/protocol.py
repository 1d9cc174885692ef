"""What a vehicle is. It follows setpoints and reports; it knows nothing of policies or tasks."""

from collections.abc import Sequence
from typing import Protocol

from skytwin_hil.motion import Sample, Setpoint
from skytwin_scene.frames import Pose


class Vehicle(Protocol):
    teleports: bool
    """Whether it has no physics, and so no clock of its own."""

    def start(self, pose: Pose, t_s: float) -> Sequence[Sample]:
        """Come to rest at the pose, with the clock starting at `t_s`. This part is not scored."""

    def follow(self, setpoint: Setpoint) -> Sequence[Sample]:
        """Fly one step, and report at least its end."""

    def come_to_rest(self) -> Sequence[Sample]:
        """Catch up with the last setpoint."""

    def close(self) -> None: ...
