"""Free running: turning the newest command into one step after another."""

import math
from dataclasses import dataclass

import numpy as np

from skytwin_core.geometry.transforms import Pose, wrap
from skytwin_hil.interfaces.native import Velocity, Waypoint

_HOLD = Velocity((0.0, 0.0, 0.0))


@dataclass
class CommandFollower:
    """Follows the newest command. A pose lasts until the next; a velocity expires to a hold."""

    step_s: float
    speed_m_s: float
    yaw_rate_deg_s: float
    _command: Waypoint | Velocity = _HOLD
    _expires_s: float = -math.inf

    def set_command(self, command: Waypoint | Velocity, expires_s: float) -> None:
        self._command, self._expires_s = command, expires_s

    def step(self, t_s: float, target: Pose) -> Waypoint | Velocity:
        """Return the step that begins at this time, from this target."""
        if isinstance(self._command, Velocity):
            if t_s >= self._expires_s - 1e-6:
                self._command = _HOLD
            return self._command
        goal = self._command
        way_m = np.asarray(goal.position_m) - target.position_m
        turn_rad = wrap(goal.yaw_rad - target.yaw_rad)
        steps = self._needed_s(float(np.linalg.norm(way_m)), turn_rad) / self.step_s
        if steps <= 1 + 1e-9:
            self._command = _HOLD
            return goal
        return Waypoint(target.position_m + way_m / steps, wrap(target.yaw_rad + turn_rad / steps))

    @property
    def is_holding(self) -> bool:
        return self._command is _HOLD

    def _needed_s(self, distance_m: float, turn_rad: float) -> float:
        return max(distance_m / self.speed_m_s, math.degrees(abs(turn_rad)) / self.yaw_rate_deg_s)
