"""Inside a worker: noting the modules that a policy imports and the files that it uses."""

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

from skytwin_core.files.access import fingerprint
from skytwin_eval.suites.job import FileUse
from skytwin_eval.suites.resume.file_kinds import (
    NATIVE_WEIGHTS,
    content_digest,
    is_library,
    may_decide_flights,
)
from skytwin_hil import policies
from skytwin_hil.policies.python.loading import OUR_PACKAGES

_EVENTS = frozenset(
    (
        "open",
        "exec",
        "import",
        "ctypes.dlopen",
        "os.listdir",
        "os.scandir",
        "os.rename",
        "os.remove",
    )
)
_OURS = tuple(
    f"{folder}/"
    for spec in filter(None, map(find_spec, OUR_PACKAGES))
    for folder in spec.submodule_search_locations or ()
)
_ADAPTERS = f"{policies.__path__[0]}/"
_WRITING = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND
_LONGEST_PATH = 1000


class FileWatch:
    """Records a policy's uses of files, from Python's audit events, until the process ends."""

    def __init__(self) -> None:
        self._began_s, self._cwd = time.time(), Path.cwd()
        self._uses: list[FileUse] = []
        self._states: dict[Path, str] = {}
        self._written: set[Path] = set()
        self._maybe_written: list[Path] = []
        """Files that count as read unless the flight changes them."""
        self._inside = threading.local()
        sys.addaudithook(self._on_event)

    def take(self) -> tuple[FileUse, ...]:
        """Return the uses that are new since the last call."""
        while self._maybe_written:
            path = self._maybe_written.pop()
            if fingerprint([path]) != self._states[path]:
                self._wrote(path)
        uses, self._uses = self._uses, []
        # Temporary files would swell the ledger.
        temporary = {u.path for u in uses if u.path not in self._states and not u.path.exists()}
        self._written -= temporary
        uses = [use for use in uses if use.path not in temporary]
        names = _module_names() if any(use.path.suffix == ".py" for use in uses) else {}
        return tuple(use._replace(module=names.get(use.path)) for use in uses)

    def _on_event(self, event: str, details: tuple[Any, ...]) -> None:
        if event not in _EVENTS or getattr(self._inside, "hook", False):
            return
        self._inside.hook = True
        try:
            with suppress(OSError, ValueError, TypeError):  # Its own call is about to say so.
                self._note(event, details, sys._getframe(1))
        finally:
            self._inside.hook = False

    def _note(self, event: str, details: tuple[Any, ...], caller: FrameType) -> None:
        is_code = event in ("exec", "import", "ctypes.dlopen")
        if event == "exec":
            code = details[0]
            name = code.co_filename if isinstance(code, CodeType) else None
        else:
            name = details[event in ("import", "os.rename")]
        if not isinstance(name, str | bytes | os.PathLike):
            return
        given = Path(os.fsdecode(name))
        path = Path(os.path.abspath(given))  # noqa: PTH100 (A link may be pointed elsewhere later.)
        if str(name).startswith("<") or is_library(str(path)) or str(path).startswith(_OURS):
            return
        if (
            path in self._written
            or not may_decide_flights(path)
            or not _is_called_by_policy(caller, is_code)
        ):
            return
        if event in ("os.rename", "os.remove") or (event == "open" and details[2] & _WRITING):
            self._wrote(path)
        elif path.is_dir() == (event in ("os.listdir", "os.scandir")):
            self._read(given, may_be_written=event == "open" and bool(details[2] & os.O_RDWR))
            for file in _read_in_c(path, details[0] if event == "exec" else None):
                self._read(file, may_be_written=True)

    def _read(self, given: Path, may_be_written: bool) -> None:
        path = Path(os.path.abspath(given))  # noqa: PTH100
        state = fingerprint([path])
        if self._states.get(path) == state or not (path.is_file() or path.is_dir()):
            return
        self._states[path] = state
        if may_be_written:
            self._maybe_written.append(path)
        from_cwd = None if given.is_absolute() or Path.cwd() != self._cwd else str(given)
        is_data = path.is_file() and path.suffix != ".py"
        is_new = is_data and path.stat().st_ctime > self._began_s
        self._uses.append(FileUse(path, content_digest(path), from_cwd, is_new))

    def _wrote(self, path: Path) -> None:
        self._written.add(path)
        self._uses.append(FileUse(path, None))


def _is_called_by_policy(frame: FrameType | None, is_code: bool) -> bool:
    """Return whether the policy is behind a call: not SkyTwin, nor a library that is loading."""
    if frame and not is_code and frame.f_code.co_filename.startswith("<frozen importlib"):
        return False
    while frame:
        file = frame.f_code.co_filename
        if file.startswith(_OURS):
            return file.startswith(_ADAPTERS)
        if frame.f_code.co_name == "<module>" and file[0] != "<" and is_library(file):
            return False
        frame = frame.f_back
    return True


def _read_in_c(path: Path, code: CodeType | None) -> Iterator[Path]:
    """Yield the weights that a module names in its text, or that lie beside a model's settings."""
    if path.name == "config.json" or path.name.endswith((".index.json", "_config.json")):
        yield from path.parent.glob("*.safetensors")
    texts = set(_texts_in(code)) if code else set()
    for name in (text for text in texts if text.lower().endswith(NATIVE_WEIGHTS)):
        for start in (Path(), path.parent, path.parent.parent):
            files = (start / folder / name for folder in ("", *texts))
            yield from filter(os.path.isfile, files)


def _texts_in(code: CodeType) -> Iterator[str]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _texts_in(constant)
        for each in constant if isinstance(constant, tuple) else [constant]:
            if isinstance(each, str) and len(each) < _LONGEST_PATH:
                yield each


def _module_names() -> dict[Path, str]:
    return {
        Path(file): name
        for name, module in list(sys.modules.items())
        if isinstance(file := getattr(module, "__dict__", {}).get("__file__"), str)
    }
