"""What faulty sensors read, given the truth. Vectors are in the scene frame or the body's."""

import math
from collections import deque
from typing import Generic, TypeVar

import numpy as np

from skytwin_core.utils.arrays import Floats, Vec3
from skytwin_hil.vehicles.faults.schedule import FaultClock, FaultSchedule, grown_delay_s
from skytwin_hil.vehicles.faults.settings import Outage

_Reading = TypeVar("_Reading")
_GPS_STREAM = 0x475053
_WANDER_TIME_S = 20.0


class FaultyGps:
    def __init__(self, faults: FaultSchedule) -> None:
        self._settings, self._clock = faults.settings.gps, faults.time_s
        self._random = np.random.default_rng([faults.seed, _GPS_STREAM])
        self._wander_m, self._since_s = np.zeros(3), 0.0
        self._history: deque[tuple[float, Floats]] = deque()

    def fix(self, position_m: Floats, velocity_m_s: Floats) -> tuple[Floats, Floats] | None:
        """Return the position and the velocity that it reports now, or None if it has no fix."""
        settings, t_s = self._settings, self._clock()
        if (since_s := t_s - settings.from_s) >= 0:
            kept, self._since_s = math.exp((self._since_s - since_s) / _WANDER_TIME_S), since_s
            kick_m = settings.wander_m * math.sqrt(1 - kept**2) * self._random.standard_normal(3)
            self._wander_m = kept * self._wander_m + kick_m
            position_m, velocity_m_s = self._delayed(since_s, np.array([position_m, velocity_m_s]))
            position_m = position_m + self._wander_m + np.multiply(settings.drift_m_s, since_s)
            velocity_m_s = velocity_m_s + settings.drift_m_s
        return None if settings.lost and settings.lost.covers(t_s) else (position_m, velocity_m_s)

    def _delayed(self, since_s: float, motion: Floats) -> Floats:
        """Return the motion of the delay ago, between the two fixes that lie around that time."""
        history, then_s = self._history, since_s - grown_delay_s(self._settings.delay_s, since_s)
        history.append((since_s, motion))
        while len(history) > 1 and history[1][0] <= then_s:
            history.popleft()
        before_s, before = history[0]
        if len(history) == 1 or then_s <= before_s:
            return before
        after_s, after = history[1]
        return before + (after - before) * (then_s - before_s) / (after_s - before_s)


class Freezer(Generic[_Reading]):
    """Repeats one reading, noise and all, for as long as an outage lasts."""

    def __init__(self, outage: Outage | None, clock: FaultClock) -> None:
        self._outage, self._clock = outage, clock
        self._held: _Reading | None = None

    def read(self, fresh: _Reading) -> _Reading:
        if self._outage is None or not self._outage.covers(self._clock()):
            return fresh
        if self._held is None:
            self._held = fresh
        return self._held


def height_bias_m(faults: FaultSchedule) -> float:
    """Return how much too high the barometer reads now."""
    settings = faults.settings.barometer
    since_s = faults.time_s() - settings.from_s
    return settings.bias_m + settings.drift_m_s * since_s if since_s >= 0 else 0.0


def yaw_bias_rad(faults: FaultSchedule) -> float:
    """Return how far anticlockwise of the true yaw the magnetometer reads now."""
    settings = faults.settings.magnetometer
    return -math.radians(settings.bias_deg) if faults.time_s() >= settings.from_s else 0.0


def imu_biases(faults: FaultSchedule) -> tuple[Vec3, Vec3]:
    """Return the present biases of the accelerometer, in m/s², and of the gyro, in rad/s."""
    settings = faults.settings.imu
    if faults.time_s() < settings.from_s:
        return (0.0, 0.0, 0.0), (0.0, 0.0, 0.0)
    roll, pitch, yaw = map(math.radians, settings.gyro_bias_deg_s)
    return settings.accel_bias_m_s2, (roll, pitch, yaw)
