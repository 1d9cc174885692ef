"""AerialDojo's searches: find an object from its description, or from a picture of it."""

import math
from dataclasses import dataclass

import numpy as np

from skytwin_core.files.png import png_bytes
from skytwin_core.geometry.camera import Camera
from skytwin_core.utils.arrays import Floats, vec3
from skytwin_hil.tasks import hybrid_astar, viewpoints
from skytwin_hil.tasks.sampling import Length, TaskRequest, UnfitError, heading
from skytwin_hil.tasks.terrain import UP, in_open_air, underground
from skytwin_replay.episode.task import Goal, Route, Task
from skytwin_scene.annotations import Landmark
from skytwin_scene.mesh.collision import Mesh

_START_ABOVE_ANCHOR_M = (-2.0, 6.0)
_START_CLEARANCE_M = 2.0
_STARTS = 16


@dataclass(frozen=True)
class _Setting:
    shortest_m: float
    longest_m: float
    """Of the planned travel, plus the gap that it leaves to the anchor."""
    step_budget: int


_SETTINGS: dict[Length, _Setting] = {
    "base": _Setting(5, 30, 90),
    "standard": _Setting(30, 60, 180),
    "long": _Setting(60, 100, 300),
}


@dataclass(frozen=True)
class _Search:
    target: Landmark
    anchor_m: Floats
    view: Camera
    route: Route
    step_budget: int

    def task(self, request: TaskRequest, instruction: str, picture: bytes | None = None) -> Task:
        goal = Goal(vec3(self.anchor_m), self.target.name, picture, self.route.length_m)
        return Task(request.kind, instruction, self.route, goal, self.step_budget)


def semantic_goal(request: TaskRequest) -> Task:
    """Generate a search for an object that the instruction describes."""
    search = _draw(request)
    return search.task(request, search.target.description or f"The {search.target.name}.")


def image_goal(request: TaskRequest) -> Task:
    """Generate a search for an object that a picture shows."""
    search = _draw(request)
    renderer = request.renderers(request.scene, None)
    assert renderer is not None, "a scene with a mesh can always be rendered"
    picture = png_bytes(renderer.render([search.view])[0])
    return search.task(request, "Find the place in the picture, and stop there.", picture)


def _draw(request: TaskRequest) -> _Search:
    scene, mesh, setting = request.scene, request.mesh(), _setting(request)
    targets = request.targets("object or landmark", scene.objects, scene.landmarks)

    def attempt() -> _Search:
        target, side_rad = request.pick(targets), request.angle_rad()
        subject = viewpoints.SearchTarget.of(target, scene, mesh)
        view = viewpoints.camera(mesh, subject, side_rad)
        anchor_m = viewpoints.anchor_m(mesh, subject, side_rad)
        start_m = _start_m(request, mesh, anchor_m, setting)
        route = hybrid_astar.plan(mesh, start_m, request.angle_rad(), anchor_m)
        _check(mesh, route, anchor_m, setting)
        return _Search(target, anchor_m, view, route, setting.step_budget)

    return request.draw(attempt)


def _setting(request: TaskRequest) -> _Setting:
    # Always drawn, so that asking for the length that the seed would give changes nothing.
    drawn = request.pick(list(_SETTINGS))
    length = drawn if request.length is None else request.length
    if length not in _SETTINGS:
        raise request.refusal(f"there is no length `{length}`. Choose from: {', '.join(_SETTINGS)}")
    return _SETTINGS[length]


def _start_m(request: TaskRequest, mesh: Mesh, anchor_m: Floats, setting: _Setting) -> Floats:
    """Return a start in the open air, at about the anchor's height."""
    for _ in range(_STARTS):
        above_m = request.rng.uniform(*_START_ABOVE_ANCHOR_M)
        away_m = request.rng.uniform(setting.shortest_m, setting.longest_m)
        start_m = anchor_m + away_m * heading(request.angle_rad()) + above_m * UP
        if in_open_air(mesh, start_m[None], _START_CLEARANCE_M):
            return np.asarray(start_m)
    raise UnfitError(
        f"the mesh had no open air {setting.shortest_m:g} to {setting.longest_m:g} m from the goal"
    )


def _check(mesh: Mesh, route: Route, anchor_m: Floats, setting: _Setting) -> None:
    length_m = route.length_m + math.dist(route.positions_m[-1], anchor_m)
    if not setting.shortest_m <= length_m < setting.longest_m or len(route) > setting.step_budget:
        raise UnfitError(f"the way to the goal was longer than {setting.longest_m:g} m")
    if underground(mesh, route.positions_m).any():
        raise UnfitError("the way to the goal led under the ground")
