"""Worker processes on this machine. One that crashes or hangs costs only its own episode."""

import os
import signal
import socket
import subprocess
import sys
import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from pathlib import Path

from skytwin_hil.policies.environment import remember_secrets
from skytwin_hil.spec import Part
from skytwin_hil.suites.job import Job, Outcome
from skytwin_hil.suites.worker import LEAVING_S
from skytwin_hil.suites.worker_log import WorkerLog
from skytwin_replay.run_index import LOGS, Status
from skytwin_scene.errors import SkyTwinError

_THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_LOOK_EVERY_S = 0.5
_TO_SAY_WHERE_S = 0.3


class Pool:
    def __init__(self, workers: int, lanes: int = 1, threads: int = 1) -> None:
        """Each worker flies `lanes` episodes at once, and renders on `threads` cores."""
        self._seats = [_Seat(lanes, threads) for _ in range(workers)]

    def fly(self, jobs: Iterable[Job]) -> Iterator[Outcome]:
        """In the order in which they end. Jobs are drawn only as workers come free."""
        remaining = iter(jobs)
        outcomes: list[Outcome] = []
        while True:
            for seat in self._seats:
                seat.fill(remaining)
            yield from outcomes
            busy = [seat for seat in self._seats if seat.flying]
            if not busy:
                return
            wait([seat.process.connection for seat in busy if seat.process], _LOOK_EVERY_S)
            outcomes = [outcome for seat in busy for outcome in seat.collect()]

    def close(self) -> None:
        processes = [seat.process for seat in self._seats if seat.process]
        for process in processes:
            process.connection.close()
        for process in processes:
            process.end(LEAVING_S)


class _Seat:
    """A place for one worker, which is started when it is first needed, and after each death."""

    def __init__(self, lanes: int, threads: int) -> None:
        self._lanes, self._threads = lanes, threads
        self.process: _Process | None = None
        self.flying: dict[tuple[str, int], tuple[Job, float]] = {}
        self._suspects: deque[Job] = deque()
        """They shared a worker that died. Each flies again alone, to find whose fault it was."""
        self._waiting: Job | None = None
        """Its policy is another than the worker's, so it gets a new worker."""
        self._takes_more = True
        self._is_spent = False

    def fill(self, jobs: Iterator[Job]) -> None:
        if not self.flying:
            if self.process and (self._is_spent or not self.process.is_alive):
                self._dismiss()
            self._takes_more = not self._suspects
            if self._suspects:
                self._send(self._suspects.popleft())
        while self._takes_more and len(self.flying) < self._lanes:
            job, self._waiting = self._waiting or next(jobs, None), None
            if job is None:
                return
            if self.process and not self.process.admits(job):
                if self.flying:
                    self._waiting = job
                    return
                self._dismiss(LEAVING_S)
            self._send(job)

    def collect(self) -> list[Outcome]:
        assert self.process
        outcomes, was_alive = [], self.process.is_alive
        try:
            while self.flying and self.process.connection.poll():
                outcomes.append(self._landed(self.process.connection.recv()))
        except (EOFError, OSError):
            was_alive = False
        if not was_alive:
            return outcomes + self._lost("crashed", f"Its worker {self.process.obituary()}.")
        for job, began_s in self.flying.values():
            if time.monotonic() - began_s > job.terms.timeout_s:
                self.process.ask_where()
                why = f"It had not ended after {job.terms.timeout_s:g} s, the episode_timeout_s."
                return outcomes + self._lost("hung", why)
        return outcomes

    def _send(self, job: Job) -> None:
        remember_secrets(job.spec.policy.settings)  # On a Ray node, nothing else has read them.
        try:
            self.process = self.process or _Process(job.terms.out, self._lanes, self._threads)
        except OSError as error:
            raise SkyTwinError(f"A worker cannot be started: {error}.") from None
        self.process.policy = job.users_policy or self.process.policy
        self.flying[job.variant, job.number] = job, time.monotonic()
        with suppress(OSError):  # `collect` finds that it has died.
            self.process.connection.send(job)

    def _landed(self, outcome: Outcome) -> Outcome:
        del self.flying[outcome.variant, outcome.row.number]
        if (result := outcome.row.result) and result.ending == "policy_stall":
            # That policy's thread cannot be stopped, and would slow every later flight.
            self._is_spent, self._takes_more = True, False
        return outcome

    def _lost(self, status: Status, why: str) -> list[Outcome]:
        assert self.process
        log, lost = self.process.log.path, list(self.flying.values())
        self._dismiss()
        if len(lost) != 1:
            self._suspects += (job for job, _ in lost)
            return []
        ((job, began_s),) = lost
        return [job.broken(status, why + f" See {log}." * log.exists(), time.monotonic() - began_s)]

    def _dismiss(self, patience_s: float = 0) -> None:
        assert self.process
        self.process.end(patience_s)
        self.process, self.flying, self._is_spent = None, {}, False


class _Process:
    def __init__(self, out: Path, lanes: int, threads: int) -> None:
        self.log = WorkerLog(out / LOGS)
        self.policy: Part | None = None
        ours, theirs = socket.socketpair()
        arguments = ["-u", "-m", "skytwin_hil.suites.worker", str(theirs.fileno()), str(lanes)]
        with ours, theirs, self.log.inlet as log:
            # In a session of its own it is spared Ctrl-C, and can be ended with all its children.
            self._process = subprocess.Popen(
                [sys.executable, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=Path(__file__).parents[2],  # Not the user's, whose files could shadow modules.
                env=_environment(threads),
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
            self.connection = Connection(ours.detach())

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def admits(self, job: Job) -> bool:
        """One worker runs one user's policy, or two would share modules and what those loaded."""
        return not (self.policy and job.users_policy) or self.policy == job.users_policy

    def obituary(self) -> str:
        self.end(LEAVING_S)
        if (status := self._process.returncode) >= 0:
            return f"exited with status {status}{self._last_words()}"
        hint = ", as when memory runs out" * (-status == signal.SIGKILL)
        return f"died of signal {-status} ({signal.strsignal(-status)}){hint}"

    def _last_words(self) -> str:
        """For a worker that could not start, they are the cause."""
        return f", saying `{self.log.last_line}`" if self.log.last_line else ""

    def ask_where(self) -> None:
        """It writes every thread's traceback to its log, even if one holds the interpreter."""
        self._process.send_signal(signal.SIGUSR1)
        time.sleep(_TO_SAY_WHERE_S)

    def end(self, patience_s: float) -> None:
        self.connection.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(patience_s)
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        self.log.finish()


def _environment(threads: int) -> dict[str, str]:
    """With our paths made absolute, since a worker starts in another folder."""
    environment = dict.fromkeys(_THREAD_LIMITS, str(threads)) | dict(os.environ)
    environment["SKYTWIN_THREADS"] = str(threads)
    for name in ("SKYTWIN_CACHE", "PYTHONPATH"):
        if value := environment.get(name):
            paths = value.split(os.pathsep) if name == "PYTHONPATH" else [value]
            environment[name] = os.pathsep.join(str(Path(path).absolute()) for path in paths)
    return environment
