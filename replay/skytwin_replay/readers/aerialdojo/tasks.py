"""A row of the dataset as a `Task`, with its goal picture and its reference route."""

import re
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Annotated

import numpy as np
from pydantic import Field

from skytwin_core.files.access import read_json
from skytwin_core.files.images import read_image_bytes
from skytwin_core.geometry.transforms import yaw_from_wxyz
from skytwin_core.utils.arrays import Vec3, vec3
from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.validation import validated
from skytwin_replay.episode.conventions.aerialdojo import BUDGETS, swap_ned, wxyz_from_ned
from skytwin_replay.episode.task import Goal, Route, Task, within_limit
from skytwin_replay.episode.task_kinds import TaskKind
from skytwin_replay.episode.trajectory import Trajectory
from skytwin_replay.readers.aerialdojo.dataset import (
    GOAL_FOLDERS,
    ROUTES_FOLDER,
    Position,
    Quaternion,
    TaskRow,
)

_SPLIT_FOLDER = re.compile(r"I?(ID|OOD)_(?:TRAINS|TESTS)")


@dataclass(frozen=True)
class _RoutePose:
    position_ned_m: Position
    quaternion_xyzw: Quaternion


@dataclass(frozen=True)
class _RouteFile:
    trajectory: Annotated[list[_RoutePose], Field(min_length=1)]


def partition_name(task_file: Path, row: TaskRow) -> str:
    """Return a partition's name, such as `U_Yard_0_B_Test`.

    A file that was moved out of its folder is named from its content.
    """
    folder = task_file.parent.name
    if folder.startswith(row.map_name) and folder.endswith(("_Train", "_Test")):
        return folder
    return f"{row.map_name}_{(row.task or 'b')[0].upper()}_{'Train' if row.trained_on else 'Test'}"


def task_key(kind: TaskKind | None, partition: str, id: str) -> str:
    return f"aerialdojo/{kind or 'any-goal'}/{partition}/{id}"


def split_of(map_name: str, task_file: Path | None = None) -> str | None:
    """Return `ID` or `OOD`, from the dataset's folder or else from the map's index."""
    for folder in reversed(task_file.parts if task_file else ()):
        if match := _SPLIT_FOLDER.fullmatch(folder):
            return match[1]
    return {"0": "ID", "1": "OOD"}.get(map_name.rpartition("_")[2])


def whole_task(
    task_file: Path, row: TaskRow, kind: TaskKind | None, flown: Trajectory | None
) -> tuple[Task, tuple[str, ...]]:
    """Return the task, and a note for its picture or its route if that cannot be read."""
    picture = route = None
    notes = []
    try:
        if kind == "image-goal":
            picture = _goal_picture(task_file, row)
    except (SkyTwinError, OSError) as error:
        notes.append(f"The goal picture is not shown. {error}")
    try:
        # The routes are a download of their own, which scoring does not need.
        if (path := route_path(task_file, row)) and path.exists():
            route = _read_route(path)
    except SkyTwinError as error:
        notes.append(f"The reference route is not shown. {error}")
    task = Task(
        kind=kind,
        instruction=_instruction(row, kind),
        route=route,
        goal=Goal(_nearest_goal_m(row, flown), row.name or "", picture, row.shortest_path_m),
        step_budget=BUDGETS.get(row.task or ""),
        split=split_of(row.map_name, task_file),
        key=task_key(kind, partition_name(task_file, row), row.id),
    )
    return task, tuple(notes)


def _nearest_goal_m(row: TaskRow, flown: Trajectory | None) -> Vec3:
    goals_m = swap_ned(np.array(row.goals_ned_m))
    end_m = flown.positions_m[-1] if flown else row.start.position_m
    return vec3(goals_m[np.linalg.norm(goals_m - end_m, axis=1).argmin()])


def _instruction(row: TaskRow, kind: TaskKind | None) -> str:
    """Return an instruction in sentences. The dataset has only fields."""
    sought = "object in the picture" if kind == "image-goal" else row.name or "goal"
    sentences = [
        f"Find the {sought}.",
        kind == "semantic-goal" and row.description,
        row.landmark and f"Landmark: {row.landmark}.",
        kind is not None and row.direction and f"Direction: {row.direction}.",
    ]
    return " ".join(sentence for sentence in sentences if sentence)


def picture_path(task_file: Path, row: TaskRow) -> Path | None:
    """Return the path of a task's goal picture, or None if it has none inside its folder.

    The picture ends up in pages that people share, so no other file may be named.
    """
    relative = PureWindowsPath(row.image or "")
    if not row.image or relative.anchor or ".." in relative.parts:
        return None
    return task_file.parent.joinpath(*relative.parts)


def _goal_picture(task_file: Path, row: TaskRow) -> bytes:
    if (path := picture_path(task_file, row)) is None:
        raise SkyTwinError("`image` must be a path inside the folder of its task file.")
    return read_image_bytes(path)


def route_path(task_file: Path, row: TaskRow) -> Path | None:
    for folder in task_file.parents:
        if folder.name in GOAL_FOLDERS:
            partition = task_file.parent.relative_to(folder)
            return folder.parent / ROUTES_FOLDER / partition / Path(f"{row.id}.json").name
    return None


def _read_route(path: Path) -> Route:
    poses = validated(_RouteFile, read_json(path, "reference trajectory"), path).trajectory
    wxyz = wxyz_from_ned(np.array([pose.quaternion_xyzw for pose in poses]))
    positions_m = swap_ned(np.array([pose.position_ned_m for pose in poses]))
    return within_limit(Route(positions_m, yaw_from_wxyz(wxyz)), path)
