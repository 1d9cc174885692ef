from dataclasses import replace

import numpy as np
import pytest

import skytwin
from benchmarks.survey import write_survey
from skytwin_core.geometry.camera import Camera, Intrinsics
from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.interfaces.native import Stop
from skytwin_scene.render import renderer_for
from skytwin_scene.render.cpu.renderer import CpuRenderer
from skytwin_scene.render.cull import chunks_in_view
from skytwin_scene.render.lod import merged_view
from skytwin_scene.scene import Scene
from skytwin_scene.scene_file import SceneFile
from skytwin_scene.splats.data import Splats
from skytwin_scene.splats.formats.ply import write_ply
from skytwin_scene.splats.lod.build import AXIS_PAIRS, COVER, splat_blobs
from skytwin_scene.splats.lod.eigen import principal_axes
from skytwin_scene.splats.lod.select import LodViewpoint, select_lod
from skytwin_scene.splats.store import open_splats
from tests.support.scenes.splat_samples import (
    covariances_of,
    plain_render,
    random_splats,
    splats_at,
    stored,
)
from tests.support.scenes.yard import TINY, arc_task, flown, playing, write_yard

LENS = Intrinsics.from_fov(96, 64, 60)


@pytest.fixture(scope="module")
def survey(tmp_path_factory):
    """79 m square, about the origin."""
    path = tmp_path_factory.mktemp("survey") / "survey.ply"
    write_survey(path, 400_000)
    return open_splats(path)


def looking(eye_m, target_m):
    return Camera.looking_at(LENS, np.array(eye_m, float), np.array(target_m, float))


def splats_of(cut, store):
    return Splats.concatenate([cut.merged_splats(), store.splats[cut.splat_rows]])


@pytest.mark.parametrize("budget", [1, 900, 30_000, None])
def test_a_cut_holds_every_splat_exactly_once(survey, budget):
    gaze = LodViewpoint.through(looking((-30, -30, 5), (0, 0, 0)), 1)
    cut = select_lod(survey, replace(gaze, route_m=np.array([[20, 20, 30]])), budget)
    own, everything = (splat_blobs(survey, rows) for rows in (cut.splat_rows, np.arange(400_000)))
    cover = np.append(cut.blobs[:, COVER], own[:, COVER]).sum(dtype=float)
    assert cover == pytest.approx(everything[:, COVER].sum(dtype=float), rel=1e-6)
    assert len(cut) <= (budget or len(survey))


def test_all_that_a_near_camera_sees_is_exact_and_the_rest_is_merged(survey, tmp_path):
    camera = looking((10, 10, 9), (12, 12, 0))
    cut = select_lod(survey, LodViewpoint.through(camera, 1))
    [exact] = CpuRenderer(survey).render([camera])
    [drawn] = CpuRenderer(stored(splats_of(cut, survey), tmp_path)).render([camera])
    assert np.abs(drawn - exact.astype(int)).max() <= 2
    assert len(cut) < len(survey) / 10


def test_a_far_camera_sees_much_the_same_in_far_fewer_splats(survey, tmp_path):
    camera = looking((0, -25, 50), (0, -5, 0))
    cut = select_lod(survey, LodViewpoint.through(camera, 1))
    [exact] = CpuRenderer(survey).render([camera])
    [drawn] = CpuRenderer(stored(splats_of(cut, survey), tmp_path)).render([camera])
    assert np.abs(drawn - exact.astype(int)).mean() < 5
    assert len(cut) < len(survey) / 3


@pytest.mark.parametrize("look", ["native", "huge-bench"])
def test_a_camera_with_a_level_of_detail_sees_much_the_same_on_any_threads(survey, look):
    camera = replace(looking((-35, -35, 12), (0, 0, 0)), look=look)
    [exact] = CpuRenderer(survey).render([camera])
    images = [CpuRenderer(survey, threads=n, lod_px=1).render([camera])[0] for n in (1, 3)]
    np.testing.assert_array_equal(*images)
    assert 0 < np.abs(images[0] - exact.astype(int)).mean() < 5


def test_a_view_that_merging_would_not_speed_up_stays_exact(survey):
    cameras = [looking((10, 10, 25), (10, 10, 0))]
    exact = CpuRenderer(survey).render(cameras)
    np.testing.assert_array_equal(CpuRenderer(survey, lod_px=1).render(cameras), exact)


def test_splats_near_a_camera_with_a_level_of_detail_keep_their_harmonics(tmp_path):
    near = random_splats(30, (2, 2, 2), (0.2, 0.5), sh_degree=2)
    far = random_splats(30_000, (2, 2, 2), (0.02, 0.03), sh_degree=2)
    far = replace(far, centres_m=far.centres_m + np.float32([200, 0, 0]))
    store, camera = (
        stored(Splats.concatenate([near, far]), tmp_path),
        looking((-4, 0, 0), (0, 0, 0)),
    )
    assert len(merged_view(store, camera, chunks_in_view(store, camera), 2)) < 100
    [image] = CpuRenderer(store, lod_px=2).render([camera])
    assert np.abs(image - plain_render(near, camera)).mean() < 0.5


@pytest.mark.parametrize("lod_px", [0, -1, 0.1, 17, np.nan, np.inf])
def test_a_level_of_detail_out_of_range_is_refused(lod_px):
    with pytest.raises(SkyTwinError, match=r"Give 0\.5 to 16"):
        renderer_for(Scene("a", "a"), lod_px)


def test_a_flight_is_exact_unless_it_asks_and_its_episode_says_which(tmp_path):
    scene = write_yard(tmp_path / "yard")
    write_ply(tmp_path / "yard/splats.ply", random_splats(60_000, (120, 120, 0.2), (0.2, 0.6)))
    SceneFile(name="yard", splats="splats.ply").write(tmp_path / "yard/scene.toml")
    flown(tmp_path / "task.mcap", scene, arc_task(3), playing([Stop()]))
    settings = {"out": tmp_path / "out", "interface": {"kind": "native", **TINY.settings}}
    for asked in ({}, {"lod_px": 2}):
        result = skytwin.fly(tmp_path / "yard", tmp_path / "task.mcap", **settings, **asked)
        episode, lod_px = skytwin.read_episode(result.path), asked.get("lod_px")
        camera = episode.mounts[0].camera_at(episode.true.pose_at(0))
        store = open_splats(tmp_path / "yard/splats.ply")
        drawn = {px: CpuRenderer(store, lod_px=px).render([camera])[0] for px in (None, 2)}
        assert episode.settings["spec"]["lod_px"] == lod_px
        np.testing.assert_array_equal(episode.frames[0].load(), drawn[lod_px])
        assert (drawn[None] != drawn[2]).any()


def test_a_short_budget_goes_first_to_what_lies_under_the_flight(survey):
    route_m = np.linspace([-35, -35, 40], [-35, 35, 40], 500)
    gaze = LodViewpoint(np.array([0, 0, 100.0]), 1e-4, route_m=route_m)
    x_m = splats_of(select_lod(survey, gaze, 40_000), survey).centres_m[:, 0]
    assert np.sum(x_m < -25) > 3 * np.sum(x_m > 25) > 0


def test_principal_axes_give_the_covariance_back():
    spheres_and_discs = splats_at(np.zeros((3, 3)), [[1, 1, 1], [0, 2, 2], [0, 0, 0]])
    splats = Splats.concatenate([random_splats(2000, sigmas_m=(1e-3, 10)), spheres_and_discs])
    given = covariances_of(splats)
    sigmas_m, wxyz = principal_axes(given[(..., *AXIS_PAIRS.T)])
    errors = np.abs(covariances_of(replace(splats, sigmas_m=sigmas_m, wxyz=wxyz)) - given)
    assert (errors.max(axis=(1, 2)) <= 1e-5 * np.trace(given, axis1=1, axis2=2)).all()
    np.testing.assert_array_equal(sigmas_m[:, 0], np.median(sigmas_m, axis=1))
    np.testing.assert_allclose(np.linalg.norm(wxyz, axis=1), 1, atol=1e-6)
