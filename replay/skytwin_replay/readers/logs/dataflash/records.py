"""The records of a DataFlash log, as a table for each kind.

pymavlink's readers print their complaints, and stop at the first record of an unknown kind.
"""

import io
import mmap
import re
import struct
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from skytwin_core.files.access import encoding_of, loosely_decoded, require_at_most
from skytwin_core.utils.system import scaled_to_memory
from skytwin_replay.readers.logs.log import CUT_OFF, DAMAGED, TAKE_A_PART

MAX_DATAFLASH_BYTES = 4 * 2**30

Table = dict[str, NDArray[Any]]
"""The columns of one kind of record, in the units that ArduPilot's manual gives."""

_SYNC = b"\xa3\x95"
_HEAD_BYTES = 3
_FMT, _FMT_LAYOUT = 0x80, struct.Struct("<BB4s16s64s")
_FMT_LINE = re.compile(r"^\s*FMT, ?\d+, ?\d+, ?\w+, ?\w+,", re.MULTILINE)
_TEXT_CODES = "nNZ"
_LONGEST_LINE = 2**16

_STORED_AS = {code: code for code in "bBhHiIqQfd"} | {"g": "e", "M": "b"}
_STORED_AS |= {"c": "h", "C": "H", "e": "i", "E": "I", "L": "i", "n": "4s", "N": "16s", "Z": "64s"}
"""The `struct` code of each of ArduPilot's codes. No record that we read has an array."""
_SCALES = dict.fromkeys("cCeE", 0.01) | {"L": 1e-7}


class _Form(NamedTuple):
    """The layout of a kind of record."""

    name: str
    codes: str
    columns: tuple[str, ...]
    packed: struct.Struct


_Rows = dict[_Form, list[Any]]


def is_dataflash(head: bytes) -> bool:
    return head.startswith(_SYNC + bytes([_FMT])) or bool(_FMT_LINE.search(loosely_decoded(head)))


def read_tables(path: Path, wanted: Collection[str]) -> tuple[dict[str, Table], str | None]:
    """Return the wanted kinds of record by name, and a sentence if the file is not whole."""
    require_at_most(path, scaled_to_memory(MAX_DATAFLASH_BYTES), "DataFlash log", TAKE_A_PART)
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        if is_binary := content[: len(_SYNC)] == _SYNC:
            rows, damage = _binary_rows(content, wanted)
        else:
            with io.TextIOWrapper(file, encoding_of(content[:4]), "replace") as text:
                rows, damage = _text_rows(text, wanted)
    tables = {form.name: _table(form, own, is_binary) for form, own in rows.items()}
    return tables, damage


def _binary_rows(content: mmap.mmap, wanted: Collection[str]) -> tuple[_Rows, str | None]:
    lengths, forms = {_FMT: _HEAD_BYTES + _FMT_LAYOUT.size}, {}
    rows: _Rows = defaultdict(list)
    offset, size, damage, has_skipped = 0, len(content), None, False
    while offset + _HEAD_BYTES <= size:
        kind = content[offset + 2]
        if content[offset : offset + 2] != _SYNC or kind not in lengths:
            # A log that was written in blocks ends in padding, which is no damage.
            offset, has_skipped = content.find(_SYNC, offset + 1), True
            if offset < 0:
                return rows, damage
            continue
        start, offset = offset + _HEAD_BYTES, offset + lengths[kind]
        if offset > size:
            break
        damage = DAMAGED if has_skipped else None
        if kind == _FMT:
            number, length, *texts = _FMT_LAYOUT.unpack_from(content, start)
            if number not in lengths and length >= _HEAD_BYTES:
                lengths[number] = length
                name, codes, columns = map(_text, texts)
                form = _form(name, codes, columns) if name in wanted else None
                if form and form.packed.size == length - _HEAD_BYTES:
                    forms[number] = form
        elif form := forms.get(kind):
            rows[form].append(form.packed.unpack_from(content, start))
    return rows, damage or (CUT_OFF if offset != size else None)


def _text_rows(text: io.TextIOWrapper, wanted: Collection[str]) -> tuple[_Rows, str | None]:
    forms: dict[str, _Form | None] = {}
    rows: _Rows = defaultdict(list)
    damage = None
    while line := text.readline(_LONGEST_LINE):
        name, _, rest = line.partition(",")
        if (name := name.strip()) == "FMT" and len(cells := rest.split(",")) > 4:
            _, _, defined, codes, *columns = map(str.strip, cells)
            named = ",".join(filter(None, columns))
            if defined in wanted:
                forms.setdefault(defined, _form(defined, codes, named))
        elif form := forms.get(name):
            try:
                rows[form].append(_parsed(form, rest))
            except ValueError:
                damage = DAMAGED if line.endswith("\n") else damage or CUT_OFF
    return {form: own for form, own in rows.items() if own}, damage


def _parsed(form: _Form, line: str) -> list[Any]:
    """Return one line's values. The last may hold commas, and a mode may be given by its name."""
    cells = map(str.strip, line.split(",", len(form.columns) - 1))
    return [
        cell if code in _TEXT_CODES + "M" else float(cell)
        for code, cell in zip(form.codes, cells, strict=True)
    ]


def _form(name: str, codes: str, columns: str) -> _Form | None:
    """Return the layout of a kind of record, or None if it makes no sense."""
    names = tuple(columns.split(","))
    if not (columns and set(codes) <= _STORED_AS.keys() and len(codes) == len(names)):
        return None
    return _Form(name, codes, names, struct.Struct("<" + "".join(_STORED_AS[c] for c in codes)))


def _table(form: _Form, rows: list[Any], is_binary: bool) -> Table:
    table = {}
    for name, code, values in zip(form.columns, form.codes, zip(*rows, strict=True), strict=True):
        if code in _TEXT_CODES or (code == "M" and not is_binary):
            table[name] = np.array(list(map(_text, values)) if is_binary else values)
        else:
            table[name] = np.array(values, np.float64) * (_SCALES.get(code, 1) if is_binary else 1)
    return table


def _text(padded: bytes) -> str:
    return padded.partition(b"\0")[0].decode(errors="replace")
