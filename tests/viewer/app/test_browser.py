"""The viewer in a real browser."""

import select
import socket
import socketserver
import threading
from contextlib import contextmanager

import numpy as np
import pytest
from playwright.sync_api import expect

from skytwin_viewer.app import server
from skytwin_viewer.app.options import Options
from skytwin_viewer.app.server import Viewer
from tests.conftest import ROOT
from tests.support.browser import PATIENCE_MS, view_pixels, visit
from tests.support.commands import serving
from tests.support.samples import wait_for, write_run
from tests.viewer import flights


@pytest.fixture
def viewer(catalog):
    with Viewer(catalog, Options(port=0)) as viewer:
        yield viewer


def on_timeline(page, share):
    box = page.locator("#lanes .axis").bounding_box()
    return box["x"] + share * box["width"], box["y"] + 30


def let_it_draw(page):
    """The second answer comes from a later turn of the viewer's loop than the first."""
    for key, step in ("Home", "step 0"), ("ArrowRight", "step 1"):
        page.keyboard.press(key)
        expect(page.locator("#step")).to_have_text(step)


def green_share(page, columns=slice(None)):
    red, green, blue = np.moveaxis(view_pixels(page)[:, columns], -1, 0)
    return np.mean((green > red + 8) & (green > blue + 25))


@contextmanager
def tunnel(port):
    """Like `ssh -L`: the same bytes, on another port."""

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", port)) as far:
                other = {far: self.request, self.request: far}
                while data := (ready := select.select(list(other), [], [])[0][0]).recv(1 << 16):
                    other[ready].sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_address[1]
        server.shutdown()


def test_the_demo_opens_on_the_answer_seeks_and_draws_splats(browser):
    with serving("demo", "--no-browser") as (url, _):
        page = visit(browser, url)
        expect(page.locator("#verdict")).to_contain_text("clock tower")
        expect(page.locator("#episodes h3").first).to_contain_text("collision")

        # Rows move under the pointer while the rest of the demo is flown.
        expect(page.locator(".episode")).to_have_count(18)
        page.locator(".episode", has_text="water-tower").click()
        expect(page.locator("#verdict")).to_contain_text("water tower")
        page.mouse.click(*on_timeline(page, 0.5))
        end_s = float(page.locator("#lanes .axis").get_attribute("data-end"))
        wait_for(lambda: abs(float(page.inner_text("#clock")[:-2]) - end_s / 2) < 0.3)
        expect(page.locator("#observation img")).to_have_count(2)

        # Only the splats are green: the mesh that stands in for them is grey.
        expect(page.locator("#status")).to_contain_text("splats shown")
        wait_for(lambda: green_share(page) > 0.2, patience_s=180)
        assert green_share(page, columns=slice(0, 40)) > 0.1, "far splats are missing"
        page.click("#layers [value=splats]")
        wait_for(lambda: green_share(page) < 0.02, patience_s=180)


def test_two_browsers_keep_their_own_playheads_and_episodes(browser, viewer):
    first, second = visit(browser, viewer.url), visit(browser, viewer.url)
    second.keyboard.press("ArrowDown")
    second.keyboard.press("End")
    expect(second.locator("#clock")).to_have_text("8.8 s")

    first.mouse.move(*on_timeline(first, 0.1))
    first.mouse.down()
    first.mouse.move(*on_timeline(first, 0.5))
    first.mouse.up()
    first.mouse.move(*on_timeline(first, 0.9))
    expect(first.locator("#clock")).to_have_text("4.4 s")
    expect(first.locator(".episode.on")).to_contain_text("episode_0001")
    expect(second.locator(".episode.on")).to_contain_text("episode_0002")
    expect(second.locator("#clock")).to_have_text("8.8 s")


def test_a_narrow_window_shows_the_whole_verdict_and_panels_change_in_place(browser, viewer):
    page = visit(browser, viewer.url, width=860, height=768)
    sentence = page.locator("#verdict .sentence").element_handle()
    assert sentence.bounding_box()["height"] > 60
    assert page.evaluate("verdict.scrollHeight - verdict.clientHeight") == 0
    said = sentence.inner_text()
    page.keyboard.press("ArrowDown")
    wait_for(lambda: sentence.inner_text() != said)
    assert sentence.is_visible()


def test_keys_play_and_every_camera_and_layer_draws(browser, viewer):
    page = visit(browser, viewer.url)
    expect(page.locator("#status")).to_contain_text("mesh only: not what the policy saw")
    for key in ("Home", "Shift+ArrowRight", "ArrowLeft"):
        page.keyboard.press(key)
    expect(page.locator("#step")).to_have_text("step 9")
    for selector in ("[value=mesh]", "[value=failures]", "[value=chase]", "[value=onboard]"):
        before = view_pixels(page)
        page.click(f"#view {selector}")
        wait_for(lambda before=before: np.abs(view_pixels(page) - before).mean() > 0.05)
    for key in ("+", "+", " "):
        page.keyboard.press(key)
    expect(page.locator("#clock")).to_have_text("8.8 s")
    expect(page.locator("#message")).to_be_hidden()


def test_a_narrower_window_is_framed_anew_unless_the_user_has_moved_the_camera(browser, viewer):
    page = visit(browser, viewer.url, width=1500)
    (client,) = viewer._viser.get_clients().values()
    camera = client.camera

    def distance_m():
        return np.linalg.norm(camera.position - camera.look_at)

    def resize(width):
        before = camera.aspect
        page.set_viewport_size({"width": width, "height": 620})
        wait_for(lambda: abs(camera.aspect - before) > 0.1)
        let_it_draw(page)

    let_it_draw(page)
    wide_m = distance_m()
    resize(1000)
    wait_for(lambda: distance_m() > 1.1 * wide_m)

    narrow_m, box = distance_m(), page.locator("#view").bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    page.mouse.wheel(0, 600)
    wait_for(lambda: distance_m() > 1.02 * narrow_m)
    resize(1500)
    assert distance_m() > narrow_m


def test_an_autopilots_events_seek_and_its_tracks_draw(browser, tmp_path):
    flights.record(tmp_path / "flight.mcap")
    with Viewer(flights.folder_catalog(tmp_path), Options(port=0)) as viewer:
        page = visit(browser, viewer.url)
        page.locator("#events button", has_text="Land").click()
        expect(page.locator("#clock")).to_have_text("19.8 s")
        expect(page.locator("#events .on")).to_contain_text("Land")
        page.locator(".moments .estimate").last.click()
        expect(page.locator("#clock")).to_have_text("16.0 s")
        # Only the estimate is green.
        wait_for(lambda: green_share(page) > 0)
        page.click("#layers [value=estimated]")
        wait_for(lambda: green_share(page) == 0)
        expect(page.locator("#message")).to_be_hidden()


@pytest.mark.slow
def test_a_presentation_has_no_controls_and_plays_on_by_itself(browser, tmp_path):
    arguments = *write_run(tmp_path), "--present", "--policy", "expert", "--no-browser"
    with serving("view", *arguments) as (url, _):
        page = browser.new_page(viewport={"width": 800, "height": 450})
        page.goto(f"{url}?fixedDpr=1", timeout=PATIENCE_MS)
        expect(page.locator("#title")).to_contain_text("1 of 3")
        page.keyboard.press("ArrowDown")
        expect(page.locator("#callout")).to_contain_text("It did what it was asked")
        expect(page.locator("#title")).to_contain_text("2 of 3")
        assert page.locator("button:visible, select:visible, input:visible").count() == 0


def test_a_copied_link_reopens_that_moment_through_a_tunnel(browser, viewer):
    with tunnel(viewer.port) as port:
        page = visit(browser, f"http://localhost:{port}/")
        for key in ("ArrowUp", "Home", "Shift+ArrowRight"):
            page.keyboard.press(key)
        expect(page.locator("#step")).to_have_text("step 10")
        page.click("#copy-link")
        again = visit(browser, page.url)
        expect(again.locator(".episode.on")).to_contain_text("episode_0000")
        expect(again.locator("#step")).to_have_text("step 10")


def test_a_token_lets_a_browser_in_and_is_needed_only_once(browser, catalog, monkeypatch):
    monkeypatch.setattr(server, "is_loopback", lambda host: False)
    with Viewer(catalog, Options(port=0)) as viewer:
        bare_url = viewer.url.partition("?")[0]
        assert browser.new_page().goto(bare_url).status == 403
        page = visit(browser, viewer.url)
        assert page.goto(bare_url).status == 200
        expect(page.locator(".episode")).to_have_count(3)


def test_a_branch_started_from_the_page_appears_as_a_ghost(browser, tmp_path):
    arguments = *write_run(tmp_path), "--policy", "expert", "--out", tmp_path / "branches"
    with serving("view", *arguments, "--no-browser") as (url, _):
        page = visit(browser, url)
        expect(page.locator("#branch-policy option")).to_have_text(["expert"])
        expect(page.locator("#legend button")).to_have_count(2)
        page.click("#branch-start")
        expect(page.locator("#legend button", has_text="branches")).to_be_visible()
        expect(page.locator("#branch-start")).to_be_enabled()
        expect(page.locator("#message")).to_be_hidden()


def test_fly_with_view_is_followed_live_to_its_verdict(browser, tmp_path):
    (tmp_path / "waits.py").write_text(
        "import pathlib, time, skytwin\n"
        "def policy(seen):\n"
        "    while seen.step == 10 and not pathlib.Path(__file__).with_name('go').exists():\n"
        "        time.sleep(0.05)\n"
        "    return skytwin.Velocity((0, 0, 1)) if seen.step < 20 else skytwin.Stop()\n"
    )
    flight = "--scene", ROOT / "configs/scenes/yard", "--task", "orbit-h", "--out", tmp_path / "run"
    policy = "--policy", f"{tmp_path / 'waits.py'}:policy"
    with serving("fly", *flight, *policy, "--view", "--no-browser") as (url, _):
        page = visit(browser, url)
        expect(page.locator("#step")).to_have_text("step 10")
        expect(page.locator("#live")).to_be_visible()
        expect(page.locator("#verdict")).to_contain_text("No verdict")
        (tmp_path / "go").touch()
        expect(page.locator("#step")).to_have_text("step 20")
        expect(page.locator("#verdict .mark")).to_have_text("✕")
