"""One direction of a link that delays and drops packets, in simulated time."""

from collections import deque
from typing import Generic, TypeVar

import numpy as np

from skytwin_hil.vehicles.faults.schedule import FaultSchedule, grown_delay_s

_Packet = TypeVar("_Packet")
_STREAM = 0x4C494E4B


class FaultyChannel(Generic[_Packet]):
    """A queue of packets on their way. Each `direction` loses packets of its own."""

    def __init__(self, faults: FaultSchedule, direction: int) -> None:
        self._settings, self._clock = faults.settings.link, faults.time_s
        self._random = np.random.default_rng([faults.seed, _STREAM, direction])
        self._packets: deque[tuple[float, _Packet]] = deque()

    def send(self, packet: _Packet) -> None:
        settings, t_s = self._settings, self._clock()
        is_cut = settings.cut and settings.cut.covers(t_s)
        is_lost = t_s >= settings.from_s and self._random.random() < settings.loss
        if not (is_cut or is_lost):
            due_s = t_s + grown_delay_s(settings.delay_s, t_s - settings.from_s)
            self._packets.append((due_s, packet))

    def receive(self) -> _Packet | None:
        """Return the next packet that has arrived, if one has."""
        packets = self._packets
        return packets.popleft()[1] if packets and packets[0][0] <= self._clock() + 1e-9 else None
