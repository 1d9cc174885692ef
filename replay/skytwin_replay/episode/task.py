"""What the drone was asked to do: follow a route in stages, or find a goal."""

from dataclasses import dataclass
from functools import cached_property

from skytwin_core.geometry.polyline import arc_lengths_m
from skytwin_core.geometry.transforms import Pose
from skytwin_core.utils.arrays import Floats, Vec3
from skytwin_core.utils.errors import SkyTwinError
from skytwin_replay.episode.task_kinds import TASKS, TaskKind, definition_of

MAX_ROUTE_M = 1e6
"""The limit on a route that is read from a file. Scoring takes a point every metre."""


@dataclass(frozen=True)
class Stage:
    """A named part of a route, such as the approach or the lap."""

    id: int
    name: str
    first: int
    last: int
    """Its first and last rows in the route. The move into row `first` belongs to this stage."""
    text: str = ""
    main: bool = False
    """True for the lap, road, sweep or path, and for the approach of a landing."""

    @staticmethod
    def of(kind: TaskKind, id: int, first: int, last: int, text: str = "") -> "Stage":
        """Return the stage that has this id in a kind of task."""
        definition = definition_of(kind) or TASKS[kind]
        name = definition.stages[id]
        return Stage(id, name, first, last, text, name == definition.main_stage)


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
    """The instruction that a policy gets, with the route or the goal that it is scored against."""

    kind: TaskKind | None = None
    instruction: str = ""
    route: Route | None = None
    goal: Goal | None = None
    """With a goal, the route is only one way to get there, and is not scored."""
    step_budget: int | None = None
    split: str | None = None
    """The benchmark's split, such as `seen`, `unseen`, `ID` or `OOD`."""
    key: str | None = None
    """A benchmark's own name for the task. Without one, runs are paired by the task's content."""
    goal_unknown: bool = False
    """It is a search, but the source does not say for what."""

    @property
    def is_search(self) -> bool:
        if self.goal is not None or self.goal_unknown:
            return True
        definition = definition_of(self.kind)
        return definition is not None and definition.is_search


def within_limit(route: Route, where: object) -> Route:
    """Return the route, or raise if it holds NaN or is too long to score."""
    if not route.length_m <= MAX_ROUTE_M:
        raise SkyTwinError(
            f"{where}: its reference route holds NaN, or is longer than {MAX_ROUTE_M / 1000:,.0f} "
            "km, the limit. Are its positions in metres?"
        )
    return route
