"""Both ways of drawing splats in a real browser, and the process that draws the server's frames."""

import math
import os
import queue
from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import expect

from benchmarks.coverage import flight_catalog
from skytwin_core.geometry.camera import Camera, Intrinsics
from skytwin_scene.splats.data import SH_C0
from skytwin_viewer.app.frames import drawing, layer
from skytwin_viewer.app.frames.messages import FrameRequest
from skytwin_viewer.app.frames.process import DrawingProcess
from skytwin_viewer.app.options import Options
from skytwin_viewer.app.server import Viewer
from skytwin_viewer.model.palette import DARK_SKY
from tests.support.browser import view_pixels, visit
from tests.support.samples import wait_for
from tests.support.scenes.splat_samples import splats_at, stored

CLAIM_A_GPU = """{
  const { getParameter } = WebGL2RenderingContext.prototype;
  WebGL2RenderingContext.prototype.getParameter = function (name) {
    return name === 0x9246 ? "A graphics card" : getParameter.call(this, name);
  };
}"""


@pytest.fixture
def store(tmp_path):
    """A roof over a flight's west half and a floor under its east. Only from above are they red."""
    x_m, y_m = np.mgrid[-88:90:4, -40:41:4].reshape(2, -1)
    centres_m = np.column_stack([x_m, y_m, np.where(x_m < 0, 46, 34)])
    sh = np.zeros((len(x_m), 4, 3), np.float32)
    sh[:, 0], sh[:, 2] = np.array([-0.5, 0.3, -0.5]) / SH_C0, (-2, 2, 0)
    return stored(replace(splats_at(centres_m, (3, 3, 0.1), opacity=0.99), sh=sh), tmp_path)


def look_down(viewer, page):
    for name in ("route", "labels"):
        page.locator(f"#layers [value={name}]").dispatch_event("click")
    expect(page.locator("#layers [value=labels]")).to_have_attribute("aria-pressed", "false")
    expect(page.locator("#status")).to_contain_text("splats shown")
    (client,) = viewer._viser.get_clients().values()
    client.camera.position, client.camera.look_at = (0, -10, 130), (0, 0, 40)
    return client.camera


def shows(page, channel):
    """Whether the splats are of this colour, and hide the white path on the left only."""
    pixels = view_pixels(page)
    white, middle = pixels.min(axis=2) > 190, pixels.shape[1] // 2
    is_coloured = np.mean(pixels[..., channel] > pixels[..., 1 - channel] + 80) > 0.7
    is_hidden = not white[:, : middle - 20].any()
    return is_coloured and is_hidden and white[:, middle + 20 : middle + 120].any(axis=0).all()


def test_software_webgl_gets_no_splats_but_frames_that_hide_the_path(browser, store, tmp_path):
    with Viewer(flight_catalog(tmp_path / "splats.ply", tmp_path), Options(port=0)) as viewer:
        page = visit(browser, viewer.url, 900, 500)
        look_down(viewer, page)
        wait_for(lambda: shows(page, channel=0), patience_s=180)
        expect(page.locator("#status")).to_contain_text("945 splats shown · drawn on the server")
        assert page.evaluate("'/splats' in __viserMutable.nodeRefFromName") is False


def test_a_gpu_draws_splats_until_the_camera_rests(browser, store, tmp_path, monkeypatch):
    monkeypatch.setattr(layer, "_REST_S", math.inf)
    context = browser.new_context(viewport={"width": 900, "height": 500})
    context.add_init_script(CLAIM_A_GPU)
    with Viewer(flight_catalog(tmp_path / "splats.ply", tmp_path), Options(port=0)) as viewer:
        page = context.new_page()
        page.goto(f"{viewer.url}?fixedDpr=1", timeout=0)
        expect(page.locator("#status")).to_contain_text("base colour only")
        camera = look_down(viewer, page)
        wait_for(lambda: shows(page, channel=1), patience_s=180)
        monkeypatch.setattr(layer, "_REST_S", 0)
        wait_for(lambda: shows(page, channel=0), patience_s=180)
        monkeypatch.setattr(layer, "_REST_S", math.inf)
        camera.position = 0, -10, 128
        wait_for(lambda: shows(page, channel=1), patience_s=180)


@pytest.fixture
def request_beside_flight(store, tmp_path):
    camera = Camera.looking_at(Intrinsics.from_fov(32, 24, 60), np.array([0, 0, 99.0]), np.zeros(3))
    return FrameRequest(tmp_path / "splats.ply", store.folder, DARK_SKY, camera, True, True)


def test_the_gpu_is_left_to_a_flight(request_beside_flight, monkeypatch):
    monkeypatch.setattr(drawing, "uses_gsplat", lambda: pytest.fail("it asked for the GPU"))
    assert drawing.draw_frame(request_beside_flight, lambda: False).colour.startswith("data:")
    assert drawing.draw_frame(request_beside_flight, lambda: True) is None


def test_the_process_gives_way_to_a_flight_and_reports_what_fails(request_beside_flight, tmp_path):
    process, replies = DrawingProcess(lambda: False), queue.SimpleQueue()
    missing = replace(request_beside_flight, splats_path=tmp_path / "gone.ply")
    process.request(0, missing, replies.put)
    assert "gone.ply" in replies.get(timeout=180)
    child, _ = process._running
    assert os.getpriority(os.PRIO_PROCESS, child.pid) >= 15

    process.request(0, request_beside_flight, replies.put)
    child.kill()
    assert "ended with status -9" in replies.get(timeout=180)
    process.close()
