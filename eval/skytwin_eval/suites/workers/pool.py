"""Worker processes on this machine. One that crashes or hangs costs only its own episode."""

import socket
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from multiprocessing.connection import wait
from pathlib import Path

from skytwin_core.utils.errors import SkyTwinError
from skytwin_eval.suites.job import Job, JobOutcome
from skytwin_eval.suites.workers.process import WorkerProcess
from skytwin_eval.suites.workers.worker import SHUTDOWN_S
from skytwin_hil.policies.secrets import remember_secrets
from skytwin_replay.episode.config import ComponentConfig
from skytwin_replay.readers.index.file import Status

_POLL_S = 0.5


class WorkerPool:
    """Flies `workers` batches of `batch_size` episodes at once, each batch on `threads` cores."""

    def __init__(self, workers: int, batch_size: int = 1, threads: int = 1) -> None:
        self._batches = [_Batch(batch_size, threads) for _ in range(workers)]
        self._slots = [_WorkerSlot(batch) for _ in range(batch_size) for batch in self._batches]

    def fly(self, jobs: Iterable[Job]) -> Iterator[JobOutcome]:
        """Yield each job's outcome as it ends. A job is taken only when a worker is free."""
        remaining = iter(jobs)
        outcomes: list[JobOutcome] = []
        while True:
            for slot in self._slots:
                if slot.job is None and (job := next(remaining, None)):
                    slot.start(job)
            yield from outcomes
            busy = [slot for slot in self._slots if slot.job]
            if not busy:
                return
            wait([slot.process.connection for slot in busy if slot.process], _POLL_S)
            outcomes = [outcome for slot in busy if (outcome := slot.collect())]

    def close(self) -> None:
        processes = [slot.process for slot in self._slots if slot.process]
        for process in processes:
            process.connection.close()
        for process in processes:
            process.end(SHUTDOWN_S)
        for batch in self._batches:
            batch.close()


class _Batch:
    """Workers that share one process for rendering. A batch of one renders for itself."""

    def __init__(self, batch_size: int, threads: int) -> None:
        self._batch_size, self._threads = batch_size, threads
        self.renderer: WorkerProcess | None = None
        """The rendering process that a new worker gets."""
        self._users: dict[WorkerProcess, WorkerProcess] = {}
        """Each worker's rendering process."""

    def new_worker(self, out: Path) -> WorkerProcess:
        if self._batch_size == 1:
            return WorkerProcess("worker", out, self._threads)
        if not (self.renderer and self.renderer.is_alive):
            self.renderer = WorkerProcess("shared_renderer", out, self._threads, self._batch_size)
        workers, renderers = socket.socketpair()
        channel = socket.fromfd(
            self.renderer.connection.fileno(), socket.AF_UNIX, socket.SOCK_STREAM
        )
        with workers, renderers, channel:
            with suppress(OSError):  # The worker finds that it has died.
                socket.send_fds(channel, [b"."], [renderers.fileno()])
            threads = max(self._threads // self._batch_size, 1)
            worker = WorkerProcess("worker", out, threads, fds=(workers.fileno(),))
        self._users[worker] = self.renderer
        return worker

    def serves(self, worker: WorkerProcess) -> bool:
        """Return whether the worker's renderer, if it has one, is still the one to use."""
        renderer = self._users.get(worker)
        return renderer is None or (renderer is self.renderer and renderer.is_alive)

    def forget(self, worker: WorkerProcess) -> None:
        """Forget a worker. A renderer that has been replaced ends with the last of its workers."""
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
        self.process: WorkerProcess | None = None
        self.job: Job | None = None
        self._policy: ComponentConfig | None = None
        self._began_s = 0.0
        self._needs_restart = False

    def start(self, job: Job) -> None:
        if self.process and not self._can_fly_on(self.process):
            self._stop_worker()
        elif self._policy and job.users_policy not in (None, self._policy):
            # One worker runs one user's policy, or two would share modules and what those loaded.
            self._stop_worker(SHUTDOWN_S)
        self._policy = job.users_policy or self._policy
        remember_secrets(job.spec.policy.settings)  # On a Ray node, nothing else has read them.
        try:
            self.process = self.process or self._batch.new_worker(job.settings.out)
        except OSError as error:
            raise SkyTwinError(f"A worker cannot be started: {error}.") from None
        self.job, self._began_s = job, time.monotonic()
        with suppress(OSError):  # `collect` finds that it has died.
            self.process.connection.send(job)

    def collect(self) -> JobOutcome | None:
        """Return the outcome if the job has ended, crashed or timed out, and else None."""
        assert self.process
        assert self.job
        is_alive, timeout_s = self.process.is_alive, self.job.settings.timeout_s
        try:
            if self.process.connection.poll():
                return self._finished(self.process.connection.recv())
        except (EOFError, OSError):
            is_alive = False
        if not is_alive:
            return self._lost("crashed", f"Its worker {self.process.exit_description()}.")
        if time.monotonic() - self._began_s > timeout_s:
            self.process.dump_tracebacks()
            self._batch.renderer = None  # That may be what hangs.
            why = f"It had not ended after {timeout_s:g} s, the episode_timeout_s."
            return self._lost("hung", why)
        return None

    def _can_fly_on(self, process: WorkerProcess) -> bool:
        return not self._needs_restart and process.is_alive and self._batch.serves(process)

    def _finished(self, outcome: JobOutcome) -> JobOutcome:
        row, self.job = outcome.row, None
        # A policy's thread that still waits cannot be stopped, and would disturb later flights.
        has_stalled = row.result is not None and row.result.ending == "policy_stall"
        self._needs_restart = has_stalled or row.status == "crashed"
        return outcome

    def _lost(self, status: Status, why: str) -> JobOutcome:
        assert self.process
        assert self.job
        log, job = self.process.log.path, self.job
        self._stop_worker()
        if log.exists():
            why += f" See {log}."
        return job.broken(status, why, time.monotonic() - self._began_s)

    def _stop_worker(self, wait_s: float = 0) -> None:
        assert self.process
        self.process.end(wait_s)
        self._batch.forget(self.process)
        self.process, self.job, self._policy, self._needs_restart = None, None, None, False
