"""Images from the bytes of an image file."""

import io

import numpy as np
import PIL.Image

from skytwin_scene.arrays import Image
from skytwin_scene.errors import SkyTwinError


def decode_image(content: bytes, where: object) -> Image:
    try:
        return np.array(PIL.Image.open(io.BytesIO(content)).convert("RGB"))
    except (OSError, ValueError, PIL.Image.DecompressionBombError) as error:
        raise SkyTwinError(f"{where}: the image is damaged or is not an image.") from error
