"""The story, the place that a flight went to, and a run's patterns, in every view."""

import re
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
from markdown_it import MarkdownIt

from skytwin_scene.annotations import Landmark, Outline
from skytwin_viewer.app import panels
from skytwin_viewer.app.panels.captions import captions
from skytwin_viewer.app.presentation import Presenter
from skytwin_viewer.app.scene3d.marks import draw_marks, mark_layer
from skytwin_viewer.app.session import prepare
from skytwin_viewer.app.state import ViewState
from skytwin_viewer.model import palette
from skytwin_viewer.model.camera.views import overview_of
from skytwin_viewer.model.catalog import Catalog
from skytwin_viewer.model.episode.marks import Mark, marks_of, uncrowded
from skytwin_viewer.model.episode.scores import score_table
from skytwin_viewer.model.episode.story import StoryLine, story_of, tags_of
from skytwin_viewer.model.episode.timeline import timeline
from skytwin_viewer.model.episode.view import EpisodeView
from skytwin_viewer.report import report
from skytwin_viewer.rerun.saving import write_rrd
from skytwin_viewer.video import Film
from skytwin_viewer.video.overlays.story_card import story_card
from skytwin_viewer.video.quality import DRAFT
from tests.support.exporting import no_analytics  # noqa: F401
from tests.support.filming import count_near, shares_across
from tests.support.samples import record_steps, start_recording, wait_for
from tests.viewer import flights
from tests.viewer.app.test_panels import MARKUP, tags_and_attributes
from tests.viewer.report_runs import cards_in, landings
from tests.viewer.rerun import test_rerun
from tests.viewer.stories import (
    FAR_PLACE_M,
    STORY,
    astray,
    retold,
    stub_patterns,
    view_in,
    with_results,
)


@pytest.fixture
def run(tmp_path):
    """One landing that veers off its approach and into a block."""
    return landings(tmp_path, ["veering"])


def panels_of(run):
    state = ViewState(Catalog([run]).snapshot)
    state.open_most_relevant()
    return panels.slow_panels(state, None)


def patterns_in(catalog):
    return panels.patterns_panel(catalog.snapshot, catalog.patterns)["patterns"]


def labels_of(view):
    return {mark.kind: mark.label for mark in marks_of(view)}


def test_a_line_for_each_stage_is_told_with_that_stage(run):
    (result,) = retold(run, story=STORY).results
    lines = story_of(result)
    assert [(line.stage, line.text) for line in lines] == list(
        zip(["turn", "approach", "descend"], STORY, strict=True)
    )
    assert (lines[1].status, lines[1].reason) == ("failed", result.stages[1].reason)


@pytest.mark.parametrize("story", [(), ("Looked around.", "Stopped.")])
def test_any_other_story_comes_before_the_stages_and_their_reasons(run, story):
    (result,) = retold(run, story=story).results
    texts = [line.text for line in story_of(result)]
    assert texts == [*story, *(stage.reason for stage in result.stages)]


def test_a_flight_that_passed_by_another_way_shows_no_failed_stage(run):
    passed = with_results(retold(run, cause="none", layer=None, story=STORY), success=True)
    assert "by another way" in [tag.text for tag in tags_of(passed.results[0])]
    assert [bar.status for bar in timeline(view_in(passed)).flown[:2]] == ["passed", "other_way"]
    drawn, (card,) = panels_of(passed), cards_in(report([passed])).values()
    for html in drawn["story"], drawn["lanes"], card:
        assert "≈" in html
        assert "✕" not in html


@pytest.mark.parametrize(("done", "text"), [(True, "yes"), (False, "no"), (None, "unknown")])
def test_task_done_stands_with_the_scores_and_has_no_official_twin(run, done, text):
    run = with_results(run, metrics=run.results[0].metrics | {"task_done": done})
    (row,) = [row for row in score_table(run.results[0]) if row.label == "Task done"]
    assert (row.ours, row.official) == (text, None)
    assert (">task done<" in panels_of(run)["verdict"]) == (done is True)
    page = report([run.only([0, 0], [])])
    assert "<dt>Task done</dt>" in page
    assert f"<td>{text}<td>collision" in page


@pytest.mark.parametrize(
    ("place", "label"),
    [("shed", "went to: shed"), (None, "went here instead"), ("x\n" * 500, "went to: x x")],
)
def test_the_place_is_marked_with_a_short_label(run, place, label):
    found = labels_of(view_in(astray(run, place)))["place"]
    assert found.startswith(label)
    assert len(found) < 45


@pytest.mark.parametrize("as_region", [False, True])
def test_the_target_is_marked_and_no_landmark_is_labelled_twice(run, as_region):
    view = view_in(with_results(astray(run), target="pad"))
    shed, mast = Landmark("shed", FAR_PLACE_M), Landmark("mast", (5.0, 5.0, 9.0))
    pads = Landmark("pad", (900.0, 0.0, 0.0)), Landmark("pad", (30.0, 0.0, 0.0))
    region = Outline("pad", "region", ((28, -2, 0), (32, -2, 0), (32, 2, 0), (28, 2, 0)))
    named = {"outlines": (region,)} if as_region else {"objects": pads}
    scene = replace(view.scene, landmarks=(shed, mast), **named)
    view = EpisodeView(view.entry, replace(view.analysed, scene=scene))
    assert (labels_of(view)["target"], view.target_m) == ("target: pad", (30, 0, 0))
    assert view.unmarked_landmarks == (mast,)


def test_of_marks_at_one_spot_the_place_and_the_most_important_other_keep_their_labels():
    marks = [Mark(kind, kind, (0, 0, 0)) for kind in ("start", "fault", "contact", "place")]
    assert {mark.kind for mark in uncrowded(marks, apart_m=5)} == {"contact", "place"}


@pytest.mark.parametrize(("above_m", "hangs"), [(0, True), (4, False), (40, True)])
def test_a_places_label_hangs_unless_that_would_cover_a_contact_on_its_side(run, above_m, hangs):
    x, y, z = view_in(run).contact.point_m
    *others, place = marks_of(view_in(retold(run, place_m=(x, y, z + above_m))))
    assert place.hangs == hangs
    assert not any(mark.hangs for mark in others)


def test_the_viewer_frames_and_labels_the_place(run):
    view, api = view_in(astray(run)), mock.Mock()
    camera_view = overview_of(view.whole_points_m, 1.5, view.scene.mesh, view.contact)
    assert all(0.1 < share < 0.9 for share in shares_across(FAR_PLACE_M, camera_view, 1.5))
    draw_marks(api, "/marks", mark_layer(view), 1.0)
    assert "went to: shed" in [call.args[1] for call in api.add_label.call_args_list]


def test_only_the_near_part_of_a_struck_triangle_is_red(run):
    view, api = view_in(run), mock.Mock()
    draw_marks(api, "/marks", replace(mark_layer(view), stalk_m=1.0), 0)
    corners_m = api.add_mesh_simple.call_args.args[1]
    assert 0.9 < np.linalg.norm(corners_m - view.contact.point_m, axis=1).max() < 1.2


@pytest.mark.parametrize("aspect", [4 / 3, 16 / 9])
def test_a_presentation_ends_on_the_story_with_the_place_clear_of_it(run, aspect):
    snapshot = Catalog([astray(run)]).snapshot
    presenter = Presenter(snapshot)
    presenter.advance(0, snapshot, aspect)
    clip, view = presenter.clip, presenter.view
    assert STORY[1] not in captions(presenter, clip, view)["callout"]
    assert [mark.kind for mark in mark_layer(view, view.span_s[0]).marks] == ["start", "target"]
    presenter.advance(clip.lasts_s - 1, snapshot, aspect)
    callout = captions(presenter, clip, view)["callout"]
    assert all(text in callout for text in (*STORY, "Task done"))
    right, down = shares_across(FAR_PLACE_M, clip.view_at(presenter.clock_s), aspect)
    assert 0.02 < right < 0.68
    assert 0.02 < down < 0.8


def test_names_and_stories_stay_text_in_the_viewer_and_the_report(run, monkeypatch):
    stub_patterns(monkeypatch, MARKUP)
    run = astray(run, MARKUP, (MARKUP,) * 3).only([0, 0], [])
    pages = panels_of(run)["story"], patterns_in(Catalog([run]))
    for html in (*pages, report([run])):
        assert "&lt;u onclick" in html
        assert not {"u", "onclick"} & tags_and_attributes(html)


def test_a_report_leads_with_the_patterns_and_pins_the_place(run, monkeypatch):
    stub_patterns(monkeypatch, "All veer.")
    page = report([astray(run).only([0, 0], [])])
    assert page.index("All veer. 2 fail.") < page.index('id="scores"') < page.index('id="causes"')
    card = cards_in(page)["e0-0"]
    assert card.index(STORY[0]) < card.index(STORY[2]) < card.index("<b>went to: shed</b>")


def test_rerun_gets_the_story_as_text_and_the_place_as_a_mark(run, tmp_path):
    words = "**go** ![a](b.png) <b>x</b> `y`"
    write_rrd(tmp_path / "a.rrd", astray(run, story=(words, *STORY[1:])), most_splats=1000)
    held = test_rerun.contents(tmp_path / "a.rrd")
    blocks = MarkdownIt().parse(test_rerun.values(held["/story text"])[0])
    texts = [part.content for b in blocks for part in b.children or () if part.type == "text"]
    assert all(any(line in text for text in texts) for line in (words, *STORY[1:]))
    assert "| Task done |" in test_rerun.values(held["/scores text"])[0]
    ((_, labels),), ((_, at_m),) = held["/world/marks labels"], held["/world/marks positions"]
    assert at_m[labels.index("went to: shed")] == pytest.approx(FAR_PLACE_M)


@pytest.mark.parametrize("panes", [1, 2])
def test_a_film_marks_the_place_and_tells_the_story_before_the_scores(run, panes):
    film = Film([view_in(astray(run))] * panes, "chase", DRAFT)
    frames = film.storyboard.frames
    told = max(number for number, frame in enumerate(frames) if frame.story == 1)
    opening, story, scores = (np.asarray(film.frame(n)) for n in (0, told, len(frames) - 1))
    assert count_near(opening[48:460], palette.PLACE, 15) == 0
    assert all(count_near(each[48:460], palette.PLACE, 15) > 40 for each in (story, scores))
    assert (story != scores).any(axis=-1).mean() > 0.01
    plain = Film([view_in(retold(run, story=()))], "chase", DRAFT).storyboard.frames
    assert not any(frame.story for frame in plain)
    assert len(plain) < len(frames)


@pytest.mark.parametrize("count", [1, 6, 300])
def test_a_story_of_any_length_fits_its_card(count):
    story = [StoryLine("word " * 40, "W" * 200, "failed")] * count
    card = story_card(story, 640, 500, 1.0)
    assert card.width == 640
    assert 100 < card.height <= 500


def test_each_run_has_its_own_patterns_and_the_list_does_not_wait_for_them(tmp_path, monkeypatch):
    finder = stub_patterns(monkeypatch, "Off.")
    kinds = {"a": ["veering", "hover"], "b": ["hover"], "c": ["faithful"]}
    catalog = Catalog([landings(tmp_path / name, each) for name, each in kinds.items()])
    prepare(catalog.snapshot)
    panels.slow_panels(ViewState(catalog.snapshot), None)
    assert finder.call_count == 0
    found = re.findall(r'<h3>.*?(\w)/run</h3>\s*<p class="pattern">(.*?)</p>', patterns_in(catalog))
    assert found == [("a", "Off. 2 fail."), ("b", "Off. 1 fail.")]


def test_patterns_are_found_again_only_when_an_episode_has_ended(tmp_path, monkeypatch):
    finder = stub_patterns(monkeypatch, "Off.")
    flights.record(tmp_path / "first.mcap")
    recorder, catalog = start_recording(tmp_path / "live.mcap"), flights.folder_catalog(tmp_path)

    def searches_after_a_change():
        before = catalog.snapshot
        wait_for(lambda: catalog.refresh() or catalog.snapshot is not before)
        patterns_in(catalog)
        return finder.call_count

    for steps in range(5), range(5, 10):
        record_steps(recorder, steps)
        assert searches_after_a_change() == 1
    recorder.end(1.8, "stop")
    recorder.close()
    assert searches_after_a_change() == 2
