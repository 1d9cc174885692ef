"""The kinds of task. Each is declared once, here or in a plugin."""

import re
from dataclasses import dataclass
from typing import Annotated, Literal, get_args

from pydantic import Field

from skytwin_core.utils.registry import Registry

_NAME = r"^[a-z][a-z0-9_-]*$"
TaskKind = Annotated[str, Field(pattern=_NAME)]
"""The name of a kind of task. A stored episode may name one whose plugin is gone."""

PlaceKind = Literal["landmark", "object", "obstacle", "building", "road", "region"]
"""The last three are outlines. An obstacle is a landmark or a building that is in the way."""


@dataclass(frozen=True)
class TaskDefinition:
    """A kind of task, and where to find the function that generates one."""

    name: str
    generate: str
    """`module:function`. It takes a `TaskRequest`, returns a `Task`, and is imported when used."""
    place: PlaceKind = "landmark"
    """The kind of place in the scene that the task is about."""
    is_search: bool = False
    """It has a goal that may be reached by any way, so its route is not scored."""
    stages: tuple[str, ...] = ()
    """The names of its route's stages, by id."""
    main_stage: str | None = None
    """The stage that the task is for, such as the lap of an inspection."""
    huge_bench_id: str | None = None
    """What HUGE-Bench calls it, if it is one of that benchmark's tasks."""

    def __post_init__(self) -> None:
        if not re.fullmatch(_NAME, self.name):
            raise ValueError(f"a task's name must be like `figure-eight`, not {self.name!r}")
        if not isinstance(self.generate, str):
            raise ValueError("`generate` must be text, like 'package.module:function'")
        if self.place not in get_args(PlaceKind):
            raise ValueError(f"`place` must be one of {get_args(PlaceKind)}")
        if self.main_stage not in (*self.stages, None):
            raise ValueError("`main_stage` must be one of `stages`")

    @property
    def outline(self) -> str | None:
        """The kind of outline that the task is about, or None if it is about a point."""
        return self.place if self.place in ("building", "road", "region") else None


_ORBIT = ("turn", "approach", "enter", "orbit", "face start", "return")
_BUILT_IN = (
    TaskDefinition(
        "landing",
        "skytwin_hil.tasks.landmarks:landing",
        stages=("turn", "approach", "descend"),
        main_stage="approach",
        huge_bench_id="0",
    ),
    TaskDefinition(
        "orbit-h",
        "skytwin_hil.tasks.landmarks:orbit_at_height",
        stages=_ORBIT,
        main_stage="orbit",
        huge_bench_id="hl",
    ),
    TaskDefinition(
        "orbit-r",
        "skytwin_hil.tasks.landmarks:orbit_at_radius",
        stages=_ORBIT,
        main_stage="orbit",
        huge_bench_id="orbit",
    ),
    TaskDefinition(
        "spiral-down",
        "skytwin_hil.tasks.landmarks:spiral_down",
        stages=("turn", "approach", "enter", "spiral", "face start", "return"),
        main_stage="spiral",
        huge_bench_id="orbit_multi",
    ),
    TaskDefinition(
        "inspection-b",
        "skytwin_hil.tasks.outlines:building_inspection",
        place="building",
        stages=("approach", "descend", "turn", "lap", "climb", "return"),
        main_stage="lap",
        huge_bench_id="building",
    ),
    TaskDefinition(
        "inspection-r",
        "skytwin_hil.tasks.outlines:road_inspection",
        place="road",
        stages=("approach", "descend", "turn", "road", "climb"),
        main_stage="road",
        huge_bench_id="road",
    ),
    TaskDefinition(
        "mapping",
        "skytwin_hil.tasks.outlines:mapping",
        place="region",
        stages=("descend", "turn", "sweep", "climb"),
        main_stage="sweep",
        huge_bench_id="farm",
    ),
    TaskDefinition(
        "traversal",
        "skytwin_hil.tasks.traversal:traversal",
        place="obstacle",
        stages=("turn", "path"),
        main_stage="path",
        huge_bench_id="obstacle",
    ),
    TaskDefinition(
        "semantic-goal", "skytwin_hil.tasks.search:semantic_goal", place="object", is_search=True
    ),
    TaskDefinition(
        "image-goal", "skytwin_hil.tasks.search:image_goal", place="object", is_search=True
    ),
)
BUILT_IN_TASKS = {definition.name: definition for definition in _BUILT_IN}


def _check(name: str, definition: TaskDefinition) -> None:
    if definition.name != name:
        raise TypeError(f"its entry point must have its name, `{definition.name}`")


TASKS = Registry("tasks", "task", TaskDefinition, BUILT_IN_TASKS, _check)


def definition_of(kind: str | None) -> TaskDefinition | None:
    """Return the definition of a stored task's kind, or None if its plugin is gone or broken."""
    if kind is None or kind in BUILT_IN_TASKS:
        return BUILT_IN_TASKS.get(kind or "")
    return TASKS.available().get(kind)
