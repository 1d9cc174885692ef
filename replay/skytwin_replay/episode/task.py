"""What the drone was asked to do: follow a route in stages, or find a goal."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from skytwin_core.geometry.polyline import arc_lengths_m
from skytwin_core.geometry.transforms import Pose
from skytwin_core.utils.arrays import Floats, Vec3

TaskKind = Literal[
    "landing",
    "orbit-h",
    "orbit-r",
    "spiral-down",
    "inspection-b",
    "inspection-r",
    "mapping",
    "traversal",
    "semantic-goal",
    "image-goal",
]
SEARCH_KINDS: tuple[TaskKind, ...] = ("semantic-goal", "image-goal")

_ORBIT = ("turn", "approach", "enter", "orbit", "face start", "return")

STAGE_NAMES: dict[TaskKind, tuple[str, ...]] = {
    "landing": ("turn", "approach", "descend"),
    "orbit-h": _ORBIT,
    "orbit-r": _ORBIT,
    "spiral-down": ("turn", "approach", "enter", "spiral", "face start", "return"),
    "inspection-b": ("approach", "descend", "turn", "lap", "climb", "return"),
    "inspection-r": ("approach", "descend", "turn", "road", "climb"),
    "mapping": ("descend", "turn", "sweep", "climb"),
    "traversal": ("turn", "path"),
}
"""By stage id, as HUGE-Bench numbers them."""

_MAIN_STAGES = ("orbit", "spiral", "lap", "road", "sweep", "path")


@dataclass(frozen=True)
class Stage:
    id: int
    name: str
    first: int
    last: int
    """Rows of the route, both inclusive. The move into row `first` belongs to this stage."""
    text: str = ""
    main: bool = False
    """The lap, road, sweep or path; in a landing, the approach."""

    @staticmethod
    def of(kind: TaskKind, id: int, first: int, last: int, text: str = "") -> "Stage":
        name = STAGE_NAMES[kind][id]
        main = name in _MAIN_STAGES or (kind == "landing" and name == "approach")
        return Stage(id, name, first, last, text, main)


@dataclass(frozen=True, eq=False)
class Route:
    """The reference flight. A turn on the spot repeats its position."""

    positions_m: Floats
    """(n, 3)"""
    yaw_rad: Floats
    """(n,)"""
    stages: tuple[Stage, ...] = ()
    """They cover every row, in order. Empty where they are not known."""

    def __len__(self) -> int:
        return len(self.positions_m)

    @cached_property
    def along_m(self) -> Floats:
        """The distance travelled up to each row."""
        return arc_lengths_m(self.positions_m)

    @property
    def length_m(self) -> float:
        return float(self.along_m[-1])

    def pose(self, row: int) -> Pose:
        return Pose.level(self.positions_m[row], float(self.yaw_rad[row]))


@dataclass(frozen=True)
class Goal:
    """The end of a search. Stopping near it, by any way, is a success."""

    position_m: Vec3
    name: str = ""
    picture: bytes | None = None
    """The bytes of an image file, for an image goal."""
    shortest_path_m: float | None = None


@dataclass(frozen=True, eq=False)
class Task:
    kind: TaskKind | None = None
    instruction: str = ""
    route: Route | None = None
    goal: Goal | None = None
    """With a goal, the route is only one way to get there, and is not scored."""
    step_budget: int | None = None
    split: str | None = None
    """Such as `seen`, `unseen`, `ID` or `OOD`."""
    key: str | None = None
    """A benchmark's own name for the task. Without one, runs are paired by the task's content."""
    goal_unknown: bool = False
    """It is a search, but the source does not say for what."""

    @property
    def is_search(self) -> bool:
        sought = self.goal is not None or self.goal_unknown
        return sought or self.kind in SEARCH_KINDS
