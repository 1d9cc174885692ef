"""The position targets among an aircraft's MAVLink messages, as setpoints in its local frame."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skytwin_core.geometry.local_frame import LocalFrame
from skytwin_core.geometry.ned import swap_world
from skytwin_core.geometry.transforms import yaw_from_bearing
from skytwin_core.utils.arrays import Bools, Floats
from skytwin_replay.episode.trajectory import LoggedSetpoints, Trajectory
from skytwin_replay.readers.logs import tracks
from skytwin_replay.readers.logs.log import Fixes, Log, value_at

Stream = Mapping[str, NDArray[Any]]
"""The columns of one kind of message, and `t_s`."""

_RATES = ("vx", "vy", "vz", "afx", "afy", "afz")
_VECTORS = ("x", "y", "z", *_RATES)
"""A target's fields, in the order of their bits in its mask."""
_LOCAL = ("coordinate_frame", "type_mask", *_VECTORS, "yaw")
_GLOBAL = ("coordinate_frame", "type_mask", "lat_int", "lon_int", "alt", *_RATES, "yaw")
TARGET_FIELDS = {
    "POSITION_TARGET_LOCAL_NED": _LOCAL,
    "POSITION_TARGET_GLOBAL_INT": _GLOBAL,
    "SET_POSITION_TARGET_LOCAL_NED": ("target_system", *_LOCAL),
    "SET_POSITION_TARGET_GLOBAL_INT": ("target_system", *_GLOBAL),
}

_LOCAL_NED, _IGNORES_POSITION, _IGNORES_YAW = 1, 7, 1024
_ABOVE_SEA, _ABOVE_HOME = (0, 5), (3, 6)
"""The global frames. In the others, a height is above terrain that the log does not hold."""
_TAKING_OFF = 3
_FIXES_FOR_AN_ORIGIN = 51


def with_targets(log: Log, streams: Mapping[str, Stream], autopilot: str) -> Log:
    """Return the log with the targets that the autopilot reported, or that a client sent."""
    asked = streams.get("SET_POSITION_TARGET_LOCAL_NED")
    # The autopilot's own target covers every mode, and a client's only its own.
    own = streams.get("POSITION_TARGET_LOCAL_NED")
    if own and autopilot == "ArduPilot":
        own = _without_stale_targets(own, streams.get("EXTENDED_SYS_STATE"))
    asked_global, own_global = (
        _as_local(streams.get(kind), log.fixes, streams.get("GLOBAL_POSITION_INT"))
        for kind in ("SET_POSITION_TARGET_GLOBAL_INT", "POSITION_TARGET_GLOBAL_INT")
    )
    if own_global and autopilot == "PX4":
        own_global = _without_unused_waypoints(own_global, log)
    waypoints = _with_rates(own_global, is_output=True)
    setpoints = _first_that_lasts(
        _with_rates(own, is_output=autopilot == "PX4"),
        _with_rates(asked, is_output=False),
        _with_rates(asked_global, is_output=False),
        waypoints and replace(waypoints, are_waypoints=True),
    )
    return replace(
        log,
        commanded=next(filter(None, map(_positions, filter(None, [own, asked]))), None),
        setpoints=setpoints,
        setpoints_t_s=asked["t_s"] if asked else log.setpoints_t_s,
    )


def asked_for(frame: NDArray[Any], mask: NDArray[Any]) -> tuple[Bools, Bools]:
    """Return which position targets hold a local position, and which hold a heading."""
    return (frame == _LOCAL_NED) & (mask & _IGNORES_POSITION == 0), mask & _IGNORES_YAW == 0


def _first_that_lasts(*choices: LoggedSetpoints | None) -> LoggedSetpoints | None:
    """Return the first that is there for at least half as many seconds as any other."""
    seconds = {each: len(np.unique(each.t_s[each.is_whole] // 1)) for each in choices if each}
    return next((each for each in seconds if 2 * seconds[each] >= max(seconds.values())), None)


def _as_local(targets: Stream | None, fixes: Fixes | None, world: Stream | None) -> Stream | None:
    """Return targets on the Earth with the fields of local ones."""
    if targets is None or fixes is None:
        return None
    t_s, frames = targets["t_s"], targets["coordinate_frame"]
    zero_m: Floats = np.where(np.isin(frames, _ABOVE_SEA), 0.0, np.nan)
    if world:
        home_m = (world["alt"] - world["relative_alt"])[tracks.latest(t_s, world["t_s"])] / 1e3
        zero_m = np.where(np.isin(frames, _ABOVE_HOME), home_m, zero_m)
    geodetic = np.c_[targets["lat_int"] / 1e7, targets["lon_int"] / 1e7, targets["alt"] + zero_m]
    geodetic[~tracks.on_earth(geodetic), :2] = np.nan
    frame = LocalFrame((fixes.geodetic[0, 0], fixes.geodetic[0, 1], 0.0), fixes.on_sphere)
    # An autopilot may move its origin, so each target goes by the fixes of its own time.
    offsets_m = fixes.positions_m - frame.position_enu_m(fixes.geodetic)
    around = np.arange(_FIXES_FOR_AN_ORIGIN) - _FIXES_FOR_AN_ORIGIN // 2
    near_m = offsets_m.take(tracks.latest(t_s, fixes.t_s)[:, None] + around, axis=0, mode="clip")
    near_m.sort(axis=1)
    enu_m = frame.position_enu_m(geodetic) + near_m[:, _FIXES_FOR_AN_ORIGIN // 2]
    local = {"x": enu_m[:, 1], "y": enu_m[:, 0], "z": -enu_m[:, 2]}
    return {**targets, **local, "coordinate_frame": np.full(len(t_s), _LOCAL_NED)}


def _without_stale_targets(targets: Stream, state: Stream | None) -> Stream:
    """Blank ArduPilot's targets during a take-off, when it sends the last one, or zeros."""
    stale = ~np.any([targets[axis] for axis in "xyz"], axis=0)
    stale &= targets["type_mask"] & _IGNORES_POSITION == 0
    if state:
        stale |= state["landed_state"][tracks.latest(targets["t_s"], state["t_s"])] == _TAKING_OFF
    return {**targets, **{name: np.where(stale, np.nan, targets[name]) for name in ("x", "vx")}}


def _without_unused_waypoints(targets: Stream, log: Log) -> Stream:
    """Blank the waypoint that PX4 still sends in other modes, and a landing's, at a height of 0."""
    is_old = [value_at(log.modes, t_s) in ("Offboard", "Position") for t_s in targets["t_s"]]
    unused = np.array(is_old) | (targets["alt"] == 0)
    return {**targets, **{name: np.where(unused, np.nan, targets[name]) for name in ("x", "vx")}}


def _positions(stream: Stream) -> Trajectory | None:
    has_position, has_yaw = asked_for(stream["coordinate_frame"], stream["type_mask"])
    positions_m = swap_world(np.column_stack([stream[axis] for axis in "xyz"]))
    return tracks.setpoint_track(
        stream["t_s"],
        np.where(has_position[:, None], positions_m, np.nan),
        np.where(has_yaw, yaw_from_bearing(stream["yaw"]), np.nan),
    )


def _with_rates(stream: Stream | None, is_output: bool) -> LoggedSetpoints | None:
    if stream is None:
        return None
    mask, is_local = stream["type_mask"], stream["coordinate_frame"] == _LOCAL_NED
    values = np.column_stack([stream[name] for name in _VECTORS])
    is_given = is_local[:, None] & (mask[:, None] >> np.arange(9) & 1 == 0)
    ned = np.hsplit(np.where(is_given, values, np.nan), 3)
    bearing_rad = np.where(mask & _IGNORES_YAW, np.nan, stream["yaw"])
    return tracks.logged_setpoints(stream["t_s"], ned, bearing_rad, is_output)
