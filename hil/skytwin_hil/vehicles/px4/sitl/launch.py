"""Starting the user's PX4 SITL in a fresh folder, and stopping it whatever happens."""

import logging
import os
import re
import shlex
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from skytwin_core.files.access import expanded
from skytwin_core.utils.errors import SkyTwinError

log = logging.getLogger("skytwin")

AIRFRAME = "10016"
"""PX4's Iris for an external simulator."""

_BUILDS = (".", "build/px4_sitl_default", "px4", "px4/build/px4_sitl_default")
_DATA = ("etc", "share/px4/etc", "build/px4_sitl_default/etc")
_STARTUP = "init.d-posix/rcS"
_FLAGS = ["-d", "-i", "{instance}", "-w", "{folder}"]
_NOT_INHERITED = ("PX4_SIM", "PX4_GZ", "PX4_PARAM_", "PX4_SYS_", "PX4_HOME_", "replay")
# Its input closes when we die, however we die. PX4 ignores SIGTERM until it has a simulator.
_WATCHDOG = 'read _; kill -s TERM -- "-$0" && sleep 2 && kill -s KILL -- "-$0"'
_LAST_LINES = 6
_NOT_BUILT = re.compile(r"rcS: (?:line )?\d+: ([\w-]+): (?:command )?not found")


def command_for(px4: str) -> list[str]:
    """Return the command for a checkout, build folder, install prefix, binary or command.

    `{instance}` and `{folder}` in it are still to be filled in.
    """
    path = expanded(px4)
    if not os.path.lexists(path) and len(words := _words(px4)) > 1 and shutil.which(words[0]):
        return words
    if not os.path.lexists(path) and (found := shutil.which(px4)):
        path = Path(found)
    binaries = [path] if path.is_file() else [path / build / "bin/px4" for build in _BUILDS]
    binary = next((binary.resolve() for binary in binaries if binary.is_file()), None)
    if binary is None:
        remedy = "Give PX4's checkout, build folder, install prefix or binary, or a command"
        if (path / "ROMFS").is_dir():
            remedy = "Build it first, with `make px4_sitl` in that folder"
        raise SkyTwinError(f"{px4}: there is no PX4 SITL here. {remedy}.")
    folders = [binary.parent.parent / data for data in _DATA]
    etc = next((folder for folder in folders if (folder / _STARTUP).is_file()), None)
    if etc is None:
        raise SkyTwinError(f"{binary}: PX4's start-up files, {folders[0] / _STARTUP}, are missing.")
    return [str(binary), *_FLAGS, str(etc)]


def build_files(command: list[str]) -> list[Path]:
    """Return PX4's binary and start-up folder, or nothing for a user's own launch command."""
    files = [Path(command[0]), Path(command[-1])]
    return files if command[1:-1] == _FLAGS and all(map(Path.is_absolute, files)) else []


def takes_any_instance(command: list[str]) -> bool:
    return any("{instance}" in word for word in command)


class Px4Process:
    """A running PX4 SITL process, with its own temporary folder."""

    def __init__(self, command: list[str], instance: int, parameters: dict[str, float]) -> None:
        if ":" in tempfile.gettempdir():
            raise SkyTwinError("PX4 cannot start in a path with a colon. Set TMPDIR to another.")
        # Parameters persist in PX4's folder, so each flight gets a new one.
        self._folder = Path(tempfile.mkdtemp(prefix="skytwin-px4-"))
        self._console = self._folder / "console.txt"
        words = [
            word.replace("{instance}", str(instance)).replace("{folder}", str(self._folder))
            for word in command
        ]
        try:
            with self._console.open("wb") as console:
                self._process = subprocess.Popen(
                    words,
                    stdin=subprocess.DEVNULL,
                    stdout=console,
                    stderr=console,
                    env=_environment(parameters),
                    start_new_session=True,
                )
        except OSError as error:
            shutil.rmtree(self._folder)
            raise SkyTwinError(f"{words[0]}: cannot be run: {error.strerror}.") from error
        self._watchdog = subprocess.Popen(
            ["sh", "-c", _WATCHDOG, str(self._process.pid)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    @property
    def is_running(self) -> bool:
        return self._process.poll() is None

    def exit_description(self) -> str:
        """Return how PX4 exited, with its last unusual output, or "" if it is still running."""
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(0.5)
        if (status := self._process.returncode) is None:
            return ""
        text = re.sub(r"\x1b\[[\d;]*\w", "", self._console.read_text(errors="replace")[-4000:])
        said = filter(None, map(str.strip, text.splitlines()[-_LAST_LINES:]))
        lines = [line for line in said if not line.startswith("INFO ")]
        how = f"exited with status {status}" if status >= 0 else f"was killed by signal {-status}"
        return " ".join([f"PX4 {how}.", *_output_summary(lines)])

    def ask_to_stop(self) -> None:
        self._signal(signal.SIGTERM)

    def close(self, log_path: Path | None) -> None:
        """Stop it, and remove its folder once its ULog has been copied to `log_path`."""
        self._signal(signal.SIGKILL)
        self._process.wait()
        self._watchdog.kill()
        self._watchdog.communicate()
        if log_path:
            self._keep_logs(log_path)
        shutil.rmtree(self._folder, ignore_errors=True)

    def _keep_logs(self, log_path: Path) -> None:
        """Copy the largest log, which is the flight's. No file is replaced."""
        # PX4 writes under log/ until 1.17, and under fs/log/ from 1.18.
        logs = sorted(self._folder.rglob("*.ulg"), key=lambda each: -each.stat().st_size)
        if not logs:
            log.warning(
                "PX4 left no ULog in its working folder, so %s has none. Check SDLOG_MODE, and "
                "that a launch command gives PX4 `-w {folder}`.",
                log_path.with_suffix(".mcap"),
            )
            return
        try:
            with logs[0].open("rb") as source, log_path.open("xb") as kept:
                shutil.copyfileobj(source, kept)
        except OSError as error:
            raise SkyTwinError(
                f"{log_path}: cannot keep PX4's log here: {error.strerror}. It is {logs[0]}."
            ) from error

    def _signal(self, number: int) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, number)


def _output_summary(lines: list[str]) -> Iterator[str]:
    said = " | ".join(lines)
    if said:
        yield f"It last said: {said.removesuffix('.')}."
    if "Startup script returned" in said and (missing := _NOT_BUILT.findall(said)):
        yield f"Its start-up script needs the module `{missing[-1]}`. Build PX4 with that."


def _words(command: str) -> list[str]:
    try:
        return shlex.split(command)
    except ValueError:
        return []


def _environment(parameters: dict[str, float]) -> dict[str, str]:
    """Return PX4's environment, with the parameters, since some count only at boot."""
    kept = {key: value for key, value in os.environ.items() if not key.startswith(_NOT_INHERITED)}
    given = {f"PX4_PARAM_{name}": f"{value:.10g}" for name, value in parameters.items()}
    return kept | given | {"PX4_SYS_AUTOSTART": AIRFRAME}
