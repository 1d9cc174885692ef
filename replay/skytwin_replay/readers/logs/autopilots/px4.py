"""PX4's own topics, which a ULog and a bag of px4_msgs both hold."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from skytwin_core.geometry.ned import swap_attitude, swap_world
from skytwin_core.geometry.transforms import yaw_from_bearing
from skytwin_core.utils.arrays import Bools, Floats, vec3
from skytwin_replay.episode.episode import Event
from skytwin_replay.episode.flight_modes import nav_state_name
from skytwin_replay.episode.metadata import Origin
from skytwin_replay.episode.trajectory import LoggedSetpoints, Trajectory
from skytwin_replay.readers.logs import clocks, tracks
from skytwin_replay.readers.logs.log import Fixes, Log, changes, reports_of

Columns = dict[str, Floats]
"""A topic's, by field name, with `q[0]` for an array's element, and `t_s`."""

POSITIONS = ("vehicle_local_position", "vehicle_odometry")
TOPICS = (
    *POSITIONS,
    "vehicle_attitude",
    "vehicle_local_position_groundtruth",
    "vehicle_attitude_groundtruth",
    "vehicle_global_position",
    "trajectory_setpoint",
    "vehicle_local_position_setpoint",
    "offboard_control_mode",
    "vehicle_status",
    "vehicle_land_detected",
    "actuator_armed",
)
THRUST = "vehicle_attitude_setpoint"
"""Only a ULog is searched for it."""

_ARMED = 2
_FLAGS = {
    "actuator_armed": {
        "kill": "kill_switch",
        "manual_lockdown": "kill_switch",
        "termination": "termination",
        "force_failsafe": "termination",
    },
    "vehicle_land_detected": {"freefall": "free_fall"},
}
"""The incident that each flag reports. PX4 1.17 renamed the first two."""
_SETPOINT_FIELDS = {"position": "", "velocity": "v", "acceleration": "acc_"}
"""Each array of a setpoint, and what older versions put before its x, y and z."""
_FAILURES = 1 | 2 | 16 | 128
"""The failure detector's bits for roll, pitch, an ESC and a motor."""
_ALIGNMENT_DEG = 10.0
"""A healthy estimator turns its heading by less as it aligns, on the ground and after take-off."""


def clock_steps(topics: Mapping[str, Columns]) -> list[clocks.ClockStep]:
    position = _first(topics, *POSITIONS)
    return clocks.steps_in(position["t_s"], positions_m(position)) if position else []


def px4_log(source: str, topics: Mapping[str, Columns]) -> Log:
    topics = {name: _in_order(topic) for name, topic in topics.items()}
    log = Log(source)
    if position := _first(topics, *POSITIONS):
        log = _with_estimate(log, position, topics)
    if truth := topics.get("vehicle_local_position_groundtruth"):
        true, _ = _track(truth, topics.get("vehicle_attitude_groundtruth"))
        origins = _origins(truth)
        origin = Origin(*vec3(np.nan_to_num(origins.geodetic[-1])), True) if origins else None
        log = replace(log, true=true, true_origin=origin)
    setpoints = (topics.get(n) for n in ("trajectory_setpoint", "vehicle_local_position_setpoint"))
    commanded = next(filter(None, map(_setpoints, filter(None, setpoints))), None)
    if "thrust_body[2]" in (thrust := topics.get(THRUST, {})):
        log = replace(log, throttle=tracks.throttle_of(thrust["t_s"], -thrust["thrust_body[2]"]))
    return with_state(replace(log, commanded=commanded, setpoints=_with_rates(topics)), topics)


def with_state(log: Log, topics: Mapping[str, Columns]) -> Log:
    """Return the log with what these topics say of arming, modes, failsafes and incidents."""
    if status := topics.get("vehicle_status"):
        t_s = status["t_s"]
        log = replace(
            log,
            armed=changes(t_s, status["arming_state"] == _ARMED, bool),
            modes=changes(t_s, status["nav_state"].astype(int), nav_state_name),
            failsafe=changes(t_s, status.get("failsafe", ()), bool),
        )
    if land := topics.get("vehicle_land_detected"):
        log = replace(log, airborne=changes(land["t_s"], land["landed"] == 0, bool))
    if stream := topics.get("offboard_control_mode"):
        log = replace(log, setpoints_t_s=stream["t_s"])
    return replace(log, reports=_reports(topics))


def _reports(topics: Mapping[str, Columns]) -> list[Event]:
    reports = []
    for name in _FLAGS.keys() & topics.keys():
        for flag, kind in _FLAGS[name].items():
            reports += reports_of(kind, topics[name]["t_s"], topics[name].get(flag, ()))
    if "failure_detector_status" in (status := topics.get("vehicle_status", {})):
        failed = status["failure_detector_status"].astype(int) & _FAILURES > 0
        reports += reports_of("vehicle_failure", status["t_s"], failed)
    return reports


def _with_estimate(log: Log, position: Columns, topics: Mapping[str, Columns]) -> Log:
    track, has_heading = _track(position, _first(topics, "vehicle_attitude", "vehicle_odometry"))
    track = replace(track, valid=track.valid & _all(position, "xy_valid", "z_valid"))
    resets = tracks.jumps(track)
    if "xy_reset_counter" in position:
        resets |= tracks.counted(position["xy_reset_counter"] + position["z_reset_counter"])
    if "reset_counter" in position:
        resets |= tracks.counted(position["reset_counter"]) & tracks.noticeable(track)
    track, events = tracks.with_resets(track, resets)
    return replace(
        log,
        estimated=track,
        has_heading=has_heading,
        fixes=_origins(position) or _fixes(topics.get("vehicle_global_position"), track),
        events=events + _heading_resets(position),
    )


def _track(position: Columns, attitude: Columns | None) -> tuple[Trajectory, bool]:
    """Return the trajectory, and whether the log gives its heading."""
    t_s, enu_m = position["t_s"], positions_m(position)
    bearing_rad = position.get("heading", position.get("yaw"))
    if attitude:
        wxyz = swap_attitude(np.column_stack([attitude[f"q[{n}]"] for n in range(4)]))
        wxyz = tracks.attitudes_at(t_s, attitude["t_s"], wxyz)
    elif bearing_rad is not None:
        wxyz = tracks.wxyz_from_bearing(bearing_rad)
    else:
        return tracks.track_of(t_s, enu_m, tracks.wxyz_along(enu_m)), False
    return tracks.track_of(t_s, enu_m, wxyz), True


def _setpoints(topic: Columns) -> Trajectory | None:
    return tracks.setpoint_track(topic["t_s"], positions_m(topic), yaw_from_bearing(topic["yaw"]))


def _with_rates(topics: Mapping[str, Columns]) -> LoggedSetpoints | None:
    for name in ("trajectory_setpoint", "vehicle_local_position_setpoint"):
        if topic := topics.get(name):
            ned = [_vectors(topic, *names) for names in _SETPOINT_FIELDS.items()]
            is_output = name != "trajectory_setpoint"
            if found := tracks.logged_setpoints(topic["t_s"], ned, topic["yaw"], is_output):
                return found
    return None


def _vectors(topic: Columns, array: str, older_prefix: str) -> Floats:
    unknown = np.full(len(topic["t_s"]), np.nan)
    older = (topic.get(older_prefix + axis, unknown) for axis in "xyz")
    return np.column_stack([topic.get(f"{array}[{n}]", old) for n, old in enumerate(older)])


def positions_m(topic: Columns) -> Floats:
    """Return a topic's positions as east, north and up."""
    names = "xyz" if "x" in topic else [f"position[{axis}]" for axis in range(3)]
    return swap_world(np.column_stack([topic[name] for name in names]))


def _origins(position: Columns) -> Fixes | None:
    if "ref_lat" not in position:
        return None
    height_m = np.where(_all(position, "z_global"), position["ref_alt"], np.nan)
    geodetic = np.column_stack([position["ref_lat"], position["ref_lon"], height_m])
    known = tracks.on_earth(geodetic) & _all(position, "xy_global")
    if not known.any():
        return None
    return Fixes(position["t_s"][known], np.zeros((known.sum(), 3)), geodetic[known], True)


def _fixes(topic: Columns | None, track: Trajectory) -> Fixes | None:
    if topic is None:
        return None
    geodetic = np.column_stack([topic[name] for name in ("lat", "lon", "alt")])
    return tracks.fixes_of(topic["t_s"], geodetic, track, on_sphere=True)


def _heading_resets(position: Columns) -> list[Event]:
    if "heading_reset_counter" not in position or "delta_heading" not in position:
        return []
    rows = tracks.counted(position["heading_reset_counter"])
    turns = zip(position["t_s"][rows], np.degrees(position["delta_heading"][rows]), strict=True)
    return [
        Event(float(t_s), "reset", f"heading by {abs(by):.0f}°", "estimator")
        for t_s, by in turns
        if abs(by) > _ALIGNMENT_DEG
    ]


def _first(topics: Mapping[str, Columns], *names: str) -> Columns | None:
    return next((topics[name] for name in names if name in topics), None)


def _all(topic: Columns, *flags: str) -> Bools:
    """Return the rows that have all the flags set. One that this PX4 lacks counts as set."""
    ones = np.ones_like(topic["t_s"])
    return np.asarray(np.all([topic.get(flag, ones) != 0 for flag in flags], axis=0))


def _in_order(topic: Columns) -> Columns:
    rows = tracks.in_order(topic["t_s"])
    return {name: column[rows] for name, column in topic.items()}
