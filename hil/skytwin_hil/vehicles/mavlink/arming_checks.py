"""The reasons why an autopilot refuses to arm, and why SkyTwin refuses to ask it, in words."""

from pymavlink.dialects.v20 import common as mavlink

from skytwin_hil.vehicles.mavlink.client import MavlinkClient, enum_name
from skytwin_hil.vehicles.mavlink.connection import Message
from skytwin_hil.vehicles.mavlink.messages import hears_radio
from skytwin_hil.vehicles.offboard.failsafes import radio_refusal
from skytwin_hil.vehicles.offboard.preflight import fix_refusal

_RECENT_S = 10.0
_LONGEST_TRIP_S = 0.5
_MULTIROTORS = (
    mavlink.MAV_TYPE_QUADROTOR,
    mavlink.MAV_TYPE_HEXAROTOR,
    mavlink.MAV_TYPE_OCTOROTOR,
    mavlink.MAV_TYPE_TRICOPTER,
    mavlink.MAV_TYPE_DECAROTOR,
    mavlink.MAV_TYPE_DODECAROTOR,
)


def recent_texts(client: MavlinkClient, since_s: float) -> list[str]:
    """Run the autopilot's checks again, and return its last texts, each as `it says "..."`."""
    asked_s = client.clock.now_s
    client.command(mavlink.MAV_CMD_RUN_PREARM_CHECKS)
    client.run_for(0.5)
    said = [text.text for text in client.texts if text.t_s >= min(since_s, asked_s - _RECENT_S)]
    return [f'it says "{text}"' for text in dict.fromkeys(said)][-5:]


def skytwin_refusals(client: MavlinkClient, own: list[str | None], simulator: bool) -> list[str]:
    """Return SkyTwin's reasons not to arm any autopilot, with `own`, which are about this one."""
    heartbeat, status = client.latest["HEARTBEAT"], client.latest["SYS_STATUS"]
    sensors = status.onboard_control_sensors_present, status.onboard_control_sensors_health
    reasons = [
        _fix_refusal(client.latest.get("GPS_RAW_INT")),
        *own,
        radio_refusal(simulator or hears_radio(*sensors)),
    ]
    reasons += heartbeat_refusals(
        heartbeat.type, bool(heartbeat.base_mode & mavlink.MAV_MODE_FLAG_SAFETY_ARMED)
    )
    if (trip_s := _round_trip_s(client)) > _LONGEST_TRIP_S:
        reasons.append(f"A message takes {trip_s:.1f} s to go and return. Use a faster link.")
    if client.other_autopilots and client.ids:
        ids = ", ".join(map(str, sorted({client.ids[0], *client.other_autopilots})))
        reasons.append(f"Several autopilots share the link ({ids}). Choose one with `system_id`.")
    return [reason for reason in reasons if reason]


def frame_refusal(mav_type: int) -> str | None:
    """Return a refusal, with the frame's name, unless it is a multirotor."""
    if mav_type in _MULTIROTORS:
        return None
    return (
        f"It is not a multirotor but a {enum_name('MAV_TYPE', mav_type)}, and SkyTwin commands "
        "only multirotors."
    )


def heartbeat_refusals(mav_type: int, armed: bool) -> list[str]:
    """Return the reasons not to fly that a heartbeat shows: wrong type, or already armed."""
    reasons = [frame] if (frame := frame_refusal(mav_type)) else []
    if armed:
        reasons.append("It is already armed, so someone else may be flying it. Disarm it.")
    return reasons


def charge_of(client: MavlinkClient) -> float | None:
    """Return the battery's charge from 0 to 1, or None if it is unknown."""
    percent = client.latest["SYS_STATUS"].battery_remaining
    return None if percent < 0 else percent / 100


def _round_trip_s(client: MavlinkClient) -> float:
    """Return the best of three round trips. No time stamp shows a constant delay."""
    trips_s = []
    for _ in range(3):
        trips_s.append(client.round_trip_s())
        if trips_s[-1] <= _LONGEST_TRIP_S:
            break
        client.run_for(_LONGEST_TRIP_S)
    return min(trips_s)


def _fix_refusal(gps: Message | None) -> str | None:
    if gps is None:
        return fix_refusal(0, 0, 0)
    return fix_refusal(gps.fix_type, gps.satellites_visible, gps.h_acc / 1000)
