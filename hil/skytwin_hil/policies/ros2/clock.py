"""From an episode's time to ROS time, which never goes back, since tf would drop the past."""

import math
import time


class SimulatedTime:
    """ROS time for simulated flights. Each episode begins at least 1 s after the last.

    So does the first after zero, which to ROS means no time at all.
    """

    def __init__(self) -> None:
        self.offset_s: float = 0
        self._latest_s = 0.0

    def begin(self, t_s: float) -> None:
        self.offset_s = max(0, math.ceil(self._latest_s + 1 - t_s))

    def reached(self, t_s: float) -> None:
        self._latest_s = max(self._latest_s, t_s + self.offset_s)


class WallTime:
    """ROS time for a real aircraft. The last of each batch of samples is taken as now."""

    def __init__(self) -> None:
        self.offset_s = 0.0

    def begin(self, t_s: float) -> None:
        self.reached(t_s)

    def reached(self, t_s: float) -> None:
        self.offset_s = time.time() - t_s
