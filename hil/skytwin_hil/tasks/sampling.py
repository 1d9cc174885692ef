"""What the generators share: choosing a target, and drawing again until a task fits the scene."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol, TypeVar

import numpy as np

from skytwin_core.utils.arrays import Floats
from skytwin_core.utils.errors import SkyTwinError
from skytwin_replay.episode.task import Route, Task
from skytwin_replay.episode.task_kinds import TaskKind
from skytwin_scene.mesh.collision import Mesh
from skytwin_scene.mesh.swept_sphere import sweep
from skytwin_scene.render import Renderers
from skytwin_scene.scene import Scene

Length = Literal["base", "standard", "long"]

CLEARANCE_M = 3.0
"""Every HUGE-Bench route stays this far from the mesh."""
_DRAWS = 60
_FAILED_PLANS = 10
"""A planner that finds nothing has used its whole allowance, which takes a while."""


class _Named(Protocol):
    @property
    def name(self) -> str: ...


_Target = TypeVar("_Target", bound=_Named)
_Item = TypeVar("_Item")


class UnfitError(Exception):
    """This draw does not suit the scene, though another may. The message says why."""


class NoWayError(UnfitError):
    """A planner found no path that keeps clear of the mesh."""

    def __init__(self, clearance_m: float) -> None:
        super().__init__(f"no way to the goal kept {clearance_m:g} m from the mesh")


@dataclass(frozen=True)
class TaskRequest:
    """What a generator is given: the scene, the user's choices, and seeded random draws."""

    kind: TaskKind
    scene: Scene
    rng: np.random.Generator
    target: str | None
    length: Length | None
    renderers: Renderers

    def pick(self, items: Sequence[_Item]) -> _Item:
        """Return one of the items, at random."""
        return items[int(self.rng.integers(len(items)))]

    def angle_rad(self) -> float:
        """Return a random angle."""
        return self.rng.uniform(-math.pi, math.pi)

    def offset_m(self, nearest_m: float, farthest_m: float) -> Floats:
        """Return a random level offset, uniform over the area of a ring."""
        radius_m = math.sqrt(self.rng.uniform(nearest_m**2, farthest_m**2))
        return radius_m * heading(self.angle_rad())

    def mesh(self) -> Mesh:
        """Return the scene's mesh, or raise an error if it has none."""
        if self.scene.mesh is None:
            raise self.refusal(
                "it has no mesh to plan a route in. Add one to its scene.toml, or derive one with "
                "`skytwin scene mesh`"
            )
        return self.scene.mesh

    def targets(
        self, noun: str, usual: Sequence[_Target], others: Sequence[_Target] = ()
    ) -> Sequence[_Target]:
        """Return the places that have the requested name.

        With no name, return the usual ones, or the others if there are none.
        """
        known = [*usual, *others]
        if not known:
            raise self.refusal(f"it names no {noun}. Mark one with `skytwin scene edit`")
        if self.target is None:
            return usual or others
        named = [each for each in known if plain_name(each.name) == plain_name(self.target)]
        if not named:
            names = ", ".join(dict.fromkeys(each.name for each in known))
            raise self.refusal(f"it has no {noun} called `{self.target}`. Choose from: {names}")
        return named

    def draw(self, attempt: Callable[[], _Item]) -> _Item:
        """Return the result of the first attempt that does not raise UnfitError."""
        reasons: Counter[str] = Counter()
        failed_plans = 0
        while reasons.total() < _DRAWS and failed_plans < _FAILED_PLANS:
            try:
                return attempt()
            except UnfitError as unfit:
                reasons[str(unfit)] += 1
                failed_plans += isinstance(unfit, NoWayError)
        ((reason, _),) = reasons.most_common(1)
        raise self.refusal(
            f"none of {reasons.total()} draws fitted, most often because {reason}. "
            "Try another target or seed"
        )

    def refusal(self, reason: str) -> SkyTwinError:
        """Return the error that says why this task cannot be made in this scene."""
        return SkyTwinError(f"Cannot make the `{self.kind}` task in {self.scene.name}: {reason}.")

    def route_task(self, instruction: str, route: Route) -> Task:
        """Return a task with one step for each row, or raise UnfitError if it is near the mesh."""
        if self.scene.mesh is not None:
            rows = np.arange(len(route), dtype=np.float64)
            if sweep(self.scene.mesh, rows, route.positions_m, 0.0).least_m < CLEARANCE_M:
                raise UnfitError(f"the route came within {CLEARANCE_M:g} m of the mesh")
        return Task(self.kind, instruction, route, step_budget=len(route) - 1)


def heading(yaw_rad: float) -> Floats:
    """Return the level unit vector along a yaw."""
    return np.array([math.cos(yaw_rad), math.sin(yaw_rad), 0.0])


def at_height(point_m: Floats, z_m: float) -> Floats:
    return np.array([point_m[0], point_m[1], z_m])


def plain_name(name: str) -> str:
    """Return a name in the form that all its spellings share."""
    folded = unicodedata.normalize("NFKC", name).casefold()
    return re.sub(r"[\s_-]+", " ", folded).strip().removeprefix("the ")
