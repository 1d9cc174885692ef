"""`VideoRECORD`: reference routes, replayed with collisions off and filmed by the four cameras."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import Annotated, Any

import numpy as np
from pydantic import ConfigDict, Field, with_config

from skytwin_core.files.access import parse_json, read_json_lines, read_text
from skytwin_core.files.images import decode_image, read_image_bytes
from skytwin_core.utils.arrays import Floats, Image
from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.validation import validated
from skytwin_replay.episode.conventions.aerialdojo import MOUNTS, swap_ned, wxyz_from_ned
from skytwin_replay.episode.episode import NOMINAL_STEP_S, Decision, Episode, Frame
from skytwin_replay.episode.task import Route, Task, within_limit
from skytwin_replay.episode.trajectory import Trajectory
from skytwin_replay.readers.aerialdojo import tasks
from skytwin_replay.readers.aerialdojo.dataset import TASK_FILE, Position, Quaternion, TaskRow
from skytwin_replay.readers.aerialdojo.detect import EPISODE_FILE
from skytwin_replay.readers.base import LoadOptions, Skipped, Source

"""The recorder writes one in each episode's folder, and repeats them all in two indexes."""

_REFERENCE = "This is a recording of the reference route, not a policy's flight."


@dataclass(frozen=True)
class _Step:
    position: Position
    quaternion: Quaternion
    action: str
    """The one taken after the frame."""
    rgb: dict[str, str | None] = field(default_factory=dict)


@dataclass(frozen=True)
class _Provenance:
    file: str = TASK_FILE
    output_partition_parts: tuple[str, ...] = ()
    task_payload: TaskRow | None = None


@with_config(ConfigDict(coerce_numbers_to_str=True))
@dataclass(frozen=True)
class _Recording:
    episode_id: str
    recording_id: str
    map_name: str
    steps: Annotated[list[_Step], Field(min_length=1)]
    description: str | None = None
    source_task: _Provenance = _Provenance()


def recording_sources(files: Sequence[Path], options: LoadOptions) -> Iterator[Source | Skipped]:
    """Yield a source for each recording.

    An index can run to gigabytes, so it is read only if no episode's own file lies below it.
    """
    own = {path: match for path in files if (match := EPISODE_FILE.fullmatch(path.name))}
    for path, match in own.items():
        yield Source(path.parent, _name(match["id"]), (path,), partial(_read_own, path, options))
    covered = {folder for path in own for folder in path.parents}
    listed: dict[str, Source] = {}
    for index in (path for path in files if path.parent not in covered):
        try:
            for recording in _read_recordings(index):
                folder = _folder(index, recording)
                read = partial(_episode, recording, folder, options)
                source = Source(folder, _name(recording.recording_id), (index,), read)
                listed.setdefault(recording.recording_id, source)
        except SkyTwinError as error:
            yield Skipped(index, str(error))
    yield from listed.values()


def _name(recording_id: str) -> str:
    """Turn `ID_TESTS__U_Yard_0_B__0` into `ID_TESTS/U_Yard_0_B/0`."""
    return recording_id.replace("__", "/")


def _read_recordings(path: Path) -> list[_Recording]:
    text = read_text(path, "recording").strip()
    entries: list[tuple[str, Any]]
    if text.startswith("["):
        entries = [(f"{path}, item {n}", item) for n, item in enumerate(parse_json(text, path))]
    else:
        entries = list(read_json_lines(path, "recording"))
    return [validated(_Recording, value, where) for where, value in entries]


def _folder(index: Path, recording: _Recording) -> Path:
    """Return a recording's folder near its index. The stored paths are another computer's."""
    parts = (*recording.source_task.output_partition_parts, recording.episode_id)
    names = [Path(part).name for part in parts if part != ".."]
    below = (index.parent.joinpath(*names[start:]) for start in range(len(names)))
    # Unlike Path.is_dir, this does not raise for a name that is too long.
    return next(filter(os.path.isdir, below), index.parent)


def _read_own(path: Path, options: LoadOptions) -> Episode:
    recordings = _read_recordings(path)
    if len(recordings) != 1:
        raise SkyTwinError(
            f"{path}: it holds {len(recordings)} recordings, not one. Copy it again."
        )
    return _episode(recordings[0], path.parent, options)


def _episode(recording: _Recording, folder: Path, options: LoadOptions) -> Episode:
    steps = recording.steps
    t_s = np.arange(len(steps)) * NOMINAL_STEP_S
    positions_m = swap_ned(np.array([step.position for step in steps]))
    track = Trajectory.of(
        t_s, positions_m, wxyz_from_ned(np.array([step.quaternion for step in steps]))
    )
    task, notes = _task(recording, track, options.tasks or _dataset_root(folder))
    frames, missing = _frames(steps, t_s, folder)
    return Episode(
        path=folder,
        task=replace(task, route=within_limit(Route(track.positions_m, track.yaw_rad), folder)),
        scene=recording.map_name,
        true=track,
        commanded=track,
        step_t_s=t_s,
        nominal_clock=True,
        decisions=tuple(Decision(number, step.action) for number, step in enumerate(steps)),
        mounts=MOUNTS,
        frames=frames,
        ending="stop",
        is_reference=True,
        notes=(_REFERENCE, *notes, *missing),
    )


def _dataset_root(folder: Path) -> Path:
    return next((p.parent for p in folder.absolute().parents if p.name == "VideoRECORD"), folder)


def _task(recording: _Recording, track: Trajectory, root: Path) -> tuple[Task, tuple[str, ...]]:
    source = recording.source_task
    row = source.task_payload
    if row is None:
        task = Task(instruction=recording.description or "", goal_unknown=True)
        return task, ("The recording does not hold its task, so the goal is not known.",)
    # The last five parts are the task file's place in the dataset.
    parts = [part for part in PureWindowsPath(source.file).parts[-5:] if part != ".."]
    return tasks.whole_task(root.joinpath(*parts), row, row.kind, track)


def _frames(
    steps: Sequence[_Step], t_s: Floats, folder: Path
) -> tuple[tuple[Frame, ...], tuple[str, ...]]:
    present = {path.name for path in folder.iterdir()}
    wanted = [
        (float(at_s), mount.name, PureWindowsPath(stored).name)
        for at_s, step in zip(t_s, steps, strict=True)
        for mount in MOUNTS
        if (stored := step.rgb.get(mount.name))
    ]
    frames = tuple(
        Frame(at_s, camera, partial(_load, folder / name))
        for at_s, camera, name in wanted
        if name in present
    )
    lost = len(wanted) - len(frames)
    notes = (f"{lost} of its {len(wanted)} images are not in its folder.",) if lost else ()
    return frames, notes


def _load(path: Path) -> Image:
    return decode_image(read_image_bytes(path), path)
