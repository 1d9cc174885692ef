"""The dataset: `<goal type>/<split>/<category>/<partition>/Task.json`."""

import math
import os
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import (
    AfterValidator,
    AliasChoices,
    AliasPath,
    BeforeValidator,
    ConfigDict,
    Field,
    with_config,
)

from skytwin_core.files.access import read_json, walk
from skytwin_core.geometry.polyline import distances_to_m
from skytwin_core.geometry.transforms import Pose
from skytwin_core.utils.arrays import Floats, vec3
from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.validation import validated
from skytwin_replay.episode.conventions.aerialdojo import swap_ned, wxyz_from_ned
from skytwin_replay.episode.task_kinds import TaskKind
from skytwin_replay.episode.trajectory import FARTHEST_M
from skytwin_replay.readers.aerialdojo.detect import read_once
from skytwin_scene.annotations import Landmark

TASK_FILE = "Task.json"
GOAL_FOLDERS: dict[str, TaskKind] = {"SemanticOGS": "semantic-goal", "ImageOGS": "image-goal"}
PARTITION = re.compile(r"(?<![A-Za-z])(?P<map>[UNID]_[A-Za-z0-9]+_\d+)_[BSL]_(?:Train|Test)")

ROUTES_FOLDER = "TrajectoryDATA"
_WITHOUT_TASKS = (ROUTES_FOLDER, "VideoRECORD", "AerialENVS", "Images")
_NEAR_M = 5.0


def _is_rotation(xyzw: tuple[float, ...]) -> tuple[float, ...]:
    if math.hypot(*xyzw) < 1e-6:
        raise ValueError("a quaternion cannot be zero")
    return xyzw


def _as_points(value: Any) -> Any:
    return (
        [value] if isinstance(value, list) and value and not isinstance(value[0], list) else value
    )


def _spelled(*keys: str) -> Any:
    """Return a field that accepts any of these keys, as the benchmark's loader does.

    A dot reaches into an object.
    """
    return Field(validation_alias=AliasChoices(*(AliasPath(*key.split(".")) for key in keys)))


_Number = Annotated[float, Field(ge=-FARTHEST_M, le=FARTHEST_M, allow_inf_nan=False)]
Position = tuple[_Number, _Number, _Number]
Quaternion = Annotated[tuple[_Number, _Number, _Number, _Number], AfterValidator(_is_rotation)]


@with_config(ConfigDict(coerce_numbers_to_str=True))
@dataclass(frozen=True, slots=True)
class TaskRow:
    """One task of a `Task.json`."""

    id: Annotated[str, _spelled("task_id", "episode_id")]
    map_name: str
    start_ned_m: Annotated[Position, _spelled("start_pose.start_position", "start_position")]
    start_xyzw_ned: Annotated[
        Quaternion,
        _spelled(
            "start_pose.start_quaternion_xyzw",
            "start_pose.start_quaternionr",
            "start_quaternionr",
            "start_orientation",
        ),
    ]
    goals_ned_m: Annotated[
        tuple[Position, ...],
        Field(min_length=1),
        BeforeValidator(_as_points),
        _spelled("goal_pose.goal_position", "object_position", "pose"),
    ]
    """The positions of the goal. The nearest one counts."""
    shortest_path_m: Annotated[_Number | None, Field(ge=0), _spelled("info.geodesic_distance")] = (
        None
    )
    name: Annotated[str | None, _spelled("goal_true_name")] = None
    landmark: Annotated[str | None, _spelled("Landmark")] = None
    direction: Annotated[str | None, _spelled("Direction")] = None
    description: str | None = None
    image: str | None = None
    task: str | None = None
    trained_on: Annotated[bool, _spelled("used-in-train")] = False

    @property
    def kind(self) -> TaskKind:
        return "image-goal" if self.image else "semantic-goal"

    @property
    def start(self) -> Pose:
        return Pose(
            swap_ned(np.array(self.start_ned_m)), wxyz_from_ned(np.array(self.start_xyzw_ned))
        )

    def distances_m(self, positions_m: Floats) -> Floats:
        """Return the distance from each position to the nearest goal."""
        gaps_m = positions_m[:, None] - swap_ned(np.array(self.goals_ned_m))
        return np.asarray(np.linalg.norm(gaps_m, axis=2).min(axis=1))


@dataclass(frozen=True, eq=False)
class Partition:
    """The tasks of one `Task.json`."""

    path: Path
    rows: tuple[TaskRow, ...]

    @cached_property
    def by_id(self) -> dict[str, TaskRow]:
        return {row.id: row for row in self.rows}

    def other_goals(self, row: TaskRow, point_m: Floats) -> tuple[Landmark, ...]:
        """Return the named goals of the map's other tasks that lie near a point."""
        if (anchors := self._anchors.get(row.map_name)) is None:
            return ()
        names, anchors_m = anchors
        near = np.flatnonzero(distances_to_m(anchors_m, point_m) <= _NEAR_M).tolist()
        return tuple(Landmark(names[i], vec3(anchors_m[i])) for i in near if names[i] != row.name)

    @cached_property
    def _anchors(self) -> dict[str, tuple[list[str], Floats]]:
        """By map, the names and the (n, 3) anchors of the goals. Many tasks share one goal."""
        goals: dict[str, dict[Position, str]] = {}
        for row in self.rows:
            if row.name:
                goals.setdefault(row.map_name, {}).update(dict.fromkeys(row.goals_ned_m, row.name))
        return {
            map_name: (list(names.values()), swap_ned(np.array(list(names))))
            for map_name, names in goals.items()
        }


def find_task_files(root: Path) -> list[Path]:
    if not root.is_dir():
        return [root]
    found = []
    for folder, folders, names in walk(root):
        folders[:] = [name for name in folders if name not in _WITHOUT_TASKS]
        if TASK_FILE in names:
            found.append(Path(folder, TASK_FILE))
    if not found:
        raise SkyTwinError(
            f"{root}: it holds no {TASK_FILE}. Give --tasks the folder that has SemanticOGS or "
            "ImageOGS in it, or one partition."
        )
    return found


@read_once
def read_partition(path: Path) -> Partition | SkyTwinError:
    """Return a task file's tasks, or its error, so that a damaged file is parsed only once."""
    try:
        rows = validated(list[TaskRow], read_json(path, "task file"), path)
    except SkyTwinError as error:
        return error
    partition = Partition(Path(os.path.normpath(path.absolute())), tuple(rows))
    if len(partition.by_id) < len(rows):
        return SkyTwinError(f"{path}: two tasks share an id. Keep each partition in its own file.")
    return partition
