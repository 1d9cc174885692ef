"""One episode of a dataset, as a flight that follows its own route exactly."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from skytwin_core.geometry.camera import Mount
from skytwin_core.geometry.transforms import wrap, yaw_from_bearing
from skytwin_core.utils.arrays import Floats
from skytwin_core.utils.errors import SkyTwinError
from skytwin_replay.episode.conventions import aerialdojo, huge_bench
from skytwin_replay.episode.episode import Episode
from skytwin_replay.episode.task import Goal, Route, Task, within_limit
from skytwin_replay.episode.trajectory import FARTHEST_M, Trajectory
from skytwin_replay.readers.huge_bench.stage_annotations import Sidecar, TaskInfo, identify
from skytwin_replay.readers.lerobot.dataset import Dataset, EpisodeEntry
from skytwin_replay.readers.lerobot.frames import GOAL_COLUMN, frames_of
from skytwin_replay.readers.lerobot.parquet import PictureColumn, read_rows

DEMONSTRATION = (
    "This is a demonstration from a dataset, not a policy's flight. It is scored against itself, "
    "so its perfect scores say nothing about any policy."
)
_ASSUMED = (
    "LeRobot records no units or frames. The state is taken for metres with z up, and its yaw for "
    "counter-clockwise from +x."
)
_SPLITS = ("test_seen", "test_unseen", "train")
_CLEARLY_BETTER = 0.02
"""The lead in mean cosine by which a traversal's angles are judged to be bearings."""


@dataclass(frozen=True, eq=False)
class _Interpretation:
    """An episode's headings, task and cameras, read by its dataset's conventions."""

    yaw_rad: Floats
    task_info: TaskInfo
    split: str | None = None
    mounts: tuple[Mount, ...] = ()
    obstacle_angles: huge_bench.ObstacleAngles | None = None


def read_episode(dataset: Dataset, entry: EpisodeEntry, sidecars: Sequence[Sidecar]) -> Episode:
    index = entry.index if dataset.shares_files else None
    rows, columns = read_rows(entry.data, (dataset.state.column, "env_id"), index)
    states = _states(dataset, entry, columns.get(dataset.state.column, []))
    entry = replace(entry, scene=entry.scene or _text(columns.get("env_id", [])))
    if entry.generation.search_goal_m:
        interpreted = _as_search(dataset, states)
    elif dataset.state.is_huge_bench:
        interpreted = _as_huge_bench(dataset, entry, states, sidecars)
    else:
        angles_rad = np.radians(states[:, 3]) if dataset.state.in_degrees else states[:, 3]
        interpreted = _Interpretation(wrap(angles_rad), TaskInfo(None, notes=(_ASSUMED,)))

    t_s = np.arange(len(rows)) / dataset.fps
    offset_m = entry.generation.state_offset_m
    track = Trajectory.level(t_s, states[:, :3] - (offset_m or 0.0), interpreted.yaw_rad)
    route = within_limit(
        Route(track.positions_m, interpreted.yaw_rad, interpreted.task_info.stages), entry.data
    )
    frames, missing = frames_of(dataset, entry, rows, interpreted.mounts)
    settings: dict[str, Any] = {"codebase_version": dataset.version, "episode_index": entry.index}
    if offset_m:
        settings["state_offset_m"] = list(offset_m)
    if interpreted.obstacle_angles:
        settings["obstacle_angle_mode"] = interpreted.obstacle_angles
    goal = _goal(dataset, entry, int(rows[0]), route)
    return Episode(
        path=entry.data,
        task=Task(
            interpreted.task_info.kind,
            entry.instruction,
            route,
            goal,
            step_budget=entry.generation.search_step_budget or len(rows) - 1,
            split=interpreted.split,
        ),
        scene=entry.scene,
        scene_source=entry.generation.scene_source,
        true=track,
        commanded=track,
        step_t_s=t_s,
        nominal_clock=dataset.state.is_huge_bench or goal is not None,
        ending=None if goal is None else "stop",
        mounts=interpreted.mounts,
        frames=frames,
        is_reference=True,
        settings=settings,
        notes=(DEMONSTRATION, *interpreted.task_info.notes, *missing),
    )


def _states(dataset: Dataset, entry: EpisodeEntry, values: list[Any]) -> Floats:
    """Return the states as rows of (x, y, z, angle)."""
    layout = dataset.state
    where = f"{entry.data}: `{layout.column}` of episode {entry.index}"
    try:
        states = np.array(values, np.float64)
    except (ValueError, TypeError):
        states = np.zeros(0)
    if states.shape[1:] != (layout.width,):
        raise SkyTwinError(f"{where} is not {layout.width} numbers a row, as meta/info.json says.")
    states = states[:, layout.xyz_yaw]
    if not (np.abs(states) <= FARTHEST_M).all():
        raise SkyTwinError(f"{where} holds NaN or absurd values, so it is no route.")
    return states


def _text(values: list[Any]) -> str | None:
    """Return the first value of a column of strings, or of lists that hold one string."""
    first = values[0] if values else None
    if isinstance(first, list):
        return _text(first)
    return first if isinstance(first, str) else None


def _as_search(dataset: Dataset, states: Floats) -> _Interpretation:
    """Interpret a search that `skytwin generate` wrote."""
    kind = "image-goal" if GOAL_COLUMN in dataset.features else "semantic-goal"
    name = dataset.root.resolve().name
    split = name.removeprefix("test_") if name in _SPLITS else None
    mounts = tuple(each for each in aerialdojo.MOUNTS if f"image_{each.name}" in dataset.features)
    return _Interpretation(wrap(states[:, 3]), TaskInfo(kind), split, mounts)


def _goal(dataset: Dataset, entry: EpisodeEntry, first_row: int, route: Route) -> Goal | None:
    search = entry.generation
    if search.search_goal_m is None:
        return None
    has_picture = GOAL_COLUMN in dataset.features
    picture = PictureColumn(entry.data, GOAL_COLUMN).content(first_row) if has_picture else None
    return Goal(search.search_goal_m, search.search_goal_name, picture, route.length_m)


def _as_huge_bench(
    dataset: Dataset, entry: EpisodeEntry, states: Floats, sidecars: Sequence[Sidecar]
) -> _Interpretation:
    task_info, split = _task_info(dataset, entry, len(states), sidecars)
    is_traversal = task_info.kind == "traversal"
    stated = entry.generation.obstacle_angle_mode
    angles = (stated or _obstacle_angles(states)) if is_traversal else None
    are_yaw = angles == "yaw_legacy"
    mount = huge_bench.camera_mount(is_traversal, are_yaw)
    return _Interpretation(
        huge_bench.swap_angles(states[:, 3], are_yaw), task_info, split, (mount,), angles
    )


def _task_info(
    dataset: Dataset, entry: EpisodeEntry, length: int, sidecars: Sequence[Sidecar]
) -> tuple[TaskInfo, str | None]:
    """Return an episode's task, stages and split.

    Only a dataset's folders, `task_<id>/<split>`, name its split. Without them, each split is
    tried.
    """
    root = dataset.root.resolve()
    is_one_task = root.parent.name.removeprefix("task_") in huge_bench.TASK_KINDS
    task_id = root.parent.name.removeprefix("task_") if is_one_task else "overall"
    known = {"task_id": task_id, "episode_index": str(entry.index), "env_id": entry.scene or ""}
    named = root.name in _SPLITS
    for sidecar, split in product(sidecars or (None,), (root.name,) if named else _SPLITS):
        task_info = identify(known | {"split": split}, length, sidecar)
        if task_info.stages:
            return task_info, split.removeprefix("test_")
    if entry.task_id in huge_bench.TASK_KINDS:
        notes = tuple(note.replace("task and stages", "stages") for note in task_info.notes)
        task_info = TaskInfo(huge_bench.TASK_KINDS[entry.task_id], notes=notes)
    return task_info, root.name.removeprefix("test_") if named else None


def _obstacle_angles(states: Floats) -> huge_bench.ObstacleAngles:
    """Return whether a traversal's angles are bearings or yaws, by which fits its path better.

    HUGE-Bench's datasets do not say, but in a traversal the nose follows the path.
    """
    east_m, north_m = np.diff(states[:, :2], axis=0).T
    as_yaw, as_bearing = (
        np.sum(east_m * np.cos(yaw_rad) + north_m * np.sin(yaw_rad))
        for yaw_rad in (states[1:, 3], yaw_from_bearing(states[1:, 3]))
    )
    clear_m = _CLEARLY_BETTER * np.hypot(east_m, north_m).sum()
    return "phi" if as_bearing - as_yaw > clear_m else "yaw_legacy"
