"""One step of a rigid body with motors, drag and a compliant surface."""

import math
from typing import NamedTuple

from skytwin_core.utils.arrays import Floats, Vec3
from skytwin_core.utils.jit import jit
from skytwin_hil.vehicles.airframe import GRAVITY_M_S2, Airframe
from skytwin_hil.vehicles.sim.vectors import (
    UP,
    ZERO,
    Vec4,
    clip,
    cross,
    dot,
    each_times,
    minus,
    no_longer_than,
    norm,
    plus,
    plus4,
    times,
    to_body,
    to_scene,
    turned,
)

# A surface is soft enough that a normal touchdown stays within an accelerometer's range.
_SPRING_1_S2 = 2500.0
_DAMPER_1_S = 70.0
_FRICTION = 1.0
# These stand for the legs, which hold a landed aircraft level.
_LEVELLING_1_S2 = 400.0
_LEVELLING_1_S = 40.0


class State(NamedTuple):
    position_m: Vec3
    velocity_m_s: Vec3
    wxyz: Vec4
    rates_body_rad_s: Vec3
    specific_force_body_m_s2: Vec3
    """What an ideal accelerometer read over the last step: (0, 0, +g) at rest."""
    wrench: Vec4
    """The rotors' total thrust, in N, and their torques about x, y and z, in N m."""


class Body(NamedTuple):
    """An airframe's figures, in a form that a kernel can take."""

    mass_kg: float
    inertia_kg_m2: Vec3
    radius_m: float
    motor_lag_s: float
    drag_n_s_m: float
    drag_n_s2_m2: float
    yaw_damping_n_m_s: float

    @staticmethod
    def of(airframe: Airframe) -> "Body":
        return Body(
            airframe.mass_kg,
            airframe.inertia_kg_m2,
            airframe.contact_radius_m,
            airframe.motor_lag_s,
            airframe.drag_n_s_m,
            airframe.drag_n_s2_m2,
            airframe.yaw_damping_n_m_s,
        )


@jit()
def wrench_of(effects: Floats, commands: Floats) -> Vec4:
    """Return the wrench that commands lead to. `effects` has a column for each motor at full."""
    wrench = (0.0, 0.0, 0.0, 0.0)
    for i in range(len(commands)):
        at_full = effects[0, i], effects[1, i], effects[2, i], effects[3, i]
        wrench = plus4(wrench, clip(commands[i], 0.0, 1.0), at_full)
    return wrench


@jit()
def advance(
    body: Body, state: State, wanted: Vec4, wind_m_s: Vec3, gap_m: float, normal: Vec3, dt: float
) -> State:
    """Return the state after `dt` seconds, in which the motors make for the `wanted` wrench.

    The nearest surface is `gap_m` from the centre, and its `normal` points at the body.
    """
    mean_wrench, wrench = _motors(body, state.wrench, wanted, dt)
    thrust_n, roll_n_m, pitch_n_m, yaw_n_m = mean_wrench

    push_m_s2 = 0.0
    if gap_m < body.radius_m:
        spring_m_s2 = _SPRING_1_S2 * (body.radius_m - gap_m)
        push_m_s2 = max(spring_m_s2 - _DAMPER_1_S * dot(state.velocity_m_s, normal), 0.0)

    on_legs = clip(push_m_s2 * normal[2] / GRAVITY_M_S2, 0.0, 1.0)
    rates = _rates(body, state, (roll_n_m, pitch_n_m, yaw_n_m), on_legs, dt)
    half_turn_rad = times(dt / 4, plus(state.rates_body_rad_s, 1.0, rates))
    midway = turned(state.wxyz, half_turn_rad)

    lift_m_s2 = to_scene(midway, (0.0, 0.0, thrust_n / body.mass_kg))
    velocity_m_s = _through_air(body, state.velocity_m_s, lift_m_s2, wind_m_s, dt)
    velocity_m_s = _pushed(velocity_m_s, normal, push_m_s2 * dt)
    move_m = times(dt / 2, plus(state.velocity_m_s, 1.0, velocity_m_s))

    # No spring holds a crash, so the inner half of the sphere is rigid.
    too_deep_m = min(body.radius_m / 2, gap_m) - (gap_m + dot(move_m, normal))
    if too_deep_m > 0:
        move_m = plus(move_m, too_deep_m, normal)
        velocity_m_s = _pushed(velocity_m_s, normal, max(-dot(velocity_m_s, normal), 0.0))

    felt_m_s2 = plus(times(1 / dt, minus(velocity_m_s, state.velocity_m_s)), GRAVITY_M_S2, UP)
    position_m = plus(state.position_m, 1.0, move_m)
    wxyz = turned(midway, half_turn_rad)
    return State(position_m, velocity_m_s, wxyz, rates, to_body(midway, felt_m_s2), wrench)


@jit()
def _motors(body: Body, wrench: Vec4, wanted: Vec4, dt: float) -> tuple[Vec4, Vec4]:
    """Return the wrench's exact mean over the step, and its end, under a first-order lag.

    Every motor has the same lag, so their sum has it too, however many they are.
    """
    excess = plus4(wrench, -1.0, wanted)
    closed = -math.expm1(-dt / body.motor_lag_s)
    mean_closed = 1 - closed * body.motor_lag_s / dt
    return plus4(wrench, -mean_closed, excess), plus4(wrench, -closed, excess)


@jit()
def _rates(body: Body, state: State, torque_n_m: Vec3, on_legs: float, dt: float) -> Vec3:
    """Return the body rates after the step, from Euler's equations by the midpoint rule.

    `on_legs` is the share of the body's weight that rests on a surface.
    """
    inertia, before = body.inertia_kg_m2, state.rates_body_rad_s
    inverse = 1 / inertia[0], 1 / inertia[1], 1 / inertia[2]
    rates = before
    for span in (dt / 2, dt):
        net_n_m = minus(torque_n_m, cross(rates, each_times(inertia, rates)))
        net_n_m = plus(net_n_m, -body.yaw_damping_n_m_s * rates[2], UP)
        rates = plus(before, span, each_times(inverse, net_n_m))
    to_level_rad = cross(UP, to_body(state.wxyz, UP))
    levelling = plus(times(_LEVELLING_1_S2, to_level_rad), -_LEVELLING_1_S, before)
    return plus(rates, on_legs * dt, levelling)


@jit()
def _through_air(
    body: Body, velocity_m_s: Vec3, lift_m_s2: Vec3, wind_m_s: Vec3, dt: float
) -> Vec3:
    """Return the velocity after lift, gravity and drag have acted for the step.

    Drag follows the trapezoidal rule, which no airframe's figures can make unstable.
    """
    airspeed_m_s = minus(velocity_m_s, wind_m_s)
    drag_1_s = (body.drag_n_s_m + body.drag_n_s2_m2 * norm(airspeed_m_s)) / body.mass_kg
    acceleration_m_s2 = plus(plus(lift_m_s2, -GRAVITY_M_S2, UP), -drag_1_s, airspeed_m_s)
    return plus(velocity_m_s, dt / (1 + drag_1_s * dt / 2), acceleration_m_s2)


@jit()
def _pushed(velocity_m_s: Vec3, normal: Vec3, push_m_s: float) -> Vec3:
    """Return the velocity after a push along the normal, with its Coulomb friction."""
    sliding_m_s = plus(velocity_m_s, -dot(velocity_m_s, normal), normal)
    held_m_s = no_longer_than(sliding_m_s, _FRICTION * push_m_s) if push_m_s else ZERO
    return plus(minus(velocity_m_s, held_m_s), push_m_s, normal)
