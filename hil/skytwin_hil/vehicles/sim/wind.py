"""A steady wind with seeded gusts. It is the same everywhere: buildings give no shelter."""

import math

import numpy as np

from skytwin_core.utils.arrays import Vec3, vec3
from skytwin_hil.vehicles.faults.settings import WindSettings

_KNOT_S = 0.1
_VERTICAL_SHARE = 0.5
_STREAM = 0x57494E44
"""Keeps the gusts unrelated to whatever else is drawn from the flight's seed."""


class Wind:
    """Wind that depends only on time and seed, so every vehicle and step size meets the same."""

    def __init__(self, settings: WindSettings, seed: int) -> None:
        bearing_rad = math.radians(settings.from_deg)
        self._mean_m_s = -settings.speed_m_s * np.array(
            [math.sin(bearing_rad), math.cos(bearing_rad), 0]
        )
        self._kept = math.exp(-_KNOT_S / settings.gust_time_s)
        spread_m_s = settings.gust_m_s * np.array([1, 1, _VERTICAL_SHARE])
        self._kick_m_s = spread_m_s * math.sqrt(1 - self._kept**2)
        self._random = np.random.default_rng([seed, _STREAM])
        self._steady = settings.gust_m_s == 0
        self._knots = [vec3(self._mean_m_s)]

    def at(self, t_s: float) -> Vec3:
        """Return the air's velocity in m/s. Gusts build up from nothing at time 0."""
        if self._steady:
            return self._knots[0]
        knot, share = divmod(t_s / _KNOT_S, 1)
        while len(self._knots) < knot + 2:
            gust_m_s = self._kept * (self._knots[-1] - self._mean_m_s)
            gust_m_s += self._kick_m_s * self._random.standard_normal(3)
            self._knots.append(vec3(self._mean_m_s + gust_m_s))
        (x, y, z), (next_x, next_y, next_z) = self._knots[int(knot) : int(knot) + 2]
        return x + share * (next_x - x), y + share * (next_y - y), z + share * (next_z - z)
