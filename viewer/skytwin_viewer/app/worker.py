"""Slow work, kept off a session's loop."""

import logging
import threading
from collections.abc import Callable, Hashable

log = logging.getLogger("skytwin")


class BackgroundJob:
    """Runs one job at a time in a thread. None is queued: the loop offers the newest again."""

    def __init__(self) -> None:
        self._thread: threading.Thread | None = None
        self._key: Hashable = None

    @property
    def busy(self) -> bool:
        return self._thread is not None and self._thread.is_alive()

    def offer(self, key: Hashable, job: Callable[[], None]) -> None:
        """Start the job, unless one is running or the last had the same key."""
        if key != self._key and not self.busy:
            self._key = key
            self._thread = threading.Thread(target=_run, args=[job], daemon=True)
            self._thread.start()


def _run(job: Callable[[], None]) -> None:
    try:
        job()
    except Exception as error:
        log.error("The viewer could not draw this: %s", error, exc_info=log.level == logging.DEBUG)
