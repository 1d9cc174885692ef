"""A task that a user writes in TOML. docs/reference/missions.md describes each key."""

from functools import partial
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat

from skytwin_core.files.access import expanded, read_toml
from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.validation import validated
from skytwin_replay.episode.episode import Episode
from skytwin_replay.episode.task import Task
from skytwin_replay.episode.task_kinds import TaskKind
from skytwin_replay.episode.trajectory import FARTHEST_M
from skytwin_replay.readers.base import Source
from skytwin_replay.readers.missions.waypoints import MOST_WAYPOINTS

_Metres = Annotated[float, Field(ge=-FARTHEST_M, le=FARTHEST_M)]
_Point = tuple[_Metres, _Metres, _Metres]
_Text = Annotated[str, Field(min_length=1, pattern=r"^[^\x00]*$")]


class TaskFile(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    instruction: _Text | None = None
    split: _Text | None = None
    start: _Point | None = None
    heading_deg: FiniteFloat | None = None
    target: _Point | _Text | None = None
    route: (
        Annotated[list[_Point], Field(min_length=1, max_length=MOST_WAYPOINTS)] | _Text | None
    ) = None
    origin: tuple[_Metres, _Metres] | None = None
    kind: TaskKind | None = None
    seed: Annotated[int, Field(ge=0, le=2**31)] | None = None


def is_task_file(path: Path) -> bool:
    return path.suffix.lower() == ".toml" and path.is_file()


def read_task_file(path: Path) -> TaskFile:
    """Return a task file's content. A route's file name is made to start at the file's folder."""
    file = validated(TaskFile, read_toml(path, "task file"), path)
    if file.kind:
        main, allowed = "kind", {"target", "seed"}
    elif file.route:
        main, allowed = "route", {"start", "heading_deg"}
        allowed |= {"origin"} if isinstance(file.route, str) else set()
    elif file.target and file.start:
        main, allowed = "target", {"start", "heading_deg"}
    else:
        raise SkyTwinError(
            f"{path}: a task file needs a `route`, or a `start` and a `target`, or a `kind`."
        )
    if stray := sorted(file.model_fields_set - allowed - {main, "instruction", "split"}):
        raise SkyTwinError(f"{path}: `{stray[0]}` does not go with this `{main}`. Leave it out.")
    if file.kind and isinstance(file.target, tuple):
        raise SkyTwinError(f"{path}: with a `kind`, the `target` is a place's name. Give one.")
    if isinstance(file.route, str):
        return file.model_copy(update={"route": str(path.parent / expanded(file.route))})
    return file


def task_file_source(path: Path) -> Source:
    """Return a task file as a source. Its episode's task is completed once its scene is known."""
    file = read_task_file(path)
    files = (path, Path(file.route)) if isinstance(file.route, str) else (path,)
    task = Task(file.kind, file.instruction or "", split=file.split)
    return Source(path, path.stem, files, partial(Episode, path, task))
