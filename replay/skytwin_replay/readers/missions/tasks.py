"""The task that waypoints set: a route through them, with a stage for each leg."""

import hashlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path

import numpy as np

from skytwin_core.geometry.polyline import distances_to_m
from skytwin_core.geometry.transforms import wrap
from skytwin_core.utils.arrays import Floats
from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.validation import plain
from skytwin_replay.analysis.logs.registration import Placement
from skytwin_replay.episode.episode import Episode
from skytwin_replay.episode.mission import MISSION
from skytwin_replay.episode.task import Route, Stage, Task, within_limit
from skytwin_replay.episode.trajectory import Trajectory
from skytwin_replay.readers.base import Source
from skytwin_replay.readers.logs.detect import head_of
from skytwin_replay.readers.missions.files import is_mission, read_mission
from skytwin_replay.readers.missions.placing import Datums, positions_in
from skytwin_replay.readers.missions.waypoints import RETURN, TAKEOFF, Waypoints, mission_waypoints
from skytwin_scene.scene import Scene

_STEP_M, _TURN_STEP_RAD = 1.0, math.radians(5)
_LEAST_MOVE_M = 0.1
_LEAST_LEVEL_MOVE_M = 1.0
"""A move that is shorter than this, seen from above, needs no turn."""
_RETURN_BAND_M = 1.0
_NEAR_M = 2.0


def find_missions(files: Sequence[Path]) -> list[Source]:
    """Return a source for each mission. Its episode has a task, and no flight."""
    missions = (path for path in files if is_mission(path, head_of(path)))
    return [Source(path, path.stem, (path,), partial(_read, path)) for path in missions]


def _read(path: Path) -> Episode:
    mission = read_mission(path)
    waypoints = mission_waypoints(path, mission)
    # With no scene, altitudes are as the file gives them, unless it says how high its home is.
    datums = Datums(sea_z_m=math.nan if mission.home and mission.home[2] > -math.inf else 0.0)
    positions_m, _ = positions_in(None, waypoints, Placement(), datums)
    task = task_through(waypoints, positions_m, 0.0, turns=True)
    return Episode(path, task, mission=mission).with_settings(log=plain(waypoints.frame))


def task_to_fly(waypoints: Waypoints, scene: Scene) -> Task:
    """Return the task of flying the waypoints in a scene, turning on the spot to face each leg."""
    return task_through(
        waypoints, *positions_in(scene, waypoints, Placement(), Datums()), turns=True
    )


def task_to_score(
    waypoints: Waypoints,
    scene: Scene | None,
    given: Placement,
    datums: Datums,
    flown: Trajectory | None,
) -> Task:
    """Return the task against which a log of the waypoints is scored."""
    positions_m, turn_rad = positions_in(scene, waypoints, given, datums)
    key = _key(waypoints)
    if flown and abs(flown.positions_m[0, 2] - datums.takeoff_z_m) <= _NEAR_M:
        _move_home(positions_m, waypoints, flown)
    if flown and len(positions_m) > 1 and waypoints.points[-1].leg == RETURN:
        above_m = positions_m[-2:].copy()
        above_m[:, 2] = _return_z_m(flown, *above_m)
        positions_m = np.vstack([positions_m[:-1], above_m])
        waypoints = replace(waypoints, points=[*waypoints.points, waypoints.points[-1]])
    return replace(
        task_through(waypoints, positions_m, turn_rad, turns=False), step_budget=None, key=key
    )


def _move_home(positions_m: Floats, waypoints: Waypoints, flown: Trajectory) -> None:
    """Move a mission's take-off and return to where a log began, which is its autopilot's home.

    Some autopilots fly on to the take-off's planned place. Then that stays where it is.
    """
    home_m = flown.positions_m[0, :2]
    if waypoints.points[-1].leg == RETURN:
        positions_m[-1, :2] = home_m
    if waypoints.points[0].leg == TAKEOFF and len(positions_m) > 1:
        to_next_m = distances_to_m(flown.positions_m, positions_m[1])
        before_m = flown.positions_m[: (to_next_m <= to_next_m.min() + _NEAR_M).argmax() + 1]
        if distances_to_m(before_m, positions_m[0]).min() > _NEAR_M:
            positions_m[0, :2] = home_m


def with_return_as_flown(task: Task, flown: Trajectory) -> Task:
    """Return a task that was made before its flight, with its return at the height flown."""
    route = task.route
    if route is None or len(route.stages) < 2 or (last := route.stages[-1]).name != RETURN:
        return task
    table = np.column_stack([route.positions_m, route.yaw_rad])
    rows, above = list(table[: last.first]), table[[last.first - 1, -1]]
    above[:, 2], above[:, 3] = _return_z_m(flown, *above[:, :3]), math.nan
    for pose in above:
        rows += _steps(rows[-1], pose, turns=False)
    table, stages = np.array(rows), (*route.stages[:-1], replace(last, last=len(rows) - 1))
    return replace(task, route=Route(table[:, :3].copy(), wrap(table[:, 3]), stages))


def _return_z_m(flown: Trajectory, start_m: Floats, home_m: Floats) -> float:
    """Return the height of a return. It is the log's own, if the autopilot climbed for it."""
    after_m = flown.positions_m[distances_to_m(flown.positions_m, start_m).argmin() :]
    gaps_m = np.linalg.norm(after_m[:, :2] - (start_m + home_m)[:2] / 2, axis=1)
    z_m = after_m[gaps_m <= gaps_m.min() + _RETURN_BAND_M, 2][-1]
    return float(z_m if z_m > start_m[2] + _RETURN_BAND_M else start_m[2])


def task_through(waypoints: Waypoints, positions_m: Floats, turn_rad: float, turns: bool) -> Task:
    """Return the task of waypoints that lie at these positions, turned by `turn_rad`."""
    within_limit(Route(positions_m, np.zeros(len(positions_m))), waypoints.path)
    given_rad = [math.nan if p.yaw_rad is None else p.yaw_rad + turn_rad for p in waypoints.points]
    poses = np.column_stack([positions_m, given_rad])
    if math.isnan(poses[0, 3]):
        facings = (_facing_rad(positions_m[0], point_m) for point_m in positions_m)
        poses[0, 3] = next((yaw_rad for yaw_rad in facings if yaw_rad is not None), math.pi / 2)
    rows, stages = [poses[0]], list[Stage]()
    for name, own in groupby(range(1, len(poses)), key=lambda row: waypoints.points[row].leg):
        for row in own:
            rows += _steps(rows[-1], poses[row], turns)
        first = stages[-1].last + 1 if stages else 0
        if len(rows) > max(first, 1):
            text = "Fly to ({:.1f}, {:.1f}, {:.1f}).".format(*rows[-1][:3].round(1) + 0.0)
            stages.append(Stage(len(stages), name, first, len(rows) - 1, text))
    if not stages:
        raise SkyTwinError(f"{waypoints.path}: its waypoints are all in one place. Add another.")
    table = np.array(rows)
    route = Route(table[:, :3].copy(), wrap(table[:, 3]), tuple(stages))
    instruction = f"Fly through the waypoints of {waypoints.path.stem}, in order."
    return Task(MISSION, instruction, route, step_budget=len(route) - 1, key=_key(waypoints))


def _steps(start: Floats, end: Floats, turns: bool) -> Iterator[Floats]:
    """Yield the poses, as x, y, z and yaw, that lead to a waypoint. Its yaw may be NaN."""
    if math.isnan(end[3]):
        yaw_rad = _facing_rad(start, end)
        facing = np.append(start[:3], start[3] if yaw_rad is None else yaw_rad)
        yield from _steps(start, facing, turns) if turns else ()
        start, end = facing, np.append(end[:3], facing[3])
    move = np.append(end[:3] - start[:3], wrap(end[3] - start[3]))
    length_m = math.hypot(*move[:3])
    if length_m >= _LEAST_MOVE_M or abs(move[3]) >= _TURN_STEP_RAD / 5:
        count = math.ceil(max(length_m / _STEP_M, abs(move[3]) / _TURN_STEP_RAD) - 1e-6)
        yield from start + np.linspace(0, 1, count + 1)[1:, None] * move


def _facing_rad(start_m: Floats, end_m: Floats) -> float | None:
    east_m, north_m = (end_m[:2] - start_m[:2]).tolist()
    is_level = math.hypot(east_m, north_m) >= _LEAST_LEVEL_MOVE_M
    return math.atan2(north_m, east_m) if is_level else None


def _key(waypoints: Waypoints) -> str:
    """Return a key that every flight of these waypoints shares, wherever they are placed."""
    rows = [(p.point_m.real, p.point_m.imag, p.height_m) for p in waypoints.points]
    return hashlib.sha256((np.round(rows, 2) + 0.0).tobytes()).hexdigest()[:16]
