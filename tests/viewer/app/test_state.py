import os
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from skytwin.cli.main import app
from skytwin_scene.mesh.swept_sphere import Contact
from skytwin_viewer.app import panels
from skytwin_viewer.app.options import Branching
from skytwin_viewer.app.state import ViewState
from skytwin_viewer.model.camera.views import FOV_RAD, chase_view, overview_of
from skytwin_viewer.model.episode.view import aligned_time_s
from tests.support.samples import (
    as_mesh,
    box,
    landing_task,
    record_steps,
    start_recording,
    wait_for,
)
from tests.viewer.flights import folder_catalog, opened, record


@pytest.fixture
def state(catalog):
    state = ViewState(catalog.snapshot)
    state.open_most_relevant()
    return state


def names(state):
    return [entry.result.name[-1] for entry in state.listing.entries]


def test_it_opens_on_the_worst_episode_where_its_cause_began(state):
    diagnosis = state.view.entry.result.diagnosis
    assert diagnosis.cause == "collision"
    assert (state.playback.t_s, state.playback.playing) == (diagnosis.t_s, False)


def test_playing_follows_the_speed_stops_at_the_end_and_starts_over(state):
    playback = state.playback
    for action in (("seek", "1"), ("speed", "4"), ("play", "")):
        state.apply(*action)
    playback.advance(0.5)
    assert playback.t_s == 3
    playback.advance(60)
    assert (playback.t_s, playback.playing) == (pytest.approx(8.8), False)
    state.apply("play", "")
    assert (playback.t_s, playback.playing) == (0, True)


def test_stepping_lands_on_steps_and_stays_inside_the_flight(state):
    state.apply("seek", "1.07")
    for steps, t_s in (("1", 1.2), ("-2", 0.8), ("-99", 0), ("99", 8.8)):
        state.apply("step", steps)
        assert state.playback.t_s == pytest.approx(t_s)


def test_next_event_visits_the_fault_and_the_contact_and_wraps(state):
    state.apply("seek", "0")
    visited = []
    for _ in range(len({event.t_s for event in state.view.events}) + 1):
        state.apply("event", "")
        visited.append(state.playback.t_s)
    assert {state.view.time_of("fault"), state.view.contact.t_s} <= set(visited)
    assert visited[-1] == visited[0]


def test_the_list_groups_filters_and_sorts(state):
    assert list(state.listing.groups) == ["collision", "never moved", "passed"]
    state.apply("group", "")
    state.apply("sort", "best first")
    assert names(state) == ["0", "2", "1"]
    state.apply("only", "cause:never moved")
    assert names(state) == ["2"]
    state.apply("only", "cause:")
    state.apply("search", "PAD collision")
    assert names(state) == ["1"]
    state.apply("search", "")
    state.apply("only", "score:0.75 to 1.00")
    assert names(state) == ["0"]


def test_the_arrows_walk_the_list(state):
    state.apply("episode", "1")
    assert state.view.entry.result.name == "episode_0002"
    state.apply("episode", "-2")
    assert state.view.entry.result.name == "episode_0000"


def test_the_filters_count_their_episodes(state):
    filters = panels.slow_panels(state, None)["filters"]
    assert ">collision (1)<" in filters
    assert ">by cause<" in filters
    assert ">by run<" not in filters


def test_a_suites_variants_are_told_apart_like_runs():
    state = ViewState(folder_catalog(Path(__file__).parents[2] / "stored/run-v1/run").snapshot)
    state.apply("group", "run")
    assert {name: len(own) for name, own in state.listing.groups.items()} == {"calm": 2, "windy": 1}


def test_failures_are_those_of_the_filtered_list(state):
    assert len(state.listing.failures_in("yard")) == 2
    state.apply("only", "cause:collision")
    assert [each.entry for each in state.listing.failures_in("yard")] == [state.view.entry]


@pytest.mark.parametrize(
    "action", ["seek", "speed", "step", "select", "only", "sort", "layer", "topic", "?"]
)
def test_an_action_that_makes_no_sense_changes_nothing(state, action):
    before = vars(state.playback).copy(), state.view, state.query, state.layers
    for value in ("nan", "", "x:y"):
        state.apply(action, value)
    assert (vars(state.playback), state.view, state.query, state.layers) == before


def test_an_episode_that_has_gone_gives_a_message(state, tmp_path):
    (tmp_path / "run/task_0/test_seen/yard/episode_0002/traj_gt_pred_xyzk.npz").unlink()
    state.ghosts = ()
    state.apply("episode", "1")
    assert "no such file" in state.message


def test_a_slower_flight_of_another_run_is_a_ghost_in_step_with_each_stage(tmp_path):
    route = landing_task().route
    slow_t_s = np.cumsum([0] + [0.2] * 4 + [0.6] * 30 + [0.3] * 10)
    for name, times_s in (("a", np.arange(45) / 5), ("b", slow_t_s)):
        recorder = start_recording(tmp_path / name / "flight.mcap")
        for row, t_s in enumerate(times_s):
            recorder.pose("true", t_s, route.pose(row))
            recorder.step(t_s, row)
        recorder.close()
    state = ViewState(folder_catalog(tmp_path / "a", tmp_path / "b").snapshot)
    state.select(next(entry for entry in state.listing.entries if entry.run_name == "a"))
    (ghost,) = state.ghosts
    for row in (2, 20, 40):
        there = ghost.episode.flown.pose_at(aligned_time_s(row / 5, state.view, ghost))
        assert there.position_m == pytest.approx(route.positions_m[row], abs=1.1)


def test_a_live_flight_is_followed_can_be_left_and_rejoined_and_gets_its_verdict(tmp_path):
    catalog = folder_catalog(tmp_path)
    state = ViewState(catalog.snapshot)
    recorder = start_recording(tmp_path / "live.mcap")

    def caught_up(end_s):
        catalog.refresh()
        state.update(catalog.snapshot)
        state.playback.advance(10)
        return state.playback.end_s == end_s

    record_steps(recorder, range(11))
    wait_for(lambda: caught_up(2))
    assert (state.playback.t_s, state.view.entry.result.diagnosis) == (2, None)

    state.apply("seek", "1")
    record_steps(recorder, range(11, 21))
    wait_for(lambda: caught_up(4))
    assert state.playback.t_s == 1

    state.apply("live", "")
    record_steps(recorder, range(21, 45))
    recorder.end(8.8, "stop")
    recorder.close()
    wait_for(lambda: caught_up(8.8))
    assert (state.playback.t_s, state.view.entry.result.diagnosis.cause) == (8.8, "none")
    assert not panels.now(state)["playing"]
    state.apply("play", "")
    assert (state.playback.t_s, panels.now(state)["playing"]) == (0, True)


def test_a_silent_policys_flight_stays_live_and_a_killed_one_does_not(tmp_path):
    recorder = start_recording(tmp_path / "silent.mcap")
    record_steps(recorder, range(11))
    wait_for(lambda: (state := opened(tmp_path)).view and state.playback.end_s == 2)
    (tmp_path / "killed.mcap").write_bytes(recorder.path.read_bytes())
    for path in tmp_path.iterdir():
        os.utime(path, (time.time() - 600,) * 2)
    snapshot = folder_catalog(tmp_path).snapshot
    wait_for(snapshot.live)
    assert [entry.result.name for entry in snapshot.live()] == ["silent"]
    recorder.close()


def test_view_waits_at_a_folder_that_is_still_empty(tmp_path, monkeypatch):
    served = []
    monkeypatch.setattr("skytwin.cli.view_server.serve", lambda catalog, *_: served.append(catalog))
    assert app(["view", str(tmp_path)], standalone_mode=False) == 0
    record(tmp_path / "a.mcap")
    served[0].refresh()
    assert len(served[0].snapshot.entries) == 1


def test_the_newest_flight_of_a_task_is_a_ghost_wherever_it_is_listed(tmp_path):
    for age_s, name in enumerate("abcdefg"):
        record(tmp_path / f"{name}.mcap")
        os.utime(tmp_path / f"{name}.mcap", (time.time() - 100 * age_s,) * 2)
    state = ViewState(folder_catalog(tmp_path).snapshot)
    state.select(next(entry for entry in state.listing.entries if entry.result.name == "g"))
    assert [ghost.entry.result.name for ghost in state.ghosts] == list("abcd")


def test_what_if_needs_a_scene_and_its_error_stays_with_its_episode(state, tmp_path):
    branching = Branching(("expert",), ("kinematic",), print)
    assert "<button" in panels.slow_panels(state, branching)["branch"]
    record(tmp_path / "bare" / "a.mcap")
    assert "<button" not in panels.slow_panels(opened(tmp_path / "bare"), branching)["branch"]
    state.errors[state.view.entry.id] = "It cannot."
    messages = []
    for way in ("1", "-1"):
        state.apply("episode", way)
        messages.append(panels.now(state)["message"])
    assert messages == ["", "It cannot."]


def test_rows_of_one_name_show_their_instruction_and_split_and_filter_by_it(tmp_path):
    for split in ("seen", "unseen"):
        task = replace(landing_task(f"Land on the {split} pad."), split=split)
        record(tmp_path / split / "episode_0000.mcap", task=task)
    state = opened(tmp_path)
    state.apply("only", "split:unseen")
    rows = panels.slow_panels(state, None)["episodes"]
    assert rows.count('class="episode"') == 1
    assert ">Land on the unseen pad.</small>" in rows
    assert "<small>unseen</small>" in rows


def test_framing_holds_every_point_and_looks_at_the_side_that_was_hit():
    points_m = np.random.default_rng(0).uniform((-40, 3, 0), (40, 30, 25), (50, 3))
    wall = as_mesh(box((-300, -1, 0), (300, 0, 400)))
    camera_view = overview_of(
        points_m, 1.0, wall, Contact(0, (0, 0.5, 10), (0, 0, 10), (0, 1, 0), ())
    )
    forward, rays = camera_view.target_m - camera_view.eye_m, points_m - camera_view.eye_m
    cosines = rays @ forward / np.linalg.norm(rays, axis=1) / np.linalg.norm(forward)
    assert FOV_RAD / 4 < np.arccos(cosines).max() < FOV_RAD / 2 * 1.1
    assert camera_view.eye_m[1] > 0


def test_the_chase_camera_stays_this_side_of_a_wall(state):
    flown = state.view.episode.flown
    assert chase_view(flown, 2.4, None).eye_m[0] < -2
    assert 4 < chase_view(flown, 2.4, as_mesh(box((3, -50, 0), (4, 50, 99)))).eye_m[0] < 8
