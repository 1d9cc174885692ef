"""What the topics of psdk_ros2 say about the flight of a DJI aircraft."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

import numpy as np

from skytwin_replay.episode import flight_modes
from skytwin_replay.readers.logs import tracks
from skytwin_replay.readers.logs.bag.aircraft import BagAircraft, label_of, share_out
from skytwin_replay.readers.logs.bag.topics import Clock, Topic
from skytwin_replay.readers.logs.log import Changes, Log, changes

_POSITION, STATUS, _DISPLAY = (
    f"psdk_interfaces/msg/{name}" for name in ("PositionFused", "FlightStatus", "DisplayMode")
)
_ATTITUDE = "geometry_msgs/msg/QuaternionStamped"
KINDS = (_POSITION, STATUS, _DISPLAY, _ATTITUDE)

_AIRBORNE = 2
_LAND = 12
_TOUCHING_DOWN_M = 3.0


def aircraft_in(topics: Mapping[str, Topic], names: Collection[str]) -> Iterator[BagAircraft]:
    positions = {n.rpartition("/")[0]: n for n, topic in topics.items() if topic.kind == _POSITION}
    for space, own in sorted(share_out(positions, names).items()):
        position = topics[positions[space]]
        positions_m = position.vectors("position")
        clock = Clock.of(position.received_s, position.stamps_s(), positions_m)
        aircraft = BagAircraft(Log("DJI bag (psdk_ros2)", label_of(space)), clock, own, topics)
        if turns := [t for t in aircraft.of_kind(_ATTITUDE) if "gimbal" not in t.name][:1]:
            wxyz = turns[0].vectors("quaternion", "wxyz")
            wxyz = tracks.attitudes_at(clock.t_s, aircraft.t_s(turns[0]), wxyz)
        else:
            wxyz = tracks.wxyz_along(positions_m)
        # `z_health` stays 0 on real aircraft.
        healthy = np.asarray(position.column("x_health", "y_health").all(axis=1))
        track = tracks.track_of(clock.t_s, positions_m, wxyz, healthy)
        log = aircraft.with_estimate(track, "gps_position_fused", "rtk_position", "gps_position")
        yield replace(aircraft, log=replace(log, has_heading=bool(turns)))


def with_state(log: Log, aircraft: BagAircraft) -> Log:
    """Return the log with the state that psdk_ros2 reports, whichever node gave its position."""
    if status := aircraft.first(STATUS):
        t_s, states = aircraft.t_s(status), status.column("flight_status")
        airborne = changes(t_s, states == _AIRBORNE, bool)
        log = replace(log, armed=changes(t_s, states > 0, bool), airborne=airborne)
    if display := aircraft.first(_DISPLAY):
        modes = changes(aircraft.t_s(display), display.column("display_mode"), int)
        modes = _without_confirmations(modes, log)
        log = replace(
            log,
            modes=[(t_s, flight_modes.dji_mode_name(mode)) for t_s, mode in modes],
            failsafe=[(t_s, mode == flight_modes.DJI_FORCED_LANDING) for t_s, mode in modes],
        )
    return log


def _without_confirmations(modes: Changes[int], log: Log) -> Changes[int]:
    """Leave out each forced landing that only confirms the last metre of an ordinary one."""
    track = log.estimated or log.true

    def is_low(t_s: float) -> bool:
        z_m = track.positions_m[track.valid & (track.t_s >= t_s), 2] if track else np.empty(0)
        return len(z_m) == 0 or z_m[0] - z_m.min() < _TOUCHING_DOWN_M

    return [
        (t_s, mode)
        for (t_s, mode), (_, last) in zip(modes, [(0.0, 0), *modes], strict=False)
        if not (mode == flight_modes.DJI_FORCED_LANDING and last == _LAND and is_low(t_s))
    ]
