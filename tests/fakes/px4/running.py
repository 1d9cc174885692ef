"""Start the stand-in in a process of its own, and reach it from a test."""

import json
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.fakes.px4.journal import Record
from tests.fakes.px4.options import Options

ROOT = Path(__file__).parents[3]


class Running:
    def __init__(self, process, record):
        self._process, self._record = process, record
        self.url = process.stdout.readline().strip()
        assert self.url, "The stand-in autopilot did not start."

    @property
    def record(self):
        """Up to a moment ago while it runs, and whole once it has stopped."""
        return self._record if self._process.stdin.closed else self._record.refresh()

    @property
    def state(self):
        return self.wait_until(lambda state: True)

    def wait_until(self, condition, timeout_s=60.0):
        """Wait for its latest state to meet a condition, and return that state."""
        deadline_s = time.monotonic() + timeout_s
        while not ((states := self.record.states[-1:]) and condition(states[0])):
            assert time.monotonic() < deadline_s, f"The stand-in autopilot stayed at {states}."
            time.sleep(0.02)
        return states[0]

    def do(self, mishap, **arguments):
        """It has begun when this returns. Call it from one thread at a time."""
        print(json.dumps([mishap, arguments]), file=self._process.stdin, flush=True)
        answered = self._process.stdout.readline()
        assert answered or mishap == "die", f"The stand-in autopilot failed at {mishap}."


def flying(link="udp", options=None):
    """The client binds the port with `udp`, and speaks first with `udpout`; or `tcp`, `serial`."""
    return _running("flying", link, options)


def board(options=None):
    return _running("board", "serial", options)


def sitl(instance, options=None):
    return _running("sitl", instance, options)


def sih(instance, options=None):
    return _running("sih", instance, options)


@contextmanager
def _running(role, where, options):
    # In memory where that can be had, since a busy disk would stop its clock.
    with tempfile.TemporaryDirectory(
        dir="/dev/shm" if Path("/dev/shm").is_dir() else None
    ) as folder:
        record = Record(path := Path(folder, "journal.jsonl"))
        path.touch()
        arguments = role, str(where), (options or Options()).to_json(), path
        command = sys.executable, "-m", "tests.fakes.px4", *arguments
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        # In a session of its own, a Ctrl-C that is meant for the product does not reach it.
        with subprocess.Popen(command, cwd=ROOT, start_new_session=True, **pipes) as process:
            try:
                yield Running(process, record)
            finally:
                process.stdin.close()
                with suppress(subprocess.TimeoutExpired):
                    process.wait(10)
                process.kill()
                record.refresh()
    assert process.returncode in (0, -signal.SIGKILL), "The stand-in autopilot crashed."
