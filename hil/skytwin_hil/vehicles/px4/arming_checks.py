"""The reasons why PX4 refuses to arm, and why SkyTwin refuses to ask it, in words."""

from pymavlink.dialects.v20 import common as mavlink

from skytwin_hil.vehicles.mavlink.client import MavlinkClient
from skytwin_hil.vehicles.mavlink.connection import Message
from skytwin_hil.vehicles.mavlink.messages import hears_radio
from skytwin_hil.vehicles.offboard.failsafes import radio_refusal
from skytwin_hil.vehicles.offboard.preflight import fix_refusal
from skytwin_hil.vehicles.px4.failsafes import loss_action_refusal

NO_POSITION, NO_OFFBOARD_SIGNAL, FAILSAFE_ENTERED = 30612409, 19865031, 31382480
FAILSAFE_TEXT = "Failsafe activated"

# PX4 lists what every mode lacks, sticks and missions included. Only these bear on Offboard.
_REASONS = {NO_POSITION: "it has no position estimate", 26788467: "it has no GPS position"}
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


def px4_reasons(client: MavlinkClient, since_s: float) -> str:
    """Return PX4's own reasons: its recent texts, and the result of running its checks again."""
    asked_s = client.clock.now_s
    client.command(mavlink.MAV_CMD_RUN_PREARM_CHECKS)
    client.run_for(0.5)
    heard = [why for id_, why in _REASONS.items() if client.event_heard_s.get(id_, -1) >= asked_s]
    said = [text.text for text in client.texts if text.t_s >= min(since_s, asked_s - _RECENT_S)]
    quoted = [f'it says "{text}"' for text in dict.fromkeys(said)]
    return "; ".join(heard + quoted[-5:]) or "it gives no reason, which QGroundControl may show"


def skytwin_refusals(
    client: MavlinkClient, parameters: dict[str, float], simulator: bool
) -> list[str]:
    """Return each of SkyTwin's reasons not to arm this PX4."""
    heartbeat, status = client.latest["HEARTBEAT"], client.latest["SYS_STATUS"]
    sensors = status.onboard_control_sensors_present, status.onboard_control_sensors_health
    reasons = [
        _fix_refusal(client.latest.get("GPS_RAW_INT")),
        loss_action_refusal(parameters),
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


def heartbeat_refusals(mav_type: int, armed: bool) -> list[str]:
    """Return the reasons not to fly that a heartbeat shows: wrong type, or already armed."""
    reasons = []
    if mav_type not in _MULTIROTORS:
        reasons.append("It is not a multirotor, and SkyTwin's setpoints need one that can hover.")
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
