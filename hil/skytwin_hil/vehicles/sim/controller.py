"""The built-in autopilot: the usual cascade of position, velocity, attitude and rate loops.

It believes the state that it is given, and knows nothing of wind, drag or faults but what its
integrator learns.
"""

import math
from typing import NamedTuple

import numpy as np

from skytwin_core.utils.arrays import Floats, Vec3
from skytwin_core.utils.jit import jit
from skytwin_hil.vehicles.airframe import GRAVITY_M_S2, Airframe
from skytwin_hil.vehicles.setpoint_generator import TrajectorySetpoint
from skytwin_hil.vehicles.sim.dynamics import State
from skytwin_hil.vehicles.sim.vectors import (
    UP,
    clip,
    cross,
    dot,
    each_times,
    minus,
    no_longer_than,
    norm,
    plus,
    times,
    to_body,
    to_scene,
)

_SEPARATION = 2.3
"""How many times slower each loop is than the one inside it."""
_LEAST_LIFT_M_S2 = 0.3 * GRAVITY_M_S2
"""With less, the motors would have nothing to steer with."""
_MOST_TRIM_M_S2 = GRAVITY_M_S2


class _Tuning(NamedTuple):
    rate_1_s: float
    attitude_1_s: float
    velocity_1_s: float
    position_1_s: float
    integral_1_s2: float
    speed_m_s: float
    climb_m_s: float
    descent_m_s: float
    tilt_slope: float
    yaw_rate_rad_s: float
    most_lift_m_s2: float
    mass_kg: float
    inertia_kg_m2: Vec3


class Controller:
    def __init__(self, airframe: Airframe, state: State) -> None:
        """Take over smoothly: whatever the motors are doing now becomes the trim."""
        self._tuning = _tuning(airframe)
        self._mixer = np.ascontiguousarray(airframe.mixer / airframe.max_thrust_n)
        lift_m_s2 = to_scene(state.wxyz, (0.0, 0.0, state.wrench[0] / airframe.mass_kg))
        self._trim_m_s2 = plus(lift_m_s2, -GRAVITY_M_S2, UP)

    def commands(self, state: State, setpoint: TrajectorySetpoint, dt_s: float) -> Floats:
        """Return the motor commands that follow a setpoint."""
        thrust_n, torque_n_m, self._trim_m_s2 = _control(
            self._tuning, state, setpoint, self._trim_m_s2, dt_s
        )
        return _mixed(self._mixer, thrust_n, torque_n_m)


def _tuning(airframe: Airframe) -> _Tuning:
    """Derive every gain from the motors' lag, so that no airframe needs gains of its own."""
    rate, attitude, velocity, position = (
        0.55 / (airframe.motor_lag_s + 0.01) / _SEPARATION**loop for loop in range(4)
    )
    limits = airframe.limits
    full_n = airframe.max_thrust_n / float(airframe.balanced_thrusts_n(1.0).max())
    return _Tuning(
        rate_1_s=rate,
        attitude_1_s=attitude,
        velocity_1_s=velocity,
        position_1_s=position,
        integral_1_s2=velocity * position / 4,
        speed_m_s=limits.speed_m_s,
        climb_m_s=limits.climb_m_s,
        descent_m_s=limits.descent_m_s,
        tilt_slope=math.tan(math.radians(limits.tilt_deg)),
        yaw_rate_rad_s=math.radians(limits.yaw_rate_deg_s),
        most_lift_m_s2=0.9 * full_n / airframe.mass_kg,
        mass_kg=airframe.mass_kg,
        inertia_kg_m2=airframe.inertia_kg_m2,
    )


@jit()
def _control(
    tuning: _Tuning, state: State, setpoint: TrajectorySetpoint, trim_m_s2: Vec3, dt: float
) -> tuple[float, Vec3, Vec3]:
    """Return the thrust and the torque that follow the setpoint, and the new trim."""
    error_m_s = minus(_velocity(tuning, state, setpoint), state.velocity_m_s)
    wanted_m_s2 = plus(setpoint.acceleration_m_s2, tuning.velocity_1_s, error_m_s)
    wanted_m_s2 = plus(plus(wanted_m_s2, 1.0, trim_m_s2), GRAVITY_M_S2, UP)
    lift_m_s2 = _possible(tuning, wanted_m_s2)

    # The integrator leaves out the error that the limits forbid it to correct.
    error_m_s = plus(error_m_s, -1 / tuning.velocity_1_s, minus(wanted_m_s2, lift_m_s2))
    trim_m_s2 = plus(trim_m_s2, tuning.integral_1_s2 * dt, error_m_s)

    # Thrust follows the present tilt, so height is kept while the body is still leaning over.
    upright = max(to_scene(state.wxyz, UP)[2], 0.5)
    thrust_n = tuning.mass_kg * min(lift_m_s2[2] / upright, tuning.most_lift_m_s2)
    error_rad_s = minus(_rates(tuning, state, setpoint, lift_m_s2), state.rates_body_rad_s)
    torque_n_m = each_times(tuning.inertia_kg_m2, times(tuning.rate_1_s, error_rad_s))
    return thrust_n, torque_n_m, no_longer_than(trim_m_s2, _MOST_TRIM_M_S2)


@jit()
def _velocity(tuning: _Tuning, state: State, setpoint: TrajectorySetpoint) -> Vec3:
    error_m = minus(setpoint.position_m, state.position_m)
    x, y, z = plus(setpoint.velocity_m_s, tuning.position_1_s, error_m)
    x, y, _ = no_longer_than((x, y, 0.0), tuning.speed_m_s)
    return x, y, clip(z, -tuning.descent_m_s, tuning.climb_m_s)


@jit()
def _possible(tuning: _Tuning, lift_m_s2: Vec3) -> Vec3:
    """Return the lift, cut to the limits of tilt and thrust. Height comes first."""
    z = clip(lift_m_s2[2], _LEAST_LIFT_M_S2, tuning.most_lift_m_s2)
    spare = min(z * tuning.tilt_slope, math.sqrt(tuning.most_lift_m_s2**2 - z**2))
    x, y, _ = no_longer_than((lift_m_s2[0], lift_m_s2[1], 0.0), spare)
    return x, y, z


@jit()
def _rates(tuning: _Tuning, state: State, setpoint: TrajectorySetpoint, lift_m_s2: Vec3) -> Vec3:
    """Return the body rates that lean the shortest way to the lift, and turn to the yaw."""
    lean_rad = cross(UP, to_body(state.wxyz, times(1 / norm(lift_m_s2), lift_m_s2)))
    nose = to_scene(state.wxyz, (1.0, 0.0, 0.0))
    error_rad = (setpoint.yaw_rad - math.atan2(nose[1], nose[0]) + math.pi) % math.tau - math.pi
    turn_rad_s = setpoint.yaw_rate_rad_s + tuning.velocity_1_s * error_rad
    turn_rad_s = clip(turn_rad_s, -tuning.yaw_rate_rad_s, tuning.yaw_rate_rad_s)
    return plus(times(tuning.attitude_1_s, lean_rad), turn_rad_s, to_body(state.wxyz, UP))


@jit()
def _mixed(mixer: Floats, thrust_n: float, torque_n_m: Vec3) -> Floats:
    """Return the motor commands. Yaw gets only what thrust, roll and pitch leave over.

    The mixer's columns are the commands for one unit of thrust, and of each torque.
    """
    commands, yaw_n_m = np.empty(len(mixer)), torque_n_m[2]
    for i in range(len(mixer)):
        commands[i] = dot((mixer[i, 0], mixer[i, 1], mixer[i, 2]), (thrust_n, *torque_n_m[:2]))
        change = yaw_n_m * mixer[i, 3]
        room = max(1 - commands[i] if change > 0 else commands[i], 0.0)
        if abs(change) > room:
            yaw_n_m *= room / abs(change)
    for i in range(len(mixer)):
        commands[i] += yaw_n_m * mixer[i, 3]
    return commands
