"""How ArduCopter follows a target: it shapes a path towards it, and then tracks that path."""

import math

from tests.fakes.px4 import geometry as geo
from tests.fakes.px4.control import PositionLoop, Target
from tests.fakes.px4.geometry import ZERO, minus, plus
from tests.fakes.px4.parameters import DEFAULTS

_PULL_1_S = 1.0


class Guidance:
    def __init__(self, body):
        self._loop = PositionLoop(DEFAULTS)
        self._path_m, self._path_m_s = body.position_m, body.velocity_m_s
        self.target_m, self.target_m_s, self.yaw_rad = None, ZERO, body.yaw_rad
        """With no position, it follows the velocity. A position moves on with that velocity."""

    def demand(self, body, most_m_s2, push_1_s, dt_s):
        wanted_m_s = self.target_m_s
        if self.target_m:
            self.target_m = plus(self.target_m, self.target_m_s, dt_s)
            wanted_m_s = plus(wanted_m_s, minus(self.target_m, self._path_m), _PULL_1_S)
        push_m_s2 = geo.scaled(minus(wanted_m_s, self._path_m_s), push_1_s)
        push_m_s2 = geo.scaled(push_m_s2, min(most_m_s2 / (math.hypot(*push_m_s2) or 1), 1))
        self._path_m_s = plus(self._path_m_s, push_m_s2, dt_s)
        self._path_m = plus(self._path_m, self._path_m_s, dt_s)
        target = Target(self._path_m, self._path_m_s, push_m_s2, self.yaw_rad)
        return self._loop.demand(body, target, dt_s)
