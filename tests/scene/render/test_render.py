import json
from bisect import bisect
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numba
import numpy as np
import pytest
import trimesh
from PIL import Image
from scipy.spatial.transform import Rotation

from skytwin_core.geometry.camera import Camera, Intrinsics
from skytwin_core.utils import jit
from skytwin_scene.render import renderer_for
from skytwin_scene.render.cpu import passes
from skytwin_scene.render.cpu import renderer as cpu
from skytwin_scene.render.cpu.compiling import compile_renderer
from skytwin_scene.render.cpu.renderer import CpuRenderer
from skytwin_scene.render.cpu.tiles import sort_entries
from skytwin_scene.render.cull import chunks_in_view
from skytwin_scene.scene import Scene
from skytwin_scene.sky import Sky
from skytwin_scene.splats import store_build
from skytwin_scene.splats.data import Splats
from tests.support.scenes.splat_samples import plain_render, random_splats, splats_at, stored

LENS = Intrinsics(71, 45, 48.0, 53.0, 39.5, 20.25)
SKY = Sky(zenith_rgb=(0.2, 0.4, 0.8), horizon_rgb=(1.0, 0.8, 0.6))


def looking(position_m, target_m=(0, 0, 0), look="native", lens=LENS):
    return Camera.looking_at(lens, np.array(position_m, float), np.array(target_m, float), look)


def random_camera(seed, look="native"):
    rng = np.random.default_rng(seed)
    return Camera(LENS, Rotation.random(None, rng).as_matrix(), rng.uniform(-6, 6, 3), look)


def assert_same_picture(image, expected):
    """Rounding gives half a level, and a splat on the very edge of the 1/255 cut one more."""
    assert image.dtype == np.uint8
    error = np.abs(image - expected)
    assert error.max() < 2
    assert error.mean() < 0.3


@pytest.mark.parametrize("look", ["native", "huge-bench"])
@pytest.mark.parametrize("sh_degree", range(4))
def test_images_match_a_plain_renderer(tmp_path, look, sh_degree):
    splats = random_splats(1200, sh_degree=sh_degree)
    cameras = [looking((1, 2, 9), look=look), looking((-8, 1, 0.5), look=look)]
    images = CpuRenderer(stored(splats, tmp_path)).render(cameras)
    for image, camera in zip(images, cameras, strict=True):
        assert image.std() > 20
        assert_same_picture(image, plain_render(splats, camera))


@pytest.mark.parametrize("seed", range(10))
def test_culling_changes_no_pixel_even_with_huge_splats(tmp_path, monkeypatch, seed):
    # With a splat or two in each, chunks have no slack to hide a wrong bound.
    monkeypatch.setattr(store_build, "CHUNK_SPLATS", 2)
    monkeypatch.setattr(store_build, "GROUP_CHUNKS", 4)
    specks = random_splats(700, (30, 30, 30), (0.001, 0.5), seed=seed)
    giants = random_splats(40, (120, 120, 120), (0.01, 15), seed=seed + 50)
    splats = Splats.concatenate([specks, giants])
    store = stored(splats, tmp_path)
    camera = random_camera(seed, "huge-bench" if seed % 3 == 0 else "native")
    assert len(chunks_in_view(store, camera)) < len(store.chunks.boxes_m) / 2
    assert_same_picture(CpuRenderer(store).render([camera])[0], plain_render(splats, camera))


@pytest.mark.parametrize("outwards", [(1, 0), (-1, 0), (0, 1), (0, -1)])
@pytest.mark.parametrize(("sigma_m", "step_m"), [(1e-4, 0.01), (3, 0.1)])
def test_culling_keeps_the_last_splat_that_reaches_the_image(tmp_path, outwards, sigma_m, step_m):
    camera = looking((0, 0, 10))

    def splat(distance_m):
        return splats_at([[*np.multiply(outwards, distance_m), 0]], sigma_m, opacity=0.999)

    def is_unseen(distance_m):
        return not plain_render(splat(distance_m), camera).any()

    distances_m = np.arange(0, 40, step_m)
    last = splat(distances_m[bisect(distances_m, False, key=is_unseen) - 1])
    assert CpuRenderer(stored(last, tmp_path)).render([camera])[0].any()


def test_hidden_layers_do_not_show_through_a_deep_pile(tmp_path):
    splats = random_splats(3000, (6, 6, 3), (0.2, 1))
    camera = looking((0, 0, 6))
    [image] = CpuRenderer(stored(splats, tmp_path)).render([camera])
    assert_same_picture(image, plain_render(splats, camera))


def test_depth_is_that_of_the_nearest_solid_surface_and_changes_no_colour(tmp_path):
    centres_m = [[x, y, 4 * (x < 0)] for x in range(-6, 7) for y in range(-2, 3)]
    renderer = CpuRenderer(stored(splats_at(centres_m, (0.7, 0.7, 0.01)), tmp_path), SKY)
    camera = looking((0, 0, 14))
    rgb, depths_m = renderer.render_with_depth(camera, None, lambda: False)
    np.testing.assert_allclose(depths_m[[20, 20, 1], [25, 52, 40]], [10, 14, np.inf], rtol=1e-3)
    np.testing.assert_array_equal(rgb, renderer.render([camera])[0])


@pytest.mark.parametrize("spread", [1, 300, 2**20, 2**30])
def test_entries_are_sorted_however_their_depths_crowd(spread):
    rng = np.random.default_rng(0)
    depths = np.append(rng.integers(spread, size=3000) + 2**29, [1, 2**31 - 1])
    entries, spans = depths << 32 | np.arange(3002), np.array([[0, 1], [1, 40], [40, 3002]])
    expected = np.concatenate([np.sort(entries[start:stop]) for start, stop in spans])
    sort_entries(entries, spans)
    np.testing.assert_array_equal(entries, expected)


def test_a_scene_in_map_coordinates_is_drawn_as_at_the_origin(tmp_path):
    store, camera = stored(random_splats(200), tmp_path), looking((-12, 2, 6))
    [expected], offset_m = CpuRenderer(store).render([camera]), np.array([5e5, 5e6, 0])
    far = replace(store.splats, centres_m=store.splats.centres_m + offset_m)
    chunks, groups = (
        replace(runs, boxes_m=runs.boxes_m + np.r_[offset_m, offset_m, 0])
        for runs in (store.chunks, store.groups)
    )
    renderer = CpuRenderer(replace(store, splats=far, chunks=chunks, groups=groups))
    [image] = renderer.render([replace(camera, position_m=camera.position_m + offset_m)])
    assert_same_picture(image, expected.astype(float))


def test_a_frame_reads_little_more_than_what_is_in_view(tmp_path):
    store = stored(random_splats(200_000, size_m=(400, 400, 1)), tmp_path)
    in_view = len(store) / 400**2 * (71 / 48 * 60) * (45 / 53 * 60)
    assert in_view < store.chunks.sizes(chunks_in_view(store, looking((0, 0, 60)))).sum()
    assert store.chunks.sizes(chunks_in_view(store, looking((0, 0, 60)))).sum() < 2 * in_view


def test_threads_and_simultaneous_calls_change_nothing(tmp_path):
    # Level ground seen from above has equal depths, whose order must hold too.
    store = stored(random_splats(20_000, size_m=(20, 20, 0)), tmp_path)
    cameras = [looking((0, 0, 9)), looking((-9, 0, 2)), looking((3, 3, 3))] * 3
    expected = CpuRenderer(store, SKY, threads=1).render(cameras)
    shared = CpuRenderer(store, SKY, threads=5)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda camera: shared.render([camera])[0], cameras))
    np.testing.assert_array_equal(found, expected)


@pytest.fixture
def projected(monkeypatch):
    """How many splats each pass reads."""
    counts, plan = [], cpu.passes

    def counting(view, seen, sizes, open_rows):
        for share in plan(view, seen, sizes, open_rows):
            counts.append(sizes[np.isin(seen.chunks, share.chunks)].sum())
            yield share

    monkeypatch.setattr(cpu, "passes", counting)
    monkeypatch.setattr(store_build, "CHUNK_SPLATS", 8)
    return counts


@pytest.mark.parametrize("size_m", [(40, 40, 0), (40, 40, 2), (20, 20, 20)])
def test_many_passes_draw_the_same_bytes_as_one(tmp_path, monkeypatch, projected, size_m):
    giants = random_splats(10, (60, 60, 60), (0.01, 5), seed=1)
    store = stored(Splats.concatenate([random_splats(20_000, size_m), giants]), tmp_path)
    lens = Intrinsics.from_fov(150, 100, 80)
    cameras = [looking(eye_m, lens=lens) for eye_m in [(0, 0, 25), (-22, 3, 1), (-40, 30, 9)]]
    cameras += [random_camera(seed, "huge-bench") for seed in range(3)]
    whole = CpuRenderer(store, SKY).render(cameras)
    assert len(projected) == len(cameras)
    monkeypatch.setattr(passes, "PASS_SPLATS", 300)
    for image, expected in zip(CpuRenderer(store, SKY).render(cameras), whole, strict=True):
        np.testing.assert_array_equal(image, expected)
    assert len(projected) > 10 * len(cameras)


@pytest.mark.parametrize("eye_m", [(0, 0, 30), (-25, 5, 4)])
def test_a_pass_holds_a_bounded_number_of_splats(tmp_path, monkeypatch, projected, eye_m):
    store = stored(random_splats(20_000, (40, 40, 0), (0.01, 0.05)), tmp_path)
    monkeypatch.setattr(passes, "PASS_SPLATS", 3000)
    CpuRenderer(store).render([looking(eye_m, lens=Intrinsics.from_fov(160, 160, 80))])
    assert max(projected) <= 3000 < 15_000 < sum(projected) < 40_000


def test_what_is_behind_a_wall_is_not_read_but_shows_through_a_hole(
    tmp_path, monkeypatch, projected
):
    grid_m = np.mgrid[-3:3:0.1, -2:2:0.1].reshape(2, -1).T
    wall_m = np.insert(grid_m[np.hypot(*grid_m.T) > 0.5], 0, -27, axis=1)
    wall_m += np.random.default_rng(0).uniform(-0.01, 0.01, wall_m.shape)
    behind = random_splats(20_000, (20, 40, 25), (0.1, 0.3))
    splats = Splats.concatenate([splats_at(wall_m, 0.12, (0, 0, 0), 0.99), behind])
    store, camera = stored(splats, tmp_path), looking((-30, 0, 0))
    [whole] = CpuRenderer(store).render([camera])
    monkeypatch.setattr(passes, "PASS_SPLATS", 1000)
    projected.clear()
    [image] = CpuRenderer(store).render([camera])
    np.testing.assert_array_equal(image, whole)
    assert image[18:23, 37:42].max() > 30
    assert sum(projected) - len(wall_m) < len(behind) / 2


def test_the_sky_is_behind_the_splats_in_the_native_look_only(tmp_path):
    splats = random_splats(100)
    stored(splats, tmp_path)
    renderer = renderer_for(Scene("a", "a", splats_path=tmp_path / "splats.ply", sky=SKY))
    native = looking((-15, 2, -3))
    spheres, away = replace(native, look="huge-bench"), looking((0, 0, 50), (1, 0, 60))
    assert renderer.name == "cpu"
    for camera in native, away:
        expected = plain_render(splats, camera, SKY.colours(camera.pixel_rays()))
        assert_same_picture(renderer.render([camera])[0], expected)
    assert_same_picture(renderer.render([spheres])[0], plain_render(splats, spheres))


def test_a_splat_can_be_red_from_the_east_and_blue_from_the_west(tmp_path):
    sh = np.zeros((1, 4, 3), np.float32)
    sh[0, 3] = 1, 0, -1
    renderer = CpuRenderer(stored(replace(splats_at([[0, 0, 0]], sigma_m=1), sh=sh), tmp_path))
    east, west = renderer.render([looking((5, 0, 0)), looking((-5, 0, 0))])
    assert east[20, 39, 0] > 200 > 10 > east[20, 39, 2]
    assert west[20, 39, 2] > 200 > 10 > west[20, 39, 0]


def test_a_real_capture_matches_gsplat_to_50_db(data):
    renderer = renderer_for(Scene("a", "a", splats_path=data / "splats/formats/yashica.ply"))
    views = json.loads((data / "splats/renders/views.json").read_text())
    assert views
    for view in views:
        (fx, _, cx), (_, fy, cy), _ = view["K"]
        lens = Intrinsics(view["width"], view["height"], fx, fy, cx, cy)
        pose = np.linalg.inv(view["world_to_camera"])
        camera = Camera(lens, pose[:3, :3], pose[:3, 3], view["look"], view["near"])
        expected = np.array(Image.open(data / f"splats/renders/{view['name']}.png"), float)
        error = renderer.render([camera])[0] - expected
        assert 10 * np.log10(255**2 / np.mean(error**2)) >= 50


def test_a_mesh_shows_roof_wall_ground_and_shadow_apart_from_straight_above(tmp_path):
    ground = trimesh.creation.box(bounds=[[-50, -50, -1], [50, 50, 0]])
    house = trimesh.creation.box(bounds=[[-16, -5, 0], [-10, 5, 10]])
    (ground + house).export(tmp_path / "mesh.ply")
    renderer = renderer_for(Scene("a", "a", mesh_path=tmp_path / "mesh.ply"))
    lens = Intrinsics.from_fov(200, 200, 90)
    down, up = renderer.render([looking((0, 0, 30), lens=lens), looking((0, 0, 30), (0, 0, 99))])
    places_m = [(-13, 0, 10), (-10, 0, 5), (10, 0, 0), (-19, 9, 0)]
    colours = np.array(
        [down[int(100 - 100 * y / (30 - z)), int(100 + 100 * x / (30 - z))] for x, y, z in places_m]
    ).astype(int)
    differences = np.abs(colours[:, None] - colours).max(axis=-1)
    assert renderer.name == "mesh"
    assert differences[np.triu_indices(4, 1)].min() > 25
    assert (up[..., 2] > up[..., 0]).all()


def test_a_scene_with_nothing_to_draw_has_no_renderer():
    assert renderer_for(Scene("a", "a")) is None


def test_compiling_ahead_needs_no_scene_and_leaves_nothing_to_compile(tmp_path, monkeypatch):
    calls, call = [], jit._Deferred.__call__

    def noted(kernel, *arguments):
        calls.append((kernel, numba.typeof(arguments)))
        return call(kernel, *arguments)

    monkeypatch.setattr(jit._Deferred, "__call__", noted)
    compile_renderer()
    ahead = set(calls)
    calls.clear()
    renderer = CpuRenderer(stored(random_splats(1200, sh_degree=0), tmp_path), SKY)
    assert renderer.render_with_depth(looking((1, 2, 9)), None, lambda: False).rgb.std() > 20
    assert len(set(calls)) > 5
    assert set(calls) <= ahead
