"""A clock that steps the physics and an autopilot together."""

from abc import ABC, abstractmethod
from collections.abc import Callable

from skytwin_hil.vehicles.sitl.world import SimulatedAircraft


class Lockstep(ABC):
    def __init__(self, world: SimulatedAircraft) -> None:
        self._stepped, self._due_s = world, 0.0

    @property
    def now_s(self) -> float:
        return self._stepped.now_s

    def advance(self, duration_s: float, listen: Callable[[], None]) -> None:
        step_s = self._stepped.step_s
        self._due_s = max(self._due_s, self.now_s - step_s) + duration_s
        while self.now_s < self._due_s - step_s / 2:
            self.step()
        listen()

    @abstractmethod
    def step(self) -> None:
        """Step the physics once, and exchange sensors for motor commands."""
