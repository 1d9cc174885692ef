"""Reads the complete chunks of an MCAP file that may still be growing, or may be cut off."""

import io
import os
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

from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.system import scaled_to_memory
from skytwin_replay.episode.mcap import MAGIC

MAX_RECORD_BYTES = 256 * 2**20
MAX_MESSAGES = 100_000_000
"""The limit for one episode. A flight with four cameras has about a tenth as many in a day."""

_RECORD_HEAD = struct.Struct("<BQ")
_INDEX_ENTRY_BYTES = 16
_OPENERS: dict[str, Any] = {"zstd": zstandard.open, "lz4": lz4.frame.open}


class ChunkCursor:
    """A position in a file. Each call of `new_chunks` continues where the last one stopped."""

    def __init__(self, path: Path) -> None:
        self._path, self._unpacker = path, Unpacker()
        self._most_messages = scaled_to_memory(MAX_MESSAGES)
        self._offset = self._scanned_to = len(MAGIC)
        self._listed_messages = 0
        self.size_bytes = 0
        self.at_footer = False

    def new_chunks(self) -> Iterator[tuple[int, list[McapRecord]]]:
        """Yield the offset and records of each new chunk. A damaged one raises ValueError."""
        with self._path.open("rb") as file:
            self._scan_record_headers(file)
            file.seek(self._offset)
            while not self.at_footer and (record := _whole_record(file)):
                opcode, content = record
                if opcode == Opcode.CHUNK:
                    yield self._offset, _unpack(content, file, self._unpacker)
                    self._check_count(self._unpacker.record_count)
                self.at_footer = opcode == Opcode.FOOTER
                self._offset = file.tell()

    def _scan_record_headers(self, file: BinaryIO) -> None:
        """Count messages from the record headers, so that a file past the limit fails at once."""
        self.size_bytes = size_bytes = file.seek(0, io.SEEK_END)
        while (start := self._scanned_to + _RECORD_HEAD.size) <= size_bytes:
            file.seek(self._scanned_to)
            # A file that shrinks meanwhile gives zeros, which end the survey.
            head = file.read(_RECORD_HEAD.size).ljust(_RECORD_HEAD.size, b"\0")
            opcode, length = _RECORD_HEAD.unpack(head)
            if opcode == 0 or length > min(size_bytes - start, MAX_RECORD_BYTES):
                break
            if opcode == Opcode.MESSAGE_INDEX:
                self._listed_messages += length // _INDEX_ENTRY_BYTES
            self._scanned_to = start + length
        self._check_count(self._listed_messages)

    def _check_count(self, count: int) -> None:
        if count > self._most_messages:
            raise SkyTwinError(
                f"{self._path}: it is past the limit of {self._most_messages:,} messages. "
                "Record shorter episodes."
            )


class Unpacker:
    """Unpacks one file's chunks, and limits the count of records.

    A record takes far more memory than its bytes do.
    """

    def __init__(self) -> None:
        self.record_count = 0

    def records_in(self, chunk: Chunk, file: BinaryIO, validate_crc: bool) -> list[McapRecord]:
        chunk = _decompressed(chunk)
        # Not by its name, which may have passed to another file since it was opened.
        offset, size_bytes = 0, os.fstat(file.fileno()).st_size
        while offset + _RECORD_HEAD.size <= len(chunk.data):
            offset += _RECORD_HEAD.size + _RECORD_HEAD.unpack_from(chunk.data, offset)[1]
            self.record_count += 1
            if self.record_count > size_bytes:
                raise SkyTwinError(
                    f"{file.name}: it holds more messages than bytes, which is the limit. "
                    "No flight records such a file."
                )
        return breakup_chunk(chunk, validate_crc)


@lru_cache(maxsize=4)
def chunk_at(path: Path, offset: int, reader: object) -> list[McapRecord]:
    """Return the records of the chunk at an offset.

    `reader` is only a part of the cache key, so that a replaced file never gets the old chunks.
    """
    with path.open("rb") as file:
        file.seek(offset)
        if (record := _whole_record(file)) is None:
            raise ValueError("the file has shrunk")
        return _unpack(record[1], file, Unpacker())


def _decompressed(chunk: Chunk) -> Chunk:
    """Return a chunk decompressed, within the limit on its size.

    The mcap package would unpack whatever size the compressed stream claims for itself.
    """
    if chunk.uncompressed_size > MAX_RECORD_BYTES:
        raise ValueError(f"it unpacks past the limit of {MAX_RECORD_BYTES >> 20} MiB")
    if opener := _OPENERS.get(chunk.compression):
        with opener(io.BytesIO(chunk.data), "rb") as stream:
            chunk = replace(chunk, compression="", data=stream.read(chunk.uncompressed_size + 1))
        if len(chunk.data) != chunk.uncompressed_size:
            raise ValueError("it does not unpack to its stated size")
    return chunk


def _whole_record(file: BinaryIO) -> tuple[int, bytes] | None:
    head = file.read(_RECORD_HEAD.size)
    if len(head) < _RECORD_HEAD.size:
        return None
    opcode, length = _RECORD_HEAD.unpack(head)
    if opcode == 0 or length > MAX_RECORD_BYTES:
        raise ValueError("a record has an impossible header")
    content = file.read(length)
    return (opcode, content) if len(content) == length else None


def _unpack(content: bytes, file: BinaryIO, unpacker: Unpacker) -> list[McapRecord]:
    try:
        chunk = Chunk.read(ReadDataStream(io.BytesIO(content)))
        return unpacker.records_in(chunk, file, validate_crc=True)
    except SkyTwinError:
        raise
    except Exception as error:  # The decompressors and the parser each raise their own kinds.
        raise ValueError(f"a chunk is unreadable: {error}") from error
