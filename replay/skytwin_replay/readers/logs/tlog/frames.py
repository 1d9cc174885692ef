"""The frames of a tlog, as columns for each kind of message.

pymavlink knows how messages are laid out. Its parser is not used, since it takes them one by one.
"""

import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skytwin_core.utils.arrays import Bools, Ints
from skytwin_replay.readers.logs.autopilots import mavlink

Columns = dict[str, NDArray[Any]]
"""The fields that `mavlink.FIELDS` names, with each message's `row`, `wall_s` and `sender`.

The row counts the file's frames. The sender is 256 × its system + its component.
"""

_Bytes = NDArray[np.uint8]
_STAMP_BYTES = 8
_V1, _V2 = 0xFE, 0xFD
_EVENT = np.dtype([("id", "<u4")])


def is_tlog(head: bytes) -> bool:
    """Return whether a file starts with three frames in a row. A tlog has no magic number."""
    starts, ends = _frames(np.frombuffer(head, np.uint8))
    chained = np.count_nonzero(ends[:-1] + _STAMP_BYTES == starts[1:])
    return bool(chained >= 2 and starts[0] == _STAMP_BYTES)


def read_messages(path: Path) -> tuple[dict[str, Columns], bool]:
    """Return the kinds of message that we use by name, and whether the file is cut off."""
    from pymavlink.dialects.v20.ardupilotmega import mavlink_map

    content = np.asarray(np.memmap(path, np.uint8, "r"))
    starts, ends = _frames(content)
    is_cut_off = len(ends) == 0 or bool(ends[-1] != len(content))
    starts = starts[ends <= len(content)]
    is_v1, sizes = content[starts] == _V1, content[starts + 1].astype(np.int64)
    payloads = starts + np.where(is_v1, 6, 10)
    numbers = np.where(is_v1, content[starts + 5], _items(content, starts + 7, 3, "<u4"))
    senders = _items(content, starts + np.where(is_v1, 3, 5), 2, ">u2").astype(np.int64)
    wall_s = _items(content, starts - _STAMP_BYTES, _STAMP_BYTES, ">u8") / 1e6

    def columns_of(name: str, rows: Ints, layout: np.dtype[Any]) -> Columns:
        fields = _items(content, payloads[rows], sizes[rows], layout)
        columns = {field: _widened(fields[field]) for field in mavlink.FIELDS[name]}
        return columns | {"row": rows, "wall_s": wall_s[rows], "sender": senders[rows]}

    found = {"EVENT": columns_of("EVENT", np.flatnonzero(numbers == mavlink.EVENT_ID), _EVENT)}
    for number, kind in mavlink_map.items():
        if kind.msgname in mavlink.FIELDS.keys() - {"EVENT"}:
            rows = np.flatnonzero(numbers == number)
            # A radio garbles a frame now and then.
            intact = _is_intact(content, starts[rows], (payloads + sizes)[rows], kind.crc_extra)
            found[kind.msgname] = columns_of(kind.msgname, rows[intact], _layout(kind))
    return {name: own for name, own in found.items() if len(own["row"])}, is_cut_off


def _frames(content: _Bytes) -> tuple[Ints, Ints]:
    """Return where each frame starts and ends. Noise between them is skipped."""
    starts = np.flatnonzero(content[_STAMP_BYTES:] >= _V2) + _STAMP_BYTES
    # Before a frame stands a time before the year 2112.
    is_stamped = (content[starts - _STAMP_BYTES] == 0) & (content[starts - _STAMP_BYTES + 1] < 16)
    starts = starts[is_stamped & (content[starts] <= _V1)]
    size, flags = content.take([starts + 1, starts + 2], mode="clip").astype(np.int64)
    # The last 13 are a signature.
    ends = starts + size + np.where(content[starts] == _V1, 8, 12 + 13 * (flags & 1))
    following, chain, row = np.searchsorted(starts, ends + _STAMP_BYTES).tolist(), [], 0
    while row < len(following):
        chain.append(row)
        row = following[row]
    return starts[chain], ends[chain]


def _items(content: _Bytes, starts: Ints, sizes: Ints | int, kind: Any) -> NDArray[Any]:
    """Return the item at each start. Its bytes after `sizes` are zeros, which MAVLink 2 omits."""
    raw = np.empty((len(starts), np.dtype(kind).itemsize), np.uint8)
    for offset in range(raw.shape[1] if len(starts) else 0):
        raw[:, offset] = content.take(starts + offset, mode="clip") * (offset < sizes)
    return np.asarray(raw.view(kind)[:, 0])


def _is_intact(content: _Bytes, starts: Ints, checksums: Ints, crc_extra: int) -> Bools:
    """Return which frames match their checksum, which is X.25's CRC with one byte more."""
    crc = np.full(len(starts), 0xFFFF, np.uint16)
    for offset in range(1, (checksums - starts).max(initial=0)):
        at = starts + offset
        crc = np.where(at < checksums, _crc_after(crc, content.take(at, mode="clip")), crc)
    return np.asarray(_crc_after(crc, crc_extra) == _items(content, checksums, 2, "<u2"))


def _crc_after(crc: NDArray[np.uint16], byte: _Bytes | int) -> NDArray[np.uint16]:
    mixed = crc ^ byte
    mixed = (mixed ^ mixed << 4) & 0xFF
    return np.asarray(crc >> 8 ^ mixed << 8 ^ mixed << 3 ^ mixed >> 4)


def _layout(kind: Any) -> np.dtype[Any]:
    """Return the layout of a payload, from the `struct` format in pymavlink's class for it."""
    codes = re.findall(r"(\d*)(\w)", kind.unpacker.format)
    formats = [f"S{count}" if code == "s" else f"<{count}{code}" for count, code in codes]
    return np.dtype(list(zip(kind.ordered_fieldnames, formats, strict=True)))


def _widened(column: NDArray[Any]) -> NDArray[Any]:
    """Return a field as text, or as numbers of 64 bits."""
    if column.dtype.kind == "S":
        return np.array([text.partition(b"\0")[0].decode("ascii", "replace") for text in column])
    with np.errstate(invalid="ignore"):
        return column.astype(np.float64 if column.dtype.kind == "f" else np.int64)
