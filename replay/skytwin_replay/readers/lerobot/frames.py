"""An episode's pictures, from Parquet or from video. None is read until it is asked for."""

import math
from collections.abc import Callable, Sequence
from functools import partial

from skytwin_core.geometry.camera import Mount
from skytwin_core.utils.arrays import Image, Ints
from skytwin_replay.episode.episode import Frame
from skytwin_replay.readers.lerobot.dataset import Dataset, EpisodeClip, EpisodeEntry
from skytwin_replay.readers.lerobot.parquet import PictureColumn
from skytwin_replay.readers.video import Video, duration_s

GOAL_COLUMN = "goal_image"

_Load = Callable[[], Image]


def frames_of(
    dataset: Dataset, entry: EpisodeEntry, rows: Ints, mounts: Sequence[Mount]
) -> tuple[tuple[Frame, ...], tuple[str, ...]]:
    """Return an episode's frames in order of time, and a note for each video that lacks some."""
    loads = {key: _clip_loads(clip, len(rows), dataset.fps) for key, clip in entry.clips.items()}
    notes = tuple(
        _shortfall(entry.clips[key], len(found), len(rows))
        for key, found in loads.items()
        if len(found) < len(rows)
    )
    for key, feature in dataset.features.items():
        if feature.dtype == "image" and feature.is_picture and not _is_goal(entry, key):
            column = PictureColumn(entry.data, key)
            loads[key] = [partial(column.picture, row) for row in rows.tolist()]
    # HUGE-Bench repeats the first image in every row. It is step 0's picture, not a camera.
    if "image" in loads and (first := loads.pop("first_image", [])[:1]):
        loads["image"][:1] = first

    names = {"image": mounts[0].name} if mounts else {}
    if entry.generation.search_goal_m:
        names = {f"image_{mount.name}": mount.name for mount in mounts}
    frames = (
        Frame(step / dataset.fps, names.get(key, key.removeprefix("observation.images.")), load)
        for key, found in loads.items()
        for step, load in enumerate(found)
        if step % entry.generation.picture_every == 0
    )
    return tuple(sorted(frames, key=lambda frame: frame.t_s)), notes


def _is_goal(entry: EpisodeEntry, key: str) -> bool:
    return key == GOAL_COLUMN and entry.generation.search_goal_m is not None


def _clip_loads(clip: EpisodeClip, length: int, fps: float) -> list[_Load]:
    """Return a loader for each frame of a clip.

    They stop at the clip's end, so that no step shows the next episode's picture.
    """
    end_s = min(duration_s(clip.path), math.inf if clip.to_s is None else clip.to_s)
    video = Video(clip.path, fps)
    numbers = range(round(clip.from_s * fps), round(end_s * fps))[:length]
    return [partial(video.frame, number) for number in numbers]


def _shortfall(clip: EpisodeClip, found: int, length: int) -> str:
    if found == 0:
        return f"{clip.path}: the video is missing or damaged. Download it to see its pictures."
    return (
        f"{clip.path}: the video is short, with {found} frames for this episode's {length} steps. "
        "The last steps have no picture, and the others may be out of step."
    )
