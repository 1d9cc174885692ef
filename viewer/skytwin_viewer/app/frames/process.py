"""The viewer's end of its drawing process.

A flight may share the viewer's process, and so its interpreter lock. Frames are therefore drawn in
another process, whose priority is lowered for good once it draws beside a flight.
"""

import itertools
import os
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe

from skytwin_viewer.app.frames.messages import EncodedFrame, FrameRequest

_NICENESS = 15

Receiver = Callable[[EncodedFrame | str], None]
"""Takes a frame, or the reason why there is none."""


class DrawingProcess:
    """Draws the frames of all a server's browsers. It starts at the first request."""

    def __init__(self, is_flying: Callable[[], bool]) -> None:
        self.is_flying = is_flying
        self._lock = threading.Lock()
        self._running: tuple[subprocess.Popen[bytes], Connection] | None = None
        self._is_closed = False
        self._numbers = itertools.count()
        self._waiting: dict[int, tuple[int, Receiver]] = {}

    def request(self, browser: int, request: FrameRequest, receive: Receiver) -> None:
        """Draw a frame in place of the browser's last, and call `receive` from another thread."""
        with self._lock:
            if not self._is_closed:
                self._running = self._running or self._start()
                if request.beside_flight:
                    _lower_priority(self._running[0].pid)
                self._waiting[browser] = (number := next(self._numbers)), receive
                self._send(browser, number, request)

    def cancel(self, browser: int) -> None:
        with self._lock:
            if self._waiting.pop(browser, None):
                self._send(browser, next(self._numbers), None)

    def close(self) -> None:
        with self._lock:
            self._is_closed, running = True, self._running
            self._waiting.clear()
        if running:
            running[0].kill()
            running[0].wait()

    def _send(self, browser: int, number: int, request: FrameRequest | None) -> None:
        if self._running:
            with suppress(OSError):  # The listener reports a process that has ended.
                self._running[1].send((browser, number, request))

    def _start(self) -> tuple[subprocess.Popen[bytes], Connection]:
        ours, theirs = Pipe()
        with theirs:
            process = subprocess.Popen(
                [sys.executable, "-m", "skytwin_viewer.app.frames.drawing", str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )
        threading.Thread(target=self._listen, args=[process, ours], daemon=True).start()
        return process, ours

    def _listen(self, process: subprocess.Popen[bytes], connection: Connection) -> None:
        with suppress(EOFError, OSError):
            while True:
                browser, number, reply = connection.recv()
                with self._lock:
                    is_awaited = browser in self._waiting and self._waiting[browser][0] == number
                    receive = self._waiting.pop(browser)[1] if is_awaited else None
                if receive:
                    receive(reply)
        with self._lock:
            connection.close()
            self._running, unanswered, self._waiting = None, self._waiting, {}
        status = process.wait()
        for _, receive in unanswered.values():
            receive(f"The process that draws the scene ended with status {status}")


def _lower_priority(pid: int) -> None:
    """Lower a process's main thread, and so the threads that it starts from now on."""
    with suppress(OSError):  # It is lower already, or has ended.
        os.setpriority(os.PRIO_PROCESS, pid, _NICENESS)
