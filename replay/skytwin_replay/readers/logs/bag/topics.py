"""What the topics of mavros, of psdk_ros2 and of any other ROS 2 node say about a flight."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any

import numpy as np

from skytwin_core.geometry.ned import swap_attitude, swap_world
from skytwin_core.utils.arrays import Bools, Floats
from skytwin_replay.episode import flight_modes
from skytwin_replay.episode.trajectory import Trajectory
from skytwin_replay.readers.logs import tracks
from skytwin_replay.readers.logs.autopilots import mavlink
from skytwin_replay.readers.logs.log import Log, changes, clock_at, message

_POSES = {
    "nav_msgs/msg/Odometry": "pose.pose",
    "geometry_msgs/msg/PoseWithCovarianceStamped": "pose.pose",
    "geometry_msgs/msg/PoseStamped": "pose",
}
_FIX = "sensor_msgs/msg/NavSatFix"
KINDS = {
    *_POSES,
    _FIX,
    "geometry_msgs/msg/QuaternionStamped",
    *(f"mavros_msgs/msg/{n}" for n in ("State", "ExtendedState", "StatusText", "PositionTarget")),
    *(f"psdk_interfaces/msg/{name}" for name in ("PositionFused", "FlightStatus", "DisplayMode")),
}

_TRUE = re.compile(r"truth|(^|[/_])(gt|true|mocap|vicon|optitrack)($|[/_])")
_COMMANDED = re.compile(r"setpoint|target|goal|command|cmd|desired|reference")
_MAVROS_MODES = {
    "POSCTL": "Position",
    "ALTCTL": "Altitude",
    "AUTO.LOITER": "Hold",
    "AUTO.PRECLAND": "Precision land",
}
_DJI_AIRBORNE = 2
_CLOCK_JUMP_S = 1e5


@dataclass(frozen=True, eq=False)
class Topic:
    """The decoded messages of one topic, in the order of their arrival."""

    name: str
    kind: str
    received_s: Floats
    messages: list[Any]

    def column(self, *paths: str) -> Floats:
        """Return one field of every message, or rows of several fields."""
        with np.errstate(invalid="ignore"):
            return np.array(list(map(attrgetter(*paths), self.messages)), dtype=np.float64)

    def vectors(self, path: str, axes: str = "xyz") -> Floats:
        return self.column(*(f"{path}.{axis}" for axis in axes))


@dataclass(frozen=True, eq=False)
class Clock:
    """The clock of the position topic, onto which the times of other topics are mapped.

    Other nodes may stamp by another clock, or not at all.
    """

    position: Topic
    t_s: Floats

    @staticmethod
    def of(position: Topic, stamps_s: Floats | None = None) -> "Clock":
        if stamps_s is None:
            stamps_s = position.column("header.stamp.sec", "header.stamp.nanosec") @ [1, 1e-9]
        steady = tracks.in_order(stamps_s).mean() > 0.9 and np.ptp(stamps_s) < _CLOCK_JUMP_S
        return Clock(position, stamps_s if steady else position.received_s)

    def at(self, topic: Topic) -> Floats:
        if topic is self.position:
            return self.t_s
        return clock_at(topic.received_s, self.position.received_s, self.t_s)


def mavros_logs(topics: Mapping[str, Topic]) -> list[Log]:
    spaces = _namespaces(topics, "local_position/pose", "local_position/odom")
    return [replace(_mavros(_under(topics, space)), label=label_of(space)) for space in spaces]


def psdk_logs(topics: Mapping[str, Topic]) -> list[Log]:
    fused = {n: t for n, t in topics.items() if t.kind.endswith("/PositionFused")}
    spaces = _namespaces(fused, "position_fused")
    return [replace(_psdk(_under(topics, space)), label=label_of(space)) for space in spaces]


def plain_logs(topics: Mapping[str, Topic]) -> list[Log]:
    """Return a log from a bag's pose topics, whatever published them.

    The truth and the setpoints are known by their names. Of the rest, the topic with the most
    messages is the estimate.
    """
    poses = sorted((t for t in topics.values() if t.kind in _POSES), key=lambda t: -len(t.messages))
    truths = [topic for topic in poses if _TRUE.search(topic.name.lower())]
    asked = [topic for topic in poses if _COMMANDED.search(topic.name.lower())]
    others = [topic for topic in poses if topic not in truths + asked]
    if not others + truths:
        return []
    clock = Clock.of((others + truths)[0])
    log = Log("ROS 2 bag", true=_poses(truths[0], clock) if truths else None)
    if asked:
        log = replace(log, commanded=_poses(asked[0], clock))
    if others:
        log = _with_estimate(log, _poses(others[0], clock), clock, topics.values())
    if len(others) > 1:
        note = f"Of the bag's {len(others)} pose topics, {others[0].name} is taken for the drone."
        log = replace(log, notes=(note,))
    return [log]


def label_of(namespace: str) -> str:
    """Return a short name for the aircraft in a namespace."""
    own = re.sub(r"(wrapper/)?psdk_ros2|mavros", "", namespace)
    return re.sub(r"\W+", "-", own).strip("-") or "default"


def _mavros(topics: Mapping[str, Topic]) -> Log:
    position = topics.get("local_position/pose") or topics["local_position/odom"]
    clock = Clock.of(position)
    fixes = _named(topics, "global_position/global", "global_position/raw/fix")
    log = _with_estimate(Log("mavros bag"), _poses(position, clock), clock, fixes)
    if state := topics.get("state"):
        t_s, status = clock.at(state), state.column("system_status")
        log = replace(
            log,
            armed=changes(t_s, state.column("armed"), bool),
            modes=[c for c in changes(t_s, [m.mode for m in state.messages], _mavros_mode) if c[1]],
        )
        log = mavlink.with_system_status(log, t_s, status)
    if (extended := topics.get("extended_state")) and extended.column("landed_state").any():
        airborne = changes(clock.at(extended), extended.column("landed_state") > 1, bool)
        log = replace(log, airborne=airborne)
    if texts := topics.get("statustext/recv"):
        status_texts = map(message, clock.at(texts), (each.text for each in texts.messages))
        log = replace(log, events=[*log.events, *status_texts])
    asked = _named(topics, "setpoint_position/local", "setpoint_raw/local")
    targets = (_targets(t, clock) for t in _named(topics, "setpoint_raw/target_local") + asked)
    sent_s = np.sort(np.concatenate([np.empty(0), *map(clock.at, asked)]))
    return replace(log, commanded=next(filter(None, targets), None), setpoints_t_s=sent_s)


def _mavros_mode(mode: str) -> str:
    return _MAVROS_MODES.get(mode) or mavlink.mode_in_words(mode.removeprefix("AUTO."))


def _targets(topic: Topic, clock: Clock) -> Trajectory | None:
    """Return the setpoints. mavros takes east, north and up, even in a frame that is called NED."""
    if topic.kind in _POSES:
        return _poses(topic, clock)
    frames, masks = topic.column("coordinate_frame", "type_mask").astype(int).T
    has_position, has_yaw = mavlink.asked_for(frames, masks)
    positions_m = np.where(has_position[:, None], topic.vectors("position"), np.nan)
    yaw_rad = np.where(has_yaw, topic.column("yaw"), np.nan)
    return tracks.setpoint_track(clock.at(topic), positions_m, yaw_rad)


def _psdk(topics: Mapping[str, Topic]) -> Log:
    position, attitude = topics["position_fused"], topics.get("attitude")
    clock, positions_m = Clock.of(position), position.vectors("position")
    if attitude:
        turns = attitude.vectors("quaternion", "wxyz")
        wxyz = tracks.attitudes_at(clock.t_s, clock.at(attitude), turns)
    else:
        wxyz = tracks.wxyz_along(positions_m)
    # `z_health` stays 0 on real aircraft.
    healthy: Bools = np.asarray(position.column("x_health", "y_health").all(axis=1))
    track = tracks.track_of(clock.t_s, positions_m, wxyz, healthy)
    log = Log("DJI bag (psdk_ros2)", has_heading=attitude is not None)
    fixes = _named(topics, "gps_position_fused", "rtk_position", "gps_position")
    log = _with_estimate(log, track, clock, fixes)
    if status := topics.get("flight_status"):
        t_s, states = clock.at(status), status.column("flight_status")
        airborne = changes(t_s, states == _DJI_AIRBORNE, bool)
        log = replace(log, armed=changes(t_s, states > 0, bool), airborne=airborne)
    if display := topics.get("display_mode"):
        t_s, modes = clock.at(display), display.column("display_mode").astype(int)
        forced = changes(t_s, modes == flight_modes.DJI_FORCED_LANDING, bool)
        log = replace(log, modes=changes(t_s, modes, flight_modes.dji_mode_name), failsafe=forced)
    return log


def _with_estimate(log: Log, track: Trajectory, clock: Clock, topics: Iterable[Topic]) -> Log:
    """Return the log with this estimate, and the GPS fixes of the first topic that has some."""
    track, events = tracks.with_resets(track, tracks.jumps(track))
    fixes = (
        tracks.fixes_of(clock.at(topic), _geodetic(topic), track)
        for topic in topics
        if topic.kind == _FIX and "home" not in topic.name
    )
    return replace(log, estimated=track, events=events, fixes=next(filter(None, fixes), None))


def _geodetic(topic: Topic) -> Floats:
    has_fix = topic.column("status.status") >= 0
    return np.where(has_fix[:, None], topic.column("latitude", "longitude", "altitude"), np.nan)


def _poses(topic: Topic, clock: Clock) -> Trajectory:
    pose = _POSES[topic.kind]
    positions_m = topic.vectors(f"{pose}.position")
    wxyz = topic.vectors(f"{pose}.orientation", "wxyz")
    # A node that does not care for the attitude may leave all four numbers at zero.
    wxyz[~wxyz.any(axis=1), 0] = 1
    if topic.messages[0].header.frame_id.lower().endswith("_ned"):
        positions_m, wxyz = swap_world(positions_m), swap_attitude(wxyz)
    return tracks.track_of(clock.at(topic), positions_m, wxyz)


def _namespaces(topics: Mapping[str, Topic], *endings: str) -> list[str]:
    return sorted({n.removesuffix(end) for n in topics for end in endings if n.endswith(end)})


def _under(topics: Mapping[str, Topic], namespace: str) -> dict[str, Topic]:
    return {n.removeprefix(namespace): t for n, t in topics.items() if n.startswith(namespace)}


def _named(topics: Mapping[str, Topic], *names: str) -> list[Topic]:
    return [topics[name] for name in names if name in topics]
