"""A worker's process. It takes jobs from a socket, and exits when the socket closes."""

import faulthandler
import logging
import os
import queue
import signal
import sys
import threading
import time
from contextlib import closing, suppress
from dataclasses import replace
from multiprocessing.connection import Connection

from skytwin_core.utils.redaction import redact_streams
from skytwin_eval.suites.job import Job
from skytwin_eval.suites.resume.file_watch import FileWatch
from skytwin_eval.suites.workers.job_runner import JobRunner, SharedScene
from skytwin_eval.suites.workers.shared_renderer import RenderClient

SHUTDOWN_S = 5.0
"""The time that a flight gets to close its file and its autopilot."""


class SuiteWorker:
    def __init__(self, connection: Connection, scene: SharedScene) -> None:
        self._connection, self._scene = connection, scene
        self._jobs: queue.SimpleQueue[Job | None] = queue.SimpleQueue()
        self._stopping = threading.Event()

    def serve(self) -> None:
        """Fly jobs until told to stop. It uses the main thread, which some libraries require."""
        threading.Thread(target=self._listen, daemon=True).start()
        runner = JobRunner(self._scene, self._stopping)
        watch: FileWatch | None = None
        with closing(runner), suppress(KeyboardInterrupt, ConnectionError):
            while job := self._jobs.get():
                os.chdir(job.settings.cwd if job.settings.cwd.is_dir() else job.settings.out)
                watch = watch or (FileWatch() if job.users_policy else None)
                outcome = runner.fly(job)
                self._connection.send(replace(outcome, files=watch.take() if watch else ()))

    def _listen(self) -> None:
        with suppress(EOFError, OSError):
            while True:
                self._jobs.put(self._connection.recv())
        self._stopping.set()
        self._jobs.put(None)
        time.sleep(SHUTDOWN_S)
        os._exit(1)


def main(to_pool: int, to_renderer: int | None = None) -> None:
    """Run a worker. The arguments are the file descriptors of its sockets."""
    faulthandler.enable()
    faulthandler.register(signal.SIGUSR1)
    redact_streams()
    logging.basicConfig(format="%(message)s")
    os.set_inheritable(to_pool, False)  # A policy's child would hide this process's death.
    scene = (
        SharedScene(RenderClient(Connection(to_renderer)).renderer_for)
        if to_renderer
        else SharedScene()
    )
    SuiteWorker(Connection(to_pool), scene).serve()
    os._exit(0)  # An ordinary exit would wait for the threads of a policy that hangs.


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
