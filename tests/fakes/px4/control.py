"""The cascade: from a target to an acceleration, and from that to the four motors of an Iris."""

import math
from typing import NamedTuple

from tests.fakes.px4 import geometry as geo
from tests.fakes.px4.geometry import DOWN, GRAVITY_M_S2, UNSET, ZERO, clip

_MASS_KG, _INERTIA_KG_M2, _MOTOR_N = 1.5, (0.029, 0.029, 0.055), 7.355
_ARM_M, _FRONT_SPAN_M, _REAR_SPAN_M, _TWIST_M = 0.1515, 0.245, 0.1875, 0.05
_YAW_1_S, _TILT_1_S, _RATE_1_S = 2.8, 6.5, 16.0
_MOST_VERTICAL_M_S2 = 0.7 * GRAVITY_M_S2


class Target(NamedTuple):
    """What is NaN is left free."""

    position_m: tuple = UNSET
    velocity_m_s: tuple = UNSET
    acceleration_m_s2: tuple = UNSET
    yaw_rad: float = math.nan
    yaw_rate_rad_s: float = math.nan
    speed_m_s: float = math.inf
    climb_m_s: float = math.inf


class Demand(NamedTuple):
    acceleration_m_s2: tuple
    turn_rad_s: float


class PositionLoop:
    def __init__(self, parameters):
        self._parameters = parameters
        self._trim_m_s2 = [0.0, 0.0, 0.0]

    def demand(self, estimate, target, dt_s):
        gains = self._parameters
        velocity_m_s = self._velocity(estimate, target)
        wanted_m_s2 = [_or_zero(value) for value in target.acceleration_m_s2]
        misses_m_s = list(ZERO)
        for axis, name in enumerate(("XY", "XY", "Z")):
            if math.isfinite(target.position_m[axis]) or math.isfinite(target.velocity_m_s[axis]):
                misses_m_s[axis] = velocity_m_s[axis] - estimate.velocity_m_s[axis]
                wanted_m_s2[axis] += gains[f"MPC_{name}_VEL_P_ACC"] * misses_m_s[axis]
                wanted_m_s2[axis] += self._trim_m_s2[axis]
        possible_m_s2 = self._possible(*wanted_m_s2)
        for axis, name in enumerate(("XY", "XY", "Z")):
            if possible_m_s2[axis] == wanted_m_s2[axis]:
                self._trim_m_s2[axis] += gains[f"MPC_{name}_VEL_I_ACC"] * misses_m_s[axis] * dt_s
        return Demand(possible_m_s2, self._turn(estimate, target))

    def _velocity(self, estimate, target):
        gains = self._parameters
        x, y, z = map(_or_zero, geo.minus(target.position_m, estimate.position_m))
        pull_m_s = x * gains["MPC_XY_P"], y * gains["MPC_XY_P"], z * gains["MPC_Z_P"]
        x, y, z = geo.plus(pull_m_s, [_or_zero(value) for value in target.velocity_m_s])
        x, y = geo.shortened(x, y, min(target.speed_m_s, gains["MPC_XY_VEL_MAX"]))
        climb_m_s = min(target.climb_m_s, gains["MPC_Z_VEL_MAX_UP"])
        return x, y, clip(z, -climb_m_s, gains["MPC_Z_VEL_MAX_DN"])

    def _possible(self, x, y, z):
        z = clip(z, -_MOST_VERTICAL_M_S2, _MOST_VERTICAL_M_S2)
        slope = math.tan(math.radians(self._parameters["MPC_TILTMAX_AIR"]))
        return *geo.shortened(x, y, slope * min(GRAVITY_M_S2 - z, GRAVITY_M_S2)), z

    def _turn(self, estimate, target):
        miss_rad = geo.wrapped(_or_zero(target.yaw_rad - estimate.yaw_rad))
        most_rad_s = math.radians(self._parameters["MC_YAWRATE_MAX"])
        return clip(_YAW_1_S * miss_rad + _or_zero(target.yaw_rate_rad_s), -most_rad_s, most_rad_s)


def motor_commands(estimate, demand):
    lift_m_s2 = geo.plus(demand.acceleration_m_s2, DOWN, -GRAVITY_M_S2)
    belly = geo.to_body(estimate.wxyz, geo.scaled(lift_m_s2, -1 / math.hypot(*lift_m_s2)))
    down = geo.to_body(estimate.wxyz, DOWN)
    rates_rad_s = geo.plus(geo.scaled(geo.cross(DOWN, belly), _TILT_1_S), down, demand.turn_rad_s)
    misses_rad_s = geo.minus(rates_rad_s, estimate.rates_rad_s)
    torque_n_m = [
        _RATE_1_S * i * miss for i, miss in zip(_INERTIA_KG_M2, misses_rad_s, strict=True)
    ]
    thrust_n = min(-_MASS_KG * lift_m_s2[2] / max(down[2], 0.5), 3.6 * _MOTOR_N)
    return tuple(round(clip(n / _MOTOR_N, 0.0, 1.0), 3) for n in _mixed(thrust_n, *torque_n_m))


def _mixed(thrust_n, roll_n_m, pitch_n_m, yaw_n_m):
    """Front right, rear left, front left, rear right. Yaw leaves room for the rest."""
    room_n = 0.45 * min(thrust_n, 4 * _MOTOR_N - thrust_n)
    twist_n = clip(yaw_n_m / _TWIST_M, -room_n, room_n)
    front_n, rear_n = (thrust_n + pitch_n_m / _ARM_M) / 4, (thrust_n - pitch_n_m / _ARM_M) / 4
    front_right_n = (_REAR_SPAN_M * twist_n - roll_n_m) / (_FRONT_SPAN_M + _REAR_SPAN_M) / 2
    rear_right_n = front_right_n - twist_n / 2
    return (
        front_n + front_right_n,
        rear_n - rear_right_n,
        front_n - front_right_n,
        rear_n + rear_right_n,
    )


def _or_zero(value):
    return value if math.isfinite(value) else 0.0
