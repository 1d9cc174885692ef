"""The tasks that are flown over an outline: around a building, along a road, over a region."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import shapely

from skytwin_core.geometry.polyline import length_m
from skytwin_core.geometry.transforms import wrap
from skytwin_core.utils.arrays import Floats
from skytwin_hil.tasks import shapes
from skytwin_hil.tasks.instructions import cell_in_view, noun_for, side_of_view
from skytwin_hil.tasks.route_builder import STEP_M, RouteBuilder, yaws_of
from skytwin_hil.tasks.sampling import TaskRequest, UnfitError, at_height
from skytwin_hil.tasks.terrain import levels_over
from skytwin_replay.episode.task import Task
from skytwin_replay.episode.task_kinds import TASKS, TaskKind
from skytwin_scene.annotations import Outline
from skytwin_scene.scene import Scene

_BUILDING_START_M = 60.0
_ROAD_START_M = 5.0
_START_ABOVE_CRUISE_M = (40.0, 60.0)
_ROAD_START_ABOVE_CRUISE_M = (10.0, 20.0)
_LEAST_TURN_RAD = 1e-4
_LONGEST_OUTLINE_M = 20_000


@dataclass(frozen=True, eq=False)
class _Figure:
    """An outline relative to its own middle, so that ties fall alike wherever the scene lies."""

    noun: str
    middle_m: Floats
    points_m: Floats
    """(n, 2), from the middle."""

    @staticmethod
    def of(outline: Outline) -> "_Figure":
        points_m = np.reshape(outline.points_m, (-1, 3))
        if len(points_m) < 2 or not STEP_M * 2 <= length_m(points_m[:, :2]) <= _LONGEST_OUTLINE_M:
            raise UnfitError(
                f"the outline of `{outline.name}` was not between {STEP_M * 2:g} m and "
                f"{_LONGEST_OUTLINE_M // 1000} km long"
            )
        middle_m = points_m.mean(axis=0)
        from_first_m = (points_m - points_m[0])[:, :2].round(6)
        return _Figure(noun_for(outline), middle_m, from_first_m - from_first_m.mean(axis=0))

    def cruising(self, request: TaskRequest, path_m: Floats) -> Floats:
        """Return a flat path in the scene's frame, at the lowest level that clears everything."""
        path_m = path_m + self.middle_m[:2]
        flown_over = shapely.LineString(path_m).convex_hull
        z_m = levels_over(request.scene, self.middle_m, flown_over).lowest_z_m
        return np.column_stack([path_m, np.full(len(path_m), z_m)])


def building_inspection(request: TaskRequest) -> Task:
    """Generate one lap around a building's outline."""

    def attempt(building: _Figure) -> Task:
        offset_m = request.offset_m(0, _BUILDING_START_M)
        ring_m = shapes.ring_m(building.points_m, offset_m[:2])
        lap_m = building.cruising(request, ring_m)
        start_z_m = lap_m[0, 2] + request.rng.uniform(*_START_ABOVE_CRUISE_M)
        start_m = at_height(building.middle_m + offset_m, start_z_m)
        builder = RouteBuilder(request.kind, start_m, request.angle_rad())
        cell = cell_in_view(builder.pose, building.middle_m)
        if cell is None:
            raise UnfitError("the building was outside the first picture")
        lap_text = f"Fly one clockwise lap of the {building.noun}."
        _inspect(builder, lap_m, shapes.ring_yaws_rad(ring_m), f"the {building.noun}", lap_text)
        with builder.stage(5, "Fly back to the start."):
            builder.fly_to(start_m)
        instruction = f"Inspect the {building.noun} at the {cell} of the picture in one lap."
        return request.route_task(instruction, builder.route())

    return _over_an_outline(request, attempt)


def road_inspection(request: TaskRequest) -> Task:
    """Generate a flight along a road, from one end to the other."""

    def attempt(road: _Figure) -> Task:
        line_m = shapes.road_m(road.points_m[:: request.pick((1, -1))])
        path_m, yaws_rad = road.cruising(request, line_m), shapes.road_yaws_rad(line_m)
        start_z_m = path_m[0, 2] + request.rng.uniform(*_ROAD_START_ABOVE_CRUISE_M)
        start_m = at_height(path_m[0] + request.offset_m(0, _ROAD_START_M), start_z_m)
        builder = RouteBuilder(request.kind, start_m, request.angle_rad())
        side = side_of_view(builder.pose, yaws_rad[0])
        road_text = f"Follow the {road.noun} to its other end."
        _inspect(builder, path_m, yaws_rad, f"the near end of the {road.noun}", road_text)
        instruction = (
            f"Inspect the {road.noun} below, setting off towards the {side} of the picture."
        )
        return request.route_task(instruction, builder.route())

    return _over_an_outline(request, attempt)


def mapping(request: TaskRequest) -> Task:
    """Generate passes back and forth over a region."""

    def attempt(region: _Figure) -> Task:
        corners_m = region.cruising(request, _sweep_corners_m(request, region))
        start_z_m = corners_m[0, 2] + request.rng.uniform(*_START_ABOVE_CRUISE_M)
        start_m = at_height(corners_m[0], start_z_m)
        builder = RouteBuilder(request.kind, start_m, request.angle_rad())
        side = side_of_view(builder.pose, float(yaws_of(region.middle_m - start_m)))
        _sweep(builder, corners_m, region.noun)
        instruction = f"Map the {region.noun} that lies towards the {side} of the picture."
        return request.route_task(instruction, builder.route())

    return _over_an_outline(request, attempt)


def outlines_for(kind: TaskKind, scene: Scene) -> list[Outline]:
    """Return the outlines of a scene that a kind of task can be about."""
    return [outline for outline in scene.outlines if outline.kind == TASKS[kind].outline]


def _over_an_outline(request: TaskRequest, attempt: Callable[[_Figure], Task]) -> Task:
    outlines = outlines_for(request.kind, request.scene)
    targets = request.targets(f"{TASKS[request.kind].outline} outline", outlines)
    return request.draw(lambda: attempt(_Figure.of(request.pick(targets))))


def _inspect(
    builder: RouteBuilder, path_m: Floats, yaws_rad: Floats, place: str, path_text: str
) -> None:
    """Add the five stages that the two inspections share."""
    start_z_m = builder.position_m[2]
    with builder.stage(0, f"Fly level to {place}."):
        builder.stay()
        builder.fly_to(at_height(path_m[0], start_z_m))
    with builder.stage(1, "Come down to the working height."):
        builder.fly_to(path_m[0])
    with builder.stage(2, "Turn to the direction of travel."):
        builder.turn_to(yaws_rad[0])
    with builder.stage(3, path_text):
        for point_m, yaw_rad in zip(path_m[1:], yaws_rad[1:], strict=True):
            # As in the benchmark, even a slight turn is a step of its own.
            if abs(wrap(yaw_rad - builder.yaw_rad)) > _LEAST_TURN_RAD:
                builder.turn_to(yaw_rad)
            builder.step_to(point_m)
    with builder.stage(4, "Climb to the starting height."):
        builder.fly_to(at_height(builder.position_m, start_z_m))


def _sweep_corners_m(request: TaskRequest, region: _Figure) -> Floats:
    """Return the corners of a sweep along the region or across it, from any of its corners."""
    area = shapes.region(region.points_m) if len(region.points_m) > 2 else shapely.Polygon()
    if area.area < STEP_M**2:
        raise UnfitError(f"the outline of the {region.noun} enclosed no area")
    axes = shapes.sweep_axes(area)[:: request.pick((1, -1))] * request.rng.choice((1, -1), (2, 1))
    corners_m = shapes.sweep_corners_m(area, axes)
    if len(corners_m) < 2:
        raise UnfitError(f"no pass crossed the {region.noun}")
    return corners_m


def _sweep(builder: RouteBuilder, corners_m: Floats, noun: str) -> None:
    start_z_m = builder.position_m[2]
    with builder.stage(0, "Come down to the working height."):
        builder.stay()
        builder.fly_to(corners_m[0])
    with builder.stage(1, "Turn along the first pass."):
        builder.face(corners_m[1])
    with builder.stage(2, f"Sweep the {noun} back and forth."):
        builder.fly_to(corners_m[1])
        for corner_m in corners_m[2:]:
            builder.face(corner_m)
            builder.fly_to(corner_m)
    with builder.stage(3, "Climb to the starting height."):
        builder.fly_to(at_height(builder.position_m, start_z_m))
