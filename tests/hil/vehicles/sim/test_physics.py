import math

import numpy as np
import pytest
import trimesh
from scipy.integrate import solve_ivp
from scipy.spatial.transform import Rotation

from skytwin_core.geometry.transforms import Pose
from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.vehicles.airframe import load_airframe
from skytwin_hil.vehicles.sim.dynamics import State
from skytwin_hil.vehicles.sim.physics import Physics
from skytwin_hil.vehicles.sim.wind import Wind, WindSettings
from skytwin_scene.mesh.collision import Mesh

G = 9.80665
DT = 0.004
OFF = (0.0,) * 4
HALF = (0.5,) * 4
IRIS, MATRICE = load_airframe("iris"), load_airframe("matrice-350")


def world(airframe=IRIS, mesh=None, ground_z_m=None, **wind):
    return Physics(airframe, Wind(WindSettings(**wind), 0), mesh, ground_z_m)


def thrown(physics, position=(0, 0, 0), velocity=(0, 0, 0), wxyz=(1, 0, 0, 0), rates=(0, 0, 0)):
    parts = (position, velocity, wxyz, rates, (0, 0, 0), OFF)
    physics.place(State(*(tuple(map(float, part)) for part in parts)))
    return physics


def run(physics, commands, seconds, dt=DT):
    return [physics.step(commands, dt) for _ in range(round(seconds / dt))]


def at(x, y, z, yaw=0.0):
    return Pose.level(np.array([x, y, z]), yaw)


def house():
    """A box 10 m square and 6 m high on a large slab whose top is at z = 0."""
    parts = [[(-5, -5, 0), (5, 5, 6)], [(-500, -500, -1), (500, 500, 0)]]
    both = trimesh.util.concatenate([trimesh.creation.box(bounds=part) for part in parts])
    return Mesh(np.array(both.vertices), np.array(both.faces))


def test_without_drag_it_falls_as_galileo_says_and_feels_nothing():
    in_vacuum = IRIS.model_copy(update={"drag_n_s_m": 0.0, "drag_n_s2_m2": 0.0})
    end = run(thrown(world(in_vacuum), velocity=(3, 0, 0)), OFF, 2)[-1]
    assert end.position_m == pytest.approx((6, 0, -G * 2**2 / 2))
    assert end.specific_force_body_m_s2 == pytest.approx((0, 0, 0), abs=1e-9)


@pytest.mark.parametrize("airframe", [IRIS, MATRICE])
def test_at_terminal_speed_drag_equals_weight(airframe):
    drag = [airframe.drag_n_s2_m2, airframe.drag_n_s_m, -airframe.mass_kg * G]
    end = run(thrown(world(airframe)), OFF, 60, dt=0.01)[-1]
    assert -end.velocity_m_s[2] == pytest.approx(np.roots(drag).max(), rel=1e-3)
    assert end.specific_force_body_m_s2[2] == pytest.approx(G, rel=1e-3)


def test_the_iris_hovers_at_half_throttle_as_px4_expects():
    physics = world()
    physics.hover(at(0, 0, 10))
    end = run(physics, HALF, 3)[-1]
    assert end.position_m == pytest.approx((0, 0, 10), abs=1e-3)
    assert end.specific_force_body_m_s2 == pytest.approx((0, 0, G), abs=1e-3)


@pytest.mark.parametrize(
    ("motor", "forward", "right", "k"),
    [
        (0, 0.1515, 0.245, 0.05),
        (1, -0.1515, -0.1875, 0.05),
        (2, 0.1515, -0.245, -0.05),
        (3, -0.1515, 0.1875, -0.05),
    ],
)
def test_each_motor_turns_the_body_as_px4s_own_geometry_says(motor, forward, right, k):
    commands = tuple(float(index == motor) for index in range(4))
    roll, pitch, yaw = run(thrown(world()), commands, 0.02)[-1].rates_body_rad_s
    impulse = 7.355 * (0.02 - 0.03 * (1 - math.exp(-0.02 / 0.03)))
    expected_frd = impulse * np.array([-right, forward, k]) / [0.029, 0.029, 0.055]
    assert (roll, -pitch, -yaw) == pytest.approx(expected_frd, rel=2e-3)


def test_a_tumble_in_wind_matches_a_reference_integration():
    frame, wind = MATRICE, np.array([-6.0, 0, 0])
    commands, inertia = np.array([0.62, 0.5, 0.55, 0.48]), np.array(frame.inertia_kg_m2)
    arms = np.array([(rotor.forward_m, rotor.left_m, 0) for rotor in frame.rotors])
    reaction = np.array([-1, -1, 1, 1]) * frame.torque_per_thrust_m

    def slope(t, y):
        velocity, attitude, rates, thrusts = y[3:6], y[6:15].reshape(3, 3), y[15:18], y[18:]
        air = velocity - wind
        force = attitude[:, 2] * thrusts.sum()
        force -= (frame.drag_n_s_m + frame.drag_n_s2_m2 * np.linalg.norm(air)) * air
        torque = np.cross(arms, np.outer(thrusts, [0, 0, 1])).sum(axis=0)
        torque[2] += reaction @ thrusts - frame.yaw_damping_n_m_s * rates[2]
        return [
            *velocity,
            *(force / frame.mass_kg - [0, 0, G]),
            *np.cross(attitude, rates).ravel(),
            *((torque - np.cross(rates, inertia * rates)) / inertia),
            *((commands * frame.max_thrust_n - thrusts) / frame.motor_lag_s),
        ]

    start = [0, 0, 0, 2, -1, 3, *np.eye(3).ravel(), 1, -0.5, 2, 0, 0, 0, 0]
    exact = solve_ivp(slope, (0, 2), start, rtol=1e-9, atol=1e-9).y[:, -1]
    physics = world(frame, speed_m_s=6, from_deg=90)
    end = run(thrown(physics, velocity=(2, -1, 3), rates=(1, -0.5, 2)), (*commands.tolist(),), 2)[
        -1
    ]
    attitude = Rotation.from_quat(end.wxyz, scalar_first=True).as_matrix()
    assert end.position_m == pytest.approx(exact[:3], abs=0.005)
    assert end.velocity_m_s == pytest.approx(exact[3:6], abs=0.005)
    assert attitude.ravel() == pytest.approx(exact[6:15], abs=0.001)
    assert end.rates_body_rad_s == pytest.approx(exact[15:18], abs=0.001)


def test_commands_beyond_the_motors_range_give_no_more_thrust():
    end = run(thrown(world()), (5.0, 1.0, -3.0, 0.0), 0.5)[-1]
    assert end.wrench[0] == pytest.approx(2 * 7.355, abs=1e-5)


@pytest.mark.parametrize(
    ("commands", "dt"), [((math.nan, 0.0, 0.0, 0.0), DT), (OFF, 0.1), (OFF, 0)]
)
def test_a_step_that_would_corrupt_the_state_is_refused(commands, dt):
    with pytest.raises(ValueError, match="Cannot step"):
        thrown(world()).step(commands, dt)


@pytest.mark.parametrize(("x", "surface_z"), [(20, 0), (0, 6)], ids=["ground", "roof"])
def test_it_stands_still_in_wind_and_reads_one_g(x, surface_z):
    physics = world(mesh=house(), speed_m_s=10, gust_m_s=2)
    physics.rest(at(x, 0, 50, yaw=1.0))
    states = run(physics, OFF, 2)
    for state in (states[0], states[-1]):
        assert state.position_m == pytest.approx((x, 0, surface_z + 0.3), abs=0.01)
        assert state.specific_force_body_m_s2 == pytest.approx((0, 0, G), abs=0.1)
        assert state.wxyz == pytest.approx((math.cos(0.5), 0, 0, math.sin(0.5)))
    assert physics.touching


def test_it_grips_a_pitched_roof():
    rise = 10 * math.tan(math.radians(30))
    roof = np.array([(-10, -10, -rise), (10, -10, rise), (0, 20, 0.0)])
    physics = world(mesh=Mesh(roof, np.array([[0, 1, 2]])))
    physics.rest(at(0, 0, 5))
    states = run(physics, OFF, 2)
    assert math.dist(states[0].position_m, states[-1].position_m) < 1e-3


def test_with_nothing_below_it_cannot_be_stood_anywhere():
    with pytest.raises(SkyTwinError, match="nothing to stand on"):
        world(mesh=house()).rest(at(900, 0, 5))


def test_it_leaves_the_ground_only_above_hover_thrust():
    physics = world(ground_z_m=-80)
    physics.rest(at(0, 0, 0))
    assert run(physics, (0.48,) * 4, 1)[-1].position_m[2] == pytest.approx(-79.7, abs=0.01)
    assert run(physics, (0.6,) * 4, 2)[-1].position_m[2] > -77
    assert not physics.touching


@pytest.mark.parametrize("dt", [0.002, 0.004, 0.01])
def test_a_leaning_touchdown_ends_level_and_never_saturates_an_accelerometer(dt):
    leaning = Rotation.from_euler("x", 15, degrees=True).as_quat(scalar_first=True)
    physics = thrown(world(ground_z_m=0), (0, 0, 0.31), (0.5, 0, -0.7), leaning)
    states = run(physics, OFF, 1.5, dt)
    assert max(math.hypot(*state.specific_force_body_m_s2) for state in states) < 16 * G
    assert states[-1].wxyz == pytest.approx((1, 0, 0, 0), abs=1e-3)
    assert states[-1].velocity_m_s == pytest.approx((0, 0, 0), abs=1e-3)


@pytest.mark.parametrize("speed", [3, 25, 120])
def test_it_never_passes_through_a_wall_and_ends_on_the_ground(speed):
    states = run(thrown(world(mesh=house()), (-6, 0, 3), (speed, 1, 0)), OFF, 5)
    assert max(state.position_m[0] for state in states) <= -5.14
    assert min(state.position_m[2] for state in states) >= 0.14
    assert states[-1].position_m[2] == pytest.approx(0.3, abs=0.01)
    assert states[-1].velocity_m_s == pytest.approx((0, 0, 0), abs=0.01)


def test_a_gale_cannot_push_it_through_the_foot_of_a_wall():
    physics = world(MATRICE, house(), speed_m_s=50, from_deg=270)
    physics.rest(at(-7, 0, 1))
    states = run(physics, OFF, 3)
    assert -5.5 < max(state.position_m[0] for state in states) < -5.2
    assert min(state.position_m[2] for state in states) > 0.2


def test_gusts_have_the_stated_mean_spread_and_correlation_time():
    wind = Wind(WindSettings(speed_m_s=5, from_deg=270, gust_m_s=2, gust_time_s=1), seed=3)
    air = np.array([wind.at(t) for t in range(10, 3000)])
    assert air.mean(axis=0) == pytest.approx((5, 0, 0), abs=0.15)
    assert air.std(axis=0) == pytest.approx((2, 2, 1), rel=0.05)
    assert np.corrcoef(air[1:, 0], air[:-1, 0])[0, 1] == pytest.approx(1 / math.e, abs=0.05)


def test_gusts_depend_on_the_seed_and_not_on_how_they_are_sampled():
    fine, coarse, other = (Wind(WindSettings(gust_m_s=2), seed) for seed in (1, 1, 2))
    assert len({fine.at(t) for t in np.arange(0, 5, DT)}) == 1250
    assert fine.at(4.03) == coarse.at(4.03) != other.at(4.03)
