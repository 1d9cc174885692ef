"""Reports opened from disk. Any request, error or refusal by the page's own policy fails a test."""

import io
import itertools

import numpy as np
import PIL.Image
import pytest
from playwright.sync_api import expect

from skytwin.export import Choices
from skytwin.export.report import export
from skytwin_replay.episode.scene_resolver import SceneResolver
from skytwin_replay.readers.base import LoadOptions
from skytwin_replay.runs.run import load_run
from skytwin_viewer.report.cards import PLAIN_CARDS
from tests.support import samples
from tests.support.browser import PATIENCE_MS
from tests.support.commands import skytwin
from tests.support.files import aerialdojo
from tests.viewer.report_runs import landings, run_of, write_log

MARKUP = '=1+1 </script></template><img src=x onerror="document.title=1"> <b>&amp; {{ 7 * 7 }}'


@pytest.fixture(scope="module")
def window(running_browser):
    """A new window costs Chromium more than a report does, so the tests open tabs in this one."""
    return running_browser.new_context(offline=True)


@pytest.fixture
def visit(browser, window, tmp_path):
    problems, numbers = [], itertools.count()

    def opened(*runs, file=None, width=1200, **options):
        if file is None:
            file = tmp_path / f"report-{next(numbers)}.html"
            export(runs, file, Choices())
        page = browser.new_page(offline=True, **options) if options else window.new_page()
        page.set_viewport_size({"width": width, "height": 800})
        page.set_default_timeout(PATIENCE_MS)
        own = ("data:", file.as_uri())
        page.on("request", lambda sent: sent.url.startswith(own) or problems.append(sent.url))
        page.on("pageerror", problems.append)
        page.on("console", lambda said: said.type == "error" and problems.append(said.text))
        page.goto(file.as_uri())
        return page

    kept = window.pages or [window.new_page()]
    yield opened
    for page in set(window.pages) - set(kept):
        page.close()
    assert problems == []


@pytest.fixture(scope="module")
def landing_report(tmp_path_factory):
    """Thirteen hovers, so that the last cards are packed, a collision and a pass."""
    folder = tmp_path_factory.mktemp("landings")
    run = landings(folder, ["faithful", "veering", *["hover"] * 13])
    export([run], folder / "report.html", Choices())
    return folder / "report.html"


def column(page, name):
    heads = [text.strip() for text in page.locator("#table th").all_text_contents()]
    cells = page.locator(f"#table td:nth-child({heads.index(name) + 1})").all_text_contents()
    return [text.strip() for text in cells]


def tile(page, which, label):
    return page.locator(
        f"#scores .{which} .tiles > div", has=page.locator(f"dt:text-is('{label}')")
    )


def open_all(page):
    """Each card in turn."""
    page.locator("#table td a").first.click()
    total = int(page.locator("#position:not(:empty)").inner_text().split()[-1])
    for number in range(1, total + 1):
        expect(page.locator("#position")).to_have_text(f"{number} of {total}")
        yield page.locator("#opened .card")
        page.keyboard.press("ArrowRight")


def test_a_reader_goes_from_the_headline_to_a_failure(visit, landing_report):
    page = visit(file=landing_report)
    expect(page.locator(".lead")).to_have_text("1 of 15 passed")
    expect(tile(page, "metrics", "Success").locator("b")).to_have_text("7%")
    assert page.locator(".cause h3").all_inner_texts() == ["Never moved", "Collision"]
    assert page.locator(".share b").all_inner_texts() == ["13", "1"]

    page.locator(".cause h3 a", has_text="Collision").click()
    assert column(page, "Episode") == ["episode_0001"]
    page.locator("#table td", has_text="collision").click()
    card = page.locator("#opened .card")
    expect(card.locator(".sentence")).to_contain_text("hit")
    expect(card.locator(".bar.failed").first).to_contain_text("✕")
    expect(card.locator(".strip")).to_contain_text("not what the policy saw")
    page.wait_for_function("() => [...document.images].every((image) => image.naturalWidth)")

    # The block's south face is 8 m north of the start, and the scale bar must say so.
    start, contact = (card.locator(f".pin.{name}").bounding_box() for name in ("start", "contact"))
    scale = card.locator(".scale")
    pixel_m = float(scale.inner_text().split()[0]) / scale.bounding_box()["width"]
    assert (start["y"] - contact["y"]) * pixel_m == pytest.approx(8, abs=0.2)

    # The pointer on the contact's mark puts the drone at the contact.
    card.locator(".moments .contact").hover()
    now = card.locator(".pin.now").bounding_box()
    assert np.hypot(now["x"] - contact["x"], now["y"] - contact["y"]) * pixel_m < 1
    page.keyboard.press("Escape")
    expect(card).to_be_hidden()


def test_the_table_sorts_and_searches_and_a_packed_card_has_an_address(visit, landing_report):
    page = visit(file=landing_report)
    assert column(page, "Outcome")[::14] == ["collision", "passed"]
    for descending in (False, True):
        page.get_by_title("Sort by Avg. TCR").click()
        values = list(map(float, column(page, "Avg. TCR")))
        assert values == sorted(values, reverse=descending) != values[::-1]
    page.fill("#search", "PAD 12.")
    assert column(page, "Episode") == ["episode_0012"]
    page.fill("#search", "")
    page.select_option("[name=outcome]", "passed")
    page.locator("#table tr[data-pack] a").click()
    expect(page.locator("#opened .instruction")).to_have_text("“Land on pad 0.”")
    page.reload()
    expect(page.locator("#opened .instruction")).to_have_text("“Land on pad 0.”")


def test_the_table_lists_only_failures_and_finds_causes_and_verdicts(visit, landing_report):
    page = visit(file=landing_report)
    found = {"failed": 14, "passed": 1, "never_moved": 13, "never moved": 13, "hit a wall": 1}
    for words, count in found.items():
        page.fill("#search", words)
        assert len(column(page, "Episode")) == count, words
    page.get_by_role("link", name="14 failed").click()
    assert sorted(set(column(page, "Outcome"))) == ["collision", "never moved"]
    page.select_option("#verdict", "passed")
    assert column(page, "Outcome") == ["passed"]


def test_a_phone_tells_rows_apart_and_print_unfolds_what_was_fixed(visit, tmp_path):
    kinds = {"before": ["hover", "hover"], "after": ["faithful", "hover"]}
    runs = [landings(tmp_path / name, each) for name, each in kinds.items()]
    page = visit(*runs, width=360)
    shown = "(cell) => cell.innerText + getComputedStyle(cell, '::after').content"
    assert len({cell.evaluate(shown) for cell in page.locator("#table td:nth-child(2)").all()}) == 4
    assert (
        page.locator("#episodes .box").evaluate("(box) => box.scrollWidth - box.clientWidth") == 0
    )
    fixed = page.locator("details.fixed .change")
    expect(fixed).to_be_hidden()
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    expect(fixed).to_be_visible()
    page.evaluate("dispatchEvent(new Event('afterprint'))")
    expect(fixed).to_be_hidden()


def test_it_fits_a_phone_and_prints_dark_on_white(visit, landing_report):
    page = visit(file=landing_report, width=360)
    overflow = "(element) => element.scrollWidth - element.clientWidth"
    assert page.locator("html").evaluate(overflow) == 0
    assert page.locator("#episodes .box").evaluate(overflow) == 0
    page.emulate_media(media="print")
    expect(page.locator("body")).to_have_css("background-color", "rgb(255, 255, 255)")
    expect(page.locator(".card:visible")).to_have_count(PLAIN_CARDS)
    page.emulate_media(media="screen")
    page.locator("#table td a").first.click()
    expect(page.locator("#opened .map")).to_be_visible()
    assert page.locator("#opened").evaluate(overflow) == 0


@pytest.mark.slow
def test_without_scripts_the_summary_and_the_worst_still_show(visit, landing_report):
    page = visit(file=landing_report, java_script_enabled=False)
    expect(page.locator("#table tbody tr:visible")).to_have_count(15)
    expect(page.locator(".card:visible")).to_have_count(PLAIN_CARDS)


def test_what_was_not_checked_is_shown_as_unknown(visit, tmp_path):
    page = visit(landings(tmp_path, ["faithful", "hover"], mesh=False))
    expect(page.locator(".lead")).to_have_text("1 of 2 failed, and 1 could not be judged")
    expect(tile(page, "metrics", "Success").locator("b")).to_have_text("0–50%")
    for which in ("metrics", "official"):
        expect(tile(page, which, "Collision").locator("b")).to_have_text("unknown")


def test_two_runs_say_what_got_worse(visit, tmp_path):
    before = landings(tmp_path / "old", ["faithful"] * 7 + ["hover"])
    after = landings(tmp_path / "new", ["hover"] * 7 + ["faithful"])
    page = visit(before, after)
    assert page.locator(".counts b").all_inner_texts() == ["▼ 7", "▲ 1", "0", "0"]
    success = page.locator(".shifts .metrics tr", has_text="Success").locator("td")
    _, was, now, change, _, verdict = (text.strip() for text in success.all_inner_texts())
    assert (was, now, change, verdict) == ("88%", "12%", "−75.0 pts", "✕ worse")
    page.locator("details.broke a").first.click()
    expect(page.locator("#opened .tag.broke")).to_be_visible()
    expect(page.locator("#opened path.other")).to_be_attached()
    page.locator("#opened figcaption a", has_text="old/run: passed").click()
    expect(page.locator("#opened .sentence .mark")).to_have_text("✓")


def test_many_runs_stand_in_one_table_and_no_name_is_cut_off(visit, tmp_path):
    kinds = {"expert": "faithful", "a-long-policy+calm": "hover", "a-long-policy+windy": "hover"}
    runs = [landings(tmp_path / "suite" / name, [kind] * 9) for name, kind in kinds.items()]
    page = visit(*runs, width=1024)
    expect(page.locator("h1")).to_have_text("suite: 3 runs")
    successes = page.locator("#scores .metrics th + td b").all_inner_texts()
    assert successes == ["100%", "0%", "0%"]
    cut = "(names) => names.filter((name) => name.scrollWidth > name.clientWidth).length"
    assert page.locator(".share em, .rivals th").evaluate_all(cut) == 0
    page.get_by_text("see the table").first.click()
    assert column(page, "Run") == ["a-long-policy+calm/run"] * 9


def test_markup_stays_text_in_plain_and_packed_cards(visit, tmp_path):
    folder = tmp_path / "<i>run&"
    write_log(folder / "<u>log.mcap", words=MARKUP)
    for number in range(PLAIN_CARDS):
        recorder = samples.start_recording(folder / f"{number}.mcap", samples.landing_task(MARKUP))
        samples.record_steps(recorder, range(3))
        recorder.end(0.4, "stop")
        recorder.close()
    page = visit(run_of(folder))
    assert page.locator("#table tbody tr").first.get_attribute("title") == MARKUP
    for card in open_all(page):
        expect(card).to_contain_text(MARKUP)
    expect(card.locator("h3")).to_contain_text("<u>log")
    assert page.title() == "<i>run& · SkyTwin report"
    assert page.locator("img, u").count() == 0


def test_a_log_with_no_task_shows_its_modes_and_no_scores(visit, tmp_path):
    page = visit(run_of(write_log(tmp_path / "log.mcap")))
    offboard, back = page.locator(".bar.mode").all()
    assert (offboard.inner_text(), back.inner_text()) == ("Offboard", "Return")
    assert offboard.bounding_box()["width"] / back.bounding_box()["width"] == pytest.approx(3, 0.02)
    expect(page.locator(".events")).to_contain_text("Takeoff detected")
    expect(page.locator(".map .grid")).to_be_attached()
    expect(page.locator(".scores, #scores, .lead")).to_have_count(0)


@pytest.mark.parametrize("with_tasks", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_searches_open_with_or_without_their_paths(visit, tmp_path, with_tasks):
    rows = [aerialdojo.task_row(str(number)) for number in range(2)]
    aerialdojo.write_partition(tmp_path / "tasks", rows)
    consoles = [aerialdojo.evaluate(n, rows[n], ["F" * 9 + ".", "FF."][n]) for n in range(2)]
    outputs = aerialdojo.write_run(tmp_path / "SemanticOGS" / "U_Mill_0", consoles)
    page = visit(run_of(outputs, tasks=tmp_path / "tasks" if with_tasks else None))
    expect(tile(page, "metrics", "To goal").locator("b")).to_have_text("4.5 m")
    for card in open_all(page):
        expect(card.locator(".history")).to_contain_text("To goal")
        expect(card.locator("circle.goal")).to_have_count(int(with_tasks))


@pytest.mark.slow
@pytest.mark.parametrize("source", ["huge-bench/rollouts", "aerialdojo", "logs", "px4"])
def test_every_sample_episode_opens(visit, data, source):
    bench = data / "huge-bench"
    options = LoadOptions(
        SceneResolver(folder=bench / "data_3d"), bench / "stage_annotations", data / "aerialdojo"
    )
    run = load_run([data / source], options)
    texts = [card.inner_text().split() for card in open_all(visit(run))]
    assert len(texts) == len(run.results) > 1
    assert not any({"None", "nan", "inf"} & set(words) for words in texts)


@pytest.mark.slow
def test_the_command_shows_the_recorded_frames_that_its_captions_name(visit, tmp_path):
    recorder = samples.start_recording(tmp_path / "flight.mcap")
    for step in range(45):
        samples.record_steps(recorder, [step], offset_m=(0, max(step - 20, 0), 0))
        if step % 4 == 0:
            recorder.frame(step / 5, "eye", np.full((24, 32, 3), 5 * step, np.uint8))
    recorder.end(44 / 5, "budget")
    recorder.close()
    assert skytwin("export", recorder.path, "--to", tmp_path / "a.html").returncode == 0
    page = visit(file=tmp_path / "a.html")
    expect(page.locator(".strip h4")).to_contain_text("Recorded frames")
    steps = {}
    for figure in page.locator(".strip figure").all():
        label, _, step = figure.inner_text().strip().partition(" step ")
        image = PIL.Image.open(io.BytesIO(figure.locator("img").screenshot()))
        assert image.getpixel((image.width // 2, 60))[0] == pytest.approx(5 * int(step), abs=4)
        steps[label] = int(step)
    # The fault falls between two frames, and its caption must not name another step for it.
    assert list(steps) == ["before", "▲ last before the cause", "after", "end"]
    assert 16 <= steps["▲ last before the cause"] <= 24
