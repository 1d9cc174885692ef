import numpy as np
import pytest
import trimesh
from hypothesis import given
from hypothesis import strategies as st

from skytwin_core.geometry.camera import Camera, Intrinsics
from skytwin_scene.mesh.collision import Mesh
from skytwin_scene.mesh.swept_sphere import crosses, sweep
from tests.support.samples import as_mesh, box

WALL = Mesh(
    np.array([[5.0, -9, -9], [5, 9, -9], [5, 9, 9], [5, -9, 9]]), np.array([[0, 1, 2], [0, 2, 3]])
)
CUBE = as_mesh(box((-1, -1, -1), (1, 1, 1)))


def swept(mesh, points, radius_m=0.3, jumps=None):
    return sweep(
        mesh, np.arange(len(points), dtype=float), np.array(points, float), radius_m, jumps
    )


def to_cube_m(points):
    """From the surface of CUBE, by formula."""
    beyond = np.abs(points) - 1
    return np.linalg.norm(np.maximum(beyond, 0), axis=-1) - np.minimum(beyond.max(axis=-1), 0)


def test_a_thin_wall_between_two_samples_is_hit():
    contact = swept(WALL, [(4, 1, -2), (6, 1, -2)]).contact
    assert contact.t_s == pytest.approx(0.35)
    assert contact.centre_m == pytest.approx((4.7, 1, -2))
    assert contact.point_m == pytest.approx((5, 1, -2))
    assert contact.normal == pytest.approx((-1, 0, 0))
    assert contact.faces == (0,)


def test_the_first_of_two_contacts_is_reported():
    contact = swept(WALL, [(7, 0, 3), (6, 0, 3), (3, 0, 3), (4.9, 0, 3)]).contact
    assert contact.centre_m[0] == pytest.approx(5.3)
    assert contact.normal == pytest.approx((1, 0, 0))


@pytest.mark.parametrize(("gap_m", "touches"), [(0.2995, True), (0.3005, False)])
def test_a_graze_of_half_a_millimetre_is_told_from_a_miss(gap_m, touches):
    result = swept(WALL, [(-400, 9 + gap_m, 0), (377, 9 + gap_m, 0)])
    assert (result.contact is not None) == touches
    assert result.least_m == pytest.approx(gap_m, abs=5e-4)


def test_starting_in_contact_counts_and_one_point_is_enough():
    assert swept(WALL, [(4.9, 0, 0)]).contact.t_s == 0
    assert swept(WALL, [(4.0, 0, 0)]).contact is None


def test_a_jump_of_the_estimate_does_not_pass_through_the_wall():
    result = swept(WALL, [(4, 0, 0), (6, 0, 0)], jumps=np.array([False, True]))
    assert result.contact is None
    assert result.least_m == pytest.approx(1)


@given(st.integers(0, 10_000))
def test_sweeps_agree_with_dense_sampling_of_a_formula(seed):
    path = np.random.default_rng(seed).uniform(-4, 4, (4, 3))
    t_s = np.linspace(0, 3, 30_001)
    gaps_m = to_cube_m(np.stack([np.interp(t_s, range(4), axis) for axis in path.T], axis=1))
    result = swept(CUBE, path, radius_m=0.5)
    assert result.least_m == pytest.approx(gaps_m.min(), rel=2e-3, abs=1e-3)
    if gaps_m.min() > 0.501:
        assert result.contact is None
    elif gaps_m.min() < 0.499:
        assert result.contact.t_s == pytest.approx(t_s[np.argmax(gaps_m <= 0.5)], abs=2e-4)


@given(st.integers(0, 10_000))
def test_many_points_along_a_path_give_the_same_sweep_as_its_corners(seed):
    corners = np.random.default_rng(seed).uniform(-5, 5, (4, 3))
    t_s = np.linspace(0, 3, 3 * 41 + 1)
    path = np.stack([np.interp(t_s, range(4), axis) for axis in corners.T], axis=1)
    few, many = swept(CUBE, corners, radius_m=0.5), sweep(CUBE, t_s, path, 0.5)
    assert many.clearances_m == pytest.approx(to_cube_m(path))
    assert many.least_m == pytest.approx(few.least_m, rel=2e-3, abs=1e-3)
    if few.least_m < 0.499:
        assert many.contact.t_s == pytest.approx(few.contact.t_s, abs=2e-4)


def test_a_point_crosses_only_by_passing_through():
    assert crosses(WALL, np.array([[6.0, 0, 1], [4, 0, 1]]))
    assert not crosses(WALL, np.array([[4.0, 0, 1], [4.99, 0, 1], [4.99, 0, 1]]))
    assert not crosses(WALL, np.array([[4.0, 0, 1], [np.nan, 0, 1]]))
    assert not crosses(WALL, np.array([[4.0, 0, 1]]))


def test_depth_is_along_the_axis_and_infinite_for_sky():
    lens = Intrinsics.from_fov(40, 30, 150)
    depth_m = WALL.depth_m(Camera.looking_at(lens, np.zeros(3), np.array([1.0, 0, 0])))
    assert depth_m[12:18, 15:25] == pytest.approx(5, abs=1e-5)
    assert np.isinf(depth_m[0, 0])


def test_depth_of_a_ball_matches_the_formula():
    ball = as_mesh(trimesh.creation.icosphere(5, 2.0))
    camera = Camera.looking_at(Intrinsics.from_fov(9, 9, 10), np.array([0.0, 0, 10]), np.zeros(3))
    rays = camera.pixel_rays()
    points_m = camera.position_m + rays * ball.depth_m(camera)[..., None]
    assert np.linalg.norm(points_m, axis=-1) == pytest.approx(2, abs=2e-3)


def test_the_top_is_the_highest_surface():
    assert CUBE.top_z_m(np.array([[0.2, 0.3], [5, 5]])) == pytest.approx([1, np.nan], nan_ok=True)
