"""The task that a user's task file sets in a scene."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np

from skytwin_core.geometry.transforms import yaw_from_bearing
from skytwin_core.utils.arrays import Floats, vec3
from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.tasks import generate_task, hybrid_astar, viewpoints
from skytwin_hil.tasks.route_builder import yaws_of
from skytwin_hil.tasks.sampling import TaskRequest, UnfitError
from skytwin_replay.analysis.logs.registration import Placement
from skytwin_replay.episode.metadata import LogInfo
from skytwin_replay.episode.task import Goal, Task
from skytwin_replay.readers.base import LoadOptions
from skytwin_replay.readers.missions.placing import Datums, positions_in
from skytwin_replay.readers.missions.task_file import TaskFile, read_task_file
from skytwin_replay.readers.missions.tasks import task_through
from skytwin_replay.readers.missions.waypoints import MissionWaypoint, Waypoints, waypoints_of
from skytwin_replay.runs.addresses import source_at
from skytwin_scene.render import renderer_for
from skytwin_scene.scene import Scene

_SEARCH = "semantic-goal"
_LEAST_BUDGET = 300


def own_task(path: Path, scene: Scene) -> tuple[Task, tuple[str, ...]]:
    """Return the task of a task file, and notes on what had to be assumed."""
    file, notes = read_task_file(path), list[str]()
    if file.kind:
        name = file.target if isinstance(file.target, str) else None
        task = generate_task(file.kind, scene, file.seed or 0, target=name)
    elif file.route:
        waypoints = _waypoints(path, file)
        task, notes = _along(waypoints, file, scene), waypoints.notes
    else:
        task = _search(path, file, scene)
    # With no key, runs are paired by the task's content, which includes the instruction.
    task = replace(
        task, instruction=file.instruction or task.instruction, split=file.split, key=None
    )
    return task, tuple(notes)


def _waypoints(path: Path, file: TaskFile) -> Waypoints:
    if isinstance(file.route, list):
        points = [
            MissionWaypoint(f"waypoint {number}", complex(x_m, y_m), z_m, "origin")
            for number, (x_m, y_m, z_m) in enumerate(file.route, start=1)
        ]
        return Waypoints(path, points, LogInfo("task file", in_scene_frame=True))
    episode = source_at(str(file.route), LoadOptions())[1].read()
    if (waypoints := waypoints_of(episode, to_fly=True)) is None:
        raise SkyTwinError(f"{path}: its `route` must be a mission, or a CSV of waypoints.")
    return waypoints


def _along(waypoints: Waypoints, file: TaskFile, scene: Scene) -> Task:
    positions_m, turn_rad = positions_in(scene, waypoints, Placement(file.origin), Datums())
    if file.start:
        positions_m = np.vstack([file.start, positions_m])
        waypoints = replace(waypoints, points=[waypoints.points[0], *waypoints.points])
    if (yaw_rad := _yaw_rad(file)) is not None:
        first = replace(waypoints.points[0], yaw_rad=yaw_rad - turn_rad)
        waypoints = replace(waypoints, points=[first, *waypoints.points[1:]])
    return task_through(waypoints, positions_m, turn_rad, turns=True)


def _search(path: Path, file: TaskFile, scene: Scene) -> Task:
    """Return a search from the file's start. Its route is one way there, for the expert."""
    request = TaskRequest(_SEARCH, scene, np.random.default_rng(0), None, None, renderer_for)
    mesh, start_m, name = request.mesh(), np.array(file.start), ""
    try:
        if isinstance(file.target, str):
            name, goal_m = _beside(replace(request, target=file.target), start_m)
        else:
            goal_m = np.array(file.target)
        yaw_rad = _yaw_rad(file)
        yaw_rad = float(yaws_of(goal_m - start_m)) if yaw_rad is None else yaw_rad
        route = hybrid_astar.plan(mesh, start_m, yaw_rad, goal_m)
    except UnfitError as error:
        raise SkyTwinError(
            f"{path}: {error}. Move the start or the target, or give a `route`."
        ) from None
    instruction = f"The {name}." if name else "Fly to ({:g}, {:g}, {:g}).".format(*goal_m)
    goal = Goal(vec3(goal_m), name, None, route.length_m)
    return Task(_SEARCH, instruction, route, goal, max(_LEAST_BUDGET, 3 * len(route)))


def _beside(request: TaskRequest, start_m: Floats) -> tuple[str, Floats]:
    """Return the named place, and a free point beside it on the side of the start."""
    scene, mesh = request.scene, request.mesh()
    place = request.targets("object or landmark", scene.objects, scene.landmarks)[0]
    subject = viewpoints.SearchTarget.of(place, scene, mesh)
    return place.name, viewpoints.anchor_m(mesh, subject, float(yaws_of(start_m - subject.top_m)))


def _yaw_rad(file: TaskFile) -> float | None:
    return None if file.heading_deg is None else yaw_from_bearing(math.radians(file.heading_deg))
