"""The scene editor in a real browser."""

import shlex
import time

import numpy as np
import pytest
from playwright.sync_api import expect

from skytwin.cli.main import app
from skytwin_core.geometry.camera import Camera, Intrinsics
from skytwin_hil.tasks import generate_task
from skytwin_replay.episode.mcap.reader import read_recording
from skytwin_scene.annotations_edit import open_for_editing
from skytwin_scene.load import open_scene
from skytwin_viewer.app.options import Options
from skytwin_viewer.editor.server import Editor
from skytwin_viewer.editor.state import EditorState
from tests.support.browser import PATIENCE_MS, view_pixels
from tests.support.samples import wait_for
from tests.support.scenes.yard import write_yard

NAME = "<img src=x onerror=alert(1)> hut"
ROAD_M = [(-60, -40, 0), (0, -40, 0), (50, -60, 0)]


def pixel_of(page, editor, point_m):
    """By SkyTwin's own camera, placed where viser says that the browser's is."""
    (client,) = editor._viser.get_clients().values()
    box, told = page.locator("#view").bounding_box(), client.camera
    camera = Camera.looking_at(Intrinsics.from_fov(1, 1, 90), told.position, told.look_at)
    x, y, z = (point_m - camera.position_m) @ camera.rotation_scene_camera
    per_px = 2 * z * np.tan(told.fov / 2) / box["height"]
    return box["x"] + box["width"] / 2 + x / per_px, box["y"] + box["height"] / 2 + y / per_px


def wait_until_the_hut_is_drawn_in_place(page, editor):
    page.wait_for_function(
        """([x, y]) => {
          const dot = document.querySelector("#overlay .landmark circle")?.getBoundingClientRect();
          return dot && Math.hypot(dot.x + dot.width / 2 - x, dot.y + dot.height / 2 - y) < 1;
        }""",
        arg=pixel_of(page, editor, (-9, 11, 4)),
    )


def opened(browser, editor, width=1200):
    page, errors = browser.new_page(viewport={"width": width, "height": 700}), []
    page.set_default_timeout(PATIENCE_MS)
    page.on("pageerror", errors.append)
    page.goto(f"{editor.url}?fixedDpr=1")
    expect(page.locator("#marks button")).to_have_text(["hut", "barrel"])
    wait_until_the_hut_is_drawn_in_place(page, editor)
    return page, errors


@pytest.mark.slow
def test_a_landmark_that_is_clicked_and_named_in_haste_is_flown_to(browser, tmp_path, monkeypatch):
    write_yard(tmp_path / "my yard")
    monkeypatch.chdir(tmp_path)
    # As over a slow link, every click and key comes before the answer to the last.
    apply = EditorState.apply
    monkeypatch.setattr(EditorState, "apply", lambda *action: time.sleep(1) or apply(*action))
    with Editor(open_for_editing("my yard"), Options(port=0)) as editor:
        page, errors = opened(browser, editor, width=1024)
        assert len({tool.bounding_box()["y"] for tool in page.locator("#tools button").all()}) == 1
        at_px = pixel_of(page, editor, (40, -30, 0))
        page.click("#tools [value=landmark]")
        page.mouse.click(*at_px)
        page.keyboard.type("motor 21")  # Most of these are shortcuts too.
        page.keyboard.press("Backspace")
        page.keyboard.press("Control+s")
        expect(page.locator("#message")).to_contain_text("Saved to")
        command = page.locator("#command").inner_text()
    assert [each.name for each in open_scene("my yard").landmarks] == ["hut", "motor 2"]
    app(shlex.split(command.removesuffix("--view"))[1:], standalone_mode=False)
    (file,) = tmp_path.glob("runs/try/*.mcap")
    episode = read_recording(file)
    (lap,) = (stage for stage in episode.task.route.stages if stage.main)
    lap_m = episode.flown.positions_m[lap.first : lap.last + 1, :2]
    assert np.linalg.norm(lap_m - (40, -30), axis=1) == pytest.approx(20, abs=1)
    assert errors == []


@pytest.mark.slow
def test_a_mesh_is_bright_esc_drops_a_rename_and_a_double_click_rescales_once(browser, tmp_path):
    write_yard(tmp_path)
    with Editor(open_for_editing(tmp_path), Options(port=0)) as editor:
        page, errors = opened(browser, editor, width=900)
        wait_for(lambda: (view_pixels(page).mean(axis=-1) > 90).mean() > 0.2)
        page.click("#marks button:has-text('hut')")
        page.fill("#name", "shed")
        page.keyboard.press("Escape")
        expect(page.locator("#name")).to_have_value("hut")

        page.click("#tools [value=scale]")
        for point_m in [(-70, 0, 0), (70, 0, 0)]:
            page.mouse.click(*pixel_of(page, editor, point_m))
        page.fill("#distance", "280")
        page.dblclick("#set-scale")
        expect(page.locator("#message")).to_contain_text("Scaled by")
        page.wait_for_timeout(1000)
        assert (editor.state.failed, errors) == (False, [])
    assert [each.name for each in open_scene(tmp_path).landmarks] == ["hut"]


@pytest.mark.slow
def test_clicks_names_and_a_scale_reach_the_scene_file(browser, tmp_path):
    write_yard(tmp_path)
    with Editor(open_for_editing(tmp_path), Options(port=0)) as editor:
        page, errors = opened(browser, editor)
        page.mouse.click(*pixel_of(page, editor, (-9, 11, 4)))
        expect(page.locator("#name")).to_have_value("hut")
        page.fill("#name", NAME)
        page.click("#tools [value=road]")
        for point_m in [*ROAD_M[:2], (70, 70, 0)]:
            page.mouse.click(*pixel_of(page, editor, point_m))
        page.keyboard.press("Control+z")
        page.mouse.dblclick(*pixel_of(page, editor, (40, 0, 0)))
        expect(page.locator("#name")).to_be_focused()
        page.keyboard.type("lane 1")
        page.keyboard.press("Enter")
        expect(page.locator("#marks button")).to_have_text([NAME, "barrel", "lane 1"])

        page.click("#marks button:has-text('barrel')")
        page.keyboard.press("Delete")
        page.click("#marks button:has-text('lane 1')")
        expect(page.locator("#overlay .road circle")).to_have_count(3)
        page.mouse.move(*pixel_of(page, editor, (40, 0, 0)))
        page.mouse.down()
        page.mouse.move(*pixel_of(page, editor, ROAD_M[2]), steps=2)
        page.mouse.up()
        page.keyboard.press("Control+s")
        expect(page.locator("#message")).to_contain_text("Saved to")
        scene = open_scene(tmp_path)
        assert [each.name for each in scene.places] == [NAME]
        assert np.array(scene.outlines[0].points_m) == pytest.approx(np.array(ROAD_M), abs=1)
        assert "lane 1" in generate_task("inspection-r", scene).instruction

        page.click("#tools [value=scale]")
        for point_m in [(-70, 0, 0), (70, 0, 0)]:
            page.mouse.click(*pixel_of(page, editor, point_m))
        page.fill("#distance", "280")
        page.keyboard.press("Enter")
        expect(page.locator("#message")).to_contain_text("Scaled by")
        assert open_scene(tmp_path).mesh.bounds_m[:, 0] == pytest.approx([-180, 180], rel=0.01)
        assert page.locator("img[src=x]").count() == 0
        assert errors == []
