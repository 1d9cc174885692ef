"""Generating tasks in any scene: HUGE-Bench's eight, AerialDojo's two searches, and plugins'."""

import pkgutil
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from itertools import chain

import numpy as np

from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.tasks import outlines, traversal
from skytwin_hil.tasks.sampling import Length, TaskRequest, plain_name
from skytwin_replay.episode.task import Route, Task, within_limit
from skytwin_replay.episode.task_kinds import TASKS, TaskKind
from skytwin_scene.mesh.coverage.holes import first_in_hole
from skytwin_scene.render import Renderers, renderer_for
from skytwin_scene.scene import Scene

__all__ = ["Length", "generate_task", "mixed_seed", "target_names"]

_DRAWS_FOR_HOLES = 20


def generate_task(
    kind: TaskKind,
    scene: Scene,
    seed: int = 0,
    *,
    target: str | None = None,
    length: Length | None = None,
    renderers: Renderers = renderer_for,
) -> Task:
    """Generate a task. The same arguments give the same task.

    `target` names the landmark, outline or object; for a traversal, what stands in the way.
    `length` is for the searches. The seed draws whatever is not given.
    """
    definition = TASKS[kind]
    if length is not None and not definition.is_search:
        searches = " and ".join(name for name, each in TASKS.available().items() if each.is_search)
        raise SkyTwinError(f"`{kind}` takes no length. Only {searches} do.")
    # The searches share their draws, so that one seed asks for one flight in several ways.
    stream = zlib.crc32(b"search" if definition.is_search else kind.encode())
    rng = np.random.default_rng([stream, mixed_seed(seed, target) % 2**64])
    with TASKS.blaming(kind):
        generate = pkgutil.resolve_name(definition.generate)
        request = TaskRequest(kind, scene, rng, target, length, renderers)
        return _clear_of_holes(lambda: _checked(generate(request), kind), scene)


def _clear_of_holes(draw: Callable[[], Task], scene: Scene) -> Task:
    """Return the first task drawn that keeps out of a survey's holes, or else the first of all."""
    first = draw()
    if not scene.holes_unknown or scene.mesh is None:
        return first
    with suppress(SkyTwinError):  # A later draw may not fit the scene.
        for task in chain([first], (draw() for _ in range(_DRAWS_FOR_HOLES))):
            if task.route and first_in_hole(scene.mesh, task.route.positions_m) is None:
                return task
    return first


def _checked(task: object, kind: TaskKind) -> Task:
    """Return a generator's task as one of its kind. Raise ValueError if it cannot be flown."""
    if not isinstance(task, Task) or not isinstance(task.route, Route):
        raise ValueError("it must return a Task with a Route, whose first row is the start")
    if (task.goal is not None) != TASKS[kind].is_search:
        raise ValueError("a search must have a goal, and no other task may have one")
    positions_m = np.asarray(task.route.positions_m, np.float64)
    yaw_rad, stages = np.asarray(task.route.yaw_rad, np.float64), tuple(task.route.stages)
    if yaw_rad.ndim != 1 or len(yaw_rad) == 0 or positions_m.shape != (len(yaw_rad), 3):
        raise ValueError("its route must have (n, 3) positions and n yaws")
    if not (np.isfinite(positions_m).all() and np.isfinite(yaw_rad).all()):
        raise ValueError("its route holds a value that is not finite")
    rows = [row for stage in stages for row in range(stage.first, stage.last + 1)]
    if stages and rows != list(range(len(yaw_rad))):
        raise ValueError("its stages must cover every row of its route once, in order")
    route = within_limit(Route(positions_m, yaw_rad, stages), f"The task `{kind}`")
    return replace(task, kind=kind, route=route)


def mixed_seed(seed: int, target: str | None) -> int:
    """Return the seed with a target's name mixed in, so that each target has draws of its own.

    Mixing it in again gives the seed back. That is for callers who choose each task's draws.
    """
    name = b"" if target is None else plain_name(target).encode(errors="surrogatepass")
    return int(seed) ^ zlib.crc32(name)


def target_names(kind: TaskKind, scene: Scene) -> list[str]:
    """Return the names among which the seed picks, when `generate_task` is given no target."""
    definition = TASKS[kind]
    if definition.outline:
        names = [outline.name for outline in outlines.outlines_for(kind, scene)]
    elif definition.place == "obstacle":
        names = [obstacle.name for obstacle in traversal.named_obstacles(scene)]
    elif definition.place == "object":
        names = [place.name for place in scene.objects or scene.landmarks]
    else:
        names = [place.name for place in scene.landmarks or scene.objects]
    return list(dict.fromkeys(names))
