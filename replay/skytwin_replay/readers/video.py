"""Frames of a video file, by number."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING

from skytwin_core.files.images import MAX_PIXELS
from skytwin_core.utils.arrays import Image
from skytwin_core.utils.errors import SkyTwinError

if TYPE_CHECKING:
    from av import VideoFrame, VideoStream
    from av.container import InputContainer

_DECODE_AHEAD = 50
"""Up to this many frames ahead, decoding on is quicker than seeking."""


class Video:
    """A video file that keeps its position, so that playing forwards decodes each frame once."""

    def __init__(self, path: Path, fps: float | None = None) -> None:
        """Frames are numbered by their time, at `fps` or else at the file's own mean rate."""
        self._path, self._fps = path, fps
        self._lock = threading.Lock()
        self._frames: Iterator[tuple[int, VideoFrame]] | None = None
        self._last = 0

    def frame(self, number: int) -> Image:
        import av

        with self._lock:
            frames, self._frames = self._frames, None  # After an error, it starts anew.
            if frames is None or not self._last < number <= self._last + _DECODE_AHEAD:
                frames = _decode_from(self._path, number, self._fps)
            try:
                found = next(frame for index, frame in frames if index >= number)
            except (StopIteration, IndexError, OSError, av.FFmpegError) as error:
                raise SkyTwinError(
                    f"{self._path}: frame {number} cannot be read; the video is cut off or damaged."
                ) from error
            self._frames, self._last = frames, number
        image: Image = found.to_ndarray(format="rgb24").astype("uint8", copy=False)
        return image


def duration_s(path: Path) -> float:
    """Return a video's length from its header, or 0 if the file cannot be opened."""
    import av

    try:
        with _opened(path) as (_, stream):
            return float((stream.duration or 0) * (stream.time_base or 0))
    except (IndexError, OSError, ValueError, av.FFmpegError):
        return 0.0


def frame_size(path: Path) -> tuple[int, int]:
    """Return the width and height of a video's frames, or zeros if the file cannot be opened."""
    import av

    try:
        with _opened(path) as (_, stream):
            return (stream.width, stream.height) if stream.codec_context else (0, 0)
    except (IndexError, OSError, ValueError, av.FFmpegError):
        return 0, 0


def _decode_from(path: Path, number: int, fps: float | None) -> Iterator[tuple[int, "VideoFrame"]]:
    """Yield frames with their numbers, starting at the key frame before `number`."""
    with _opened(path) as (container, stream):
        if stream.codec_context is None:
            raise SkyTwinError(f"{path}: its codec is not known. Convert the video to H.264.")
        if stream.width * stream.height > MAX_PIXELS:
            raise SkyTwinError(
                f"{path}: its frames are past the limit of {MAX_PIXELS:,} pixels. Scale it down."
            )
        frames_per_tick = Fraction(fps or stream.average_rate or 1) * (stream.time_base or 1)
        start = stream.start_time or 0
        container.seek(start + int(number / frames_per_tick), stream=stream)
        for frame in container.decode(stream):
            yield round(((frame.pts or 0) - start) * frames_per_tick), frame


@contextmanager
def _opened(path: Path) -> Iterator[tuple["InputContainer", "VideoStream"]]:
    """Open a video, with a limit on the size of the frames that are decoded.

    FFmpeg decodes a frame as it opens a file, and a stream may change its size midway.
    """
    import av

    # It pads each row before it counts.
    bound = {"max_pixels": str(2 * MAX_PIXELS)}
    with path.open("rb") as file, av.open(file, "r", format="mp4", options=bound) as container:
        stream = container.streams.video[0]
        if stream.codec_context is not None:
            stream.codec_context.options = bound
        yield container, stream
