"""The autopilot's end of a link, on loopback. Nothing here blocks: what cannot be sent is lost."""

import os
import socket
import tty
from contextlib import suppress

HOST = "127.0.0.1"


class Udp:
    """It sends to `peer_port`, if given, until someone speaks. Then it keeps that first peer."""

    def __init__(self, port=0, peer_port=None):
        self._socket = socket.socket(type=socket.SOCK_DGRAM)
        self._socket.bind((HOST, port))
        self._socket.setblocking(False)
        self._peer, self._heard = peer_port and (HOST, peer_port), False
        self.port = self._socket.getsockname()[1]
        self.url = f"udp://{HOST}:{peer_port}" if peer_port else f"udpout://{HOST}:{self.port}"

    def fileno(self):
        return self._socket.fileno()

    def close(self):
        self._socket.close()

    def read(self):
        data = b""
        with suppress(BlockingIOError):
            while True:
                datagram, sender = self._socket.recvfrom(65536)
                data += datagram
                if not self._heard:
                    self._peer, self._heard = sender, True
        return data

    def write(self, frames):
        for frame in frames if self._peer else ():
            with suppress(OSError):
                self._socket.sendto(frame, self._peer)


class _Stream:
    _unsent = b""

    def write(self, frames):
        """What was begun is finished first, so that no frame is cut."""
        data = self._unsent or b"".join(frames)
        with suppress(BlockingIOError):
            self._unsent = data[os.write(self.fileno(), data) :] if data else b""


class Serial(_Stream):
    def __init__(self):
        # Holding the client's end open too lets clients come and go.
        self._ours, self._theirs = os.openpty()
        tty.setraw(self._theirs)
        os.set_blocking(self._ours, False)
        self.url = f"serial://{os.ttyname(self._theirs)}:921600"

    def fileno(self):
        return self._ours

    def read(self):
        data = b""
        with suppress(BlockingIOError):
            while chunk := os.read(self.fileno(), 65536):
                data += chunk
        return data


class Tcp(_Stream):
    """It serves one client at a time."""

    def __init__(self):
        self._server, self._client = socket.create_server((HOST, 0)), None
        self._server.setblocking(False)
        self.url = f"tcp://{HOST}:{self._server.getsockname()[1]}"

    def fileno(self):
        return (self._client or self._server).fileno()

    def read(self):
        try:
            if not self._client:
                self._client, self._unsent = self._server.accept()[0], b""
                self._client.setblocking(False)
                self._client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if data := self._client.recv(1 << 20):
                return data
        except BlockingIOError:
            return b""
        except ConnectionError:
            pass
        self._client = None
        return b""

    def write(self, frames):
        if self._client:
            with suppress(ConnectionError):
                super().write(frames)


def offboard_port(instance):
    """The client's. PX4's instances past the tenth all send to the tenth's."""
    return 14540 + min(instance, 9)


def offboard_link(instance):
    return Udp(14580 + instance, offboard_port(instance))


def open_link(kind):
    if kind == "udp":
        with socket.socket(type=socket.SOCK_DGRAM) as probe:
            probe.bind((HOST, 0))
            return Udp(peer_port=probe.getsockname()[1])
    return {"udpout": Udp, "tcp": Tcp, "serial": Serial}[kind]()
