"""The channel between a flight and its supervisor's process, and the messages on it."""

import queue
import threading
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any, Literal

from skytwin_core.geometry.transforms import Pose
from skytwin_hil.vehicles.types import Setpoint

Order = Setpoint | Literal["arm", "watch", "rest", "hold", "land"]
"""A message from the flight. Each is answered by samples, and then by `Done` or `Failed`."""


@dataclass(frozen=True)
class PreflightReport:
    """The result of the preflight checks."""

    facts: dict[str, Any]
    summary: list[str]
    refusals: list[str]


@dataclass(frozen=True)
class Done:
    """An order has been carried out."""

    order: str
    hovering: bool = False
    """Whether it is in the air, in its own hold mode, and still ours to land."""
    airborne: bool = True
    target: Pose | None = None
    """The target after the limits were applied."""


@dataclass(frozen=True)
class Failed:
    """The supervisor's process has failed, and is ending."""

    text: str


class Closed:
    """The other end has hung up, or died."""


class Channel:
    """Sends and receives Python objects over a socket.

    Threads do the waiting, so a stalled peer blocks nobody, and Ctrl-C cuts no message.
    """

    def __init__(self, descriptor: int) -> None:
        self._connection = Connection(descriptor)
        self._incoming: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._outgoing: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._writer = threading.Thread(target=self._write, daemon=True)
        self._writer.start()
        threading.Thread(target=self._read, daemon=True).start()

    def send(self, message: object) -> None:
        self._outgoing.put(message)

    def receive(self, timeout_s: float | None = 0) -> Any:
        """Return the next message, or None if none came. After `Closed`, it is always that."""
        try:
            message = self._incoming.get(timeout_s != 0, timeout_s)
        except queue.Empty:
            return None
        if isinstance(message, Closed):
            self._incoming.put(message)
        return message

    def hang_up(self, timeout_s: float) -> None:
        self.send(Closed())
        self._writer.join(timeout_s)

    def _read(self) -> None:
        with suppress(EOFError, OSError):
            while not isinstance(message := self._connection.recv(), Closed):
                self._incoming.put(message)
        self._incoming.put(Closed())

    def _write(self) -> None:
        with suppress(OSError):
            message = None
            while not isinstance(message, Closed):
                self._connection.send(message := self._outgoing.get())
