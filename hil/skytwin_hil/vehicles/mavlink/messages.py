"""Converting telemetry and setpoints between MAVLink's north, east, down axes and ours."""

import numpy as np
from pymavlink.dialects.v20 import common as mavlink

from skytwin_core.geometry.ned import swap_attitude, swap_world
from skytwin_core.geometry.transforms import Pose, yaw_from_bearing
from skytwin_hil.vehicles.mavlink.client import MavlinkClient
from skytwin_hil.vehicles.offboard.aircraft import Telemetry
from skytwin_hil.vehicles.setpoint_generator import TrajectorySetpoint

RATES_HZ = {
    "LOCAL_POSITION_NED": 30,
    "ATTITUDE_QUATERNION": 30,
    "EXTENDED_SYS_STATE": 5,
    "SYS_STATUS": 5,
    "GPS_RAW_INT": 2,
}
"""The rates to ask any autopilot for. By default, a radio link carries much less."""
NEEDED = ("LOCAL_POSITION_NED", "ATTITUDE_QUATERNION", "EXTENDED_SYS_STATE", "SYS_STATUS")

_HAS_POSITION = mavlink.ESTIMATOR_POS_HORIZ_REL | mavlink.ESTIMATOR_POS_HORIZ_ABS


def telemetry_of(client: MavlinkClient, estimator: str, shares_clock: bool) -> Telemetry:
    """Return the latest telemetry. `estimator` names the message with the estimator's flags.

    If the autopilot shares our clock, a position's age includes the time that it took to arrive.
    """
    latest = client.latest
    local, attitude = latest["LOCAL_POSITION_NED"], latest["ATTITUDE_QUATERNION"]
    moved = swap_world(np.array([[local.x, local.y, local.z], [local.vx, local.vy, local.vz]]))
    wxyz = swap_attitude(np.array([attitude.q1, attitude.q2, attitude.q3, attitude.q4]))
    status, odometry = latest.get(estimator), latest.get("ODOMETRY")
    trusted = status is None or status.flags & _HAS_POSITION
    heard_s = local.time_boot_ms / 1000 if shares_clock else client.position_s
    return Telemetry(
        heard_s=heard_s,
        pose=Pose(moved[0], wxyz),
        velocity_m_s=moved[1],
        airborne=latest["EXTENDED_SYS_STATE"].landed_state != mavlink.MAV_LANDED_STATE_ON_GROUND,
        valid=bool(trusted and np.isfinite(moved.sum() + wxyz.sum())),
        resets=odometry.reset_counter if odometry else 0,
        clock_s=local.time_boot_ms / 1000,
    )


def hears_radio(sensors_present: int, sensors_health: int) -> bool:
    """Return whether the fields of a SYS_STATUS show a pilot's radio, or a joystick."""
    return bool(sensors_present & sensors_health & mavlink.MAV_SYS_STATUS_SENSOR_RC_RECEIVER)


def send_setpoint(client: MavlinkClient, setpoint: TrajectorySetpoint, ignored: int) -> None:
    """Send a setpoint, with the mask of the fields that do not count."""
    vectors = np.array([setpoint.position_m, setpoint.velocity_m_s, setpoint.acceleration_m_s2])
    client.link.mav.set_position_target_local_ned_send(
        round(client.clock.now_s * 1000),
        *client.ids or (),
        mavlink.MAV_FRAME_LOCAL_NED,
        ignored,
        *swap_world(vectors).ravel().tolist(),
        yaw_from_bearing(setpoint.yaw_rad),
        -setpoint.yaw_rate_rad_s,
    )
