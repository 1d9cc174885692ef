"""A port with the link faults of a simulated flight."""

from skytwin_hil.vehicles.faults.link import FaultyChannel
from skytwin_hil.vehicles.faults.schedule import FaultSchedule
from skytwin_hil.vehicles.mavlink.transport import Port


class FaultyPort:
    """A port that delays and drops packets, in simulated time."""

    def __init__(self, port: Port, faults: FaultSchedule) -> None:
        self._port, self._clock = port, faults.time_s
        self._going: FaultyChannel[bytes] = FaultyChannel(faults, 0)
        self._coming: FaultyChannel[bytes] = FaultyChannel(faults, 1)
        self.keep_peer, self.fileno, self.close = port.keep_peer, port.fileno, port.close

    def read(self) -> bytes:
        if self._clock() < 0:
            return self._port.read()
        self._send_what_is_due()
        while data := self._port.read():
            self._coming.send(data)
        return self._coming.receive() or b""

    def write(self, data: bytes) -> None:
        self._going.send(data)
        self._send_what_is_due()

    def _send_what_is_due(self) -> None:
        while data := self._going.receive():
            self._port.write(data)
