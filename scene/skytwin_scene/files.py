"""Reading users' files with clear errors, and writing ours without leaving half of one."""

import hashlib
import io
import json
import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import platformdirs
import tomli

from skytwin_scene.errors import SkyTwinError

MAX_TEXT_BYTES = 256 * 2**20


def cache_dir() -> Path:
    """Where derived data lives. All of it can be made again."""
    return Path(os.environ.get("SKYTWIN_CACHE") or platformdirs.user_cache_dir("skytwin"))


def require_file(path: Path, what: str) -> int:
    """The size in bytes of a file that must exist and hold something."""
    if not path.is_file():
        if not path.exists():
            raise SkyTwinError(f"{path}: no such file. Check the path of the {what}.")
        raise SkyTwinError(f"{path}: this is not a file. Give the {what} itself.")
    size = path.stat().st_size
    if size == 0:
        raise SkyTwinError(f"{path}: the file is empty. Copy or export the {what} again.")
    return size


def read_text(path: Path, what: str) -> str:
    """Unicode text, with or without a byte-order mark, with plain newlines."""
    if require_file(path, what) > MAX_TEXT_BYTES:
        raise SkyTwinError(
            f"{path}: larger than {MAX_TEXT_BYTES >> 20} MiB, the limit for text. Is it the {what}?"
        )
    try:
        content = path.read_bytes()
        return io.TextIOWrapper(io.BytesIO(content), json.detect_encoding(content[:4])).read()
    except UnicodeError:
        raise SkyTwinError(f"{path}: not UTF-8 text. Save the {what} as UTF-8.") from None
    except OSError as error:
        raise SkyTwinError(f"{path}: cannot read the {what}: {error.strerror}.") from None


def parse_json(text: str, where: object) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise SkyTwinError(f"{where}: not valid JSON ({error}). Is the file cut off?") from None


def read_json(path: Path, what: str) -> Any:
    return parse_json(read_text(path, what), path)


def read_json_lines(path: Path, what: str) -> Iterator[tuple[str, Any]]:
    """The value of each non-blank line, after a `file, line N` label for error messages."""
    for number, line in enumerate(read_text(path, what).split("\n"), start=1):
        if line.strip():
            where = f"{path}, line {number}"
            yield where, parse_json(line, where)


def read_toml(path: Path, what: str) -> dict[str, Any]:
    try:
        return tomli.loads(read_text(path, what))
    except (tomli.TOMLDecodeError, RecursionError) as error:
        raise SkyTwinError(f"{path}: the {what} is not valid TOML: {error}.") from None


@contextmanager
def written_whole(path: Path) -> Iterator[Path]:
    """A temporary path that takes the final name only once the block has succeeded.

    A link is followed, and a pipe or device is written in place: renaming would destroy them.
    """
    try:
        if path.is_dir():
            raise SkyTwinError(f"{path}: this is a folder. Give the name of a file to write.")
        if path.exists() and not path.is_file():
            yield path
            return
        target = Path(os.path.realpath(path))
        partial = target.with_name(f".{uuid.uuid4().hex}.partial{path.suffix}")
        if not target.parent.exists():
            target.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield partial
            partial.replace(target)
        finally:
            if partial.exists():
                partial.unlink()
    except OSError as error:
        raise SkyTwinError(f"{path}: cannot write here: {error.strerror}.") from error


def fingerprint(paths: Iterable[Path], *extra: object) -> str:
    """A cache key that changes when one of the files does, without reading them."""
    digest = hashlib.sha256(repr(extra).encode())
    for path in paths:
        try:
            stat = path.stat()
            state = f"{stat.st_ino}:{stat.st_size}:{stat.st_mtime_ns}"
        except OSError:
            state = "absent"
        digest.update(os.fsencode(f"{path.absolute()}:{state}\n"))
    return digest.hexdigest()[:24]
