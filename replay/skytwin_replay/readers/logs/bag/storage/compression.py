"""Bags that ROS 2 compressed with zstd, as whole files or message by message."""

import io
import tempfile
import weakref
from contextlib import suppress
from pathlib import Path
from typing import IO, BinaryIO

import zstandard

from skytwin_core.utils.errors import SkyTwinError
from skytwin_replay.episode.mcap.chunks import MAX_RECORD_BYTES

ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
MAX_BAG_SWELLING = 1_000
"""The limit on a compressed file's unpacked size, as a multiple of its own."""
_HEAD_BYTES = 64
_PIECE_BYTES = 1024
"""A piece of this size unpacks to about 32 MiB at most."""


class PlainFile:
    """A file that is not compressed. If need be it is a temporary copy, which lasts as this does.

    SQLite can read only a plain file.
    """

    def __init__(self, path: Path) -> None:
        self.path, self.is_whole = path, True
        with path.open("rb") as packed:
            if packed.read(len(ZSTD_MAGIC)) != ZSTD_MAGIC:
                return
            with tempfile.NamedTemporaryFile(prefix="skytwin-bag-", delete=False) as copy:
                self.path = Path(copy.name)
                weakref.finalize(self, self.path.unlink, missing_ok=True)
                self.is_whole = _unpack(packed, copy.file, path)


def unpacked_head(path: Path) -> bytes:
    with suppress(OSError, zstandard.ZstdError), zstandard.open(path, "rb") as stream:
        return bytes(stream.read(_HEAD_BYTES))
    return b""


def unpacked_message(content: bytes) -> bytes:
    """Return a message of ROS 2 unpacked, or nothing if it is damaged or past the limit."""
    if not content.startswith(ZSTD_MAGIC):
        return content
    with suppress(zstandard.ZstdError), zstandard.open(io.BytesIO(content), "rb") as stream:
        stated_bytes = zstandard.frame_content_size(content)
        if stated_bytes <= MAX_RECORD_BYTES:
            return bytes(stream.read(MAX_RECORD_BYTES if stated_bytes < 0 else stated_bytes))
    return b""


def _unpack(packed: BinaryIO, copy: IO[bytes], path: Path) -> bool:
    """Unpack as much as can be, and return whether that was all."""
    unpacker = zstandard.ZstdDecompressor().decompressobj()
    packed.seek(0)
    try:
        while not unpacker.eof and (piece := packed.read(_PIECE_BYTES)):
            copy.write(unpacker.decompress(piece))
            if copy.tell() > MAX_BAG_SWELLING * path.stat().st_size:
                raise SkyTwinError(
                    f"{path}: this compressed bag unpacks past the limit of {MAX_BAG_SWELLING:,} "
                    "times its size. Unpack it with `zstd -d`, and open that."
                )
    except zstandard.ZstdError:
        return False
    except OSError as error:
        raise SkyTwinError(
            f"{path}: this compressed bag cannot be unpacked into {tempfile.gettempdir()}: "
            f"{error.strerror}. Set TMPDIR to a folder with more room."
        ) from error
    return unpacker.eof
