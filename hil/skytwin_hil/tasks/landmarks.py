"""The four tasks that are flown over a landmark: the landing, the two orbits and the spiral."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import shapely

from skytwin_core.utils.arrays import Floats
from skytwin_hil.tasks.route_builder import STEP_M, RouteBuilder, yaws_of
from skytwin_hil.tasks.sampling import TaskRequest, at_height
from skytwin_hil.tasks.terrain import Levels, levels_over
from skytwin_replay.episode.task import Route, Task
from skytwin_replay.episode.task_kinds import TaskKind

_FARTHEST_START_M = 60.0
_START_ABOVE_LEVELS_M = (20.0, 40.0)
_RADII_M = (10, 20, 30)


@dataclass(frozen=True, eq=False)
class LandmarkSite:
    """A landmark, with the heights at which it can be flown over."""

    name: str
    centre_m: Floats
    levels: Levels


@dataclass(frozen=True)
class Laps:
    """Clockwise laps. Radius and height change evenly, from their first value to their last."""

    radius_m: tuple[int, int]
    height_m: tuple[int, int]
    count: int = 1


def landing(request: TaskRequest) -> Task:
    """Generate a flight to above a landmark, and then down to a given height."""

    def attempt(site: LandmarkSite) -> Task:
        height_m = request.pick(site.levels.heights_m)
        route = landing_route(site, _start_m(request, site, 1), request.angle_rad(), height_m)
        instruction = f"Fly over the {site.name} and come down to {height_m} m above the ground."
        return request.route_task(instruction, route)

    return _over_a_landmark(request, attempt)


def orbit_at_height(request: TaskRequest) -> Task:
    """Generate one lap of a landmark, at a height that the instruction gives."""

    def attempt(site: LandmarkSite) -> Task:
        height_m = request.pick(site.levels.heights_m)
        instruction = f"Circle the {site.name} once, {height_m} m above the ground."
        return _orbit(request, site, Laps((20, 20), (height_m, height_m)), instruction)

    return _over_a_landmark(request, attempt)


def orbit_at_radius(request: TaskRequest) -> Task:
    """Generate one lap of a landmark, at a radius that the instruction gives."""

    def attempt(site: LandmarkSite) -> Task:
        radius_m, height_m = request.pick(_RADII_M), site.levels.heights_m[0]
        instruction = (
            f"Circle the {site.name} once at a radius of {radius_m} m, "
            f"{height_m} m above the ground."
        )
        return _orbit(request, site, Laps((radius_m, radius_m), (height_m, height_m)), instruction)

    return _over_a_landmark(request, attempt)


def spiral_down(request: TaskRequest) -> Task:
    """Generate three laps of a landmark that sink and close in."""

    def attempt(site: LandmarkSite) -> Task:
        lowest_m, _, highest_m = site.levels.heights_m
        laps = Laps((30, 10), (highest_m, lowest_m), count=3)
        return _orbit(request, site, laps, f"Spiral down around the {site.name}.")

    return _over_a_landmark(request, attempt)


def landing_route(site: LandmarkSite, start_m: Floats, yaw_rad: float, height_m: int) -> Route:
    builder = RouteBuilder("landing", start_m, yaw_rad)
    with builder.stage(0, f"Turn towards the {site.name}."):
        builder.face(site.centre_m)
    with builder.stage(1, f"Fly level until the {site.name} is straight below."):
        builder.fly_to(at_height(site.centre_m, start_m[2]))
    with builder.stage(2, f"Come down to {height_m} m."):
        builder.fly_to(at_height(site.centre_m, site.levels.z_m(height_m)))
    return builder.route()


def orbit_route(
    kind: TaskKind, site: LandmarkSite, start_m: Floats, yaw_rad: float, laps: Laps
) -> Route:
    """Return the route that goes to a landmark, flies the laps, and comes back."""
    path_m = _laps_m(site, laps, float(yaws_of(start_m - site.centre_m)))
    legs_rad = yaws_of(np.diff(path_m, axis=0))
    builder = RouteBuilder(kind, start_m, yaw_rad)
    with builder.stage(0, f"Turn towards the {site.name}."):
        builder.face(site.centre_m)
    with builder.stage(1, f"Slope down to {laps.height_m[0]} m, {laps.radius_m[0]} m short of it."):
        builder.fly_to(path_m[0])
    with builder.stage(2, "Turn left, along the circle."):
        builder.turn_to(builder.yaw_rad + math.pi / 2)
    with builder.stage(3, _laps_text(site, laps)):
        # The nose points at the next pose, and the last pose has none.
        builder.follow(path_m[1:], np.append(legs_rad[1:], legs_rad[-1]))
    with builder.stage(4, "Turn towards the start."):
        builder.face(start_m)
    with builder.stage(5, "Climb back to the start."):
        builder.fly_to(start_m)
    return builder.route()


def _over_a_landmark(request: TaskRequest, attempt: Callable[[LandmarkSite], Task]) -> Task:
    scene = request.scene
    landmarks = request.targets("landmark", scene.landmarks, scene.objects)

    def site() -> LandmarkSite:
        landmark = request.pick(landmarks)
        centre_m = np.array(landmark.position_m)
        flown_over = shapely.Point(centre_m[:2]).buffer(max(_RADII_M))
        return LandmarkSite(landmark.name, centre_m, levels_over(scene, centre_m, flown_over))

    return request.draw(lambda: attempt(site()))


def _orbit(request: TaskRequest, site: LandmarkSite, laps: Laps, instruction: str) -> Task:
    start_m = _start_m(request, site, laps.radius_m[0] + 1)
    route = orbit_route(request.kind, site, start_m, request.angle_rad(), laps)
    return request.route_task(instruction, route)


def _start_m(request: TaskRequest, site: LandmarkSite, nearest_m: float) -> Floats:
    z_m = site.levels.highest_z_m + request.rng.uniform(*_START_ABOVE_LEVELS_M)
    return at_height(site.centre_m + request.offset_m(nearest_m, _FARTHEST_START_M), z_m)


def _laps_m(site: LandmarkSite, laps: Laps, entry_rad: float) -> Floats:
    """Return the entry point, then points at equal angles, a metre apart on average."""
    swept_rad = math.tau * laps.count
    around_m = swept_rad * sum(laps.radius_m) / 2
    length_m = math.hypot(around_m, np.ptp(laps.radius_m), np.ptp(laps.height_m))
    shares = np.linspace(0, 1, math.ceil(length_m / STEP_M) + 1)
    angles_rad = entry_rad - swept_rad * shares
    radii_m = np.interp(shares, (0, 1), laps.radius_m)
    heights_m = np.interp(shares, (0, 1), laps.height_m)
    offsets_m = [radii_m * np.cos(angles_rad), radii_m * np.sin(angles_rad), heights_m]
    foot_m = at_height(site.centre_m, site.levels.ground_z_m)
    return np.asarray(foot_m + np.column_stack(offsets_m))


def _laps_text(site: LandmarkSite, laps: Laps) -> str:
    if laps.count == 1:
        return f"Fly one clockwise lap of the {site.name}."
    return (
        f"Fly {laps.count} clockwise laps of the {site.name}, sinking to {laps.height_m[1]} m "
        f"and closing in to {laps.radius_m[1]} m."
    )
