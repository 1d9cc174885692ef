"""A ROS 1 bag, read from its start. rosbags' own reader needs the index, which a crash loses."""

import bz2
import io
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any, BinaryIO

import lz4.frame  # type: ignore[import-untyped]

from skytwin_core.utils.errors import SkyTwinError
from skytwin_replay.episode.mcap.chunks import MAX_RECORD_BYTES
from skytwin_replay.readers.logs.bag.files import PICTURES, RawBag, RawTopic
from skytwin_replay.readers.logs.bag.storage.compression import MAX_BAG_SWELLING, PlainFile

if TYPE_CHECKING:
    from rosbags.rosbag1.reader import Header

MAGIC = b"#ROSBAG V2.0\n"
_MESSAGE, _BAG_HEADER, _CHUNK, _CONNECTION = b"\2", b"\3", b"\5", b"\7"
_OPENERS: dict[bytes, Any] = {b"bz2": bz2.open, b"lz4": lz4.frame.open}

_Record = tuple["Header", bytes]


def gather(file: PlainFile, bag: RawBag) -> None:
    from rosbags.rosbag1 import ReaderError

    chosen: dict[int, RawTopic | None] = {}
    is_closed = False
    try:
        for offset, number, (header, content) in _flattened(file, len(MAGIC)):
            if header["op"] == _MESSAGE and (topic := chosen.get(header.get_uint32("conn"))):
                kept = partial(_fetch, file, offset, number) if topic.kind in PICTURES else content
                bag.add(topic, header.get_time("time"), kept)
            elif header["op"] == _CONNECTION:
                chosen[header.get_uint32("conn")] = _declare(header, content, bag)
            elif header["op"] == _BAG_HEADER:
                if header.get("encryptor"):
                    raise SkyTwinError(
                        f"{bag.path}: this is an encrypted ROS 1 bag. Use `rosbag decrypt` first."
                    )
                is_closed = 0 < header.get_uint64("index_pos") <= file.path.stat().st_size
    except (ReaderError, KeyError, ValueError) as error:
        raise EOFError from error
    if not is_closed:
        raise EOFError


def _declare(header: "Header", content: bytes, bag: RawBag) -> RawTopic | None:
    fields = _header_of(content)
    kind, text = fields.get_string("type"), fields.get_string("message_definition")
    return bag.declare(header.get_string("topic"), kind, text, is_ros1=True)


def _flattened(file: PlainFile, offset: int) -> Iterator[tuple[int, int, _Record]]:
    """Yield each record, with the offset of its chunk and its number within that."""
    room_bytes = MAX_BAG_SWELLING * file.path.stat().st_size
    with file.path.open("rb") as stream:
        stream.seek(offset)
        for header, content in _records(stream):
            records: Iterator[_Record] = iter([(header, content)])
            if header["op"] == _CHUNK:
                content = _unpacked(header, content, min(room_bytes, MAX_RECORD_BYTES))
                room_bytes -= len(content)
                records = _records(io.BytesIO(content))
            yield from ((offset, number, record) for number, record in enumerate(records))
            offset = stream.tell()


def _records(stream: BinaryIO) -> Iterator[_Record]:
    """Yield the records. A chunk that is cut off comes as far as it goes, before the error."""
    while size := stream.read(4):
        header = _header_of(stream.read(_within_limit(size)))
        size_bytes = _within_limit(stream.read(4))
        content = stream.read(size_bytes)
        if len(content) == size_bytes or header["op"] == _CHUNK:
            yield header, content
        if len(content) < size_bytes:
            raise EOFError


def _within_limit(size: bytes) -> int:
    if len(size) < 4 or (size_bytes := int.from_bytes(size, "little")) > MAX_RECORD_BYTES:
        raise EOFError
    return size_bytes


def _header_of(fields: bytes) -> "Header":
    from rosbags.rosbag1.reader import Header

    return Header.read(io.BytesIO(len(fields).to_bytes(4, "little") + fields))


def _unpacked(chunk: "Header", content: bytes, most_bytes: int) -> bytes:
    if (opener := _OPENERS.get(chunk["compression"])) is None:
        return content
    if (size_bytes := chunk.get_uint32("size")) > most_bytes:
        raise EOFError
    try:
        with opener(io.BytesIO(content), "rb") as stream:
            return bytes(stream.read(size_bytes))
    except (OSError, RuntimeError) as error:
        raise EOFError from error


def _fetch(file: PlainFile, offset: int, number: int) -> bytes:
    if number >= len(contents := _contents_at(file, offset)):
        raise EOFError
    return contents[number]


@lru_cache(maxsize=2)
def _contents_at(file: PlainFile, offset: int) -> list[bytes]:
    """Return the contents of one chunk's records, as far as they can be read."""
    from rosbags.rosbag1 import ReaderError

    contents = []
    with suppress(EOFError, OSError, ReaderError, KeyError, ValueError):
        for own_offset, _, (_, content) in _flattened(file, offset):
            if own_offset != offset:
                break
            contents.append(content)
    return contents
