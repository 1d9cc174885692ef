"""Images to and from the bytes of an image file."""

import io
import zlib

import numpy as np
import PIL.Image

from skytwin_scene.arrays import Image
from skytwin_scene.errors import SkyTwinError


def png_bytes(image: Image) -> bytes:
    """Lossless, and tuned for speed because a flight encodes every frame."""
    file = io.BytesIO()
    PIL.Image.fromarray(image).save(file, "PNG", compress_level=1, compress_type=zlib.Z_RLE)
    return file.getvalue()


def decode_image(content: bytes, where: object) -> Image:
    try:
        return np.array(PIL.Image.open(io.BytesIO(content)).convert("RGB"))
    except (OSError, ValueError, PIL.Image.DecompressionBombError) as error:
        raise SkyTwinError(f"{where}: the image is damaged or is not an image.") from error
