"""Each sensor's reading against geometry that is worked out here."""

import math

import numpy as np
import pytest
from pymavlink.dialects.v20 import common as mavlink
from scipy.spatial.transform import Rotation

from skytwin_core.geometry.local_frame import SceneFromLocal
from skytwin_core.geometry.transforms import Pose
from skytwin_hil.sim.sensors.flow import CountedFlow, OpticalFlow
from skytwin_hil.sim.sensors.odometry import VisualOdometry
from skytwin_hil.sim.sensors.ranges import ObstacleRing, Rangefinder
from skytwin_hil.sim.sensors.sampling import Period
from skytwin_hil.sim.sensors.streams.lidar import Lidar
from skytwin_hil.sim.sensors.surfaces import Surfaces
from skytwin_hil.vehicles.sim.dynamics import State
from skytwin_hil.vehicles.sitl import sensor_settings as settings
from skytwin_scene.load import open_scene
from tests.support.scenes.yard import WALL_X_M

EXACT = {"noise_m": 0, "noise_m_s": 0, "noise_deg": 0, "drift": 0, "yaw_drift_deg_s": 0}


@pytest.fixture(scope="module")
def surfaces(yard):
    return Surfaces(open_scene(yard).mesh)


def at(position_m, yaw_deg=0, nose_down_deg=0, roll_deg=0, velocity_m_s=(0, 0, 0)):
    turn = Rotation.from_euler("ZYX", [yaw_deg, nose_down_deg, roll_deg], degrees=True)
    wxyz = tuple(turn.as_quat(scalar_first=True))
    floats = (tuple(map(float, each)) for each in (position_m, velocity_m_s))
    return State(*floats, wxyz, (0.0,) * 3, (0.0,) * 3, (0.0,) * 4)


def received(model, now_s, state):
    """The reading as it is once it has crossed a link."""
    mav = mavlink.MAVLink(None)
    return mav.decode(bytearray(model.message(now_s, state).pack(mav)))


def test_a_period_keeps_its_mean_rate_on_uneven_ticks():
    period, ticks_s = Period(15), np.cumsum([0.008, 0.012] * 500)
    assert sum(map(period.is_due, ticks_s)) == 151


@pytest.mark.parametrize(
    ("state", "range_cm", "quality"),
    [
        (at((0, 0, 5)), 500, 100),
        (at((0, 0, 5), roll_deg=60), 1000, 100),
        (at((-9, 11, 5)), 100, 100),
        (at((0, 0, 45)), 4001, 1),
        (at((0, 0, 5), roll_deg=170), 4001, 1),
    ],
)
def test_the_rangefinder_looks_along_the_body(surfaces, state, range_cm, quality):
    reading = received(Rangefinder(settings.RangefinderSettings(noise_m=0), surfaces, 0), 1, state)
    assert (reading.current_distance, reading.signal_quality) == (range_cm, quality)
    assert reading.orientation == 25


def test_level_ground_is_seen_where_there_is_no_mesh():
    rangefinder = Rangefinder(settings.RangefinderSettings(noise_m=0), Surfaces(None, -2.0), 0)
    assert received(rangefinder, 1, at((0, 0, 3), 0, 60)).current_distance == 1000


@pytest.mark.parametrize(("yaw_deg", "sector"), [(0, 0), (90, 18), (-45, 63)])
def test_obstacles_run_clockwise_from_the_nose_and_ignore_tilt(surfaces, yaw_deg, sector):
    ring = ObstacleRing(settings.ObstacleSettings(noise_m=0, max_m=10), surfaces, 0)
    reading = received(ring, 1, at((WALL_X_M - 6, 0, 1), yaw_deg, 30))
    ranges_cm = np.roll(reading.distances, -sector)
    assert (ranges_cm[0], reading.frame, reading.increment) == (600, 12, 5)
    assert ranges_cm[6] == ranges_cm[-6] == round(600 / math.cos(math.radians(28)))
    assert set(ranges_cm[12:61]) == {1001}


def test_obstacles_outside_the_view_are_unknown_and_near_ones_still_count(surfaces):
    ring = ObstacleRing(settings.ObstacleSettings(fov_deg=90, min_m=2), surfaces, 0)
    ranges_cm = received(ring, 1, at((WALL_X_M - 1, 0, 1))).distances
    assert set(ranges_cm[10:63]) == {65535}
    assert set(ranges_cm[:10] + ranges_cm[63:]) == {201}


@pytest.mark.parametrize(
    ("after", "flow_rad", "gyro_rad"),
    [
        (at((0, 0.04, 4), 90), (0, 0.01), (0, 0, 0)),
        (at((0.04, 0, 4), 90), (-0.01, 0), (0, 0, 0)),
        (at((0, 0, 4), 90, roll_deg=math.degrees(0.01)), (0.01, 0), (0.01, 0, 0)),
        (at((0, 0, 4), 90, math.degrees(0.01)), (0, -0.01), (0, -0.01, 0)),
        (at((0, 0, 4), 90 + math.degrees(0.01)), (0, 0), (0, 0, -0.01)),
    ],
    ids=["forward", "right", "roll right", "nose down", "turn left"],
)
def test_flow_has_mavlinks_signs(surfaces, after, flow_rad, gyro_rad):
    flow = OpticalFlow(settings.FlowSettings(noise_rad_s=0), surfaces, 0)
    assert flow.message(1, at((0, 0, 4), 90)) is None
    got = received(flow, 1.02, after)
    assert (got.integration_time_us, got.quality) == (20_000, 255)
    assert (got.integrated_x, got.integrated_y) == pytest.approx(flow_rad, abs=1e-5)
    gyro = got.integrated_xgyro, got.integrated_ygyro, got.integrated_zgyro
    assert gyro == pytest.approx(gyro_rad, abs=1e-5)
    assert received(flow, 1.04, at((0, 0, 31))).quality == 0


def test_counted_flow_loses_nothing_of_a_motion_too_slow_for_one_count(surfaces):
    flow = CountedFlow(settings.FlowSettings(noise_rad_s=0), surfaces, 0)
    flow.message(0, at((0, 0, 4)))
    counts = [received(flow, k / 50, at((k / 2000, 0, 4))).flow_y for k in range(1, 161)]
    assert np.mean(counts) / 50 == pytest.approx(0.025 / 4, rel=0.03)


def odometry(seed=0, north_turn_deg=0, **changed):
    axes = Rotation.from_euler("z", north_turn_deg, degrees=True).as_matrix()
    start = SceneFromLocal(axes, np.array([10.0, 20, 1]))
    return VisualOdometry(settings.OdometrySettings(**EXACT | changed), start, seed)


def place_of(reading):
    return np.array([reading.x, reading.y, reading.z])


def test_odometry_is_north_east_down_from_the_start():
    state = at((13, 24, 6), yaw_deg=0, velocity_m_s=(1, 2, 3))
    reading = received(odometry(), 1, state)
    assert place_of(reading) == pytest.approx([4, 3, -5])
    assert (reading.vx, reading.vy, reading.vz) == pytest.approx([1, -2, -3])
    assert reading.q == pytest.approx([0.5**0.5, 0, 0, 0.5**0.5])
    turned = received(odometry(north_turn_deg=90), 1, state)
    assert place_of(turned) == pytest.approx([-3, 4, -5])


def test_odometry_drifts_by_its_share_of_the_way_even_on_a_round_trip():
    def miss_m(seed):
        model = odometry(seed, drift=0.02)
        model.message(1, at((60, 20, 1)))
        return place_of(received(model, 2, at((10, 20, 1))))

    assert np.linalg.norm([miss_m(0), miss_m(1)], axis=1) == pytest.approx(2)
    assert (miss_m(0) == miss_m(0)).all()
    assert not np.allclose(miss_m(0), miss_m(1))


def test_a_drifting_heading_turns_the_way_and_noise_has_its_size():
    reading = received(odometry(yaw_drift_deg_s=0.9), 100, at((20, 20, 1)))
    assert place_of(reading) == pytest.approx([10, 0, 0], abs=1e-5)
    assert reading.q == pytest.approx([1, 0, 0, 0], abs=1e-6)
    noisy, still = odometry(noise_m=0.1), at((10, 20, 1))
    readings = [noisy.message(1, still) for _ in range(200)]
    assert np.std([*map(place_of, readings)]) == pytest.approx(0.1, rel=0.1)
    assert [readings[0].pose_covariance[i] for i in (0, 6, 11)] == pytest.approx([0.01] * 3)


def test_every_lidar_point_lies_on_the_mesh(surfaces):
    chosen = settings.LidarSettings(noise_m=0, max_m=30, offset_body_m=(0.2, 0.1, 0.3))
    state = at((8, 2, 3), 50, 10, -20)
    body = Pose(np.array(state.position_m), np.array(state.wxyz))
    points_m = Lidar(chosen, settings.TopicSettings(), None, 0).points_m(surfaces, body)
    turn = Rotation.from_quat(state.wxyz, scalar_first=True)
    in_scene_m = turn.apply(points_m + chosen.offset_body_m) + state.position_m
    assert surfaces.mesh.clearance_m(in_scene_m).max() < 1e-3
    assert np.isclose(in_scene_m[:, 0], WALL_X_M, atol=1e-3).sum() > 300
    assert np.linalg.norm(points_m, axis=1).max() <= 30
