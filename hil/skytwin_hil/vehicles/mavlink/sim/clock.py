"""Simulated time at the wall clock's pace."""

import time
from collections.abc import Callable

from skytwin_hil.vehicles.mavlink.client import ClientClock

SLICE_S = 0.01
"""The simulated time between two calls of a listener."""
_MOST_LAG_S = 0.25
"""A longer stall is not made up for, since a program would see the aircraft race."""


class SimClock:
    """A client's clock that steps the physics in short slices, and may wait for the wall clock."""

    def __init__(self) -> None:
        self.lockstep: ClientClock
        """What steps the physics and the autopilot together. The autopilot's launch sets it."""
        self.listeners: list[Callable[[], None]] = []
        self.speed: float | None = None
        """The multiple of real time that it keeps to, if any."""
        self._due_s = 0.0

    @property
    def now_s(self) -> float:
        return self.lockstep.now_s

    def keep_pace(self, speed: float | None) -> None:
        """From now on run at this multiple of real time, or with None as fast as possible."""
        self.speed, self._due_s = speed, time.monotonic()

    def advance(self, duration_s: float, listen: Callable[[], None]) -> None:
        slices = max(round(duration_s / SLICE_S), 1)
        for _ in range(slices):
            self.lockstep.advance(duration_s / slices, listen)
            for listener in self.listeners:
                listener()
            if self.speed:
                self._wait(duration_s / slices / self.speed)

    def _wait(self, wall_s: float) -> None:
        now_s = time.monotonic()
        self._due_s = max(self._due_s + wall_s, now_s - _MOST_LAG_S)
        time.sleep(max(self._due_s - now_s, 0.0))
