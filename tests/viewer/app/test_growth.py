"""What the viewer reads, sends and keeps does not grow with a run's size or a flight's length."""

import gc
import time
import weakref
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest

from skytwin_replay.episode.trajectory import Trajectory
from skytwin_replay.runs.run import Run
from skytwin_replay.runs.summary import worst_first
from skytwin_viewer.app import panels
from skytwin_viewer.app.playback import Playback
from skytwin_viewer.app.scene3d.nodes import LineSegments, Nodes, segments
from skytwin_viewer.app.scene3d.tracks import drawn_rows
from skytwin_viewer.app.state import ViewState
from skytwin_viewer.model.catalog import Catalog
from skytwin_viewer.model.query import SORTS, Query, outcome, query_index_of
from tests.support.samples import record_steps, start_recording, wait_for
from tests.viewer import flights
from tests.viewer.flights import folder_catalog
from tests.viewer.long_runs import long_run

KEYS = {
    "worst first": worst_first,
    "best first": lambda result: [-part for part in worst_first(result)],
    "score": lambda result: result.metrics["avg_tcr"],
    "cause": outcome,
    "task": lambda result: result.task,
    "scene": lambda result: result.scene,
    "name": lambda result: result.path,
}


@pytest.mark.parametrize("sort", SORTS)
def test_a_query_lists_what_plain_filtering_and_sorting_do(sort):
    run = long_run(1500, scenes=3)[0]
    query = Query("GATE T-1 orbit", (("scene", "site 1"),), "cause", sort)
    expected = {}
    for result in sorted(run.results, key=KEYS[sort]):
        if "t-1" in result.name and (result.task, result.scene) == ("orbit-h", "site 1"):
            expected.setdefault(outcome(result), []).append(result)
    assert len(expected) > 3
    page = query_index_of(Catalog([run]).snapshot).arrange(query).page(1500)
    found = [(name, [row.entry.result for row in rows]) for name, rows in page.items()]
    assert found == list(expected.items())


def test_a_long_list_is_drawn_a_page_at_a_time_and_reads_only_the_open_episode():
    run, read = long_run(4000, scenes=300)
    state = ViewState(Catalog([run]).snapshot)
    state.open_most_relevant()
    state.apply("group", "scene")
    html = panels.slow_panels(state, None)["episodes"]
    assert (html.count("<h3>"), html.count('class="episode"')) == (100, 1000)
    assert "Show more of 300 groups" in html
    state.apply("more", "")
    assert panels.slow_panels(state, None)["episodes"].count('class="episode"') == 3000
    assert read == [state.view.entry.index]


def test_a_run_is_read_again_at_first_only_if_it_has_changed_since(tmp_path):
    flights.record(tmp_path / "first.mcap")
    runs = folder_catalog(tmp_path).snapshot.runs
    flights.record(tmp_path / "second.mcap")
    for read_from_s, count in ((time.time() + 3600, 1), (time.time() - 3600, 2)):
        catalog = Catalog(runs, read_from_s)
        catalog.refresh()
        assert len(catalog.snapshot.entries) == count


def test_a_change_that_could_not_be_read_is_taken_in_at_the_next_look(tmp_path):
    catalog = folder_catalog(tmp_path)
    flights.record(tmp_path / "first.mcap")
    failing = mock.patch.object(Run, "reloaded", side_effect=OSError("offline"))
    with failing, pytest.raises(OSError, match="offline"):
        catalog.refresh()
    catalog.refresh()
    assert len(catalog.snapshot.entries) == 1


def test_a_file_that_is_skipped_is_listed_though_no_result_has_changed(tmp_path):
    flights.record(tmp_path / "first.mcap")
    catalog = folder_catalog(tmp_path)
    (tmp_path / "broken.mcap").write_bytes(b"This is no recording at all.")
    catalog.refresh()
    assert "broken.mcap" in panels.slow_panels(ViewState(catalog.snapshot), None)["episodes"]


def test_watching_goes_on_after_a_snapshot_could_not_be_prepared(tmp_path, caplog):
    catalog, stopped = folder_catalog(tmp_path), mock.Mock()
    names = iter(["first.mcap", "second.mcap"])

    def record_the_next_or_stop(pause_s):
        if name := next(names, None):
            flights.record(tmp_path / name)
        return name is None

    stopped.wait = record_the_next_or_stop
    catalog.watch(stopped, mock.Mock(side_effect=ZeroDivisionError))
    assert len(catalog.snapshot.entries) == 2
    assert caplog.text.count("could not take in a change") == 1


def test_the_playhead_glides_through_a_live_flight_that_comes_in_slow_bursts():
    playback, times_s = Playback(following=True), []
    for tick in range(300):
        playback.set_span(0, 3 * (tick // 30))
        playback.advance(0.1)
        times_s.append(playback.t_s)
    assert np.diff(times_s[60:]) == pytest.approx(0.1, abs=0.02)


def test_only_the_end_of_a_growing_line_is_sent_again():
    points_m, api = np.random.default_rng(0).random((50_001, 3)), mock.Mock()
    nodes = Nodes(api)

    def sent_m(rows):
        api.reset_mock()
        nodes.show_lines(
            "path", lambda n: [LineSegments(segments(points_m[:n]), (9, 9, 9), 1)], rows
        )
        return np.concatenate([call.args[1] for call in api.add_line_segments.call_args_list])

    assert np.allclose(sent_m(49_991), segments(points_m[:49_991]))
    again_m = sent_m(50_001)
    assert 10 <= len(again_m) < 2500
    assert np.allclose(again_m, segments(points_m)[-len(again_m) :])


def test_a_long_track_is_drawn_with_few_lines_that_keep_its_corners_and_its_jumps():
    t_s = np.arange(20_000) / 20
    path_m = np.column_stack([20 * np.cos(t_s / 5), 20 * np.sin(t_s / 5), np.abs(t_s % 60 - 30)])
    track = replace(Trajectory.level(t_s, path_m, 0 * t_s), resets=np.arange(20_000) == 7003)
    first, last = drawn_rows(track).T
    assert len(first) < 3000
    assert [(a, b) for a, b in zip(last, first[1:], strict=False) if a != b] == [(7002, 7003)]
    kept = np.union1d(first, last)
    drawn_m = np.column_stack([np.interp(t_s, t_s[kept], axis) for axis in path_m[kept].T])
    assert np.linalg.norm(drawn_m - path_m, axis=1).max() < 0.1


def test_browsers_share_a_live_flights_snapshot_and_keep_no_old_one(tmp_path):
    recorder, catalog = start_recording(tmp_path / "live.mcap"), folder_catalog(tmp_path)
    first, second = ViewState(catalog.snapshot), ViewState(catalog.snapshot)
    episodes = []

    def caught_up(end_s):
        catalog.refresh()
        for state in (first, second):
            state.update(catalog.snapshot)
        return first.playback.end_s == end_s

    for end_s in (1, 2, 3):
        record_steps(recorder, range(5 * end_s - 4, 5 * end_s + 1))
        wait_for(lambda end_s=end_s: caught_up(end_s))
        assert first.view is second.view
        panels.slow_panels(first, None)
        panels.seen_at_s(first.view, end_s)
        episodes.append(weakref.ref(first.view.episode))
    recorder.close()
    gc.collect()
    assert [episode() is None for episode in episodes] == [True, True, False]
