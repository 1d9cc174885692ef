"""Reading users' files with clear errors, and writing ours without leaving half of one."""

import glob
import hashlib
import io
import json
import logging
import os
import shutil
import sys
import unicodedata
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar
from xml.etree import ElementTree

import tomli

from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.text import size_in_words

log = logging.getLogger("skytwin")

_T = TypeVar("_T")

MAX_TEXT_BYTES = 256 * 2**20
MAX_NESTING = 64
"""Parsed data is copied, checked and written by recursion, so its depth needs a limit."""


def expanded(path: str | Path) -> Path:
    """Return the path with `~` expanded. Unlike `Path.expanduser`, it accepts `~nobody/x`."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def cache_dir() -> Path:
    """Return the folder for derived data, all of which can be made again."""
    usual = "~/Library/Caches" if sys.platform == "darwin" else "~/.cache"
    default = Path(os.environ.get("XDG_CACHE_HOME") or usual, "skytwin")
    return expanded(os.environ.get("SKYTWIN_CACHE") or default)


def walk(
    root: Path, on_error: Callable[[OSError], None] | None = None
) -> Iterator[tuple[str, list[str], list[str]]]:
    """Walk a tree as `os.walk` does, but sorted, through links, and to each folder only once.

    Hidden names are left out, such as the `._` files that macOS leaves.
    """
    visited = set()
    for folder, folders, names in os.walk(root, onerror=on_error, followlinks=True):
        stat = Path(folder).stat()
        if (stat.st_dev, stat.st_ino) in visited:
            folders.clear()
            continue
        visited.add((stat.st_dev, stat.st_ino))
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield folder, folders, sorted(name for name in names if not name.startswith("."))


def require_file(path: Path, what: str) -> int:
    """Return a file's size in bytes. Raise an error if it is missing or empty."""
    if not path.is_file():
        if not path.exists():
            raise SkyTwinError(f"{path}: no such file. Check the path of the {what}.")
        raise SkyTwinError(f"{path}: this is not a file. Give the {what} itself.")
    size = path.stat().st_size
    if size == 0:
        raise SkyTwinError(f"{path}: the file is empty. Copy or export the {what} again.")
    return size


def require_at_most(path: Path, most_bytes: int, what: str, remedy: str) -> int:
    """Return a file's size in bytes. Raise an error if it is missing, empty or too large."""
    if (size := require_file(path, what)) > most_bytes:
        raise SkyTwinError(
            f"{path}: the {what} is larger than {size_in_words(most_bytes)}, the limit. {remedy}"
        )
    return size


def read_text(path: Path, what: str) -> str:
    """Return a Unicode file's text with plain newlines. It may have a byte-order mark."""
    require_at_most(path, MAX_TEXT_BYTES, what, "Is it the right file?")
    try:
        return _decoded(path.read_bytes(), "strict")
    except UnicodeError:
        raise SkyTwinError(f"{path}: not UTF-8 text. Save the {what} as UTF-8.") from None
    except OSError as error:
        raise SkyTwinError(f"{path}: cannot read the {what}: {error.strerror}.") from None


def loosely_decoded(content: bytes) -> str:
    """As `read_text` decodes, for text whose names and comments may be in any encoding."""
    return _decoded(content, "replace")


def encoding_of(content: bytes) -> str:
    """Return the name of the text's encoding: UTF-8, UTF-16 or UTF-32, with or without a mark."""
    return json.detect_encoding(content[:4])


def _decoded(content: bytes, errors: str) -> str:
    return io.TextIOWrapper(io.BytesIO(content), encoding_of(content), errors).read()


def parse_json(text: str, where: object) -> Any:
    try:
        return _parsed(json.loads, text, where)
    except ValueError as error:
        hint = _stray_character(error) or _json_hint(text)
        raise SkyTwinError(f"{where}: not valid JSON ({error}). {hint}") from None


def read_json(path: Path, what: str) -> Any:
    return parse_json(read_text(path, what), path)


def read_json_lines(path: Path, what: str) -> Iterator[tuple[str, Any]]:
    """Yield a `file, line N` label for error messages, and the value, of each non-blank line."""
    for number, line in enumerate(read_text(path, what).split("\n"), start=1):
        if line.strip():
            where = f"{path}, line {number}"
            yield where, parse_json(line, where)


def read_toml(path: Path, what: str) -> dict[str, Any]:
    try:
        return _parsed(tomli.loads, read_text(path, what), path)
    except ValueError as error:
        hint = _stray_character(error) or f"Correct the {what}."
        raise SkyTwinError(f"{path}: not valid TOML: {error}. {hint}") from None


def _stray_character(error: ValueError) -> str | None:
    """Return a hint if parsing stopped at a non-ASCII character, such as a pasted curly quote."""
    text, at = getattr(error, "doc", ""), getattr(error, "pos", 0)
    character = text[at : at + 1]
    if character.isascii():
        return None
    name = unicodedata.name(character, "special character").lower()
    return f"Replace the {name} there (U+{ord(character):04X})."


def _json_hint(text: str) -> str:
    if text.rstrip().endswith(("}", "]")):
        return "Correct it there: JSON has no comments, and no comma after a last item."
    return "Is the file cut off?"


def read_xml(path: Path, what: str) -> ElementTree.Element:
    """Return an XML file's root. Bad XML is a ValueError, so the caller can say what it needs."""
    return parse_xml(read_text(path, what))


def parse_xml(text: str) -> ElementTree.Element:
    """As `read_xml`, for text that has been read."""
    if "<!ENTITY" in text:
        raise ValueError("it declares entities, which SkyTwin does not expand")
    try:
        return ElementTree.fromstring(text.strip())
    except ElementTree.ParseError as error:
        raise ValueError(error) from None


def _parsed(parse: Callable[[str], _T], text: str, where: object) -> _T:
    with suppress(RecursionError):
        content = parse(text)
        if not _is_too_deep(content):
            return content
    raise SkyTwinError(
        f"{where}: it is nested more than {MAX_NESTING} deep, the limit. Is it the right file?"
    )


def _is_too_deep(content: object) -> bool:
    level: list[Any] = [[content]]
    for _ in range(MAX_NESTING + 1):
        inside = (each.values() if type(each) is dict else each for each in level)
        level = [each for values in inside for each in values if type(each) in (dict, list)]
        if not level:
            return False
    return True


@contextmanager
def written_whole(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which takes the final name only once the block has succeeded.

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


def is_vacant(folder: Path) -> bool:
    """Return whether a new folder may take this name: it is free, or is an unused empty folder."""
    if not folder.exists():
        return True
    return folder.is_dir() and not any(folder.iterdir()) and not folder.samefile(".")


@contextmanager
def folder_written_whole(folder: Path) -> Iterator[Path]:
    """Yield a hidden folder, which takes the final name only once the block has succeeded.

    Readers pass over it, and only a process that is killed leaves it behind.
    """
    target = Path(os.path.realpath(folder))
    prefix = f".unfinished-{target.name[:50]}-"
    partial = target.with_name(prefix + uuid.uuid4().hex)
    try:
        for other in sorted(target.parent.glob(glob.escape(prefix) + "[0-9a-f]" * 32)):
            log.warning("%s is another run's unfinished work. If that has ended, delete it.", other)
        partial.mkdir(parents=True)
        yield partial
        partial.rename(target)  # This fails if anything has been put there meanwhile.
    except OSError as error:
        raise SkyTwinError(f"{folder}: cannot write here: {error.strerror or error}.") from error
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def read_ahead(path: Path, offsets: Iterable[int], size_bytes: int) -> None:
    """Ask the disk to fetch these pieces of a file in the background, if the system can."""
    if hasattr(os, "posix_fadvise"):
        with suppress(OSError), path.open("rb") as file:
            for offset in offsets:
                os.posix_fadvise(file.fileno(), offset, size_bytes, os.POSIX_FADV_WILLNEED)


def fingerprint(paths: Iterable[Path], *extra: object) -> str:
    """Return a cache key that changes when a file or an extra value does. No file is read."""
    digest = hashlib.sha256(repr(extra).encode())
    for path in paths:
        try:
            stat = path.stat()
            state = f"{stat.st_ino}:{stat.st_size}:{stat.st_mtime_ns}"
        except OSError:
            state = "absent"
        digest.update(os.fsencode(f"{path.absolute()}:{state}\n"))
    return digest.hexdigest()[:24]
