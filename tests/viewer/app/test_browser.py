"""The viewer in a real browser."""

import math
import signal
import subprocess
from contextlib import suppress

import numpy as np
import pytest
from playwright.sync_api import expect

from skytwin_viewer.app import server
from skytwin_viewer.app.options import Options
from skytwin_viewer.app.server import Viewer
from skytwin_viewer.model.catalog import Catalog
from tests.conftest import ROOT
from tests.support.browser import PATIENCE_MS, view_pixels, visit
from tests.support.commands import serving
from tests.support.samples import wait_for, write_run
from tests.viewer import flights
from tests.viewer.report_runs import landings
from tests.viewer.stories import STORY, astray, stub_patterns


@pytest.fixture
def viewer(catalog):
    with Viewer(catalog, Options(port=0)) as viewer:
        yield viewer


@pytest.fixture
def page(shared, viewer):
    return shared.visit(viewer.url)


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


@pytest.mark.slow
def test_the_demo_opens_on_the_answer_seeks_and_draws_splats(shared):
    with serving("demo", "--no-browser") as (url, _):
        page = shared.visit(url)
        expect(page.locator("#verdict")).to_contain_text("clock tower")
        expect(page.locator("#episodes h3").first).to_contain_text("collision")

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


def test_a_copied_link_reopens_that_moment_and_each_browser_then_goes_its_own_way(page, browser):
    first = page
    first.keyboard.press("ArrowDown")
    expect(first.locator(".episode.on")).to_contain_text("episode_0002")
    for key in ("Home", "Shift+ArrowRight", "ArrowRight"):
        first.keyboard.press(key)
    expect(first.locator("#step")).to_have_text("step 11")
    first.click("#copy-link")
    second = visit(browser, first.url, 700, 400)
    expect(second.locator(".episode.on")).to_contain_text("episode_0002")
    expect(second.locator("#step")).to_have_text("step 11")
    first.keyboard.press("ArrowUp")
    expect(first.locator(".episode.on")).to_contain_text("episode_0001")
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


def test_a_narrow_window_shows_the_whole_verdict_and_panels_change_in_place(page):
    page.set_viewport_size({"width": 860, "height": 768})
    sentence = page.locator("#verdict .sentence").element_handle()
    assert sentence.bounding_box()["height"] > 60
    assert page.evaluate("verdict.scrollHeight - verdict.clientHeight") == 0
    said = sentence.inner_text()
    page.keyboard.press("ArrowDown")
    wait_for(lambda: sentence.inner_text() != said)
    assert sentence.is_visible()


def test_keys_play_and_every_camera_and_layer_draws(page):
    expect(page.locator("#status")).to_contain_text("mesh only: not what the policy saw")
    wait_for(lambda: np.mean(view_pixels(page).max(axis=2) == 0) < 0.001)  # The sky shows.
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


def test_a_narrower_window_is_framed_anew_unless_the_user_has_moved_the_camera(shared, viewer):
    page = shared.visit(viewer.url, width=1200, height=500)
    (client,) = viewer._viser.get_clients().values()
    camera = client.camera

    def distance_m():
        return np.linalg.norm(camera.position - camera.look_at)

    def resize(width):
        before = camera.aspect
        page.set_viewport_size({"width": width, "height": 500})
        wait_for(lambda: abs(camera.aspect - before) > 0.1)
        let_it_draw(page)

    let_it_draw(page)
    wide_m = distance_m()
    resize(800)
    wait_for(lambda: distance_m() > 1.1 * wide_m)

    narrow_m, box = distance_m(), page.locator("#view").bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    page.mouse.wheel(0, 600)
    wait_for(lambda: distance_m() > 1.02 * narrow_m)
    resize(1200)
    assert distance_m() > narrow_m


def test_an_autopilots_events_seek_and_its_tracks_draw(shared, tmp_path):
    flights.record(tmp_path / "flight.mcap")
    with shared.viewing(flights.folder_catalog(tmp_path), width=1100, height=620) as (page, _):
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


@pytest.mark.slow
def test_a_token_lets_a_browser_in_and_is_needed_only_once(browser, catalog, monkeypatch):
    monkeypatch.setattr(server, "is_loopback", lambda host: False)
    with Viewer(catalog, Options(port=0)) as viewer:
        bare_url = viewer.url.partition("?")[0]
        assert browser.new_page().goto(bare_url).status == 403
        page = visit(browser, viewer.url)
        assert page.goto(bare_url).status == 200
        expect(page.locator(".episode")).to_have_count(3)


@pytest.mark.slow
def test_a_branch_started_from_the_page_appears_as_a_ghost(shared, tmp_path):
    arguments = *write_run(tmp_path), "--policy", "expert", "--out", tmp_path / "branches"
    with serving("view", *arguments, "--no-browser") as (url, _):
        page = shared.visit(url)
        expect(page.locator("#branch-policy option")).to_have_text(["expert"])
        expect(page.locator("#legend button")).to_have_count(2)
        page.click("#branch-start")
        expect(page.locator("#legend button", has_text="branches")).to_be_visible()
        expect(page.locator("#branch-start")).to_be_enabled()
        expect(page.locator("#message")).to_be_hidden()


def test_fly_with_view_is_followed_live_to_its_verdict(shared, tmp_path):
    (tmp_path / "waits.py").write_text(
        "import pathlib, time, skytwin\n"
        "def policy(seen):\n"
        "    while seen.step == 10 and not pathlib.Path(__file__).with_name('go').exists():\n"
        "        time.sleep(0.05)\n"
        "    return skytwin.Velocity((0, 0, 1)) if seen.step < 20 else skytwin.Stop()\n"
    )
    flight = "--scene", ROOT / "configs/scenes/yard", "--task", "orbit-h", "--out", tmp_path / "run"
    policy = "--policy", f"{tmp_path / 'waits.py'}:policy"
    with serving("fly", *flight, *policy, "--view", "--no-browser") as (url, process):
        page = shared.visit(url)
        expect(page.locator("#step")).to_have_text("step 10")
        expect(page.locator("#live")).to_be_visible()
        expect(page.locator("#verdict")).to_contain_text("No verdict")
        (tmp_path / "go").touch()
        expect(page.locator("#step")).to_have_text("step 20")
        expect(page.locator("#verdict .mark")).to_have_text("✕")
        # If it is still scoring, this ends only the run, and leaving the block ends the viewer.
        process.send_signal(signal.SIGINT)
        with suppress(subprocess.TimeoutExpired):
            process.wait(5)


def test_the_page_opens_on_patterns_that_take_no_room_from_the_view(shared, tmp_path, monkeypatch):
    run, size = astray(landings(tmp_path, ["veering"])), {"width": 1280, "height": 720}
    with shared.viewing(Catalog([run], math.inf), **size) as (page, _):
        expect(page.locator("#story .told")).to_contain_text(STORY)
        expect(page.locator("#shared")).to_be_hidden()
        without = page.locator("#view").bounding_box()
        page.locator("#story button", has_text=STORY[1]).click()
        expect(page.locator("#clock")).to_have_text("0.8 s")
    stub_patterns(monkeypatch, "All veer. " * 45)
    with shared.viewing(Catalog([run], math.inf), **size) as (page, _):
        expect(page.locator("#patterns")).to_contain_text("All veer.")
        expect(page.locator(".episode")).to_be_in_viewport()
        assert page.locator("#view").bounding_box() == without
        page.click("#shared summary")
        expect(page.locator("#patterns")).to_be_hidden()


def test_a_click_opens_the_row_that_it_began_on_while_the_list_grows(shared, tmp_path):
    for name in "bc":
        flights.record(tmp_path / f"{name}.mcap")
    with shared.viewing(flights.folder_catalog(tmp_path)) as (page, _):
        page.get_by_label("Sort").select_option("name")
        rows = page.locator(".episode .what > span")
        expect(rows).to_have_text(["b", "c"])
        page.locator(".episode").first.click()
        expect(page.locator(".episode.on .what > span")).to_have_text("b")
        rows.last.hover()
        page.mouse.down()
        flights.record(tmp_path / "a.mcap")
        expect(page.locator("#legend button")).to_have_count(2)  # The new flight is a ghost.
        page.mouse.up()
        expect(page.locator(".episode.on .what > span")).to_have_text("c")
        expect(rows).to_have_text(["a", "b", "c"])
