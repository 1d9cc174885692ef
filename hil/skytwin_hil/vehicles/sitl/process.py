"""Running a user's autopilot in a fresh folder, and stopping it whatever happens."""

import logging
import os
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from types import MappingProxyType
from typing import Any

from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.text import without_colours
from skytwin_hil.vehicles.sitl.loopback import keep_to_loopback

log = logging.getLogger("skytwin")

# Its input closes when we die, however we die. Without its simulator, an autopilot ignores SIGTERM.
_WATCHDOG = 'read _; kill -s TERM -- "-$0" && sleep 2 && kill -s KILL -- "-$0"'
_LAST_LINES = 6
_OPEN_PORTS = "SKYTWIN_OPEN_PORTS"


class AutopilotProcess:
    """A running SITL process, with its own temporary folder. A subclass calls `_launch`."""

    name: str
    log_pattern: str
    no_log_remedy: str
    detachment: Mapping[str, Any] = MappingProxyType({"start_new_session": True})
    """The arguments of `Popen` that give it a process group of its own."""

    def __init__(self) -> None:
        # Parameters persist in an autopilot's folder, so each flight gets a new one.
        self.folder = Path(tempfile.mkdtemp(prefix=f"skytwin-{self.name.lower()}-"))
        self._console = self.folder / "console.txt"
        self._stays_open = os.environ.get(_OPEN_PORTS) == "1"

    @property
    def is_running(self) -> bool:
        return self._process.poll() is None

    def exit_description(self) -> str:
        """Return how it exited, with its last output, or "" if it is still running."""
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(0.5)
        if (status := self._process.returncode) is None:
            return ""
        text = without_colours(self._console.read_text(errors="replace")[-4000:])
        lines = list(filter(None, map(str.strip, text.splitlines()[-_LAST_LINES:])))
        how = f"exited with status {status}" if status >= 0 else f"was killed by signal {-status}"
        return " ".join([f"{self.name} {how}.", *self._output_summary(lines)])

    def shut_out_other_computers(self) -> None:
        """Keep the UDP ports that it has opened so far to this computer."""
        try:
            if not self._stays_open:
                keep_to_loopback(self._process.pid)
        except OSError as error:
            self._stays_open = True
            text = "%s's ports stay open to other computers (%s). %s=1 accepts that."
            log.warning(text, self.name, error.strerror, _OPEN_PORTS)

    def ask_to_stop(self) -> None:
        self._signal(signal.SIGTERM)

    def close(self, episode: Path | None) -> None:
        """Stop it, and remove its folder once its log has been copied beside the episode."""
        self._signal(signal.SIGKILL)
        self._process.wait()
        self._watchdog.kill()
        self._watchdog.communicate()
        if episode:
            self.keep_log(episode)
        shutil.rmtree(self.folder, ignore_errors=True)

    def _launch(
        self, words: list[str], environment: dict[str, str] | None = None, cwd: Path | None = None
    ) -> None:
        try:
            with self._console.open("wb") as console:
                self._process = subprocess.Popen(
                    words,
                    stdin=subprocess.DEVNULL,
                    stdout=console,
                    stderr=console,
                    cwd=cwd,
                    env=environment,
                    **self.detachment,
                )
        except OSError as error:
            shutil.rmtree(self.folder)
            raise SkyTwinError(f"{words[0]}: cannot be run: {error.strerror}.") from error
        self._watchdog = subprocess.Popen(
            ["sh", "-c", _WATCHDOG, str(self._process.pid)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def _output_summary(self, lines: list[str]) -> Iterator[str]:
        if said := " | ".join(lines):
            yield f"It last said: {said.removesuffix('.')}."

    def keep_log(self, episode: Path, newest: bool = False) -> None:
        """Copy the largest log, which is the flight's, or else the newest. No file is replaced."""
        logs = sorted(
            self.folder.rglob(self.log_pattern),
            key=lambda each: -(each.stat().st_mtime_ns if newest else each.stat().st_size),
        )
        if not logs:
            text = "%s left no log in its working folder, so %s has none. %s"
            log.warning(text, self.name, episode, self.no_log_remedy)
            return
        path = episode.with_suffix(logs[0].suffix.lower())
        try:
            with logs[0].open("rb") as source, path.open("xb") as kept:
                shutil.copyfileobj(source, kept)
        except OSError as error:
            raise SkyTwinError(
                f"{path}: cannot keep {self.name}'s log here: {error.strerror}. It is {logs[0]}."
            ) from error

    def _signal(self, number: int) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, number)
