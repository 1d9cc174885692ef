"""Faults injected into a simulated flight. Their times count from the task's first step."""

import math
from collections import deque
from collections.abc import Callable
from typing import Annotated

import numpy as np
from pydantic import Field

from skytwin_core.utils.arrays import Floats
from skytwin_hil.vehicles.airframe import Settings
from skytwin_hil.vehicles.mavlink.transport import Port

_Seconds = Annotated[float, Field(ge=0, le=1e6)]
_Speed = Annotated[float, Field(ge=-20, le=20)]
_GPS_STREAM, _LINK_STREAM = 0x475053, 0x4C494E4B
_WANDER_TIME_S = 20.0
_DELAY_GROWS_S_S = 0.25
"""A delay that began at once would be a silence of that length, which is another fault."""

FaultClock = Callable[[], float]
"""It returns the seconds since the first step, which are negative before that step."""


class Outage(Settings):
    from_s: _Seconds
    for_s: _Seconds = 1e6

    def covers(self, t_s: float) -> bool:
        return self.from_s <= t_s < self.from_s + self.for_s


class GpsSettings(Settings):
    wander_m: Annotated[float, Field(ge=0, le=100)] = 0.0
    """The standard deviation, along each axis, of an error that changes slowly."""
    drift_m_s: tuple[_Speed, _Speed, _Speed] = (0.0, 0.0, 0.0)
    """A steady drift of the reported position, in the scene frame."""
    lost: Outage | None = None

    def changes(self) -> list[tuple[float, str]]:
        """Return the time and the description of each change in the GPS faults."""
        changes = _changes(self.lost, "GPS is lost.", "GPS is back.")
        if self.wander_m:
            changes.append((0.0, f"GPS wanders by {self.wander_m:g} m."))
        if drift_m_s := math.hypot(*self.drift_m_s):
            changes.append((0.0, f"GPS drifts at {drift_m_s:.2g} m/s."))
        return changes


class LinkSettings(Settings):
    delay_s: Annotated[float, Field(ge=0, le=10)] = 0.0
    """The delay in each direction."""
    loss: Annotated[float, Field(ge=0, le=1)] = 0.0
    """The share of packets that are dropped, each way."""
    cut: Outage | None = None

    def changes(self) -> list[tuple[float, str]]:
        """Return the time and the description of each change in the link's faults."""
        changes = _changes(self.cut, "The link is cut.", "The link is back.")
        if self.delay_s:
            changes.append((0.0, f"The link is delayed by {self.delay_s:g} s each way."))
        if self.loss:
            changes.append((0.0, f"The link drops {self.loss:.0%} of its packets."))
        return changes


class GpsFaults:
    def __init__(self, settings: GpsSettings, clock: FaultClock, seed: int) -> None:
        self._settings, self._clock = settings, clock
        self._random = np.random.default_rng([seed, _GPS_STREAM])
        self._wander_m, self._t_s = np.zeros(3), 0.0

    def errors(self) -> tuple[Floats, Floats] | None:
        """Return the errors of a fix's position and velocity, or None if there is no fix."""
        settings, t_s = self._settings, self._clock()
        if t_s < 0:
            return np.zeros(3), np.zeros(3)
        kept, self._t_s = math.exp(-(t_s - self._t_s) / _WANDER_TIME_S), t_s
        kick_m = settings.wander_m * math.sqrt(1 - kept**2) * self._random.standard_normal(3)
        self._wander_m = kept * self._wander_m + kick_m
        if settings.lost and settings.lost.covers(t_s):
            return None
        drift_m_s = np.array(settings.drift_m_s)
        return self._wander_m + drift_m_s * t_s, drift_m_s


class FaultyPort:
    """A port that delays and drops packets, in simulated time."""

    def __init__(self, port: Port, settings: LinkSettings, clock: FaultClock, seed: int) -> None:
        self._port, self._settings, self._clock = port, settings, clock
        self._random = np.random.default_rng([seed, _LINK_STREAM])
        self._coming: deque[tuple[float, bytes]] = deque()
        self._going: deque[tuple[float, bytes]] = deque()
        self.keep_peer, self.fileno, self.close = port.keep_peer, port.fileno, port.close

    def read(self) -> bytes:
        if self._clock() < 0:
            return self._port.read()
        self._send_what_is_due()
        while data := self._port.read():
            self._queue(self._coming, data)
        return self._due(self._coming)

    def write(self, data: bytes) -> None:
        if self._clock() < 0:
            self._port.write(data)
        else:
            self._queue(self._going, data)
            self._send_what_is_due()

    def _send_what_is_due(self) -> None:
        while data := self._due(self._going):
            self._port.write(data)

    def _queue(self, packets: deque[tuple[float, bytes]], data: bytes) -> None:
        settings, t_s = self._settings, self._clock()
        is_cut = settings.cut and settings.cut.covers(t_s)
        if not is_cut and self._random.random() >= settings.loss:
            packets.append((t_s + min(settings.delay_s, _DELAY_GROWS_S_S * t_s), data))

    def _due(self, packets: deque[tuple[float, bytes]]) -> bytes:
        return packets.popleft()[1] if packets and packets[0][0] <= self._clock() else b""


def _changes(outage: Outage | None, begins: str, ends: str) -> list[tuple[float, str]]:
    return [(outage.from_s, begins), (outage.from_s + outage.for_s, ends)] if outage else []
