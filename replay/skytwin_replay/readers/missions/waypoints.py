"""The waypoints that a mission's items, or the rows of a table, send an aircraft through."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import numpy as np

from skytwin_core.geometry.polyline import norms_m
from skytwin_core.utils.errors import SkyTwinError
from skytwin_replay.episode.episode import Episode
from skytwin_replay.episode.metadata import LogInfo, Origin
from skytwin_replay.episode.mission import MISSION, Mission, MissionItem
from skytwin_replay.readers.missions import mav

MOST_WAYPOINTS = 20_000
TAKEOFF, RETURN, LANDING = "take-off", "return", "landing"

Datum = Literal["take-off", "sea", "terrain", "origin"]

_DATUMS: dict[int, Datum] = {
    **dict.fromkeys(mav.ABOVE_SEA, "sea"),
    **dict.fromkeys(mav.ABOVE_HOME, "take-off"),
    **dict.fromkeys(mav.ABOVE_TERRAIN, "terrain"),
}
_TAKEOFFS, _LANDINGS = (mav.TAKEOFF, mav.VTOL_TAKEOFF), (mav.LAND, mav.VTOL_LAND)
_LOITERS = (mav.LOITER_UNLIM, mav.LOITER_TURNS, mav.LOITER_TIME, mav.LOITER_TO_ALT)
_MOVES = (mav.WAYPOINT, mav.SPLINE_WAYPOINT, *_TAKEOFFS, *_LANDINGS, *_LOITERS)
_POINTS_A_TURN = 36
_FEW_ROWS, _LEAST_LEG_M = 20, 2.0


@dataclass(frozen=True)
class MissionWaypoint:
    leg: str
    """The name of the leg that leads here. Neighbours with one name are one leg."""
    point_m: complex
    """East and north of the origin, as x + iy."""
    height_m: float
    datum: Datum
    """What the height counts from."""
    yaw_rad: float | None = None


@dataclass(frozen=True)
class Waypoints:
    """Where an aircraft is sent, in the frame of the file that says so."""

    path: Path
    points: Sequence[MissionWaypoint]
    frame: LogInfo
    """The origin is a mission's home point, or else the first waypoint."""
    notes: list[str] = field(default_factory=list)


def waypoints_of(episode: Episode, to_fly: bool = False) -> Waypoints | None:
    """Return the waypoints of a mission or of a table with no times. Otherwise, return None.

    A table whose rows are many and close together is a path, and has none. With `to_fly`, such
    a path is one leg, and a log of a few distant rows counts even if it has times.
    """
    if episode.mission:
        return mission_waypoints(episode.path, episode.mission)
    logged, track = episode.metadata.log, episode.flown
    if logged is None or track is None or len(track) < 2 or episode.task.route is not None:
        return None
    is_sparse = np.median(norms_m(np.diff(track.positions_m, axis=0))) >= _LEAST_LEG_M
    has_legs = len(track) <= _FEW_ROWS or (is_sparse and len(track) <= MOST_WAYPOINTS)
    if not (any if to_fly else all)((episode.nominal_clock, has_legs)):
        return None
    if (
        has_legs
        and episode.nominal_clock
        and (whole := episode.best_track)
        and not whole.valid.all()
    ):
        raise SkyTwinError(
            f"{episode.path}: waypoint {whole.valid.argmin() + 1} lacks a part of its position. "
            "Fill it in, or delete it."
        )
    datum: Datum = "origin"
    zero_m = 0.0
    if logged.ground_z_m is not None:
        datum, zero_m = "take-off", logged.ground_z_m
    elif logged.origin and logged.origin.height_m is not None and not logged.in_scene_frame:
        datum, zero_m = "sea", -logged.origin.height_m
    points = [
        MissionWaypoint(
            f"waypoint {row + 1}" if has_legs else "path",
            complex(x_m, y_m),
            z_m - zero_m,
            datum,
            float(track.yaw_rad[row]) if logged.has_heading else None,
        )
        for row, (x_m, y_m, z_m) in enumerate(track.positions_m.tolist())
    ]
    # The first row's altitude is no home point's.
    origin = logged.origin and replace(logged.origin, height_m=None)
    return Waypoints(episode.path, points, replace(logged, origin=origin))


def mission_waypoints(path: Path, mission: Mission) -> Waypoints:
    """Return the waypoints of a mission, from the top of its take-off."""
    places = [(i.latitude_deg, i.longitude_deg) for i in mission.items if i.command in _MOVES]
    first = next((place for place in places if mav.is_position(*place)), None)
    if first is None:
        raise SkyTwinError(f"{path}: this mission has no waypoint. Add some, and save it again.")
    latitude_deg, longitude_deg, home_m = mission.home or (*first, math.nan)
    origin = Origin(latitude_deg, longitude_deg, home_m if math.isfinite(home_m) else None)
    points: list[MissionWaypoint] = []
    notes: list[str] = []
    for number, item in _as_flown(path, mission.items, notes):
        if item.command == mav.RETURN_TO_LAUNCH:
            points += [replace(last, leg=RETURN, point_m=0j) for last in points[-1:]]
        elif item.command in _MOVES:
            points += _moves(item, number, points[-1] if points else None, origin, path)
        elif item.command < mav.NAV_LAST and item.command != mav.DELAY:
            notes.append(f"The route leaves out the mission's command {item.command}.")
        if item.command == mav.SPLINE_WAYPOINT:
            notes.append("The route goes straight between the mission's spline waypoints.")
        if len(points) > MOST_WAYPOINTS:
            raise _too_many(path)
        if item.command in (mav.RETURN_TO_LAUNCH, mav.LOITER_UNLIM):
            break
    frame = LogInfo(MISSION, origin, has_heading=False)
    return Waypoints(path, points, frame, list(dict.fromkeys(notes)))


def _as_flown(
    path: Path, items: Sequence[MissionItem], notes: list[str]
) -> Iterator[tuple[int, MissionItem]]:
    """Yield the items in the order of their flight, each with its number, counted from 1."""
    jumps: Counter[int] = Counter()
    index = 0
    for _ in range(10 * MOST_WAYPOINTS):
        if index == len(items):
            return
        yield index + 1, (item := items[index])
        target, repeats = item.params[:2]
        if item.command == mav.DO_JUMP_TAG:
            notes.append("The route does not follow the mission's jumps to tags.")
        is_jump = item.command == mav.DO_JUMP
        if is_jump and repeats < 0 and target <= index:
            notes.append("The mission repeats for ever. Its route ends after the first round.")
            return
        jumps[index] += is_jump
        index = int(target) if is_jump and (repeats < 0 or jumps[index] <= repeats) else index + 1
    raise _too_many(path)


def _moves(
    item: MissionItem, number: int, last: MissionWaypoint | None, origin: Origin, path: Path
) -> list[MissionWaypoint]:
    """Return the waypoints of one item that moves the aircraft."""
    is_placed = mav.is_position(item.latitude_deg, item.longitude_deg)
    is_lost = not is_placed and (abs(item.latitude_deg) > 0 or abs(item.longitude_deg) > 0)
    if item.frame not in _DATUMS or is_lost:
        raise SkyTwinError(
            f"{path}: item {number} does not give a latitude and a longitude in degrees (its frame "
            f"is {item.frame}). Plan the mission on a map, or give a CSV of waypoints."
        )
    point_m = last.point_m if last else 0j
    if is_placed:
        place = np.array([item.latitude_deg, item.longitude_deg, 0.0])
        point_m = complex(*origin.frame.position_enu_m(place)[:2])
    leg = TAKEOFF if item.command in _TAKEOFFS else f"waypoint {number}"
    there = MissionWaypoint(leg, point_m, item.altitude_m, _DATUMS[item.frame])
    # A landing is approached level. ArduPilot takes an altitude of zero for the present one.
    keeps_height = item.command in _LANDINGS or not abs(item.altitude_m) > 0
    if last and keeps_height and last.leg != LANDING:
        there = replace(last, leg=leg, point_m=point_m)
    if not math.isfinite(there.height_m):
        raise SkyTwinError(f"{path}: item {number} has no altitude. Give it one.")
    if item.command in _LANDINGS:
        return [there, MissionWaypoint(LANDING, point_m, 0.0, "terrain")]
    turns, radius_m = item.params[0], item.params[2]
    if item.command == mav.LOITER_TURNS and turns > 0 and 0 < abs(radius_m) < math.inf:
        if turns * _POINTS_A_TURN > MOST_WAYPOINTS:
            raise _too_many(path)
        return _circle(there, last.point_m if last else point_m, turns, radius_m)
    return [there]


def _circle(
    centre: MissionWaypoint, from_m: complex, turns: float, radius_m: float
) -> list[MissionWaypoint]:
    """Return turns about a point, begun on the near side. A positive radius is clockwise."""
    swept_rad = np.linspace(0, math.tau * turns, math.ceil(turns * _POINTS_A_TURN) + 1)
    angles_rad = np.angle(from_m - centre.point_m) - math.copysign(1, radius_m) * swept_rad
    ring_m = centre.point_m + abs(radius_m) * np.exp(1j * angles_rad)
    return [replace(centre, point_m=point_m) for point_m in ring_m.tolist()]


def _too_many(path: Path) -> SkyTwinError:
    return SkyTwinError(
        f"{path}: with its repeats, the mission has more than {MOST_WAYPOINTS:,} waypoints, the "
        "limit. Split it."
    )
