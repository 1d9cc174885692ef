"""Slowing a step as it nears the fence."""

import math
from collections.abc import Callable

import numpy as np

from skytwin_core.geometry.transforms import Pose, wrap
from skytwin_core.utils.arrays import Floats
from skytwin_hil.vehicles.airframe import Limits
from skytwin_hil.vehicles.types import Setpoint

_PART_M = 0.25
_SLOWEST_M_S = 0.02


def slowed(
    start: Pose, step: Setpoint, limits: Limits, fastest_m_s: Callable[[Floats, Floats], float]
) -> list[Setpoint]:
    """Return the step in parts, none faster than is allowed at its end; or [] if it needs none.

    `fastest_m_s` takes a point and a direction. It must not grow along a straight line.
    """
    leg_m = step.pose.position_m - start.position_m
    if not (length_m := float(np.linalg.norm(leg_m))):
        return []
    vertical_m_s = limits.climb_m_s if leg_m[2] > 0 else limits.descent_m_s
    duration_s = max(
        step.duration_s, math.hypot(*leg_m[:2]) / limits.speed_m_s, abs(leg_m[2]) / vertical_m_s
    )
    usual_m_s, direction = length_m / duration_s, leg_m / length_m
    turn_rad, count = wrap(step.pose.yaw_rad - start.yaw_rad), math.ceil(length_m / _PART_M)
    parts: list[Setpoint] = []
    for number in range(count, 0, -1):
        share = number / count
        end = Pose.level(start.position_m + share * leg_m, start.yaw_rad + share * turn_rad)
        speed_m_s = max(fastest_m_s(end.position_m, direction), _SLOWEST_M_S)
        if speed_m_s >= usual_m_s:
            return [Setpoint(end, share * duration_s), *parts] if parts else []
        parts.insert(0, Setpoint(end, length_m / count / speed_m_s))
    return parts
