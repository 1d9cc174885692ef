"""A user's program: its start, its output, and its end with every process that it started."""

import logging
import os
import re
import secrets
import signal
import subprocess
import time
from collections import deque
from contextlib import suppress
from pathlib import Path

from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.text import without_colours
from skytwin_hil.sim.commanders import Commander
from skytwin_hil.sim.settings import ADDRESS, PORT
from skytwin_hil.sim.simulation import Simulation
from skytwin_replay.episode import sim
from skytwin_replay.episode.episode import Event

log = logging.getLogger("skytwin")

FIRST_LINES, LAST_LINES, LONGEST_LINE = 5000, 500, 2000
"""How much of a program's output an episode keeps."""

_MARK = "SKYTWIN_SIM_ID"
"""A variable that marks the program's processes, even those that leave its process group."""
_GRACE_S = 2.0
_MOST_BYTES = 2**16
# Its input closes when we die, however we die.
_WATCHDOG = 'read _; kill -s KILL -- "-$0"'


class Program(Commander):
    """A shell command. The episode is over when it exits."""

    kind = "program"

    def __init__(self, command: str, folder: str | None, seed: int) -> None:
        self._command, self._folder, self._seed = command, folder, seed
        self._mark, self._output = secrets.token_hex(8), ProgramOutput()
        self._process: subprocess.Popen[bytes] | None = None

    def start(self, simulation: Simulation) -> None:
        port, address = str(simulation.autopilot.port), simulation.address
        told = {"SKYTWIN_PORT": port, "SKYTWIN_ADDRESS": address, "SKYTWIN_SEED": str(self._seed)}
        try:
            self._process = subprocess.Popen(
                self._command.replace(PORT, port).replace(ADDRESS, address),
                shell=True,
                cwd=self._folder,
                env=os.environ | told | {_MARK: self._mark, "PYTHONUNBUFFERED": "1"},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        except OSError as error:
            raise SkyTwinError(f"The program cannot be started: {error}.") from error
        self._watchdog = subprocess.Popen(
            ["sh", "-c", _WATCHDOG, str(self._process.pid)],
            stdin=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        assert self._process.stdout
        os.set_blocking(self._process.stdout.fileno(), False)

    def poll(self, simulation: Simulation) -> list[Event]:
        assert self._process
        t_s, status = simulation.latest.t_s, self._process.poll()
        if status is None:
            return self._output.add(t_s, _read(self._process))
        self.is_done = True
        return [*self.stop(t_s), Event(t_s, sim.EXIT_STATUS, str(status))]

    def stop(self, t_s: float) -> list[Event]:
        process, self._process = self._process, None
        if process is None:
            return []
        with process, self._watchdog:
            try:
                self._signal(process, signal.SIGTERM)
                end_s = time.monotonic() + _GRACE_S
                while (process.poll() is None or self._marked()) and time.monotonic() < end_s:
                    time.sleep(0.02)
            finally:
                self._signal(process, signal.SIGKILL)
                self._watchdog.kill()
            return self._output.add(t_s, _read(process) + b"\n") + self._output.rest()

    def _signal(self, process: subprocess.Popen[bytes], number: int) -> None:
        for pid in (-process.pid, *self._marked()):
            with suppress(ProcessLookupError, PermissionError):
                os.kill(pid, number)

    def _marked(self) -> list[int]:
        """Return the living processes that have inherited this program's mark."""
        pids, mark = [], f"{_MARK}={self._mark}".encode()
        for path in Path("/proc").glob("[0-9]*/environ"):
            with suppress(OSError):
                if mark in path.read_bytes():
                    pids.append(int(path.parent.name))
        return pids


class ProgramOutput:
    """Turns a program's output into events, and shows it. Of a long one it keeps both ends."""

    def __init__(self) -> None:
        self._unfinished, self._lines = b"", 0
        self._last: deque[Event] = deque(maxlen=LAST_LINES)

    def add(self, t_s: float, data: bytes) -> list[Event]:
        """Take more of the output, and return the events that can be recorded at once."""
        *lines, rest = re.split(rb"[\r\n]", self._unfinished + data)
        self._unfinished, events = rest[:_MOST_BYTES], []
        texts = (without_colours(line.decode(errors="replace")).rstrip() for line in lines)
        for text in filter(None, texts):
            self._lines += 1
            event = Event(t_s, sim.OUTPUT, text[:LONGEST_LINE])
            if self._lines <= FIRST_LINES:
                log.info("> %s", event.text)
                events.append(event)
            else:
                self._last.append(event)
        return events

    def rest(self) -> list[Event]:
        """Return the last lines, which were held back."""
        last, left_out = list(self._last), self._lines - FIRST_LINES - LAST_LINES
        if left_out > 0:
            last.insert(0, Event(last[0].t_s, sim.OUTPUT, f"({left_out:,} lines are left out.)"))
        return last


def _read(process: subprocess.Popen[bytes]) -> bytes:
    assert process.stdout
    with suppress(BlockingIOError):
        return os.read(process.stdout.fileno(), _MOST_BYTES)
    return b""
