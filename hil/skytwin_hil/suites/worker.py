"""A worker's process: it takes jobs from a socket, and leaves when that closes."""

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

from skytwin_hil.suites.file_watch import FileWatch
from skytwin_hil.suites.job import Job
from skytwin_hil.suites.lane import Lane, Stage
from skytwin_scene.redaction import redact_streams

LEAVING_S = 5.0
"""For flights to close their files and their PX4s."""


class Worker:
    def __init__(self, connection: Connection, lanes: int) -> None:
        self._connection, self._lanes = connection, lanes
        self._stage = Stage(lanes)
        self._jobs: queue.SimpleQueue[Job | None] = queue.SimpleQueue()
        self._sending, self._leaving = threading.Lock(), threading.Event()
        self._watch: FileWatch | None = None

    def serve(self) -> None:
        """One lane is the main thread, which is where some libraries insist on being loaded."""
        threading.Thread(target=self._listen, daemon=True).start()
        others = [threading.Thread(target=self._fly) for _ in range(self._lanes - 1)]
        for thread in others:
            thread.start()
        self._fly()
        for thread in others:
            thread.join()

    def _listen(self) -> None:
        with suppress(EOFError, OSError):
            while True:
                self._jobs.put(self._connection.recv())
        self._leaving.set()
        for _ in range(self._lanes):
            self._jobs.put(None)
        time.sleep(LEAVING_S)
        os._exit(1)

    def _fly(self) -> None:
        lane = Lane(self._stage, self._leaving)
        with closing(lane), suppress(KeyboardInterrupt, ConnectionError):
            while job := self._jobs.get():
                os.chdir(job.terms.cwd if job.terms.cwd.is_dir() else job.terms.out)
                with self._sending:
                    self._watch = self._watch or (FileWatch() if job.users_policy else None)
                outcome = lane.fly(job)
                with self._sending:
                    files = self._watch.take() if self._watch else ()
                    self._connection.send(replace(outcome, files=files))


def main(descriptor: int, lanes: int) -> None:
    faulthandler.enable()
    faulthandler.register(signal.SIGUSR1)
    redact_streams()
    logging.basicConfig(format="%(message)s")
    os.set_inheritable(descriptor, False)  # A policy's child would hide this process's death.
    Worker(Connection(descriptor), lanes).serve()
    os._exit(0)  # An ordinary exit would wait for the threads of a policy that hangs.


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]))
