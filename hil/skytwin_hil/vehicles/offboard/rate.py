"""Keeping a steady rate in real time."""

import time
from collections.abc import Callable

_MOST_DEBT_S = 0.02


class WallClock:
    def __init__(self) -> None:
        self._zero_s = time.monotonic()
        self._due_s = self._beat_s = 0.0

    @property
    def now_s(self) -> float:
        return time.monotonic() - self._zero_s

    def beat(self, duration_s: float, period_s: float, work: Callable[[], None]) -> None:
        """Do the work once a period, and at least once, until the time is up.

        Time spent between calls counts, so the rate does not sag. A stall is not made up for.
        """
        self._due_s = max(self._due_s, self.now_s - _MOST_DEBT_S) + duration_s
        while True:
            next_s = max(self._beat_s + period_s, self.now_s)
            time.sleep(max(min(next_s, self._due_s) - self.now_s, 0))
            self._beat_s = next_s if next_s <= self._due_s else self._beat_s
            work()
            if self.now_s >= self._due_s:
                return
