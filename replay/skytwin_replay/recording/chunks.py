"""The complete chunks of an MCAP file that may still be growing, or may have been cut off."""

import io
import struct
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any, BinaryIO

import lz4.frame  # type: ignore[import-untyped]
import zstandard
from mcap.data_stream import ReadDataStream
from mcap.opcode import Opcode
from mcap.records import Chunk, McapRecord
from mcap.stream_reader import breakup_chunk

MAGIC = b"\x89MCAP0\r\n"
MAX_RECORD_BYTES = 256 * 2**20
_RECORD_HEAD = struct.Struct("<BQ")
_OPENERS: dict[str, Any] = {"zstd": zstandard.open, "lz4": lz4.frame.open}


class ChunkCursor:
    """Each call of `new_chunks` reads on from where the last one stopped."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._offset = len(MAGIC)
        self.at_footer = False

    def new_chunks(self) -> Iterator[tuple[int, list[McapRecord]]]:
        """Each chunk's offset and records. A damaged one raises ValueError."""
        with self._path.open("rb") as file:
            file.seek(self._offset)
            while not self.at_footer and (record := _whole_record(file)):
                opcode, content = record
                if opcode == Opcode.CHUNK:
                    yield self._offset, _unpack(content)
                self.at_footer = opcode == Opcode.FOOTER
                self._offset = file.tell()


@lru_cache(maxsize=4)
def chunk_at(path: Path, offset: int, reader: object) -> list[McapRecord]:
    """`reader` keeps a file that was replaced from sharing the cache with its predecessor."""
    with path.open("rb") as file:
        file.seek(offset)
        record = _whole_record(file)
    if record is None:
        raise ValueError("the file has shrunk")
    return _unpack(record[1])


def records_in(chunk: Chunk, validate_crc: bool) -> list[McapRecord]:
    """The mcap package would unpack whatever size the compressed stream claims for itself."""
    if chunk.uncompressed_size > MAX_RECORD_BYTES:
        raise ValueError(f"it unpacks past the limit of {MAX_RECORD_BYTES >> 20} MiB")
    if opener := _OPENERS.get(chunk.compression):
        with opener(io.BytesIO(chunk.data), "rb") as stream:
            chunk = replace(chunk, compression="", data=stream.read(chunk.uncompressed_size + 1))
        if len(chunk.data) != chunk.uncompressed_size:
            raise ValueError("it does not unpack to its stated size")
    return breakup_chunk(chunk, validate_crc)


def _whole_record(file: BinaryIO) -> tuple[int, bytes] | None:
    head = file.read(_RECORD_HEAD.size)
    if len(head) < _RECORD_HEAD.size:
        return None
    opcode, length = _RECORD_HEAD.unpack(head)
    if opcode == 0 or length > MAX_RECORD_BYTES:
        raise ValueError("a record has an impossible header")
    content = file.read(length)
    return (opcode, content) if len(content) == length else None


def _unpack(content: bytes) -> list[McapRecord]:
    try:
        return records_in(Chunk.read(ReadDataStream(io.BytesIO(content))), validate_crc=True)
    except Exception as error:  # The decompressors and the parser each raise their own kinds.
        raise ValueError(f"a chunk is unreadable: {error}") from error
