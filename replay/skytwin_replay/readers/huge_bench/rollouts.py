"""HUGE-Bench rollout folders: `task_<id>/<split>/<scene>/episode_<index>/`."""

import io
import math
import os
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np

from skytwin_core.files.access import read_text, require_file
from skytwin_core.utils.arrays import Floats, Image
from skytwin_core.utils.errors import SkyTwinError
from skytwin_replay.episode.conventions import huge_bench
from skytwin_replay.episode.episode import NOMINAL_STEP_S, Episode, Frame, RolloutRows
from skytwin_replay.episode.task import Route, Task, within_limit
from skytwin_replay.episode.trajectory import FARTHEST_M, Trajectory
from skytwin_replay.readers.base import LoadOptions, Reader, Skipped, Source
from skytwin_replay.readers.huge_bench.stage_annotations import Sidecar, identify
from skytwin_replay.readers.video import Video

ARRAYS = "traj_gt_pred_xyzk.npz"
SETTINGS = "instruction.txt"
VIDEO = "gt_pred_side_by_side.mp4"
MAX_ROWS = 50_000
"""Twenty times the benchmark's longest episode."""

_FOLDERS = re.compile(
    r".*/task_(?P<task_id>[^/]+)/(?P<split>[^/]+)/(?:[^/]+/)?(?P<env_id>[^/]+)"
    r"/episode_(?P<episode_index>\d+)"
)
_WRONG_CAMERA = (
    "This run showed its obstacle episodes the downward camera, although their first image and "
    "their training data look forward. Run them with the task id `obstacle` to correct that."
)


def find_rollouts(files: Sequence[Path], options: LoadOptions) -> Iterator[Source | Skipped]:
    folders = dict.fromkeys(
        path.parent
        for path in files
        if path.name == ARRAYS
        or (path.name == SETTINGS and "episode_" in path.absolute().parent.name)
    )
    sidecar = Sidecar(options.stages) if options.stages and folders else None
    for folder in folders:
        if (folder / ARRAYS).exists():
            inputs = (folder / ARRAYS, folder / SETTINGS, *(sidecar.files if sidecar else ()))
            name = folder.absolute().name
            yield Source(folder, name, inputs, partial(read_rollout, folder, sidecar))
        else:
            yield Skipped(folder, f"{folder}: it has no {ARRAYS}, so the rollout did not finish.")


def read_rollout(folder: Path, sidecar: Sidecar | None) -> Episode:
    rows = _read_rows(folder / ARRAYS)
    settings = _read_settings(folder)
    task_info = identify(settings, len(rows.reference), sidecar)
    in_phi = settings.get("obstacle_angle_mode", "").lower() == "phi"
    are_yaw = huge_bench.angles_are_yaw(task_info.kind, "phi" if in_phi else "yaw_legacy")
    # The run's task id chose the camera, whatever the episode's real task was.
    forward = settings.get("task_id") == "obstacle"
    mount = huge_bench.camera_mount(forward, are_yaw)
    has_wrong_camera = task_info.kind == "traversal" and not forward

    reference, predicted = _poses(rows, are_yaw)
    t_s = np.arange(len(predicted)) * NOMINAL_STEP_S
    track = Trajectory.level(t_s, predicted[:, :3], predicted[:, 3])
    route = Route(reference[:, :3].copy(), reference[:, 3], task_info.stages)
    return Episode(
        path=folder,
        task=Task(
            kind=task_info.kind,
            instruction=settings.get("prompt", ""),
            route=within_limit(route, folder / ARRAYS),
            step_budget=len(reference) - 1,
            split=settings.get("split", "").removeprefix("test_") or None,
        ),
        scene=settings.get("env_id"),
        # The benchmark teleports, so the drone is wherever the policy asked.
        true=track,
        commanded=track,
        step_t_s=t_s,
        nominal_clock=True,
        mounts=(mount,),
        frames=_video_frames(folder / VIDEO, t_s, mount.name),
        ending="budget",
        reported=rows,
        settings=settings,
        notes=task_info.notes + ((_WRONG_CAMERA,) if has_wrong_camera else ()),
    )


def _read_rows(path: Path) -> RolloutRows:
    require_file(path, "rollout")
    try:
        with zipfile.ZipFile(path) as archive:
            rows = RolloutRows(*(_read_array(archive, key) for key in ("gt_xyzk", "pred_xyzk")))
    except (zipfile.BadZipFile, zlib.error, EOFError, SyntaxError, TokenError):
        raise SkyTwinError(f"{path}: cut off, or not an .npz file. Copy it again.") from None
    except (ValueError, TypeError, OSError, RuntimeError, MemoryError) as error:
        raise SkyTwinError(f"{path}: not a HUGE-Bench rollout: {error}.") from None
    if not (np.abs(rows.reference[:, :4], dtype=np.float64) <= FARTHEST_M).all():
        raise SkyTwinError(f"{path}: `gt_xyzk` holds NaN or absurd values, so it is no reference.")
    return rows


def _read_array(archive: zipfile.ZipFile, key: str) -> Floats:
    if f"{key}.npy" not in archive.namelist():
        raise ValueError(f"it has no `{key}` array")
    entry = archive.getinfo(f"{key}.npy")
    if entry.file_size > MAX_ROWS * 128:
        raise ValueError(f"`{key}` is past the limit of {MAX_ROWS:,} rows")
    # Python unpacks the other methods without a bound.
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"`{key}` is neither stored nor deflated")
    content = archive.open(entry).read(entry.file_size)
    header = content[: content.find(b"\n", 12) + 1]
    shape, in_columns, dtype = _layout(header)
    if dtype.kind not in "fiu" or len(shape) != 2 or shape[1] < 4:
        raise ValueError(f"`{key}` should be numbers of shape (n, 4), not {shape}")
    if not 0 < shape[0] <= MAX_ROWS:
        raise ValueError(f"`{key}` has {shape[0]:,} rows; it should have 1 to {MAX_ROWS:,}")
    if len(content) < len(header) + math.prod(shape) * dtype.itemsize:
        raise EOFError
    return np.ndarray(shape, dtype, content, len(header), order="F" if in_columns else "C")


@lru_cache(maxsize=1024)
def _layout(header: bytes) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    """Return the shape, order and type in an .npy header.

    It is cached, since parsing a header takes longer than reading its rows, and many are alike.
    """
    file = io.BytesIO(header)
    if np.lib.format.read_magic(file) == (1, 0):
        return np.lib.format.read_array_header_1_0(file)
    return np.lib.format.read_array_header_2_0(file)


def _poses(rows: RolloutRows, are_yaw: bool) -> tuple[Floats, Floats]:
    """Return the reference and the prediction as rows of (x, y, z, yaw).

    Unlike the benchmark's scorer, this decides once for the whole file whether angles are in
    degrees.
    """
    reference, predicted = (
        np.array(a[:, :4], np.float64) for a in (rows.reference, rows.predicted)
    )
    to_radians = np.pi / 180 if np.abs(reference[:, 3]).max() > 3.5 * np.pi else 1.0
    with np.errstate(invalid="ignore"):
        for array in (reference, predicted):
            array[:, 3] = huge_bench.swap_angles(array[:, 3] * to_radians, are_yaw)
    return reference, predicted


def _read_settings(folder: Path) -> dict[str, str]:
    """Return the settings that the folder's path gives, overridden by `instruction.txt`."""
    match = _FOLDERS.fullmatch(os.path.realpath(folder).replace(os.sep, "/"))
    settings = match.groupdict() if match else {}
    path = folder / SETTINGS
    if path.is_file() and path.stat().st_size:
        for line in read_text(path, "rollout's settings").split("\n"):
            key, _, value = line.partition(":")
            if value.strip():
                settings[key.strip().lower()] = value.strip()
    if "task_id" in settings:
        settings["task_id"] = settings["task_id"].lower().removeprefix("task_")
    return settings


def _video_frames(path: Path, t_s: Floats, camera: str) -> tuple[Frame, ...]:
    if not path.is_file():
        return ()
    video = Video(path)

    def prediction_half(row: int) -> Image:
        both = video.frame(row)
        return both[:, both.shape[1] // 2 :]

    return tuple(Frame(t, camera, partial(prediction_half, row)) for row, t in enumerate(t_s))


READER = Reader(description="HUGE-Bench rollout folders", find=find_rollouts)
