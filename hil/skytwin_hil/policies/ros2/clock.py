"""From an episode's time to ROS time, which never goes back, since tf would drop the past."""

import math
import time


class SimulatedTime:
    """Each episode begins at least a second after the last. To ROS, zero means no time at all."""

    def __init__(self) -> None:
        self.offset_s: float = 0
        self._latest_s = 0.0

    def begin(self, t_s: float) -> None:
        self.offset_s = max(0, math.ceil(self._latest_s + 1 - t_s))

    def reached(self, t_s: float) -> None:
        self._latest_s = max(self._latest_s, t_s + self.offset_s)


class WallTime:
    """Samples reach us in batches, of which the last is the present."""

    def __init__(self) -> None:
        self.offset_s = 0.0

    def begin(self, t_s: float) -> None:
        self.reached(t_s)

    def reached(self, t_s: float) -> None:
        self.offset_s = time.time() - t_s
