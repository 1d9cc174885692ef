"""Worker processes on this machine. One that crashes or hangs costs only its own episode."""

import socket
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from multiprocessing.connection import wait
from pathlib import Path

from skytwin_core.utils.errors import SkyTwinError
from skytwin_eval.suites.job import Job, Outcome
from skytwin_eval.suites.workers.process import Process
from skytwin_eval.suites.workers.worker import LEAVING_S
from skytwin_hil.policies.secrets import remember_secrets
from skytwin_replay.episode.config import ComponentConfig
from skytwin_replay.readers.index.file import Status

_LOOK_EVERY_S = 0.5


class Pool:
    def __init__(self, workers: int, lanes: int = 1, threads: int = 1) -> None:
        """It flies `workers` batches of `lanes` episodes at once, each batch on `threads` cores."""
        self._batches = [_Batch(lanes, threads) for _ in range(workers)]
        self._seats = [_WorkerSlot(batch) for _ in range(lanes) for batch in self._batches]

    def fly(self, jobs: Iterable[Job]) -> Iterator[Outcome]:
        """In the order in which they end. Jobs are drawn only as workers come free."""
        remaining = iter(jobs)
        outcomes: list[Outcome] = []
        while True:
            for seat in self._seats:
                if seat.job is None and (job := next(remaining, None)):
                    seat.start(job)
            yield from outcomes
            busy = [seat for seat in self._seats if seat.job]
            if not busy:
                return
            wait([seat.process.connection for seat in busy if seat.process], _LOOK_EVERY_S)
            outcomes = [outcome for seat in busy if (outcome := seat.collect())]

    def close(self) -> None:
        processes = [seat.process for seat in self._seats if seat.process]
        for process in processes:
            process.connection.close()
        for process in processes:
            process.end(LEAVING_S)
        for batch in self._batches:
            batch.close()


class _Batch:
    """Workers that share one process for rendering. A batch of one renders for itself."""

    def __init__(self, lanes: int, threads: int) -> None:
        self._lanes, self._threads = lanes, threads
        self.renderer: Process | None = None
        """The one that a new worker gets."""
        self._users: dict[Process, Process] = {}
        """From each worker to its renderer."""

    def new_worker(self, out: Path) -> Process:
        if self._lanes == 1:
            return Process("worker", out, self._threads)
        if not (self.renderer and self.renderer.is_alive):
            self.renderer = Process("shared_renderer", out, self._threads, self._lanes)
        workers, renderers = socket.socketpair()
        line = socket.fromfd(self.renderer.connection.fileno(), socket.AF_UNIX, socket.SOCK_STREAM)
        with workers, renderers, line:
            with suppress(OSError):  # The worker finds that it has died.
                socket.send_fds(line, [b"."], [renderers.fileno()])
            threads = max(self._threads // self._lanes, 1)
            worker = Process("worker", out, threads, fds=(workers.fileno(),))
        self._users[worker] = self.renderer
        return worker

    def serves(self, worker: Process) -> bool:
        """Return whether the worker's renderer, if it has one, is still the one to use."""
        renderer = self._users.get(worker)
        return renderer is None or (renderer is self.renderer and renderer.is_alive)

    def forget(self, worker: Process) -> None:
        """A renderer that has been replaced ends with the last of its workers."""
        renderer = self._users.pop(worker, None)
        if renderer and renderer is not self.renderer and renderer not in self._users.values():
            renderer.end(0)

    def close(self) -> None:
        for renderer in filter(None, {self.renderer, *self._users.values()}):
            renderer.end(0)


class _WorkerSlot:
    """A place for one worker, which is started when it is first needed, and after each death."""

    def __init__(self, batch: _Batch) -> None:
        self._batch = batch
        self.process: Process | None = None
        self.job: Job | None = None
        self._policy: ComponentConfig | None = None
        self._began_s = 0.0
        self._is_spent = False

    def start(self, job: Job) -> None:
        if self.process and not self._can_fly_on(self.process):
            self._dismiss()
        elif self._policy and job.users_policy not in (None, self._policy):
            # One worker runs one user's policy, or two would share modules and what those loaded.
            self._dismiss(LEAVING_S)
        self._policy = job.users_policy or self._policy
        remember_secrets(job.spec.policy.settings)  # On a Ray node, nothing else has read them.
        try:
            self.process = self.process or self._batch.new_worker(job.terms.out)
        except OSError as error:
            raise SkyTwinError(f"A worker cannot be started: {error}.") from None
        self.job, self._began_s = job, time.monotonic()
        with suppress(OSError):  # `collect` finds that it has died.
            self.process.connection.send(job)

    def collect(self) -> Outcome | None:
        assert self.process
        assert self.job
        is_alive, timeout_s = self.process.is_alive, self.job.terms.timeout_s
        try:
            if self.process.connection.poll():
                return self._landed(self.process.connection.recv())
        except (EOFError, OSError):
            is_alive = False
        if not is_alive:
            return self._lost("crashed", f"Its worker {self.process.obituary()}.")
        if time.monotonic() - self._began_s > timeout_s:
            self.process.ask_where()
            self._batch.renderer = None  # That may be what hangs.
            why = f"It had not ended after {timeout_s:g} s, the episode_timeout_s."
            return self._lost("hung", why)
        return None

    def _can_fly_on(self, process: Process) -> bool:
        return not self._is_spent and process.is_alive and self._batch.serves(process)

    def _landed(self, outcome: Outcome) -> Outcome:
        row, self.job = outcome.row, None
        # A policy's thread that still waits cannot be stopped, and would disturb later flights.
        has_stalled = row.result is not None and row.result.ending == "policy_stall"
        self._is_spent = has_stalled or row.status == "crashed"
        return outcome

    def _lost(self, status: Status, why: str) -> Outcome:
        assert self.process
        assert self.job
        log, job = self.process.log.path, self.job
        self._dismiss()
        why += f" See {log}." * log.exists()
        return job.broken(status, why, time.monotonic() - self._began_s)

    def _dismiss(self, patience_s: float = 0) -> None:
        assert self.process
        self.process.end(patience_s)
        self._batch.forget(self.process)
        self.process, self.job, self._policy, self._is_spent = None, None, None, False
