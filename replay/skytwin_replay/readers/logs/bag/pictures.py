"""The pictures of a bag's cameras, which are read from the bag when they are shown."""

import re
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from skytwin_core.files.images import decode_image
from skytwin_core.utils.arrays import Image
from skytwin_core.utils.errors import SkyTwinError
from skytwin_replay.episode.episode import Frame
from skytwin_replay.readers.logs import tracks
from skytwin_replay.readers.logs.bag.aircraft import BagAircraft
from skytwin_replay.readers.logs.bag.files import Fetch, RawTopic
from skytwin_replay.readers.logs.bag.message_types import Decoder

_NOT_A_VIEW = re.compile(r"depth|disparity|mask|confidence", re.IGNORECASE)
_TRANSPORT = re.compile(r"(/image(_raw)?)?(/compressed)?$")
_MOST_CAMERAS = 4
_CHANNELS = {
    "rgb8": (3, [0, 1, 2]),
    "rgba8": (4, [0, 1, 2]),
    "bgr8": (3, [2, 1, 0]),
    "8uc3": (3, [2, 1, 0]),
    "bgra8": (4, [2, 1, 0]),
    "mono8": (1, [0, 0, 0]),
    "8uc1": (1, [0, 0, 0]),
}
"""The bytes in a pixel of each encoding, and which of them are red, green and blue."""
_YUV = {"yuv422": "uyvy422", "uyvy": "uyvy422", "yuv422_yuy2": "yuyv422", "yuyv": "yuyv422"}


def frames_of(
    aircraft: BagAircraft, raw: Mapping[str, RawTopic], decoder: Decoder, path: Path
) -> list[Frame]:
    """Return the frames of an aircraft's cameras.

    A view shows the frames of one moment, so all take the times of the fastest camera.
    """
    cameras: dict[str, RawTopic] = {}
    for name in sorted(raw.keys() & set(aircraft.names)):
        if raw[name].pictures and not _NOT_A_VIEW.search(name) and decoder.knows(raw[name]):
            camera = re.sub(r"\W+", "_", _TRANSPORT.sub("", name)).strip("_") or "camera"
            cameras.setdefault(camera, raw[name])
    fastest = sorted(cameras, key=lambda camera: -len(cameras[camera].pictures))[:_MOST_CAMERAS]
    own_s = {name: aircraft.clock.at(np.array(cameras[name].received_s)) for name in fastest}
    frames = []
    for camera in fastest:
        topic, t_s = cameras[camera], own_s[fastest[0]]
        t_s = t_s[t_s >= own_s[camera][0]]
        load = partial(_load, decoder, topic, f"{path}, camera {camera}")
        for at_s, row in zip(t_s.tolist(), tracks.latest(t_s, own_s[camera]), strict=True):
            frames.append(Frame(at_s, camera, partial(load, topic.pictures[row])))
    return sorted(frames, key=lambda frame: frame.t_s)


def _load(decoder: Decoder, topic: RawTopic, where: str, fetch: Fetch) -> Image:
    try:
        picture: Any = decoder.message(topic, fetch())
        if hasattr(picture, "format"):
            return decode_image(bytes(picture.data), where)
        return _pixels(picture, where)
    except (EOFError, AttributeError, TypeError, ValueError) as error:
        raise SkyTwinError(f"{where}: a picture is damaged, or the bag has changed.") from error


def _pixels(picture: Any, where: str) -> Image:
    """Return the RGB pixels of a `sensor_msgs/Image`, whose rows may be padded."""
    encoding, width = picture.encoding.lower(), picture.width
    rows = np.asarray(picture.data, np.uint8).reshape(picture.height, picture.step)
    if not rows.size or not width:
        raise ValueError("it is empty")
    layouts = _CHANNELS | {"mono16": (2, [0 if picture.is_bigendian else 1] * 3)}
    if encoding in layouts:
        count, order = layouts[encoding]
        return np.ascontiguousarray(
            rows[:, : width * count].reshape(len(rows), width, count)[..., order]
        )
    if encoding in _YUV:
        pixels = rows[:, : 2 * width].reshape(len(rows), width, 2)
        return _converted(pixels, _YUV[encoding])
    if re.fullmatch(r"bayer_(rggb|bggr|gbrg|grbg)8", encoding):
        return _converted(rows[:, :width], encoding)
    raise SkyTwinError(
        f"{where}: its pictures are in the encoding {picture.encoding!r}, which SkyTwin does not "
        "show. Record them as rgb8, or compressed."
    )


def _converted(pixels: Image, layout: str) -> Image:
    from av import VideoFrame

    if layout == "uyvy422":
        pixels, layout = pixels[..., ::-1], "yuyv422"
    frame = VideoFrame.from_ndarray(np.ascontiguousarray(pixels), format=layout)
    return frame.to_ndarray(format="rgb24").astype(np.uint8, copy=False)
