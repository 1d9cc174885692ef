import numpy as np
import pytest
from scipy.spatial import KDTree

from skytwin_core.geometry.camera import Camera, Intrinsics
from skytwin_scene.splats.data import Splats
from skytwin_scene.splats.lod import build
from skytwin_scene.splats.lod.web import overview
from tests.support.scenes.splat_samples import (
    covariances_of,
    plain_blend,
    random_splats,
    splats_at,
    stored,
)

FOCAL_PX = 500.0


def ground(side=300, spacing_m=0.25):
    """Opaque and flat: red to the west, green to the east."""
    xy_m = (np.indices((side, side)).reshape(2, -1).T - side / 2) * spacing_m
    rgb = np.where(xy_m[:, :1] < 0, [1, 0, 0], [0, 1, 0])
    sigmas_m = np.array([0.7, 0.7, 0.01]) * spacing_m
    return splats_at(np.column_stack([xy_m, np.zeros(side**2)]), sigmas_m, rgb, 0.99)


@pytest.fixture(scope="module")
def field(tmp_path_factory):
    return stored(ground(), tmp_path_factory.mktemp("field"))


def viser_keeps(view, eye_m, focal_px):
    """Its shader's test, on values rounded as it rounds them, with each splat in mid-screen."""
    rays_m = view.centres_m - eye_m
    across = np.linalg.svd(rays_m[:, None, :])[2][:, 1:]
    across *= focal_px / np.linalg.norm(rays_m, axis=1)[:, None, None]
    covariances = view.covariances.astype(np.float16).astype(float)
    on_screen = across @ covariances @ across.transpose(0, 2, 1) + 0.3 * np.eye(2)
    return np.floor(view.opacities[:, 0] * 255) / 255 * np.linalg.det(on_screen) >= 0.25


def test_a_near_scene_within_the_budget_is_shown_as_it_is(tmp_path):
    splats = random_splats(2000, sigmas_m=(0.1, 0.5), sh_degree=1)
    view = overview(stored(splats, tmp_path), np.array([0, 0, 8.0]), 2000, budget=2000)
    found, given = np.argsort(view.centres_m[:, 0]), np.argsort(splats.centres_m[:, 0])
    np.testing.assert_array_equal(view.centres_m[found], splats.centres_m[given])
    np.testing.assert_allclose(view.covariances[found], covariances_of(splats)[given], atol=5e-4)
    np.testing.assert_allclose(view.rgb[found], splats.base_rgb[given], atol=1e-6)
    np.testing.assert_allclose(view.opacities[found, 0], splats.opacities[given], atol=1e-5)
    assert {array.dtype for array in vars(view).values()} == {np.dtype(np.float32)}


@pytest.mark.parametrize("budget", [1, 7, 300, 5000, 60_000])
def test_the_budget_is_kept_and_mostly_used(field, budget):
    count = len(overview(field, np.array([5.0, 3.0, 10.0]), FOCAL_PX, budget))
    assert max(1, 0.9 * budget - 10) <= count <= budget


def test_detail_is_full_near_the_eye_and_coarse_far_away(field):
    view = overview(field, np.array([-30.0, -30.0, 3.0]), FOCAL_PX, budget=10_000)
    shown, given = KDTree(view.centres_m), KDTree(field.splats.centres_m)
    near, far = (
        [tree.query_ball_point(point_m, 4, return_length=True) for tree in (shown, given)]
        for point_m in ([-30, -30, 0], [30, 30, 0])
    )
    assert near[0] == near[1]
    assert 0 < far[0] < far[1] / 10


@pytest.mark.parametrize("eye_m", [(0, 0, 20), (-300, 0, 4), (100, 50, 400), (0, 0, 20_000)])
def test_viser_drops_nothing_even_after_the_eye_backs_away(tmp_path, eye_m):
    dust = random_splats(5000, size_m=(300, 300, 50), sigmas_m=(1e-4, 3))
    store = stored(Splats.concatenate([ground(100), dust]), tmp_path)
    view = overview(store, np.array(eye_m), FOCAL_PX, budget=20_000)
    assert len(view) > 10
    assert viser_keeps(view, np.array(eye_m), FOCAL_PX / 1.4).all()


@pytest.mark.parametrize(("height_m", "budget"), [(20, 400), (60, 2000), (600, 2000), (3000, 2000)])
def test_merged_ground_stays_opaque_and_keeps_its_colours(field, height_m, budget):
    eye_m = np.array([0.0, 0.0, height_m])
    view = overview(field, eye_m, FOCAL_PX, budget)
    focal_px = 48 / 50 * height_m  # The image spans the middle 50 m.
    camera = Camera.looking_at(Intrinsics(48, 48, focal_px, focal_px, 24, 24), eye_m, np.zeros(3))
    arrays = view.centres_m, view.covariances, view.rgb, view.opacities[:, 0]
    image = plain_blend(*arrays, camera, backdrop=np.array([0, 0, 1])) / 255
    assert image[..., 2].max() < 0.05
    assert image[:, :8, 0].min() > 0.9
    assert image[:, -8:, 1].min() > 0.9


def test_merging_keeps_the_mean_and_covariance(tmp_path, monkeypatch):
    monkeypatch.setattr(build, "_BLOCK", 100)
    centres_m = np.random.default_rng(0).normal(size=(3000, 3)) @ [[3, 1, 0], [0, 2, 1], [0, 0, 1]]
    opacities = np.linspace(0.1, 0.9, 3000)
    store = stored(splats_at(centres_m + 1000, 0.2, opacity=opacities), tmp_path)
    [blob] = build.merged_levels(store)[0].blobs
    expected = np.cov(centres_m.T, aweights=opacities, bias=True) + 0.04 * np.eye(3)
    np.testing.assert_allclose(blob[:3] - 1000, np.average(centres_m, 0, opacities), atol=1e-3)
    np.testing.assert_allclose(blob[3:9], expected[tuple(build.AXIS_PAIRS.T)], atol=1e-3)


@pytest.mark.parametrize("direction", [1, -1])
def test_a_vast_far_floater_neither_swallows_the_scene_nor_overflows(tmp_path, direction):
    floater = splats_at([[direction * 1e8] * 3], sigma_m=1e4)
    store = stored(Splats.concatenate([ground(50, 0.01), floater]), tmp_path)
    view = overview(store, np.array([0, 0, 0.5]), FOCAL_PX, budget=5000)
    assert len(view) == 2501
    assert np.isfinite(view.covariances.astype(np.float16)).all()


def test_one_splat_is_a_scene(tmp_path):
    view = overview(stored(splats_at([[1, 2, 3]]), tmp_path), np.array([1, 2, 3]), FOCAL_PX, 10)
    np.testing.assert_allclose(view.covariances, [0.01 * np.eye(3)], atol=1e-4)
