"""The position loop. DJI's own takes an offset, not a destination, so we send velocities."""

import math
from typing import NamedTuple

import numpy as np

from skytwin_core.geometry.transforms import wrap
from skytwin_hil.vehicles.offboard.aircraft import Telemetry
from skytwin_hil.vehicles.offboard.settings import Safety
from skytwin_hil.vehicles.setpoint_generator import TrajectorySetpoint

_POSITION_1_S = 1.0
_DAMPING = 0.6
"""The share of the velocity's error that is added. It allows for a lag that we do not know."""
_YAW_1_S = 2.0
_LAG_S = 0.3
"""About how long the aircraft takes to reach a velocity, which is asked for that much sooner."""
_LASTS_S = 0.25


class Rates(NamedTuple):
    """A velocity command, in the order of the wrapper's axes."""

    east_m_s: float = 0.0
    north_m_s: float = 0.0
    up_m_s: float = 0.0
    yaw_rad_s: float = 0.0


BRAKE = Rates()
"""The aircraft stops, and holds its place."""


def rates(
    setpoint: TrajectorySetpoint, given_s: float, now: Telemetry, now_s: float, safety: Safety
) -> Rates:
    """Return the velocity command that follows a setpoint, or `BRAKE` if anything is stale.

    It is finite and within the limits, since the wrapper checks nothing.
    """
    since_s, age_s = now_s - given_s, now_s - now.heard_s
    if since_s > _LASTS_S or age_s > safety.stale_s or not now.valid:
        return BRAKE
    velocity_m_s = np.array(setpoint.velocity_m_s)
    wanted_m = setpoint.position_m + velocity_m_s * since_s
    error_m = wanted_m - (now.pose.position_m + now.velocity_m_s * age_s)
    lead_m_s = _LAG_S * np.array(setpoint.acceleration_m_s2)
    correction_m_s = _POSITION_1_S * error_m + _DAMPING * (velocity_m_s - now.velocity_m_s)
    east, north, up = (velocity_m_s + lead_m_s + correction_m_s).tolist()
    error_rad = setpoint.yaw_rad + setpoint.yaw_rate_rad_s * since_s - now.pose.yaw_rad
    turn = setpoint.yaw_rate_rad_s + _YAW_1_S * wrap(error_rad)
    if not math.isfinite(east + north + up + turn):
        return BRAKE
    share = safety.speed_m_s / max(math.hypot(east, north), safety.speed_m_s)
    most_rad_s = math.radians(safety.yaw_rate_deg_s)
    return Rates(
        east * share,
        north * share,
        float(np.clip(up, -safety.descent_m_s, safety.climb_m_s)),
        float(np.clip(turn, -most_rad_s, most_rad_s)),
    )
