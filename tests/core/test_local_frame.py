from itertools import product

import numpy as np
import pytest
from pyproj import Geod, Proj
from scipy.spatial.transform import Rotation

from skytwin_core.geometry.georeference import Georeference
from skytwin_core.geometry.local_frame import LocalFrame, SceneFromLocal
from skytwin_core.geometry.ned import swap_attitude, swap_world
from skytwin_core.geometry.transforms import Pose

SITE = Georeference("EPSG:32650", (200_000.0, 2_500_000.0, 40.0))


def test_px4s_frame_is_on_its_sphere():
    frame = LocalFrame((47.0, 8.0, 400.0), on_sphere=True)
    one_degree_m = 6_371_000 * np.pi / 180
    assert frame.position_enu_m((48.0, 8.0, 410.0)) == pytest.approx([0, one_degree_m, 10])


@pytest.mark.parametrize("on_sphere", [False, True])
@pytest.mark.parametrize("latitude_deg", [-89.99, -35.4, 0, 47.4, 90])
def test_a_frame_agrees_with_pyproj_from_nothing_to_half_the_world_away(on_sphere, latitude_deg):
    earth = Geod(a=6_371_000, f=0) if on_sphere else Geod(ellps="WGS84")
    frame = LocalFrame((latitude_deg, 179.9999, 0.0), on_sphere)
    for far_m, bearing_deg in product([0, 1e-3, 50, 2e4, 1.2e7], [0, 37, 90, 180, 250]):
        longitude, latitude, _ = earth.fwd(179.9999, latitude_deg, bearing_deg, far_m)
        bearing_rad, within_m = np.radians(bearing_deg), 1e-7 + 1e-10 * far_m
        position_m = far_m * np.array([np.sin(bearing_rad), np.cos(bearing_rad), 0])
        found_m = frame.position_enu_m((latitude, longitude, 0))
        assert found_m == pytest.approx(position_m, abs=within_m, rel=0)
        found = frame.geodetic(position_m)
        assert abs(found[1]) <= 180
        assert earth.inv(longitude, latitude, found[1], found[0])[2] < within_m


def test_what_is_no_place_has_no_position():
    frame = LocalFrame((47.0, 8.0, 0.0))
    assert np.isnan(frame.position_enu_m([(91, 8, 0), (np.nan, 8, 0), (47, np.inf, 0)])[:, 0]).all()
    assert np.isnan(frame.geodetic(np.array([np.inf, 0, 0]))[:2]).all()


@pytest.mark.parametrize("on_sphere", [False, True])
def test_a_tie_agrees_with_the_map_a_kilometre_out(on_sphere):
    frame = LocalFrame(SITE.geodetic(np.array([30.0, -12.0, 2.0])), on_sphere)
    far_m = np.array([700.0, -700.0, 50.0])
    local_m = frame.position_enu_m(SITE.geodetic(far_m))
    tie = SceneFromLocal.on_earth(frame, SITE)
    assert tie.position_m(local_m) == pytest.approx(far_m, abs=0.02)
    assert tie.inverse.position_m(far_m) == pytest.approx(local_m, abs=0.02)


def test_a_tie_turns_by_the_grids_convergence():
    origin = SITE.geodetic(np.zeros(3))
    convergence_deg = Proj(SITE.crs).get_factors(origin[1], origin[0]).meridian_convergence
    assert abs(convergence_deg) > 1
    turn_rad = SceneFromLocal.on_earth(LocalFrame(origin), SITE).turn_rad
    assert np.degrees(turn_rad) == pytest.approx(convergence_deg, abs=1e-4)


def test_joining_carries_a_tilted_pose_along():
    tie = SceneFromLocal.joining(Pose.level([1, 0, 0], 0.0), Pose.level([10, 20, 3], np.pi / 2))
    tilted = Rotation.from_euler("ZYX", [0.3, 0.2, 0.1])
    pose = tie.pose(Pose(np.array([3.0, 0, 1]), tilted.as_quat(scalar_first=True)))
    assert pose.position_m == pytest.approx([10, 22, 4])
    angles_rad = Rotation.from_quat(pose.wxyz, scalar_first=True).as_euler("ZYX")
    assert angles_rad == pytest.approx([0.3 + np.pi / 2, 0.2, 0.1])


def test_nose_up_towards_north_east_stays_so():
    ned = Rotation.from_euler("ZYX", [30, 10, 5], degrees=True)
    enu = Rotation.from_quat(swap_attitude(ned.as_quat(scalar_first=True)), scalar_first=True)
    assert enu.as_euler("ZYX", degrees=True) == pytest.approx([60, -10, 5])
    assert swap_world(np.array([1.0, 2, 3])).tolist() == [2, 1, -3]
