"""The file in which a worker's output is kept, without secrets."""

import os
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

from skytwin_core.utils.redaction import redacted

_LONGEST_LINE = 2**20
_LAST_LINE_LENGTH = 300
_DRAINING_S = 2.0


class WorkerLog:
    """Copies a worker's output to a file, with secrets removed."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        file, name = tempfile.mkstemp(".txt", "worker-", folder)
        outlet, inlet = os.pipe()
        self.path, self.last_line = Path(name), ""
        self.inlet = os.fdopen(inlet, "wb")
        """The worker's standard output and error. Close it once the worker has started."""
        self._thread = threading.Thread(target=self._copy, args=(outlet, file), daemon=True)
        self._thread.start()

    def finish(self) -> None:
        """Wait for the last lines of a worker that has ended, and remove an empty file."""
        self._thread.join(_DRAINING_S)  # A daemon that the policy started may hold the pipe open.
        with suppress(OSError):
            if not self.path.stat().st_size:
                self.path.unlink()

    def _copy(self, outlet: int, file: int) -> None:
        with (
            os.fdopen(outlet, encoding="utf-8", errors="backslashreplace", newline="") as lines,
            os.fdopen(file, "wb", buffering=0) as log,
        ):
            while line := redacted(lines.readline(_LONGEST_LINE)):
                self.last_line = line.strip()[-_LAST_LINE_LENGTH:] or self.last_line
                with suppress(OSError):  # On a full disk, the worker must not block on its pipe.
                    log.write(line.encode())
