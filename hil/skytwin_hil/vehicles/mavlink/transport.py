"""The UDP, TCP and serial ports that MAVLink runs over. No read or write ever waits."""

import errno
import os
import re
import select
import socket
from contextlib import suppress
from typing import Any, Protocol

from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.vehicles.errors import LinkLostError

LOOPBACK = "127.0.0.1"

_NETWORK = re.compile(r"(udp|udpin|udpout|tcp):(?://)?([\w.-]*):(\d{1,5})", re.IGNORECASE)
_SERIAL = re.compile(r"(?:serial:(?://)?)?(/.+?)(?:[:,](\d{3,8}))?", re.IGNORECASE)
_BAUD = 921_600
_FORMS = (
    "udp://127.0.0.1:14540 to listen, udpout://HOST:PORT to call, tcp://HOST:PORT, "
    "or serial:///dev/ttyACM0:921600"
)


class Port(Protocol):
    def read(self) -> bytes:
        """Return the bytes that are waiting, if there are any."""

    def write(self, data: bytes) -> None:
        """Send the data. What cannot go at once is dropped, since a newer message will follow."""

    def keep_peer(self) -> None:
        """From now on, talk only to whoever sent what was last read."""

    def fileno(self) -> int: ...

    def close(self) -> None: ...


def open_port(url: str) -> Port:
    """Open the UDP, TCP or serial port that an autopilot's address names."""
    network, serial = _NETWORK.fullmatch(url.strip()), _SERIAL.fullmatch(url.strip())
    try:
        if network and int(network[3]) < 2**16:
            return _network_port(network[1].lower(), (network[2] or LOOPBACK, int(network[3])))
        if serial:
            from serial import Serial

            return StreamPort(Serial(serial[1], int(serial[2] or _BAUD), timeout=0, exclusive=True))
    except (OSError, ValueError) as error:
        raise SkyTwinError(f"Cannot open {url}: {_why(error)}") from error
    raise SkyTwinError(f"`{url}` is not an autopilot's address. Give {_FORMS}.")


def wait_for(port: Port, timeout_s: float) -> bool:
    """Wait for something to read, and return whether it came in time."""
    return bool(select.select([port], [], [], max(timeout_s, 0))[0])


class UdpPort:
    """A UDP port, which either listens at an address or sends to it."""

    def __init__(self, address: tuple[str, int], listens: bool) -> None:
        self._socket = socket.socket(type=socket.SOCK_DGRAM)
        self._sender: Any = None
        self._peer: Any = None
        try:
            self._socket.setblocking(False)
            if listens:
                self._socket.bind(address)
            else:
                self._socket.connect(address)
                self._peer = self._socket.getpeername()
        except OSError:
            self._socket.close()
            raise
        self._listens = listens

    @property
    def number(self) -> int:
        return int(self._socket.getsockname()[1])

    def read(self) -> bytes:
        with suppress(OSError):  # Nothing is waiting, or nobody listens there just now.
            while True:
                data, self._sender = self._socket.recvfrom(65536)
                if self._peer in (None, self._sender):
                    return data
        return b""

    def write(self, data: bytes) -> None:
        with suppress(OSError):
            if not self._listens:
                self._socket.send(data)
            elif self._peer:
                self._socket.sendto(data, self._peer)

    def keep_peer(self) -> None:
        self._peer = self._peer or self._sender

    def fileno(self) -> int:
        return self._socket.fileno()

    def close(self) -> None:
        self._socket.close()


class StreamPort:
    """A TCP connection or a serial port."""

    def __init__(self, source: Any) -> None:
        self._source = source
        if isinstance(source, socket.socket):
            source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            source.setblocking(False)

    def read(self) -> bytes:
        return self.read_within(0)

    def read_within(self, timeout_s: float) -> bytes:
        if not wait_for(self, timeout_s):
            return b""
        with suppress(OSError):
            if data := os.read(self.fileno(), 65536):
                return data
        raise LinkLostError("The connection to the autopilot was closed.")

    def write(self, data: bytes) -> None:
        with suppress(OSError):  # If it has closed, the next read says so.
            os.write(self.fileno(), data)

    def keep_peer(self) -> None:
        pass

    def fileno(self) -> int:
        return int(self._source.fileno())

    def close(self) -> None:
        self._source.close()


def _network_port(scheme: str, address: tuple[str, int]) -> Port:
    if scheme == "tcp":
        return StreamPort(socket.create_connection(address, timeout=5))
    return UdpPort(address, listens=scheme != "udpout")


def _why(error: OSError | ValueError) -> str:
    in_use = "it is in use. Close the other program, such as QGroundControl or mavros."
    remedies: dict[object, str] = {
        errno.EADDRINUSE: in_use,
        errno.EBUSY: in_use,
        errno.EAGAIN: in_use,
        errno.EACCES: "permission denied. For a serial port, join the `dialout` group.",
        errno.ENOENT: "there is no such device. Check the cable and the name.",
        errno.ECONNREFUSED: "nothing listens there. Start the autopilot first.",
        errno.EADDRNOTAVAIL: "that is not this computer's address. To call it, use udpout://.",
    }
    return remedies.get(getattr(error, "errno", None), f"{error}.")
