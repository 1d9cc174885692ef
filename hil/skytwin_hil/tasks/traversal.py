"""The traversal: a low flight from one side of an obstacle to the other."""

import math
from dataclasses import dataclass

import numpy as np

from skytwin_core.geometry.polyline import resample
from skytwin_core.geometry.transforms import wrap
from skytwin_core.utils.arrays import Floats
from skytwin_hil.tasks import rrt
from skytwin_hil.tasks.instructions import noun_for
from skytwin_hil.tasks.route_builder import TURN_STEP_RAD, RouteBuilder, yaws_of
from skytwin_hil.tasks.sampling import CLEARANCE_M, TaskRequest, UnfitError, at_height, heading
from skytwin_hil.tasks.terrain import UP, ground_z_m, in_open_air, under_open_sky, underground
from skytwin_replay.episode.task import Route, Task
from skytwin_scene.mesh.collision import Mesh
from skytwin_scene.scene import Scene

_RUN_UP_M = (25.0, 45.0)
_HEIGHTS_M = (4.0, 25.0)
_SCATTER_M = (0.0, 3.0, 1.0)
"""How far each end may lie from the line through the obstacle: along, sideways and vertically."""
_CROSSINGS = 12
_BODY_RADIUS_M = 0.5
_HEADING_GAIN = 0.25
_PROBES = 200


@dataclass(frozen=True, eq=False)
class Obstacle:
    """Something to fly past. `radius_m` is 0 where its size is not known."""

    name: str
    noun: str
    top_m: Floats
    radius_m: float = 0.0


def traversal(request: TaskRequest) -> Task:
    """Generate a low flight to the far side of an obstacle."""
    mesh = request.mesh()
    obstacles = named_obstacles(request.scene)
    if obstacles or request.target is not None:
        obstacles = list(request.targets("landmark or building", obstacles))
    else:
        obstacles = _found_obstacles(request, mesh)

    def attempt() -> Task:
        obstacle = request.pick(obstacles)
        start_m, goal_m = _crossing(request, mesh, obstacle)
        path_m = rrt.plan(mesh, start_m, goal_m, request.rng)
        if underground(mesh, path_m).any():
            raise UnfitError("the way past the obstacle led under the ground")
        beyond_m = math.dist(goal_m[:2], obstacle.top_m[:2])
        instruction = (
            f"Fly to the far side of the {obstacle.noun}, about {5 * round(beyond_m / 5)} m on "
            "from its middle, without touching anything."
        )
        return request.route_task(instruction, _route(path_m, obstacle.noun))

    return request.draw(attempt)


def named_obstacles(scene: Scene) -> list[Obstacle]:
    """Return the scene's outlined buildings, and its other landmarks."""
    buildings = []
    for outline in scene.outlines:
        if outline.kind == "building" and outline.points_m:
            points_m = np.array(outline.points_m)
            top_m = at_height(points_m.mean(axis=0), points_m[:, 2].max())
            radius_m = np.linalg.norm((points_m - top_m)[:, :2], axis=1).max()
            buildings.append(Obstacle(outline.name, noun_for(outline), top_m, radius_m))
    outlined = {building.name for building in buildings}
    return buildings + [
        Obstacle(landmark.name, landmark.name, np.array(landmark.position_m))
        for landmark in scene.landmarks
        if landmark.name not in outlined
    ]


def _found_obstacles(request: TaskRequest, mesh: Mesh) -> list[Obstacle]:
    """Return places where the mesh stands high above its ground, for a scene that names none."""
    # Drawing triangles by their rise finds the walls, however finely the ground is divided.
    rises_m = np.ptp(mesh.vertices_m[mesh.faces, 2], axis=1) + 1e-9
    faces = request.rng.choice(len(rises_m), _PROBES, p=rises_m / rises_m.sum())
    corners_m = mesh.vertices_m[mesh.faces[faces]]
    tops_m = np.column_stack([corners_m[..., :2].mean(axis=1), corners_m[..., 2].max(axis=1)])
    found = [
        Obstacle("", "obstacle ahead", top_m)
        for top_m in tops_m
        if top_m[2] - ground_z_m(request.scene, top_m) > _HEIGHTS_M[0]
    ]
    if not found:
        raise request.refusal(
            f"nothing in its mesh stands {_HEIGHTS_M[0]:g} m above the ground, so there is nothing "
            "to fly around. Choose another task"
        )
    return found


def _crossing(request: TaskRequest, mesh: Mesh, obstacle: Obstacle) -> Floats:
    """Return a start and a goal in the open, with the obstacle on the line between them."""
    foot_z_m = ground_z_m(request.scene, obstacle.top_m)
    top_z_m = np.fmax(obstacle.top_m[2], mesh.top_z_m(obstacle.top_m[None, :2])[0])
    highest_m = float(np.clip(top_z_m - foot_z_m, *_HEIGHTS_M))
    crossings = [_ends_m(request, obstacle, foot_z_m, highest_m) for _ in range(_CROSSINGS)]
    crossings = [
        ends_m for ends_m in crossings if in_open_air(mesh, ends_m, rrt.PLANNED_CLEARANCE_M)
    ]
    if not crossings:
        raise UnfitError(
            f"the mesh had no open air on both sides of the {obstacle.noun}, "
            f"{_RUN_UP_M[0]:g} to {_RUN_UP_M[1]:g} m from it"
        )
    crossings = [ends_m for ends_m in crossings if _hits(mesh, obstacle, ends_m)]
    if not crossings:
        raise UnfitError(f"the {obstacle.noun} was too low to be in the way")
    # The clearest line meets the obstacle and little else, so that the instruction fits it.
    return min(crossings, key=lambda ends_m: _crowded_m(mesh, ends_m))


def _ends_m(request: TaskRequest, obstacle: Obstacle, foot_z_m: float, highest_m: float) -> Floats:
    rng, yaw_rad = request.rng, request.angle_rad()
    through_m = at_height(obstacle.top_m, foot_z_m + rng.uniform(_HEIGHTS_M[0], highest_m))
    offsets_m = rng.uniform(-1, 1, (2, 3)) * _SCATTER_M
    offsets_m[:, 0] += (obstacle.radius_m + rng.uniform(*_RUN_UP_M, 2)) * (-1, 1)
    axes = np.stack([heading(yaw_rad), heading(yaw_rad + math.pi / 2), UP])
    return np.asarray(through_m + offsets_m @ axes)


def _hits(mesh: Mesh, obstacle: Obstacle, ends_m: Floats) -> bool:
    line_m = resample(ends_m, _BODY_RADIUS_M)
    apart_m = np.linalg.norm((line_m - obstacle.top_m)[:, :2], axis=1)
    near_m = line_m[apart_m < obstacle.radius_m + _RUN_UP_M[0] / 2]
    indoors = ~under_open_sky(mesh, line_m[[apart_m.argmin()]])[0]
    # A landmark's size is unknown, and the walls of a wide one are far from its middle.
    return bool(mesh.clearance_m(line_m if indoors else near_m).min() < _BODY_RADIUS_M)


def _crowded_m(mesh: Mesh, ends_m: Floats) -> int:
    """Return how many metres of the straight line lack clearance."""
    return int((mesh.clearance_m(resample(ends_m, 1.0)) < CLEARANCE_M).sum())


def _route(path_m: Floats, noun: str) -> Route:
    builder = RouteBuilder("traversal", path_m[0], float(yaws_of(path_m[-1] - path_m[0])))
    yaws_rad = _headings_rad(path_m)
    # The drone starts facing the goal, so the turn is needed only if the first leg leads elsewhere.
    turns = abs(wrap(float(yaws_rad[0]) - builder.yaw_rad)) >= TURN_STEP_RAD
    if turns:
        with builder.stage(0, "Turn to the first leg."):
            builder.stay()
            builder.turn_to(yaws_rad[0])
    with builder.stage(1, f"Fly past the {noun}, keeping clear of everything."):
        builder.follow(path_m[int(turns) :], yaws_rad[int(turns) :])
    return builder.route()


def _headings_rad(path_m: Floats) -> Floats:
    """Return a smoothed heading at each point, between those of the legs on either side."""
    yaws_rad = np.unwrap(yaws_of(np.gradient(path_m, axis=0)))
    for row in range(1, len(yaws_rad)):
        yaws_rad[row] = yaws_rad[row - 1] + _HEADING_GAIN * (yaws_rad[row] - yaws_rad[row - 1])
    return yaws_rad
