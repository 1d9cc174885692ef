"""A PNG encoder that keeps up with the renderer.

Pillow tries several filters on every row, and takes seven times as long for a file that is 6 %
smaller. This subtracts the row above, and leaves the rest to ISA-L's deflate.
"""

import struct
import zlib
from contextlib import suppress

import numpy as np
from isal import isal_zlib

from skytwin_core.files.outputs import Content
from skytwin_core.utils.arrays import Image

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_EIGHT_BIT_RGB = (8, 2, 0, 0, 0)
_UP_FILTER = 2


def png_bytes(image: Image) -> bytes:
    """Return an RGB image as the bytes of a PNG file."""
    height, width, _ = image.shape
    rows = image.reshape(height, width * 3)
    filtered = np.empty((height, 1 + width * 3), np.uint8)
    filtered[:, 0], filtered[0, 1:] = _UP_FILTER, rows[0]
    np.subtract(rows[1:], rows[:-1], out=filtered[1:, 1:])
    header = _chunk(b"IHDR", struct.pack(">II5B", width, height, *_EIGHT_BIT_RGB))
    pixels = _chunk(b"IDAT", isal_zlib.compress(filtered.data, 1))
    return _SIGNATURE + header + pixels + _chunk(b"IEND", b"")


def is_our_png(content: Content) -> bool:
    """Return whether `png_bytes` made a file. Other encoders give the first row another filter."""
    if content[:8] == _SIGNATURE and content[37:41] == b"IDAT":
        with suppress(zlib.error):
            return zlib.decompressobj().decompress(content[41:4096], 1) == bytes([_UP_FILTER])
    return False


def _chunk(kind: bytes, content: bytes) -> bytes:
    checksum = isal_zlib.crc32(content, isal_zlib.crc32(kind))
    return len(content).to_bytes(4, "big") + kind + content + checksum.to_bytes(4, "big")
