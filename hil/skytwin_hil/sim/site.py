"""Where a simulated aircraft stands, and where its mission lies."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from skytwin_core.geometry.local_frame import LocalFrame
from skytwin_core.geometry.transforms import Pose
from skytwin_core.utils.arrays import Floats, vec3
from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.vehicles.base import VehicleContext
from skytwin_hil.vehicles.offboard.transit import LIFT_M, launch_site
from skytwin_replay.analysis.logs.registration import how_far
from skytwin_replay.episode.mission import Mission, MissionItem
from skytwin_replay.readers.missions import mav
from skytwin_replay.readers.missions.waypoints import mission_waypoints
from skytwin_scene.mesh.collision import Mesh
from skytwin_scene.scene import Scene

_NORTH_RAD = math.pi / 2
_ROOM_M, _TRIES = 0.7, 4
_UP = np.array([0.0, 0.0, 1.0])


def above(ground_m: Floats) -> Pose:
    """Return the pose from which a vehicle finds this point of the ground, facing north."""
    return Pose.level(ground_m + (LIFT_M + 0.6) * _UP, _NORTH_RAD)


def ground_at(
    scene: Scene, point_m: Sequence[float], ground_z_m: float | None, is_exact: bool
) -> Floats:
    """Return the level ground at a point: on the top surface, or below the point if it has a z.

    If that is no place to stand, return the nearest one, or with `is_exact`, raise and name it.
    """
    x_m, y_m = point_m[:2]
    place, mesh = f"({x_m:g}, {y_m:g})", scene.mesh
    z_m = math.nan if mesh else 0.0
    if mesh and len(point_m) == 3:
        from_m = np.array(point_m) + 0.1 * _UP
        z_m = float(from_m[2] - mesh.cast(from_m[None], -_UP)[0][0])
    elif mesh:
        z_m = float(mesh.top_z_m(np.array([[x_m, y_m]]))[0])
    if ground_z_m is not None and not (mesh and z_m > ground_z_m):
        z_m = ground_z_m
    if not math.isfinite(z_m):
        raise SkyTwinError(
            f"The scene {scene.name} has nothing to stand on at {place}. Give a --start on its "
            "mesh, or set the vehicle's `ground_z_m`."
        )
    wanted_m = np.array([x_m, y_m, z_m])
    found_m = _level_near(wanted_m, mesh, ground_z_m) if mesh else wanted_m
    if is_exact and math.dist(found_m[:2], wanted_m[:2]) > 0.01:
        raise SkyTwinError(
            f"The aircraft cannot stand at {place}, which slopes or is too close to something. "
            f"The nearest level spot is --start {found_m[0]:.1f},{found_m[1]:.1f}."
        )
    return found_m


def planned_home_m(path: Path, mission: Mission, scene: Scene) -> Floats | None:
    """Return where a mission's home lies in the scene, or None if it was planned elsewhere."""
    if scene.georeference is None:
        return None
    home_m = scene.georeference.position_m(np.array([_planned_frame(path, mission).origin]))
    if not np.isfinite(home_m).all():
        return None
    home_m[:, 2] = scene.mesh.bounds_m[1, 2] if scene.mesh else 0.0
    return None if how_far(home_m, scene) else home_m[0]


def moved(path: Path, mission: Mission, home: LocalFrame) -> Mission:
    """Return the mission with its home at another place on the Earth, and its shape kept."""
    planned = _planned_frame(path, mission)
    knows_sea = mission.home is not None and math.isfinite(mission.home[2])

    def item_moved(item: MissionItem) -> MissionItem:
        if item.frame in mav.ABOVE_SEA and item.command < mav.NAV_LAST:
            if not knows_sea:
                raise SkyTwinError(
                    f"{path}: its altitudes are above the sea, and it does not say how high its "
                    "home is, so it cannot be moved. Give heights above the take-off."
                )
            item = replace(item, altitude_m=item.altitude_m + home.origin[2] - planned.origin[2])
        place = item.latitude_deg, item.longitude_deg
        if item.frame not in mav.ON_EARTH or not mav.is_position(*place):
            return item
        latitude_deg, longitude_deg, _ = home.geodetic(planned.position_enu_m(np.append(place, 0)))
        return replace(item, latitude_deg=latitude_deg, longitude_deg=longitude_deg)

    return Mission(tuple(map(item_moved, mission.items)), vec3(np.array(home.origin)))


def _planned_frame(path: Path, mission: Mission) -> LocalFrame:
    origin = mission_waypoints(path, mission).frame.origin
    assert origin is not None, "a mission is on the Earth"
    return origin.frame


def _level_near(ground_m: Floats, mesh: Mesh, ground_z_m: float | None) -> Floats:
    """Return the nearest level spot that has room for the aircraft's body."""
    spot_m = ground_m
    with suppress(SkyTwinError):
        for _ in range(_TRIES):
            start = above(spot_m)
            context = VehicleContext(mesh, None, start, start.position_m[None])
            spot_m = launch_site(context, ground_z_m).ground_m
            (gap_m,), _faces, (nearest_m,) = mesh.closest(spot_m[None] + _UP)
            if gap_m >= _ROOM_M:
                return spot_m
            spot_m = spot_m + np.append((spot_m - nearest_m)[:2] / max(gap_m, 1e-3), 0.0)
    raise SkyTwinError(
        f"There is no level spot near ({ground_m[0]:g}, {ground_m[1]:g}). Give another --start."
    )
