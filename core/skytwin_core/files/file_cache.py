"""The cache's entries, each kept for as long as it is used and its files stay as they are."""

import hashlib
import json
import os
import re
import shutil
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal, get_args

from skytwin_core.files.access import cache_dir
from skytwin_core.files.array_cache import (
    Arrays,
    ArrayWriter,
    cached_arrays,
    lock_of,
    remove_partial,
)
from skytwin_core.utils.errors import SkyTwinError

Kind = Literal["splats", "meshes"]

MOST_UNUSED_S = 90 * 24 * 3600

_DEMO = "demo"
_SOURCES = "sources.json"


def derived_arrays(
    kind: Kind, version: int, files: Sequence[Path], build: Callable[[ArrayWriter], None]
) -> tuple[Path, Arrays]:
    """Return the cache folder and the arrays that `build` makes from these files.

    The first file names the entry.
    """
    states, home, key = _entry(kind, version, files)

    def checked_build(writer: ArrayWriter) -> None:
        (home / _SOURCES).write_text(json.dumps(states))
        clear_stale(but=home)
        build(writer)
        if _has_changed(states):
            raise SkyTwinError(
                f"{files[0]}: it changed while it was being read. Try again once it is complete."
            )

    arrays = cached_arrays(home, key, checked_build)
    _mark_used(home)
    return home / key, arrays


def is_derived(kind: Kind, version: int, files: Sequence[Path]) -> bool:
    """Return whether `derived_arrays` has built these files' arrays already."""
    _, home, key = _entry(kind, version, files)
    return (home / key).is_dir()


def demo_entry(key: str) -> Path:
    """Return the cache folder for the demo town or its flights.

    An upgrade changes the key, and the old entry is deleted once it has long been unused.
    """
    home = cache_dir() / _DEMO / key[:16]
    if home.exists():
        _mark_used(home)
    else:
        clear_stale()
    return home


def _mark_used(home: Path) -> None:
    with suppress(OSError):  # A cache that is shared may be read-only.
        os.utime(home)


def _entry(kind: Kind, version: int, files: Sequence[Path]) -> tuple[dict[str, str], Path, str]:
    states = {str(file.resolve()): _state(file) for file in files}
    home = cache_dir() / kind / _digest(files[0].resolve())
    return states, home, f"v{version}-{_digest(json.dumps(states))}"


def clear_stale(but: Path | None = None) -> None:
    """Delete interrupted builds, and entries that are long unused or whose files changed or went.

    An entry that is being built is left alone. A process that has one mapped keeps its content.
    """
    for kind in (_DEMO, *get_args(Kind)):  # A town comes before the index of its splats.
        for home in (cache_dir() / kind).glob("*"):
            # SKYTWIN_CACHE may name a folder that holds other things too.
            if home == but or not re.fullmatch(r"[0-9a-f]{16}", home.name):
                continue
            with suppress(OSError), lock_of(home).acquire(blocking=False):
                if _is_stale(home):
                    shutil.rmtree(home)
                else:
                    remove_partial(home)


def _is_stale(home: Path) -> bool:
    if time.time() - home.stat().st_mtime > MOST_UNUSED_S:
        return True
    try:
        return _has_changed(dict(json.loads((home / _SOURCES).read_bytes())))
    except (OSError, ValueError, TypeError):
        return False


def _has_changed(states: dict[str, str]) -> bool:
    return any(_state(Path(name)) != state for name, state in states.items())


def _state(file: Path) -> str:
    """Return text that changes when the file does.

    It includes the change time, since copying can restore the size and the modification time.
    """
    try:
        stat = file.stat()
    except OSError:
        return "absent"
    return f"{stat.st_ino}:{stat.st_size}:{stat.st_mtime_ns}:{stat.st_ctime_ns}"


def _digest(name: Path | str) -> str:
    return hashlib.sha256(os.fsencode(name)).hexdigest()[:16]
