"""What one aircraft's MAVLink messages say about its flight, under PX4 or ArduPilot."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skytwin_core.geometry.ned import swap_attitude, swap_world
from skytwin_core.utils.arrays import Bools, Floats
from skytwin_replay.episode import flight_modes
from skytwin_replay.episode.episode import Event
from skytwin_replay.episode.trajectory import Trajectory
from skytwin_replay.readers.logs import tracks
from skytwin_replay.readers.logs.autopilots.mavlink_targets import (
    TARGET_FIELDS,
    Stream,
    with_targets,
)
from skytwin_replay.readers.logs.log import Fixes, Log, changes, message, reports_of

FIELDS = {
    "HEARTBEAT": ("type", "autopilot", "base_mode", "custom_mode", "system_status"),
    "LOCAL_POSITION_NED": ("time_boot_ms", "x", "y", "z"),
    "GLOBAL_POSITION_INT": ("time_boot_ms", "lat", "lon", "alt", "relative_alt"),
    "GPS_GLOBAL_ORIGIN": ("latitude", "longitude", "altitude"),
    "ATTITUDE": ("time_boot_ms", "roll", "pitch", "yaw"),
    "ATTITUDE_QUATERNION": ("time_boot_ms", "q1", "q2", "q3", "q4"),
    "ESTIMATOR_STATUS": ("flags",),
    "EKF_STATUS_REPORT": ("flags",),
    "ODOMETRY": ("reset_counter",),
    "EXTENDED_SYS_STATE": ("landed_state",),
    **TARGET_FIELDS,
    "PARAM_VALUE": ("param_id", "param_value", "param_type"),
    "HIL_STATE_QUATERNION": ("lat", "lon", "alt", "attitude_quaternion"),
    "VFR_HUD": ("throttle",),
    "STATUSTEXT": ("text", "id", "chunk_seq"),
    "EVENT": ("id",),
}
EVENT_ID = 410
"""pymavlink does not decode this message."""

ARMED_FLAG = 128
_FAILSAFE_STATES = (5, 6)
_TERMINATION_STATE = 8
"""PX4 is in this state under a kill switch too."""
_AUTOPILOTS = {3: "ArduPilot", 12: "PX4"}
_ARDUPILOT_MODES = {1: "PLANE_MODE", 10: "ROVER_MODE", 11: "ROVER_MODE", 12: "SUB_MODE"}
_VTOL_TYPES = range(19, 26)
_PX4_FAILSAFE_EVENT = 31382480
_KNOWS_POSITION = 8 | 16 | 256 | 512
"""The flags for a relative or absolute position, now or once armed.

ArduPilot freezes its position on the ground.
"""
_ON_GROUND = 1
_REAL32 = 9


def mavlink_log(streams: Mapping[str, Stream]) -> Log:
    beats = streams.get("HEARTBEAT")
    autopilot = _AUTOPILOTS.get(int(beats["autopilot"][-1]), "MAVLink") if beats else "MAVLink"
    log = _with_estimate(Log(f"{autopilot} tlog"), streams, on_sphere=autopilot == "PX4")
    # On its link to a simulator, PX4 sends one blank heartbeat and no estimate.
    if beats and log.estimated:
        t_s = beats["t_s"]
        log = replace(
            log,
            armed=changes(t_s, beats["base_mode"] & ARMED_FLAG, bool),
            modes=changes(t_s, beats["custom_mode"], mode_namer(autopilot, int(beats["type"][-1]))),
        )
        log = with_system_status(log, t_s, beats["system_status"])
    if (state := streams.get("EXTENDED_SYS_STATE")) and state["landed_state"].any():
        log = replace(log, airborne=changes(state["t_s"], state["landed_state"] > _ON_GROUND, bool))
    if truth := streams.get("HIL_STATE_QUATERNION"):
        positions_m, origin = tracks.about_first_fix(_geodetic(truth, "lat", "lon", "alt"))
        wxyz = swap_attitude(truth["attitude_quaternion"])
        true = tracks.track_of(truth["t_s"], positions_m, wxyz)
        log = replace(log, source=f"{log.source}, simulated", true=true, true_origin=origin)
    if events := streams.get("EVENT"):
        log = replace(
            log, failsafes_t_s=events["t_s"][events["id"] == _PX4_FAILSAFE_EVENT].tolist()
        )
    if values := streams.get("PARAM_VALUE"):
        log = _with_parameters(log, values, packs_integers=autopilot == "PX4")
    hud = streams.get("VFR_HUD")
    return replace(
        with_targets(log, streams, autopilot),
        throttle=tracks.throttle_of(hud["t_s"], hud["throttle"] / 100) if hud else None,
        events=[*log.events, *_messages(streams.get("STATUSTEXT"))],
    )


def with_system_status(log: Log, t_s: Floats, status: NDArray[Any]) -> Log:
    """Return the log with the failsafes and the stops of the motors that its heartbeats show."""
    return replace(
        log,
        failsafe=changes(t_s, np.isin(status, _FAILSAFE_STATES), bool),
        reports=reports_of("motors_off", t_s, status == _TERMINATION_STATE),
        by_heartbeat=True,
    )


def knows_position(t_s: Floats, flagged_t_s: Floats, flags: NDArray[Any]) -> Bools | bool:
    """Return when the estimator's flags say that it has a position.

    Flags that are all zero, always, come from an estimator that is not in use.
    """
    if not flags.any():
        return True
    return np.asarray(flags[tracks.latest(t_s, flagged_t_s)] & _KNOWS_POSITION > 0)


def _with_parameters(log: Log, stream: Stream, packs_integers: bool) -> Log:
    """Return the log with the parameters that were read or set. PX4 sends an integer's bytes."""
    floats = stream["param_value"].astype(np.float32)
    is_packed = packs_integers & (stream["param_type"] != _REAL32)
    values = [float(f"{each:.7g}") for each in floats]
    values = np.where(is_packed, floats.view(np.int32), values).tolist()
    heard = list(zip(stream["t_s"].tolist(), stream["param_id"].tolist(), values, strict=True))
    first = {name: value for _, name, value in reversed(heard)}
    return replace(log, parameters=first, parameter_changes=heard)


def _with_estimate(log: Log, streams: Mapping[str, Stream], on_sphere: bool) -> Log:
    local, world = streams.get("LOCAL_POSITION_NED"), streams.get("GLOBAL_POSITION_INT")
    geodetic = _geodetic(world, "lat", "lon", "alt") if world else np.empty((0, 3))
    # ArduPilot may send its local position for only part of the time.
    if local and (on_sphere or 1.5 * len(local["t_s"]) >= tracks.on_earth(geodetic).sum()):
        t_s, positions_m = local["t_s"], swap_world(np.column_stack([local[a] for a in "xyz"]))
    elif world:
        t_s, (positions_m, _), on_sphere = world["t_s"], tracks.about_first_fix(geodetic), False
    else:
        return log
    wxyz = _attitudes(t_s, streams)
    facing = tracks.wxyz_along(positions_m) if wxyz is None else wxyz
    status = streams.get("ESTIMATOR_STATUS") or streams.get("EKF_STATUS_REPORT")
    valid = knows_position(t_s, status["t_s"], status["flags"]) if status else True
    track = tracks.track_of(t_s, positions_m, facing, valid)
    track, events = tracks.with_resets(track, tracks.jumps(track) | _counted(track, streams))
    fixes = tracks.fixes_of(world["t_s"], geodetic, track, on_sphere) if world else None
    fixes = fixes or _origins(streams.get("GPS_GLOBAL_ORIGIN"), on_sphere)
    return replace(log, estimated=track, has_heading=wxyz is not None, fixes=fixes, events=events)


def _attitudes(t_s: Floats, streams: Mapping[str, Stream]) -> Floats | None:
    if angles := streams.get("ATTITUDE"):
        wxyz = tracks.wxyz_from_ned_euler(angles["yaw"], angles["pitch"], angles["roll"])
        return tracks.attitudes_at(t_s, angles["t_s"], wxyz)
    if turns := streams.get("ATTITUDE_QUATERNION"):
        wxyz = swap_attitude(np.column_stack([turns[f"q{n}"] for n in range(1, 5)]))
        return tracks.attitudes_at(t_s, turns["t_s"], wxyz)
    return None


def _counted(track: Trajectory, streams: Mapping[str, Stream]) -> Bools:
    """Return the rows at which the reset counter of `ODOMETRY` changed.

    The counter comes in another message, which may be a row early or late.
    """
    near = np.zeros(len(track), dtype=bool)
    if odometry := streams.get("ODOMETRY"):
        sizes_m = np.nan_to_num(tracks.sizes_of_jumps_m(track))
        for row in tracks.latest(
            odometry["t_s"][tracks.counted(odometry["reset_counter"])], track.t_s
        ):
            first = max(row - 1, 0)
            around_m = sizes_m[first : row + 2]
            near[first + np.argmax(around_m >= around_m.max() / 2)] = True
    return near & tracks.noticeable(track)


def _origins(stream: Stream | None, on_sphere: bool) -> Fixes | None:
    if stream is None:
        return None
    geodetic = _geodetic(stream, "latitude", "longitude", "altitude")
    if not (known := tracks.on_earth(geodetic)).any():
        return None
    return Fixes(stream["t_s"][known], np.zeros((known.sum(), 3)), geodetic[known], on_sphere)


def _geodetic(stream: Stream, *names: str) -> Floats:
    return np.asarray(np.column_stack([stream[name] for name in names]) / [1e7, 1e7, 1e3])


def _messages(stream: Stream | None) -> list[Event]:
    """Return the status texts as events. A long text comes in chunks that share an id."""
    texts: list[tuple[float, str]] = []
    begun: dict[int, int] = {}
    columns = (stream[name].tolist() for name in ("t_s", *FIELDS["STATUSTEXT"])) if stream else ()
    for t_s, text, id, chunk in zip(*columns, strict=True):
        if id and chunk and id in begun:
            texts[begun[id]] = texts[begun[id]][0], texts[begun[id]][1] + text
        else:
            begun[id] = len(texts)
            texts.append((t_s, text))
    return [message(t_s, text) for t_s, text in texts]


def mode_namer(autopilot: str, vehicle_type: int) -> Callable[[int], str]:
    """Return a function that names the modes of an autopilot, for a MAV_TYPE of vehicle."""
    if autopilot == "PX4":
        return flight_modes.px4_mode_name
    if autopilot != "ArduPilot":
        return "Mode {}".format
    from pymavlink.dialects.v20.ardupilotmega import enums

    enum = _ARDUPILOT_MODES.get(1 if vehicle_type in _VTOL_TYPES else vehicle_type, "COPTER_MODE")
    names = {
        n: mode_in_words(entry.name.removeprefix(f"{enum}_")) for n, entry in enums[enum].items()
    }
    return lambda number: names.get(number, f"Mode {number}")


def mode_in_words(constant: str) -> str:
    """Turn one of ArduPilot's constants, such as ALT_HOLD, into "Alt hold"."""
    return constant.replace("RTL", "return").replace("_", " ").capitalize()
