"""Rewriting text meshes in the plain form that trimesh needs, however they were saved.

Given any other form, trimesh silently drops or misreads lines.
"""

import io
import re
import struct
from collections.abc import Iterator
from pathlib import Path

from skytwin_core.files.access import loosely_decoded

_STL_HEAD = struct.Struct("<80xI")
_STL_FACE_BYTES = 50
_PLY_HEAD_BYTES = 2**16
_ASCII_PLY = re.compile(r"^[ \t]*format[ \t]+ascii", re.MULTILINE | re.IGNORECASE)


def plain_source(path: Path) -> Path | io.BytesIO:
    """Return the path or the cleaned text to give trimesh. Raise ValueError for a damaged file."""
    match path.suffix.lower():
        case ".obj":
            text = _obj(_text(path))
        case ".ply" if _ASCII_PLY.search(_text(path, _PLY_HEAD_BYTES)):
            text = _ply(_text(path))
        case ".off":
            text = _off(_text(path))
        case ".stl" if not _is_binary_stl(path):
            text = _text(path)
        case ".gltf":
            text = _text(path)
        case _:
            return path
    return io.BytesIO(text.encode())


def _text(path: Path, most_bytes: int = -1) -> str:
    with path.open("rb") as file:
        return loosely_decoded(file.read(most_bytes))


def _is_binary_stl(path: Path) -> bool:
    """Return whether an STL is binary, by its size: both kinds may begin with `solid`."""
    with path.open("rb") as file:
        (face_count,) = _STL_HEAD.unpack(file.read(_STL_HEAD.size).ljust(_STL_HEAD.size))
    return bool(path.stat().st_size == _STL_HEAD.size + face_count * _STL_FACE_BYTES)


def _ply(text: str) -> str:
    lines = [line for line in _filled_lines(text) if not line.startswith("comment")]
    end = next((row for row, line in enumerate(lines) if line.startswith("end_header")), None)
    if end is None:
        raise ValueError("its header does not end")
    listed = 0
    for _, name, count in (line.split() for line in lines[:end] if line.startswith("element")):
        listed += int(count)
        if name == "face":  # What follows the faces is not used.
            _require_rows(len(lines) - end - 1, listed)
    return "\n".join(lines)


def _off(text: str) -> str:
    text = re.sub(r"#.*", "", text)
    if counts := re.search(r"OFF\s*(\d+)\s+(\d+).*", text):
        _require_rows(len(_filled_lines(text[counts.end() :])), int(counts[1]) + int(counts[2]))
    return text


def _filled_lines(text: str) -> list[str]:
    return list(filter(None, map(str.strip, text.split("\n"))))


def _require_rows(count: int, listed: int) -> None:
    if count < listed:
        raise ValueError(f"its header lists {listed:,} rows, but it has {count:,}")


def _obj(text: str) -> str:
    text = re.sub(r"\n +", "\n", re.sub(r"#.*", "", "\n" + text.replace("\t", " ")))
    # OBJ has no length field, so an unfinished last line is the only sign of a cut.
    last = text[text.rfind("\n") :].split()
    if last and last[0] in ("v", "f") and len(last) < 4:
        raise ValueError("its last line is unfinished")
    if re.search(r"\nf.* (?:-|0\b)", text):
        text = "\n".join(_with_absolute_indices(text))
    return text


def _with_absolute_indices(text: str) -> Iterator[str]:
    """Yield an OBJ's vertex and face lines, with negative indices made positive.

    A negative index counts back from its own line, but trimesh counts from the file's end.
    """
    vertex_count = 0
    for line in text.replace("\\\n", " ").split("\n"):
        if line.startswith("v "):
            vertex_count += 1
            yield line
        elif line.startswith("f "):
            given = (int(corner.partition("/")[0]) for corner in line.split()[1:])
            indices = [vertex_count + 1 + index if index < 0 else index for index in given]
            if min(indices) < 1:
                raise ValueError("a face names a vertex before the first; OBJ counts from 1")
            yield "f " + " ".join(map(str, indices))
