"""The gsplat renderer. Only the last test uses gsplat itself; the others use a stand-in."""

import logging
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec, module_from_spec
from types import SimpleNamespace

import numpy as np
import pytest

from benchmarks import gpu_frames
from skytwin_core.geometry.camera import Camera, Intrinsics
from skytwin_core.utils.errors import SkyTwinError
from skytwin_scene.load import open_scene
from skytwin_scene.render import backend, renderer_for
from skytwin_scene.render.cpu.renderer import CpuRenderer
from skytwin_scene.render.cull import chunks_in_view
from skytwin_scene.scene import Scene
from skytwin_scene.sky import Sky
from skytwin_scene.splats import store_build
from tests.support.scenes.splat_samples import random_splats, splats_at, stored

GPU = "skytwin_scene.render.gpu.renderer"
LENS = Intrinsics(47, 31, 32.0, 35.0, 26.5, 14.25)
SKY = Sky(zenith_rgb=(0.2, 0.4, 0.8), horizon_rgb=(1.0, 0.8, 0.6))


def looking(position_m, target_m=(0, 0, 0), look="native", lens=LENS):
    return Camera.looking_at(lens, np.array(position_m, float), np.array(target_m, float), look)


def scene_of(splats, folder):
    stored(splats, folder)
    return Scene("a", "a", splats_path=folder / "splats.ply", sky=SKY)


def agreement_db(renderer, scene, cameras):
    """With the CPU renderer, in the worst image."""
    pairs = renderer.render(cameras), CpuRenderer(scene.splats, scene.sky).render(cameras)
    errors = [np.mean((a.astype(float) - b) ** 2) for a, b in zip(*pairs, strict=True)]
    return 10 * np.log10(255**2 / max(*errors, 1e-9))


@pytest.fixture(autouse=True)
def undecided(monkeypatch, caplog):
    monkeypatch.delenv("SKYTWIN_RENDERER", raising=False)
    monkeypatch.delenv("SKYTWIN_GPU_GB", raising=False)
    monkeypatch.setattr(logging.getLogger("skytwin"), "propagate", True)
    caplog.set_level(logging.INFO, "skytwin")
    backend.gsplat_problem.cache_clear()
    backend._decide.cache_clear()
    yield
    backend.gsplat_problem.cache_clear()
    backend._decide.cache_clear()


@pytest.fixture
def gpu(monkeypatch):
    """The backend's module, on the CPU, with the stand-in installed as gsplat."""
    if find_spec("torch") is None:
        pytest.skip("torch is not installed")
    from tests.fakes.gsplat import rasterization

    gsplat = module_from_spec(ModuleSpec("gsplat", None))
    gsplat.rasterization = rasterization
    monkeypatch.setitem(sys.modules, "gsplat", gsplat)
    sys.modules.pop(GPU, None)
    module = import_module(GPU)
    module.DEVICE = "cpu"
    card = SimpleNamespace(total_memory=8 * 10**9)
    monkeypatch.setattr(module.torch.cuda, "get_device_properties", lambda device: card)
    yield module
    del sys.modules[GPU]


@pytest.fixture
def small(tmp_path):
    return scene_of(splats_at([[0, 0, 0]], sigma_m=1), tmp_path)


@pytest.mark.parametrize("sh_degree", [0, 3])
def test_it_is_chosen_and_draws_both_looks_and_the_sky_as_the_cpu_does(gpu, tmp_path, sh_degree):
    scene = scene_of(random_splats(250, sigmas_m=(0.1, 1), sh_degree=sh_degree), tmp_path)
    renderer = renderer_for(scene)
    side, nothing_but_sky = looking((-12, 2, -2)), looking((0, 0, 50), (5, 0, 55))
    cameras = [side, replace(side, look="huge-bench"), replace(side, near_m=9), looking((1, 2, 9))]
    assert renderer.name == "gsplat"
    assert agreement_db(renderer, scene, [*cameras, nothing_but_sky]) > 55
    assert renderer.render([]) == []
    ours, theirs = (
        each.render_with_depth(side, None, lambda: False)
        for each in (renderer, CpuRenderer(scene.splats, scene.sky))
    )
    assert np.isclose(ours.depths_m, theirs.depths_m, rtol=0.01).mean() > 0.99


@pytest.fixture
def street(tmp_path, monkeypatch):
    """600 splats of 56 bytes along x, in pages of at most 8."""
    monkeypatch.setattr(store_build, "CHUNK_SPLATS", 8)
    return scene_of(random_splats(600, (120, 4, 1), (0.1, 0.5)), tmp_path)


def over(x_m, height_m=8):
    return looking((x_m, 0, height_m), (x_m, 0, 0))


@pytest.fixture
def sent_bytes(gpu, monkeypatch):
    """Of splats, after the test image."""
    assert backend.uses_gsplat()
    sizes, send = [], gpu.Tensors.of

    def counting(splats, device):
        sizes.append(sum(array.nbytes for array in vars(splats).values()))
        return send(splats, device)

    monkeypatch.setattr(gpu.Tensors, "of", counting)
    return sizes


@pytest.fixture
def batch_shapes(gpu):
    """The cameras and the splats for each, in every rasterisation after the test image."""
    assert backend.uses_gsplat()
    shapes, draw = [], gpu.gsplat.rasterization
    gpu.gsplat.rasterization = lambda **a: shapes.append(a["opacities"].shape) or draw(**a)
    return shapes


def test_a_flight_there_and_back_sends_only_what_it_sees_and_that_once(street, sent_bytes):
    renderer, cameras = renderer_for(street), [over(x) for x in range(-50, -9, 8)]
    for camera in cameras + cameras[::-1]:
        assert agreement_db(renderer, street, [camera]) > 55
    seen = np.unique(np.concatenate([chunks_in_view(street.splats, c) for c in cameras]))
    assert sum(sent_bytes) == 56 * street.splats.chunks.sizes(seen).sum() < 56 * 400


def test_at_the_budget_what_was_unseen_for_longest_makes_way(street, sent_bytes, monkeypatch):
    monkeypatch.setenv("SKYTWIN_GPU_GB", "22e-6")
    renderer = renderer_for(street)

    def sends(x_m):
        sent_bytes.clear()
        assert agreement_db(renderer, street, [over(x_m)]) > 55
        assert renderer.cache.held_bytes <= 22_000
        return bool(sent_bytes)

    assert sends(-45)
    for x_m in (-15, 15, 45):
        assert sends(x_m)
        assert not sends(-45)
    assert sends(-15)


def test_a_view_larger_than_the_budget_is_still_drawn(gpu, street, monkeypatch):
    monkeypatch.setenv("SKYTWIN_GPU_GB", "1e-9")
    assert agreement_db(renderer_for(street), street, [over(-30), over(0, 40), over(30)]) > 55


def test_a_batch_is_one_rasterisation_in_which_each_camera_has_its_own_view(street, batch_shapes):
    zoomed = replace(over(20), intrinsics=replace(LENS, fx=50, cy=10))
    cameras = [over(-40), looking((0, 0, 50), (5, 0, 55)), zoomed, over(45, 12)]
    together = renderer_for(street).render(cameras)
    [(camera_count, splat_count)] = batch_shapes
    assert camera_count == 4
    assert splat_count < 300
    np.testing.assert_array_equal(together, [renderer_for(street).render([c])[0] for c in cameras])


def test_unlike_cameras_are_batched_apart_and_come_back_in_order(street, batch_shapes):
    small = replace(over(0), intrinsics=Intrinsics.from_fov(9, 7, 60))
    cameras = [over(-40), small, replace(over(9), look="huge-bench"), over(30), small]
    assert agreement_db(renderer_for(street), street, cameras) > 55
    assert sorted(shape[0] for shape in batch_shapes) == [1, 2, 2]


def test_batches_keep_within_the_budget(street, batch_shapes, monkeypatch):
    monkeypatch.setenv("SKYTWIN_GPU_GB", "22e-6")
    renderer = renderer_for(street)
    assert agreement_db(renderer, street, [over(x) for x in range(-50, 51, 20)]) > 55
    assert 1 < len(batch_shapes) < 6
    assert max(renderer.cache.held_bytes, *(56 * b * n for b, n in batch_shapes)) <= 22_000


def test_it_draws_rightly_after_running_out_of_memory_while_sending(gpu, street, monkeypatch):
    monkeypatch.setenv("SKYTWIN_GPU_GB", "12e-6")
    renderer = renderer_for(street)
    renderer.render([over(-40)])
    with monkeypatch.context() as full:
        full.setattr(gpu.torch.Tensor, "index_copy_", raising(gpu.torch.cuda.OutOfMemoryError()))
        with pytest.raises(SkyTwinError, match="SKYTWIN_GPU_GB"):
            renderer.render([over(40)])
    assert agreement_db(renderer, street, [over(-40), over(40)]) > 55


@pytest.mark.parametrize("text", ["lots", "0", "-1", "nan", "inf"])
def test_a_budget_that_is_no_amount_is_refused(gpu, small, monkeypatch, text):
    monkeypatch.setenv("SKYTWIN_GPU_GB", text)
    with pytest.raises(SkyTwinError, match=f"SKYTWIN_GPU_GB is `{text}`"):
        renderer_for(small)


def test_its_level_of_detail_is_that_of_the_cpu(gpu, tmp_path):
    scene = scene_of(random_splats(3000, (20, 20, 1), sh_degree=1), tmp_path)
    cameras = [looking((0, -20, 25))]
    [image] = renderer_for(scene, lod_px=4).render(cameras)
    [merged], [exact] = (
        CpuRenderer(scene.splats, SKY, lod_px=px).render(cameras) for px in (4, None)
    )
    assert np.abs(image - merged.astype(int)).max() <= 2 < np.abs(image - exact.astype(int)).max()


def test_the_benchmark_draws_the_same_views_in_all_three_ways(gpu, tmp_path, capsys):
    store = stored(random_splats(40), tmp_path)
    assert (
        gpu_frames.speedups(store, [[over(0), over(3)]]).keys() >= gpu_frames.TARGET_SPEEDUPS.keys()
    )
    assert "the images agree" in capsys.readouterr().out


def test_threads_can_share_it(gpu, street, monkeypatch):
    monkeypatch.setenv("SKYTWIN_GPU_GB", "12e-6")
    renderer = renderer_for(street)
    cameras = [[over(x)] for x in range(-50, 51, 20)]
    expected = [renderer.render(each) for each in cameras]
    with ThreadPoolExecutor(3) as pool:
        np.testing.assert_array_equal(list(pool.map(renderer.render, cameras)), expected)


def raising(error):
    def call(*arguments, **named):
        raise error

    return call


@pytest.mark.parametrize(
    ("error", "reason"),
    [
        (AttributeError("'NoneType' object has no attribute 'CameraModelType'"), "no CUDA toolkit"),
        (RuntimeError("Error building extension 'gsplat_cuda'\nnvcc fatal"), "Error building"),
    ],
)
def test_a_gsplat_that_imports_and_then_fails_gives_the_cpu_and_one_line(
    gpu, small, caplog, error, reason
):
    gpu.gsplat.rasterization = raising(error)
    renderers = renderer_for(small), renderer_for(small)
    assert [renderer.name for renderer in renderers] == ["cpu", "cpu"]
    assert renderers[0].render([looking((5, 0, 0), look="huge-bench")])[0].any()
    (line,) = [message for message in caplog.messages if "Rendering" in message]
    assert "on the CPU" in line
    assert reason in line
    assert "\n" not in line


def test_a_gsplat_that_draws_nothing_is_not_trusted(gpu, small, caplog):
    black = gpu.torch.zeros(2, 1, 33, 33, 4)
    gpu.gsplat.rasterization = lambda **arguments: (black[..., :3], black[..., 3:], {})
    assert renderer_for(small).name == "cpu"
    assert "test image is wrong" in caplog.text


def test_forcing_gsplat_where_there_is_no_device_is_an_error(gpu, small, monkeypatch):
    gpu.DEVICE = "cuda"
    monkeypatch.setattr(gpu.torch.cuda, "is_available", lambda: False)
    monkeypatch.setenv("SKYTWIN_RENDERER", "gsplat")
    with pytest.raises(SkyTwinError, match=r"no CUDA device.*unset SKYTWIN_RENDERER"):
        renderer_for(small)


def test_forcing_the_cpu_leaves_a_working_gsplat_alone(gpu, small, monkeypatch):
    monkeypatch.setenv("SKYTWIN_RENDERER", "CPU")
    assert renderer_for(small).name == "cpu"
    assert backend.gsplat_problem.cache_info().misses == 0


def test_an_unknown_renderer_is_refused(small, monkeypatch):
    monkeypatch.setenv("SKYTWIN_RENDERER", "vulkan")
    with pytest.raises(SkyTwinError, match="auto, cpu or gsplat"):
        renderer_for(small)


def test_running_out_of_memory_names_the_remedy(gpu, small):
    renderer = renderer_for(small)
    gpu.gsplat.rasterization = raising(gpu.torch.cuda.OutOfMemoryError())
    with pytest.raises(SkyTwinError, match="SKYTWIN_RENDERER=cpu"):
        renderer.render([looking((5, 0, 0))])


def test_without_gsplat_the_choice_is_explained_once_and_torch_is_never_imported():
    script = """
import logging, sys
sys.modules["gsplat"] = None
logging.basicConfig(level="INFO", stream=sys.stdout, format="%(message)s")
from skytwin_scene.render.backend import announce_renderer, uses_gsplat
assert not uses_gsplat()
print("Chosen.")
announce_renderer(), announce_renderer()
assert "torch" not in sys.modules
"""
    said = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert said == "Chosen.\nRendering on the CPU, because gsplat is not installed.\n"


@pytest.mark.slow
@pytest.mark.parametrize("look", ["native", "huge-bench"])
def test_the_real_gsplat_and_the_cpu_agree_to_45_db(tmp_path, monkeypatch, look):
    if find_spec("gsplat") is None or not import_module("torch").cuda.is_available():
        pytest.skip("needs gsplat and a CUDA device")
    monkeypatch.setenv("SKYTWIN_RENDERER", "gsplat")
    lens = Intrinsics(343, 257, 226.2, 234.1, 174.9, 127.4)
    scattered = scene_of(random_splats(20_000, sh_degree=3), tmp_path)
    for scene, far_m in (scattered, 12), (open_scene("demo"), 80):
        eyes_m = far_m * np.array([(0, 0, 1), (-1, 0.2, 0.3), (0.3, 0.9, 0.6)])
        cameras = [looking(eye_m, look=look, lens=lens) for eye_m in eyes_m]
        assert agreement_db(renderer_for(scene), scene, cameras) >= 45
