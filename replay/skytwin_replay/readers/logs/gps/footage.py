"""The video beside a DJI subtitle file, as the frames of its log."""

import math
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from skytwin_core.geometry.camera import Intrinsics, Mount
from skytwin_core.utils.arrays import Floats, Image
from skytwin_replay.episode.episode import Frame
from skytwin_replay.readers.logs import tracks
from skytwin_replay.readers.logs.log import Log
from skytwin_replay.readers.video import Video, duration_s, frame_size

_SUFFIXES = (".MP4", ".mp4", ".MOV", ".mov", ".LRF", ".lrf")
_WIDTH = 640
_COUNTED_FPS, _SHOWN_FPS = 30, 5
_USUAL_FOCAL_MM, _FILM_WIDTH_MM = 24.0, 36.0
_USUAL_PITCH_DEG = -20.0


def with_video(log: Log, subtitles: Path, t_s: Floats, aim_deg: Floats, focal: Floats) -> Log:
    """Return a log with the frames of the video that has its file's name, if there is one.

    `aim_deg` is the gimbal's pitch, and its yaw to the left of the nose, at each cue, or NaN.
    """
    path = next((p for p in map(subtitles.with_suffix, _SUFFIXES) if p.is_file()), None)
    if path is None:
        return log
    length_s, (width, height) = duration_s(path), frame_size(path)
    if not (length_s and width and height):
        note = f"{path.name} cannot be opened as a video, so it is not shown. Copy it again."
        return replace(log, notes=(*log.notes, note))
    size = _WIDTH, min(max(round(_WIDTH * height / width), 1), 4 * _WIDTH)
    notes = log.notes
    if not np.isfinite(aim_deg[:, 0]).any():
        notes += (
            "The subtitles do not say where the camera pointed, so the twin's view beside the "
            "video may not match it. --camera-pitch tilts that view.",
        )
    aim_deg = np.where(np.isfinite(aim_deg), aim_deg, [_USUAL_PITCH_DEG, 0.0])
    mounts = partial(_mount, size)
    video, end = Video(path, _COUNTED_FPS), math.floor(min(length_s, t_s[-1] + 1) * _COUNTED_FPS)
    numbers = np.arange(math.ceil(t_s[0] * _COUNTED_FPS), end, _COUNTED_FPS // _SHOWN_FPS)
    cues = tracks.latest(numbers / _COUNTED_FPS, t_s)
    frames = [
        Frame(
            number / _COUNTED_FPS,
            "video",
            partial(_picture, video, number, size),
            mounts(focal[cue], *aim_deg[cue].tolist()),
        )
        for number, cue in zip(numbers.tolist(), cues, strict=True)
    ]
    usual = mounts(focal[0], float(np.median(aim_deg[:, 0])), 0.0)
    return replace(log, frames=frames, mounts=(usual,), notes=notes)


def _mount(size: tuple[int, int], focal: float, pitch_deg: float, yaw_deg: float) -> Mount:
    """Return the camera. Older models give its focal length in tenths of a millimetre."""
    focal_mm = (focal / 10 if focal >= 200 else focal) if focal > 0 else _USUAL_FOCAL_MM
    fov_deg = math.degrees(2 * math.atan(_FILM_WIDTH_MM / 2 / focal_mm))
    return Mount("video", Intrinsics.from_fov(*size, fov_deg), pitch_deg, yaw_deg)


def _picture(video: Video, number: int, size: tuple[int, int]) -> Image:
    import PIL.Image

    return np.array(PIL.Image.fromarray(video.frame(number)).resize(size, reducing_gap=2.0))
