"""Standing between an autopilot and a user's program, so that their link can have faults."""

import socket
from contextlib import suppress

from skytwin_hil.vehicles.faults.schedule import FaultSchedule
from skytwin_hil.vehicles.mavlink.faulty_port import FaultyPort
from skytwin_hil.vehicles.mavlink.transport import LOOPBACK, Port


class Relay:
    """Sends what an autopilot says to a UDP port on this computer, and the answers back."""

    def __init__(self, autopilot: Port, port: int, faults: FaultSchedule) -> None:
        self._autopilot = FaultyPort(autopilot, faults) if faults.has("link") else autopilot
        self._address = LOOPBACK, port
        self._socket = socket.socket(type=socket.SOCK_DGRAM)
        self._socket.bind((LOOPBACK, 0))
        self._socket.setblocking(False)
        self.has_heard = False
        """Whether the autopilot has said anything."""

    def pump(self) -> None:
        """Pass on all that is waiting, both ways."""
        while data := self._autopilot.read():
            self.has_heard = True
            with suppress(OSError):
                self._socket.sendto(data, self._address)
        with suppress(OSError):
            while True:
                self._autopilot.write(self._socket.recv(65536))

    def close(self) -> None:
        self._autopilot.close()
        self._socket.close()
