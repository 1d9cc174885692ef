"""Finding the user's PX4 SITL, and starting it."""

import os
import re
import shlex
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from skytwin_core.files.access import expanded
from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.vehicles.sitl.process import AutopilotProcess

AIRFRAME = "10016"
"""PX4's Iris for an external simulator."""

_BUILDS = (".", "build/px4_sitl_default", "px4", "px4/build/px4_sitl_default")
_DATA = ("etc", "share/px4/etc", "build/px4_sitl_default/etc")
_STARTUP = "init.d-posix/rcS"
_FLAGS = ["-d", "-i", "{instance}", "-w", "{folder}"]
_NOT_INHERITED = ("PX4_SIM", "PX4_GZ", "PX4_PARAM_", "PX4_SYS_", "PX4_HOME_", "replay")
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


class Px4Process(AutopilotProcess):
    name = "PX4"
    # PX4 writes under log/ until 1.17, and under fs/log/ from 1.18.
    log_pattern = "*.ulg"
    no_log_remedy = "Check SDLOG_MODE, and that a launch command gives PX4 `-w {folder}`."

    def __init__(self, command: list[str], instance: int, parameters: dict[str, float]) -> None:
        if ":" in tempfile.gettempdir():
            raise SkyTwinError("PX4 cannot start in a path with a colon. Set TMPDIR to another.")
        super().__init__()
        words = [
            word.replace("{instance}", str(instance)).replace("{folder}", str(self.folder))
            for word in command
        ]
        self._launch(words, _environment(parameters))

    def _output_summary(self, lines: list[str]) -> Iterator[str]:
        lines = [line for line in lines if not line.startswith("INFO ")]
        yield from super()._output_summary(lines)
        said = " ".join(lines)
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
