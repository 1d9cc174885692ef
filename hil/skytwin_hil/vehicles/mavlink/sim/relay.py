"""Standing between an autopilot and a user's program, so that their link can have faults."""

import socket
from contextlib import suppress

from skytwin_hil.vehicles.errors import LinkLostError
from skytwin_hil.vehicles.faults.schedule import FaultSchedule
from skytwin_hil.vehicles.mavlink.faulty_port import FaultyPort
from skytwin_hil.vehicles.mavlink.transport import LOOPBACK, Port, StreamPort

_DATAGRAM_BYTES = 256
"""ArduPilot drops what does not fit its buffer for one read."""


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


class TcpRelay:
    """Serves what an autopilot says to one TCP client at a time, and passes its answers back."""

    def __init__(self, autopilot: Port, server: socket.socket, faults: FaultSchedule) -> None:
        self._autopilot = FaultyPort(autopilot, faults) if faults.has("link") else autopilot
        self._server = server
        self._client: StreamPort | None = None
        server.setblocking(False)

    def pump(self) -> None:
        """Pass on all that is waiting, both ways. With no client, the autopilot's part is lost."""
        if self._client is None:
            with suppress(OSError):
                self._client = StreamPort(self._server.accept()[0])
        while data := self._autopilot.read():
            if self._client:
                self._client.write(data)
        try:
            while self._client and (data := self._client.read()):
                for at in range(0, len(data), _DATAGRAM_BYTES):
                    self._autopilot.write(data[at : at + _DATAGRAM_BYTES])
        except LinkLostError:
            self._hang_up()

    def close(self) -> None:
        self._hang_up()
        self._autopilot.close()
        self._server.close()

    def _hang_up(self) -> None:
        client, self._client = self._client, None
        if client:
            client.close()
