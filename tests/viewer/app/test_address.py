"""The page's address: reloading, Back, links, and rejoining a viewer that was started again."""

import shutil

import pytest
from playwright.sync_api import expect

from skytwin_replay.episode.episode import Event
from skytwin_viewer.app.address import Address
from skytwin_viewer.app.options import Options
from skytwin_viewer.app.server import Viewer
from skytwin_viewer.app.state import ViewState
from skytwin_viewer.model.query import Query
from tests.support.browser import visit
from tests.support.samples import wait_for
from tests.viewer import flights
from tests.viewer.flights import folder_catalog


def opened_at(address, *folders):
    state = ViewState(folder_catalog(*folders).snapshot)
    state.open(Address.read(str(address)))
    return state


def test_an_address_holds_any_text_and_ignores_nonsense():
    query = Query("a&b #c=é?", (("split", "x/y z"), ("cause", "flew away")), "", "best first")
    address = Address("a.b.c", 1.25, query, "why")
    assert Address.read(str(address)) == address
    assert str(Address("a.b.c", 20.0)) == "?episode=a.b.c&t=20"
    assert Address.read("?t=nan#sort=up&group=size&tab=3&more=1") == Address()


def test_a_link_lands_on_its_event_and_not_just_before(tmp_path):
    t_s = 12.3454999
    flights.record(tmp_path / "a.mcap", [Event(t_s, "message", "Here")])
    state = flights.opened(tmp_path)
    state.apply("seek", str(t_s))
    again = opened_at(state.address, tmp_path)
    assert again.playback.t_s == pytest.approx(t_s, abs=1e-6)
    again.apply("event", "")
    assert again.playback.t_s > t_s + 0.01


def test_a_link_finds_its_flight_in_a_moved_folder_and_no_other_of_that_name(tmp_path):
    for folder in ("before", "after"):
        flights.record(tmp_path / folder / "a.mcap", [Event(11, "message", folder)])
    state = flights.opened(tmp_path / "after")
    address, older = state.address, Address(state.view.entry.id)
    assert opened_at(older, tmp_path).view.entry.id == state.view.entry.id
    moved = shutil.move(tmp_path / "after", tmp_path / "moved")
    state = opened_at(address, tmp_path / "before", moved)
    assert (state.view.entry.source.path.parent, state.message) == (moved, "")

    catalog = folder_catalog(tmp_path / "before")
    state = ViewState(catalog.snapshot)
    state.open(address)
    assert "an episode a that this viewer was not given" in state.message
    shutil.move(moved, tmp_path / "before")
    catalog.refresh()
    state.update(catalog.snapshot)
    assert (state.view.entry.source.path.parent.name, state.message) == ("moved", "")


def test_the_address_survives_a_reload_and_a_restart_and_back_retraces_it(browser, catalog):
    def shows(name, rows, step=None):
        expect(page.locator(".episode.on")).to_contain_text(name)
        expect(page.locator(".episode")).to_have_count(rows)
        if step is not None:
            expect(page.locator("#step")).to_have_text(f"step {step}")

    with Viewer(catalog, Options(port=0)) as viewer:
        port, page = viewer.port, visit(browser, viewer.url, width=900, height=500)
        for key in ("Home", "ArrowRight"):
            page.keyboard.press(key)
        shows("episode_0001", 3, step=1)
        for key in ("ArrowDown", "Home", "Shift+ArrowRight"):
            page.keyboard.press(key)
        shows("episode_0002", 3, step=10)
        page.get_by_label("Filter by cause").select_option("cause:never moved")
        shows("episode_0002", 1)
        page.locator("#search").press_sequentially("pad")
        wait_for(lambda: page.evaluate("location.hash") == "#search=pad&cause=never+moved")

        page.reload()
        shows("episode_0002", 1, step=10)
        expect(page.locator("#search")).to_have_value("pad")
        page.go_back()
        expect(page.locator("#search")).to_have_value("")
        page.go_back()
        shows("episode_0002", 3, step=10)
        page.go_back()
        shows("episode_0001", 3, step=1)
        page.go_forward()
        page.go_forward()
        shows("episode_0002", 1, step=10)

    expect(page.locator("#message")).to_contain_text("has stopped")
    with Viewer(catalog, Options(port=port)):
        expect(page.locator("#message")).to_be_hidden()
        shows("episode_0002", 1, step=10)
        page.keyboard.press("ArrowRight")
        shows("episode_0002", 1, step=11)


@pytest.mark.slow
def test_a_page_rejoins_a_viewer_that_was_gone_for_long(shared, catalog):
    """After 16 sockets have failed, Chromium holds each new one back for over a second."""
    with shared.viewing(catalog) as (page, _):
        page.keyboard.press("End")
    page.wait_for_timeout(25_000)
    with shared.viewing(catalog) as (page, _):
        expect(page.locator(".episode")).to_have_count(3)
