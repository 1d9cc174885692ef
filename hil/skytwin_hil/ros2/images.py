"""From a ROS 2 image to what one of the interface's cameras would have seen."""

import math
from typing import Any

import numpy as np
import PIL.Image

from skytwin_core.files.images import decode_image
from skytwin_core.geometry.camera import Intrinsics
from skytwin_core.utils.arrays import Image
from skytwin_core.utils.errors import SkyTwinError

_LAYOUTS = {
    "rgb8": ("RGB", "RGB"),
    "bgr8": ("RGB", "BGR"),
    "rgba8": ("RGB", "RGBX"),
    "bgra8": ("RGB", "BGRX"),
    "mono8": ("L", "L"),
}
"""Pillow's mode, and its name for the order of the bytes."""
_SLACK = 0.01
"""The share of a picture's side that may be missing. No field of view is known exactly."""

_Box = tuple[float, float, float, float]


def decoded(message: Any, topic: str) -> PIL.Image.Image:
    """Return the picture in an Image or a CompressedImage message."""
    if not hasattr(message, "encoding"):
        return PIL.Image.fromarray(decode_image(bytes(message.data), topic))
    if message.encoding not in _LAYOUTS:
        raise SkyTwinError(
            f"{topic}: its encoding is `{message.encoding}`. Have the camera's driver decode it to "
            f"one of: {', '.join(_LAYOUTS)}."
        )
    (mode, order), size = _LAYOUTS[message.encoding], (message.width, message.height)
    if min(size) < 1 or message.step < message.width * len(order):
        raise SkyTwinError(f"{topic}: a picture's width, height and step do not fit together.")
    if len(message.data) < message.step * message.height:
        raise SkyTwinError(f"{topic}: a picture has fewer bytes than its size needs.")
    picture = PIL.Image.frombytes(mode, size, bytes(message.data), "raw", order, message.step)
    return picture.convert("RGB")


def lens_of(info: Any, size: tuple[int, int], topic: str) -> Intrinsics:
    """Return the intrinsics in a CameraInfo message, scaled to pictures of this size.

    In ROS, pixels have their centres on whole numbers.
    """
    fx, _, cx, _, _, fy, cy = info.p[:7] if info.p[0] else (*info.k[:3], 0, *info.k[3:6])
    if not (fx > 0 and fy > 0 and info.width and info.height and math.isfinite(fx + fy + cx + cy)):
        raise SkyTwinError(f"{topic}: the camera is not calibrated. Set `fov_deg` in `[camera]`.")
    x, y = size[0] / info.width, size[1] / info.height
    return Intrinsics(*size, fx * x, fy * y, (cx + 0.5) * x, (cy + 0.5) * y)


def covers(real: Intrinsics, wanted: Intrinsics) -> bool:
    """Return whether the real camera sees all that the wanted one does."""
    left, top, right, bottom = np.divide(_box(real, wanted), (real.width, real.height) * 2)
    return bool(min(left, top) >= -_SLACK and max(right, bottom) <= 1 + _SLACK)


def fitted(picture: PIL.Image.Image, real: Intrinsics, wanted: Intrinsics) -> Image:
    """Return the picture as the wanted lens would see it. What was not seen is black."""
    left, top, right, bottom = _box(real, wanted)
    x, y = math.floor(left), math.floor(top)
    cropped = picture.crop((x, y, math.ceil(right), math.ceil(bottom)))
    box = (left - x, top - y, right - x, bottom - y)
    return np.array(
        cropped.resize((wanted.width, wanted.height), PIL.Image.Resampling.BILINEAR, box)
    )


def field_of_view(lens: Intrinsics) -> str:
    across_deg = math.degrees(2 * math.atan(lens.width / 2 / lens.fx))
    return f"{across_deg:.0f}° × {math.degrees(lens.vertical_fov_rad):.0f}°"


def _box(real: Intrinsics, wanted: Intrinsics) -> _Box:
    """Return the wanted picture's edges, in the real one's pixels."""
    x, y = real.fx / wanted.fx, real.fy / wanted.fy
    left, top = real.cx - wanted.cx * x, real.cy - wanted.cy * y
    return left, top, left + wanted.width * x, top + wanted.height * y
