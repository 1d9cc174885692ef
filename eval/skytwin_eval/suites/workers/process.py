"""A process of a pool: started apart from the terminal, with a log, and ended from outside."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path

from skytwin_eval.suites.workers.worker import SHUTDOWN_S
from skytwin_eval.suites.workers.worker_log import WorkerLog
from skytwin_replay.readers.index.file import LOGS

_THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_TRACEBACK_WAIT_S = 0.3


class WorkerProcess:
    """A worker or a shared renderer, with the connection to it and its log."""

    def __init__(
        self, module: str, out: Path, threads: int, *words: int, fds: tuple[int, ...] = ()
    ) -> None:
        """Start a module. Its arguments are its end of `connection`, then `words`, then `fds`."""
        self.log = WorkerLog(out / LOGS)
        ours, theirs = socket.socketpair()
        numbers = map(str, (theirs.fileno(), *words, *fds))
        arguments = ["-u", "-m", f"skytwin_eval.suites.workers.{module}", *numbers]
        with ours, theirs, self.log.inlet as log:
            # In a session of its own it is spared Ctrl-C, and can be ended with all its children.
            self._process = subprocess.Popen(
                [sys.executable, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=Path(__file__).parents[3],  # Not the user's, whose files could shadow modules.
                env=_environment(threads),
                pass_fds=[theirs.fileno(), *fds],
                start_new_session=True,
            )
            self.connection = Connection(ours.detach())

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def exit_description(self) -> str:
        """End the process, and return how it exited, as in `died of signal 9`."""
        self.end(SHUTDOWN_S)
        if (status := self._process.returncode) >= 0:
            return f"exited with status {status}{self._last_output()}"
        hint = ", as when memory runs out" if -status == signal.SIGKILL else ""
        return f"died of signal {-status} ({signal.strsignal(-status)}){hint}"

    def _last_output(self) -> str:
        """Return a phrase with its last line, which is the cause if it could not start."""
        return f", saying `{self.log.last_line}`" if self.log.last_line else ""

    def dump_tracebacks(self) -> None:
        """Have it write every thread's traceback to its log, even if one holds the GIL."""
        self._process.send_signal(signal.SIGUSR1)
        time.sleep(_TRACEBACK_WAIT_S)

    def end(self, wait_s: float) -> None:
        """Close the connection, wait up to `wait_s`, and then kill it and its children."""
        self.connection.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(wait_s)
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        self.log.finish()


def _environment(threads: int) -> dict[str, str]:
    """Return a worker's environment. Paths are made absolute, as it starts in another folder."""
    environment = dict.fromkeys(_THREAD_LIMITS, str(threads)) | dict(os.environ)
    environment["SKYTWIN_THREADS"] = str(threads)
    for name in ("SKYTWIN_CACHE", "PYTHONPATH"):
        if value := environment.get(name):
            paths = value.split(os.pathsep) if name == "PYTHONPATH" else [value]
            environment[name] = os.pathsep.join(str(Path(path).absolute()) for path in paths)
    return environment
