"""Puts waypoints in a scene: on the map, and at the heights that they mean."""

import math
from dataclasses import dataclass, replace

import numpy as np

from skytwin_core.utils.arrays import Floats
from skytwin_core.utils.errors import SkyTwinError
from skytwin_replay.analysis.logs import registration
from skytwin_replay.analysis.logs.registration import Placement
from skytwin_replay.episode.episode import Episode
from skytwin_replay.episode.metadata import LogInfo
from skytwin_replay.episode.mission import MISSION
from skytwin_replay.readers.missions.waypoints import LANDING, Waypoints
from skytwin_scene.mesh.collision import Mesh
from skytwin_scene.scene import Scene

_HIGHEST_USUAL_M = 150.0
"""Drones seldom fly higher above their take-off."""
_ON_GROUND_M, _HOVER_M = 0.3, 1.5


@dataclass(frozen=True)
class Datums:
    """The scene's z at each level from which heights may count. NaN where that is not known."""

    takeoff_z_m: float = math.nan
    sea_z_m: float = math.nan
    origin_z_m: float = math.nan

    @staticmethod
    def of(logged: Episode, placed: Episode) -> "Datums":
        """Return the datums of a log, given as it was read and as it lies in the scene."""
        frame = logged.metadata.log
        if not (frame and logged.flown and placed.flown) or frame.in_scene_frame:
            return Datums()
        origin_z_m = float(placed.flown.positions_m[0, 2] - logged.flown.positions_m[0, 2])
        ground_z_m, z_m = frame.ground_z_m, logged.flown.positions_m[:, 2]
        if ground_z_m is None:  # It begins in the air, but it may land and disarm.
            has_landed = logged.scored_span_s[1] < math.inf and z_m[-1] <= z_m.min() + _HOVER_M
            ground_z_m = float(z_m[-1]) if has_landed else math.nan
        return Datums(origin_z_m + ground_z_m, origin_z_m - _altitude_m(frame), origin_z_m)


def positions_in(
    scene: Scene | None, waypoints: Waypoints, given: Placement, flown: Datums
) -> tuple[Floats, float]:
    """Return the waypoints' positions in a scene, and the turn to add to their yaw.

    Heights count from the datums of the log that is scored, if any: its autopilot flew by those.
    """
    local_m = np.array([(p.point_m.real, p.point_m.imag, p.height_m) for p in waypoints.points])
    mesh, frame = scene.mesh if scene else None, waypoints.frame
    if frame.in_scene_frame:
        return _off_the_ground(local_m, waypoints, mesh), 0.0
    sea_z_m = math.nan
    if scene and scene.georeference and frame.origin and not given.is_given:
        scene_from_local = registration.by_gps(frame.origin, scene)
        sea_z_m = -scene.georeference.origin_m[2]
        if far := registration.how_far(scene_from_local.position_m(local_m), scene):
            raise SkyTwinError(
                f"{waypoints.path}: its waypoints lie {far} from the scene {scene.name}. "
                "Give the scene that it was planned for, or move it with a task file's `origin`."
            )
    else:
        scene_from_local = given.scene_from_log
        if scene and not given.is_given:
            waypoints.notes.append(
                f"Nothing ties {waypoints.path.name} to the scene, so its origin, or its home "
                "point, is taken for the scene's."
            )
    positions_m, origin_m = scene_from_local.position_m(local_m), scene_from_local.origin_m
    ground_z_m = math.nan
    if len(given.origin_m or ()) == 3:
        ground_z_m = float(origin_m[2])
    elif mesh:
        ground_z_m = registration.takeoff_z_m(mesh, origin_m, positions_m, waypoints.notes)
    takeoff_z_m = _known(flown.takeoff_z_m, ground_z_m)
    datums = Datums(takeoff_z_m, _known(flown.sea_z_m, sea_z_m), flown.origin_z_m)
    positions_m[:, 2] = local_m[:, 2] + _zeros_z_m(waypoints, datums, positions_m, mesh)
    return _off_the_ground(positions_m, waypoints, mesh), scene_from_local.turn_rad


def _zeros_z_m(waypoints: Waypoints, datums: Datums, at_m: Floats, mesh: Mesh | None) -> Floats:
    """Return the scene's z from which each waypoint's height counts."""
    home_m = _altitude_m(waypoints.frame)
    takeoff_z_m = _known(datums.takeoff_z_m, datums.sea_z_m + home_m, datums.origin_z_m, 0.0)
    sea_z_m = _known(datums.sea_z_m, takeoff_z_m - home_m)
    is_guessed = math.isnan(_known(datums.takeoff_z_m, datums.sea_z_m + home_m))
    if is_guessed and waypoints.points[0].datum == "take-off":
        waypoints.notes.append(
            f"Nothing says how high the take-off is, so the heights in {waypoints.path.name} count "
            "from the origin."
        )
    if _are_heights(waypoints, replace(datums, sea_z_m=sea_z_m)):
        sea_z_m = takeoff_z_m
        waypoints.notes.append(
            f"The altitudes in {waypoints.path.name} are taken to count from the take-off."
        )
    kinds = np.array([point.datum for point in waypoints.points])
    if math.isnan(sea_z_m) and (kinds == "sea").any():
        raise SkyTwinError(
            f"{waypoints.path}: its altitudes are above the sea, and nothing says how high the "
            "ground is. Give a georeferenced --scene, or heights above the take-off."
        )
    terrain_z_m = mesh.top_z_m(at_m[:, :2]) if mesh else np.full(len(at_m), np.nan)
    follows = [p.datum == "terrain" and p.leg != LANDING for p in waypoints.points]
    if np.isnan(terrain_z_m[follows]).any():
        waypoints.notes.append("Where there is no mesh, the terrain is taken to be level.")
    zeros_m: dict[str, float | Floats] = {
        "sea": sea_z_m,
        "origin": _known(datums.origin_z_m, takeoff_z_m),
        "terrain": np.where(np.isnan(terrain_z_m), takeoff_z_m, terrain_z_m),
    }
    return np.select([kinds == kind for kind in zeros_m], list(zeros_m.values()), takeoff_z_m)


def _are_heights(waypoints: Waypoints, datums: Datums) -> bool:
    """Return whether a table's altitudes must count from the take-off, as most planners' do.

    They do if they are low, and the sea is either unknown or would put them all underground.
    """
    if waypoints.frame.source == MISSION or waypoints.points[0].datum != "sea":
        return False
    highest_m = max(point.height_m for point in waypoints.points)
    is_buried = datums.sea_z_m + highest_m < datums.takeoff_z_m
    return highest_m <= _HIGHEST_USUAL_M and (is_buried or math.isnan(datums.sea_z_m))


def _off_the_ground(positions_m: Floats, waypoints: Waypoints, mesh: Mesh | None) -> Floats:
    """Return the positions with those on the ground lifted to a hover, since a contact fails."""
    if mesh:
        landings = [row for row, point in enumerate(waypoints.points) if point.leg == LANDING]
        for row in {0, len(positions_m) - 1, *landings}:
            ground_z_m = registration.ground_z_m(mesh, positions_m[row])
            if abs(positions_m[row, 2] - ground_z_m) <= _ON_GROUND_M:
                positions_m[row, 2] = ground_z_m + _HOVER_M
    return positions_m


def _altitude_m(frame: LogInfo) -> float:
    """Return the altitude of a frame's origin above the sea, or NaN."""
    return (
        math.nan if frame.origin is None or frame.origin.height_m is None else frame.origin.height_m
    )


def _known(*values: float) -> float:
    return next((value for value in values if not math.isnan(value)), math.nan)
