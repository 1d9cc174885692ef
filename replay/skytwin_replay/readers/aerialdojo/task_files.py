"""Reads the rows of AerialDojo's `Task.json` as unflown episodes, which hold only a start."""

from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from skytwin_core.files.access import read_json
from skytwin_core.utils.errors import SkyTwinError
from skytwin_replay.episode.episode import Episode
from skytwin_replay.episode.trajectory import Trajectory
from skytwin_replay.readers.aerialdojo.dataset import TaskRow, find_task_files, read_partition
from skytwin_replay.readers.aerialdojo.tasks import picture_path, route_path, whole_task
from skytwin_replay.readers.base import Skipped, Source

_WORDS = (
    "episode_id",
    "map_name",
    "goal_true_name",
    "category",
    "Landmark",
    "Direction",
    "description",
    "coordinate_system",
    "task",
)
"""The fields that a policy may know."""


def find_search_tasks(path: Path) -> list[Source | Skipped]:
    files: list[Path] = []
    if path.is_dir() or (path.is_file() and path.suffix.lower() == ".json"):
        with suppress(SkyTwinError):
            files = find_task_files(path)
    return [item for file in files for item in _sources(file)]


def _sources(file: Path) -> list[Source] | list[Skipped]:
    partition = read_partition(file)
    if isinstance(partition, SkyTwinError):
        return [Skipped(file, str(partition))]
    rows = zip(partition.rows, read_json(file, "task file"), strict=True)
    return [
        Source(file, row.id, _files_of(file, row), partial(_episode, file, row, raw), row.map_name)
        for row, raw in rows
    ]


def _files_of(file: Path, row: TaskRow) -> tuple[Path, ...]:
    picture = picture_path(file, row) if row.kind == "image-goal" else None
    return file, *filter(None, (picture, route_path(file.absolute(), row)))


def _episode(file: Path, row: TaskRow, raw: dict[str, Any]) -> Episode:
    task, notes = whole_task(file.absolute(), row, row.kind, None)
    if task.kind == "image-goal" and task.goal and task.goal.picture is None:
        raise SkyTwinError(f"{file}: task {row.id} cannot be flown. {' '.join(notes)}")
    start = Trajectory.of(np.zeros(1), row.start.position_m[None], row.start.wxyz[None])
    words = {key: str(raw[key]) for key in _WORDS if raw.get(key) is not None}
    return Episode(file, task, row.map_name, true=start, settings={"task_fields": words})
