"""Images from the bytes of an image file."""

import io
from pathlib import Path

import numpy as np

from skytwin_core.files.access import require_at_most
from skytwin_core.utils.arrays import Image
from skytwin_core.utils.errors import SkyTwinError

MAX_PIXELS = 8192**2
MAX_PICTURE_BYTES = 512 * 2**20
_FORMATS = ("PNG", "JPEG", "WEBP", "BMP")
"""Pillow knows many more, and draws PostScript by running it."""


def read_image_bytes(path: Path) -> bytes:
    """Return the bytes of an image file, unless it is too large."""
    require_at_most(path, MAX_PICTURE_BYTES, "picture", "Scale it down.")
    return path.read_bytes()


def decode_image(content: bytes, where: object, most_pixels: int = MAX_PIXELS) -> Image:
    """Return the RGB pixels of a PNG, JPEG, WebP or BMP file. `where` names it in an error."""
    import PIL.Image

    try:
        picture = PIL.Image.open(io.BytesIO(content), formats=_FORMATS)
        if picture.width * picture.height > most_pixels:
            raise PIL.Image.DecompressionBombError
        return np.array(picture.convert("RGB"))
    except PIL.Image.DecompressionBombError:
        raise SkyTwinError(
            f"{where}: the image is past the limit of {most_pixels:,} pixels. Scale it down."
        ) from None
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        raise SkyTwinError(
            f"{where}: the image is damaged or is not an image in PNG, JPEG, WebP or BMP."
        ) from error
