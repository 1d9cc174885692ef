"""Named arrays that are written once, in pieces, and from then on mapped from disk."""

import errno
import json
import logging
import os
import shutil
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from skytwin_core.files.access import read_ahead
from skytwin_core.utils.errors import SkyTwinError

if TYPE_CHECKING:
    from filelock import BaseFileLock

log = logging.getLogger("skytwin")

Arrays = dict[str, NDArray[Any]]

_MANIFEST = "manifest.json"
_PARTIAL = "partial"
_CHECKED_WHOLE_BYTES = 2**24
_SPOT_BYTES = 2**12
_SPOT_COUNT = 64
_READ_AHEAD_BYTES = 2**17
"""Linux ignores the rest of a longer read-ahead request."""


class CacheError(SkyTwinError):
    """The cache cannot be written. That is no fault of the input."""


class ArrayWriter:
    """Writes named arrays in pieces.

    It uses plain writes, because a full disk kills a process that writes through a memory map.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._layouts: dict[str, tuple[str, tuple[int, ...]]] = {}

    def append(self, name: str, rows: NDArray[Any]) -> None:
        self._layouts[name] = rows.dtype.str, rows.shape[1:]
        with (self.folder / name).open("ab") as file:
            file.write(np.ascontiguousarray(rows).data)

    def read(self, name: str) -> NDArray[Any]:
        """Return the rows that have been appended so far."""
        return _mapped(self.folder / name, *self._layouts[name])

    def take(self, name: str) -> NDArray[Any]:
        """Remove a scratch array and return it. Its disk space is freed with its last reference."""
        rows = self.read(name)
        (self.folder / name).unlink()
        del self._layouts[name]
        return rows

    def expect(self, name: str) -> None:
        """Start to read an array back from the disk, since it will soon be needed."""
        path = self.folder / name
        read_ahead(path, range(0, path.stat().st_size, _READ_AHEAD_BYTES), _READ_AHEAD_BYTES)

    def require_room(self, size_bytes: int) -> None:
        """Raise an OSError now if the disk has too little room, rather than minutes later."""
        free_bytes = shutil.disk_usage(self.folder).free
        if size_bytes > free_bytes:
            lack = f"it needs {size_bytes / 1e6:,.0f} MB, and {free_bytes / 1e6:,.0f} MB are free"
            raise OSError(errno.ENOSPC, lack)

    def finish(self) -> None:
        """Flush the arrays to the disk, and write the manifest that makes them readable."""
        manifest = {}
        for name, layout in self._layouts.items():
            with (self.folder / name).open("ab") as file:
                os.fsync(file.fileno())
            manifest[name] = [*layout, _checksum(self.read(name))]
        (self.folder / _MANIFEST).write_text(json.dumps(manifest))


def cached_arrays(home: Path, key: str, build: Callable[[ArrayWriter], None]) -> Arrays:
    """Return the read-only arrays in `home/key`, and first build them if missing or damaged.

    A build deletes whatever else `home` holds: older versions, and builds that were interrupted.
    """
    folder = home / key
    try:
        if arrays := _open(folder):
            return arrays
        with _locked(home):
            # Another process may have built it while we waited.
            if arrays := _open(folder):
                return arrays
            _publish(folder, build)
            return _read(folder)
    except OSError as error:
        raise CacheError(
            f"{home}: cannot write the cache: {error.strerror}. "
            "Make room, or set SKYTWIN_CACHE to another folder."
        ) from error


def lock_of(home: Path) -> "BaseFileLock":
    """Return the lock that is held while `home` is written or deleted.

    Its file lies outside `home`, and it is released when its process ends.
    """
    from filelock import FileLock

    return FileLock(home.with_name(f"{home.name}.lock"))


def remove_partial(home: Path) -> None:
    """Delete what killed builds left in `home`, whose lock is held, and in the homes within it."""
    from filelock import Timeout

    shutil.rmtree(home / _PARTIAL, ignore_errors=True)
    for partial in list(home.glob(f"*/*/{_PARTIAL}")):
        with suppress(Timeout), lock_of(partial.parent).acquire(blocking=False):
            shutil.rmtree(partial, ignore_errors=True)


@contextmanager
def _locked(home: Path) -> Iterator[None]:
    from filelock import Timeout

    home.parent.mkdir(parents=True, exist_ok=True)
    lock = lock_of(home)
    try:
        held = lock.acquire(timeout=1)
    except Timeout:
        log.info("Waiting for another process that is writing %s…", home)
        held = lock.acquire()
    with held:
        yield


def _publish(folder: Path, build: Callable[[ArrayWriter], None]) -> None:
    folder.parent.mkdir(exist_ok=True)
    for stale in folder.parent.iterdir():
        if stale.is_dir():
            shutil.rmtree(stale)
    writer = ArrayWriter(folder.with_name(_PARTIAL))
    writer.folder.mkdir()
    try:
        build(writer)
        writer.finish()
        writer.folder.rename(folder)
    finally:
        shutil.rmtree(writer.folder, ignore_errors=True)


def _open(folder: Path) -> Arrays | None:
    try:
        return _read(folder)
    except (OSError, ValueError, TypeError):
        return None


def _read(folder: Path) -> Arrays:
    manifest = dict(json.loads((folder / _MANIFEST).read_bytes()))
    arrays = {}
    for name, (dtype, row_shape, checksum) in manifest.items():
        arrays[name] = _mapped(folder / name, dtype, row_shape)
        if _checksum(arrays[name]) != checksum:
            raise ValueError(f"{name} has changed")
    return arrays


def _mapped(path: Path, dtype: str, row_shape: tuple[int, ...]) -> NDArray[Any]:
    return np.asarray(np.memmap(path, dtype, "r")).reshape(-1, *row_shape)


def _checksum(array: NDArray[Any]) -> int:
    """Return a checksum of the layout and content. A large array's content is only sampled."""
    content = array.reshape(-1).view(np.uint8)
    if len(content) > _CHECKED_WHOLE_BYTES:
        starts = np.linspace(0, len(content) - _SPOT_BYTES, _SPOT_COUNT, dtype=np.int64)
        content = np.concatenate([content[start : start + _SPOT_BYTES] for start in starts])
    return zlib.crc32(content.data, zlib.crc32(f"{array.dtype}{array.shape}".encode()))
