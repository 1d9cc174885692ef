"""The PLY container: its header, and the rows of its elements."""

import codecs
import io
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO, TextIO

import numpy as np
from numpy.typing import DTypeLike, NDArray

from skytwin_core.files.access import encoding_of, loosely_decoded, read_ahead, require_file
from skytwin_core.utils.arrays import Floats
from skytwin_core.utils.errors import SkyTwinError

Rows = NDArray[np.void]

MAX_HEADER_BYTES = 2**20
BLOCK_ROWS = 2**16

_SPARSE_BYTES = 2**14
_BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
_C_NAMES = ["char", "uchar", "short", "ushort", "int", "uint", "half", "float", "double"]
_CODES = ["i1", "u1", "i2", "u2", "i4", "u4", "f2", "f4", "f8", "i8", "u8"]
_TYPES = dict(zip(_C_NAMES, _CODES, strict=False)) | {np.dtype(code).name: code for code in _CODES}


@dataclass(frozen=True)
class Element:
    name: str
    count: int
    types: dict[str, np.dtype[Any]] = field(default_factory=dict)
    """Each property's type, in the file's order. For a list, that of its items."""
    length_types: dict[str, np.dtype[Any]] = field(default_factory=dict)
    """For each property that is a list, the type of its length."""

    @property
    def row_type(self) -> np.dtype[np.void]:
        return np.dtype(list(self.types.items()))


@dataclass(frozen=True)
class PlyHeader:
    path: Path
    is_text: bool
    elements: list[Element]
    size_bytes: int
    is_utf8: bool
    """Whether it is UTF-8. A mesh can be read in UTF-16 too, but splats cannot."""
    comments: list[str]

    def element(self, name: str) -> Element:
        """Return the element of that name, or an empty one."""
        return next((each for each in self.elements if each.name == name), Element(name, 0))


def read_header(path: Path, what: str) -> PlyHeader:
    require_file(path, what)
    try:
        with path.open("rb") as file:
            start = file.read(MAX_HEADER_BYTES)
    except OSError as error:
        raise SkyTwinError(f"{path}: cannot read the {what}: {error.strerror}.") from None
    if not (is_utf8 := encoding_of(start).startswith("utf-8")):
        start = loosely_decoded(start).encode()
    if start.removeprefix(codecs.BOM_UTF8)[:3].lower() != b"ply":
        raise SkyTwinError(f"{path}: not a PLY file. Export or convert the {what} to PLY.")
    end = re.search(rb"(?<=[\r\n])end_header[ \t]*(\r?\n|\r)", start)
    if end is None:
        raise damaged(path, f"its header does not end within {MAX_HEADER_BYTES >> 20} MiB")
    lines = start[: end.start()].splitlines()[1:]
    encoding, elements = _parse(path, lines)
    texts = (line.decode(errors="replace").strip() for line in lines)
    comments = [text[len("comment") :].strip() for text in texts if text.startswith("comment")]
    return PlyHeader(path, encoding == "ascii", elements, end.end(), is_utf8, comments)


def _parse(path: Path, lines: list[bytes]) -> tuple[str, list[Element]]:
    encoding = ""
    elements: list[Element] = []

    def typed(name: str) -> np.dtype[Any]:
        return np.dtype(_BYTE_ORDERS[encoding] + _TYPES[name])

    for line in lines:
        text = line.decode(errors="replace").replace("\0", " ")
        try:
            match text.split():
                case ["format", name, _] if name in _BYTE_ORDERS:
                    encoding = name
                case ["element", name, count] if count.isdecimal():
                    elements.append(Element(name, int(count)))
                case ["property", kind, name] if name not in elements[-1].types:
                    elements[-1].types[name] = typed(kind)
                case ["property", "list", length_kind, kind, name]:
                    elements[-1].types[name] = typed(kind)
                    elements[-1].length_types[name] = typed(length_kind)
                case ["format" | "element" | "property", *_]:
                    raise ValueError
        except (LookupError, ValueError):
            raise damaged(path, f"its header has the line {text[:60]!r}") from None
    return encoding, elements


def vertex_blocks(header: PlyHeader, stride: int = 1) -> Iterator[Rows]:
    """Yield every `stride`-th vertex. A file too short for its header is refused at the start."""
    if header.is_text:
        with header.path.open("rb") as file:
            vertex = _seek(header, "vertex", file)
            with io.TextIOWrapper(file, "latin-1") as lines:
                yield from _text_blocks(header.path, vertex, lines, stride)
    else:
        rows = mapped_rows(header, "vertex")[::stride]
        if (gap_bytes := rows.strides[0]) > _SPARSE_BYTES:
            # Left to itself, the system would read all that lies between them too.
            offsets = range(header.size_bytes, header.size_bytes + len(rows) * gap_bytes, gap_bytes)
            read_ahead(header.path, offsets, rows.itemsize)
        yield from (rows[start : start + BLOCK_ROWS] for start in range(0, len(rows), BLOCK_ROWS))


def streamed_vertices(header: PlyHeader) -> Iterator[Rows]:
    """Yield all the vertices by plain reads, which unlike a map leave nothing in memory."""
    if header.is_text:
        yield from vertex_blocks(header)
        return
    with header.path.open("rb") as file:
        vertex = _seek(header, "vertex", file)
        for start in range(0, vertex.count, BLOCK_ROWS):
            yield np.fromfile(file, vertex.row_type, min(BLOCK_ROWS, vertex.count - start))


def mapped_rows(header: PlyHeader, name: str) -> Rows:
    """Return one element of a binary file. Rows are read only as they are used."""
    if header.is_text:
        raise damaged(header.path, f"its `{name}` should be binary")
    with header.path.open("rb") as file:
        element = _seek(header, name, file)
        return np.asarray(np.memmap(file, element.row_type, "r", file.tell(), element.count))


def check_length(header: PlyHeader, name: str) -> None:
    """Refuse a file that is too short for this element and those before it."""
    with header.path.open("rb") as file:
        _seek(header, name, file)


def columns(rows: Rows, names: Sequence[str], dtype: DTypeLike = np.float32) -> Floats:
    return np.stack([rows[name] for name in names], axis=1, dtype=dtype, casting="unsafe")


def _seek(header: PlyHeader, name: str, file: BinaryIO) -> Element:
    if not header.is_utf8:
        raise SkyTwinError(f"{header.path}: not UTF-8 text. Save the file as UTF-8.")
    wanted = header.element(name)
    if wanted.length_types:
        raise damaged(header.path, f"its `{name}` has a list property")
    file.seek(header.size_bytes)
    for element in header.elements:
        _require_room(header, element, file.tell())
        if element is wanted:
            break
        _skip(header, element, file)
    return wanted


def _require_room(header: PlyHeader, element: Element, offset_bytes: int) -> None:
    least_types = (element.types | element.length_types).values()
    row_bytes = len(least_types) if header.is_text else sum(kind.itemsize for kind in least_types)
    room = max(header.path.stat().st_size - offset_bytes, 0) // max(row_bytes, 1)
    if element.count > room:
        cause = f"its header lists {element.count:,} of `{element.name}`, but at most {room:,} fit"
        raise damaged(header.path, cause)


def _skip(header: PlyHeader, element: Element, file: BinaryIO) -> None:
    if header.is_text:
        for _ in range(element.count):
            file.readline()
    elif not element.length_types:
        file.seek(element.count * element.row_type.itemsize, 1)
    else:
        for _ in range(element.count):
            for name, kind in element.types.items():
                length = 1
                if (length_type := element.length_types.get(name)) is not None:
                    order = length_type.str[0]
                    raw = file.read(length_type.itemsize)
                    length = int.from_bytes(raw, "big" if order == ">" else "little")
                file.seek(min(length * kind.itemsize, 2**32), 1)


def _text_blocks(path: Path, vertex: Element, file: TextIO, stride: int) -> Iterator[Rows]:
    lines = itertools.islice(filter(str.strip, file), 0, vertex.count, stride)
    row_type = np.dtype([(name, np.float64) for name in vertex.types])
    for start in range(0, vertex.count, BLOCK_ROWS * stride):
        block = list(itertools.islice(lines, BLOCK_ROWS))
        if len(block) < len(range(start, vertex.count, stride)[:BLOCK_ROWS]):
            raise damaged(path, f"it has fewer than the {vertex.count:,} vertices it lists")
        try:
            rows = np.loadtxt(block, row_type, comments=None, ndmin=1)
        except ValueError:
            raise damaged(path, f"a vertex is not a line of {len(vertex.types)} numbers") from None
        yield rows


def damaged(path: Path, cause: str) -> SkyTwinError:
    return SkyTwinError(
        f"{path}: the PLY file is cut off or damaged ({cause}). Copy or export it again."
    )
