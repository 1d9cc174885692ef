"""Frames of a video file, by number."""

import threading
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING

from skytwin_scene.arrays import Image
from skytwin_scene.errors import SkyTwinError

if TYPE_CHECKING:
    from av import VideoFrame

_DECODE_AHEAD = 50
"""Up to this many frames ahead, decoding on is quicker than seeking."""


class Video:
    """It keeps its place, so playing forwards decodes each frame once."""

    def __init__(self, path: Path, fps: float | None = None) -> None:
        """Frames are numbered by their time, at `fps` or else at the file's own mean rate."""
        self._path, self._fps = path, fps
        self._lock = threading.Lock()
        self._frames: Iterator[tuple[int, VideoFrame]] | None = None
        self._last = 0

    def frame(self, number: int) -> Image:
        import av

        with self._lock:
            if self._frames is None or not self._last < number <= self._last + _DECODE_AHEAD:
                self._frames = _decode_from(self._path, number, self._fps)
            try:
                found = next(frame for index, frame in self._frames if index >= number)
            except (StopIteration, IndexError, OSError, av.FFmpegError) as error:
                self._frames = None
                raise SkyTwinError(
                    f"{self._path}: frame {number} cannot be read; the video is cut off or damaged."
                ) from error
            self._last = number
        image: Image = found.to_ndarray(format="rgb24").astype("uint8", copy=False)
        return image


def duration_s(path: Path) -> float:
    """From the header alone. A file that is absent or cannot be opened has none."""
    import av

    try:
        with path.open("rb") as file, av.open(file, "r", format="mp4") as container:
            stream = container.streams.video[0]
            return float((stream.duration or 0) * (stream.time_base or 0))
    except (IndexError, OSError, ValueError, av.FFmpegError):
        return 0.0


def _decode_from(path: Path, number: int, fps: float | None) -> Iterator[tuple[int, "VideoFrame"]]:
    """Numbered frames, from the key frame before `number`."""
    import av

    with path.open("rb") as file, av.open(file, "r", format="mp4") as container:
        stream = container.streams.video[0]
        frames_per_tick = Fraction(fps or stream.average_rate or 1) * (stream.time_base or 1)
        start = stream.start_time or 0
        container.seek(start + int(number / frames_per_tick), stream=stream)
        for frame in container.decode(stream):
            yield round(((frame.pts or 0) - start) * frames_per_tick), frame
