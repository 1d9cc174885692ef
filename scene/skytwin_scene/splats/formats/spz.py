"""Niantic's SPZ. Versions 2 and 3 are one gzip stream; version 4 has a zstd frame a property."""

import gzip
import math
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import BinaryIO

import numpy as np
import zstandard

from skytwin_core.files.access import require_file
from skytwin_core.utils.arrays import Floats, Ints
from skytwin_core.utils.errors import SkyTwinError
from skytwin_scene.splats.data import Splats
from skytwin_scene.splats.formats.decoding import (
    CONVERT,
    Decoder,
    PackedSplats,
    damaged,
    from_parts,
    require_within_limit,
    with_largest,
)

_SIGNATURE = b"NGSP"
_HEADER = struct.Struct("<4sIIBBxB")
_PIECE_BYTES = 2**22
_COLOUR_STEP = 0.15


@dataclass(frozen=True)
class _Header:
    version: int
    count: int
    sh_degree: int
    fraction_bits: int

    @property
    def widths(self) -> list[int]:
        """Return the bytes of a splat's centre, opacity, colour, scales, rotation and harmonics."""
        rest = 3 * (self.sh_degree + 1) ** 2 - 3
        return [9, 1, 3, 3, 3 if self.version == 2 else 4] + ([rest] if rest else [])

    @property
    def unpacked_bytes(self) -> int:
        return self.count * sum(self.widths)


def open_spz(path: Path) -> PackedSplats:
    require_file(path, "splat file")
    with _opened(path) as file:
        header = _read_header(path, file)
        if header.version < 4:
            _check_gzip_size(path, file, header)
        else:
            _frame_starts(path, file, header)
    require_within_limit(path, header.unpacked_bytes)
    sh_count = min(header.sh_degree + 1, 4) ** 2
    return PackedSplats(path, header.count, sh_count, partial(_unpack, path, header))


@contextmanager
def _opened(path: Path) -> Iterator[BinaryIO]:
    try:
        with path.open("rb") as file:
            yield file
    except (gzip.BadGzipFile, EOFError, zlib.error, zstandard.ZstdError, struct.error) as error:
        raise damaged(path, f"it does not unpack as SPZ: {error}") from None


def _read_header(path: Path, file: BinaryIO) -> _Header:
    start = file.read(_HEADER.size)
    if not start.startswith(_SIGNATURE):
        file.seek(0)
        start = gzip.GzipFile(fileobj=file).read(_HEADER.size)
    signature, version, count, sh_degree, fraction_bits, _ = _HEADER.unpack(start)
    if signature != _SIGNATURE or sh_degree > 4 or fraction_bits > 32:
        raise damaged(path, "it does not start as an SPZ file does")
    if version not in (2, 3, 4):
        raise SkyTwinError(f"{path}: this is SPZ {version}, and SkyTwin reads 2 to 4. {CONVERT}")
    return _Header(version, count, sh_degree, fraction_bits)


def _check_gzip_size(path: Path, file: BinaryIO, header: _Header) -> None:
    """Refuse a file that is too short. gzip ends with the size of its content, modulo 4 GiB."""
    file.seek(-4, 2)
    if int.from_bytes(file.read(4), "little") < (_HEADER.size + header.unpacked_bytes) % 2**32:
        raise _too_short(path, header)


def _frame_starts(path: Path, file: BinaryIO, header: _Header) -> list[int]:
    """Return where each zstd frame starts, from the table of sizes that comes before them."""
    file.seek(_HEADER.size)
    file.seek(int.from_bytes(file.read(4), "little"))
    sizes = [struct.unpack("<QQ", file.read(16)) for _ in header.widths]
    starts = [file.tell()]
    for (packed, unpacked), width in zip(sizes, header.widths, strict=True):
        starts.append(starts[-1] + packed)
        if unpacked != header.count * width or starts[-1] > path.stat().st_size:
            raise _too_short(path, header)
    return starts[:-1]


def _unpack(path: Path, header: _Header) -> Decoder:
    with _opened(path) as file:
        if header.version < 4:
            stream = gzip.GzipFile(fileobj=file)
            stream.read(_HEADER.size)
            tables = [_table(path, stream, header, width) for width in header.widths]
            # Reaching the end checks the checksum. Only extensions may lie before it.
            if len(stream.read(_PIECE_BYTES)) == _PIECE_BYTES:
                raise damaged(path, f"it unpacks to far more than its {header.count:,} splats")
        else:
            tables = []
            for start, width in zip(_frame_starts(path, file, header), header.widths, strict=True):
                file.seek(start)
                frame = zstandard.ZstdDecompressor().stream_reader(file, closefd=False)
                tables.append(_table(path, frame, header, width))
    return lambda span: _decode(header, *(table[span] for table in tables))


def _table(path: Path, stream: BinaryIO | gzip.GzipFile, header: _Header, width: int) -> Ints:
    """Read one property. Memory grows with what the file holds, and never past what it lists."""
    content = bytearray()
    while missing := header.count * width - len(content):
        if not (piece := stream.read(min(missing, _PIECE_BYTES))):
            raise _too_short(path, header)
        content += piece
    return np.frombuffer(content, np.uint8).reshape(header.count, width)


def _decode(
    header: _Header, places: Ints, alphas: Ints, rgb: Ints, scales: Ints, turns: Ints, *rest: Ints
) -> Splats:
    low, middle, high = places.reshape(-1, 3, 3).transpose(2, 0, 1)
    steps = high.astype(np.int8) * 65536.0 + middle * 256.0 + low
    return from_parts(
        steps / 2**header.fraction_bits,
        np.exp(scales / 16 - 10),
        np.roll(_xyzw(turns), 1, axis=1),
        alphas[:, 0] / 255,
        (rgb[:, None] / np.float32(255) - 0.5) / _COLOUR_STEP,
        *(codes.reshape(len(codes), -1, 3) / np.float32(128) - 1 for codes in rest),
    )


def _xyzw(codes: Ints) -> Floats:
    if codes.shape[1] == 3:
        return with_largest(codes / 127.5 - 1, np.full(len(codes), 3))
    words = np.ascontiguousarray(codes).view("<u4")
    fields = words >> np.array([20, 10, 0], np.uint32)
    three = np.where(fields & 512, -1, 1) * (fields & 511) / (511 * math.sqrt(2))
    return with_largest(three, words[:, 0] >> 30)


def _too_short(path: Path, header: _Header) -> SkyTwinError:
    return damaged(path, f"it does not hold the {header.count:,} splats that its header lists")
