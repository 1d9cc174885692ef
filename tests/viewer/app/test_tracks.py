"""What an autopilot adds to the viewer: tracks, modes, events, and the unscored parts."""

import re
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest

from skytwin import Waypoint
from skytwin_core.geometry.camera import Intrinsics, Mount
from skytwin_core.utils.validation import validated
from skytwin_replay.episode.episode import Event, Frame
from skytwin_replay.episode.metadata import Metadata
from skytwin_replay.runs import run as run_module
from skytwin_viewer.app import panels
from skytwin_viewer.app.scene3d import tracks as drawing
from skytwin_viewer.app.scene3d.paths import flown_lines
from skytwin_viewer.app.state import ViewState
from skytwin_viewer.model.episode import observations
from skytwin_viewer.model.episode.timeline import timeline
from skytwin_viewer.model.episode.view import EpisodeView
from skytwin_viewer.model.provenance import flown_by
from tests.support.filming import view_of
from tests.support.samples import wait_for
from tests.support.scenes.yard import flown, playing, wall_task, write_yard
from tests.viewer import flights
from tests.viewer.flights import folder_catalog, opened

FENCE = {"centre_m": [10, -5], "radius_m": 40, "floor_z_m": 2, "ceiling_z_m": 35}


@pytest.fixture
def state(tmp_path):
    settings = flights.settings_of("mavlink", fence=FENCE)
    flights.record(tmp_path / "flight.mcap", settings=settings)
    return opened(tmp_path)


def drawn_m(draw, *inputs):
    """The segments that a drawing function hands to viser."""
    api = mock.Mock()
    draw(api, "", *inputs)
    return np.concatenate([call.args[1] for call in api.add_line_segments.call_args_list])


def lines_m(make, *inputs):
    return np.concatenate([lines.segments_m for lines in make(*inputs)])


def test_the_gaps_between_the_tracks_are_traced_and_broken_where_one_is_invalid(state):
    estimate, tracking = state.view.traces["estimate"], state.view.traces["tracking"]
    expected_m = flights.BIAS_M + flights.JUMP_M * (estimate.t_s >= flights.RESET_S)
    assert estimate.values == pytest.approx(expected_m)
    assert not ((estimate.t_s >= 13) & (estimate.t_s < 14)).any()
    assert estimate.t_s[estimate.breaks] == pytest.approx([14])
    assert tracking.values[tracking.t_s < 13] == pytest.approx(flights.LAG_M, abs=0.1)

    for t_s, text in ((12, "0.5 m"), (13.5, "–"), (5, "–")):
        state.apply("seek", str(t_s))
        assert panels.now(state)["text"]["estimate"] == text


def test_only_tracks_that_say_something_are_offered_and_named_in_the_legend(state):
    assert {"estimated", "commanded", "sent", "fence"} <= set(state.offered_layers)
    legend = panels.slow_panels(state, None)["legend"]
    assert all(f"</i>{name}" in legend for name in ("true", "estimated", "commanded", "fence"))
    assert "</i>sent" not in legend
    state.apply("layer", "sent")
    assert "</i>sent" in panels.slow_panels(state, None)["legend"]

    episode = state.view.episode
    teleported = replace(episode, estimated=None, sent=None, commanded=episode.flown)
    view = EpisodeView(state.view.entry, replace(state.view.analysed, episode=teleported))
    assert not view.other_tracks
    assert "tracking" not in view.traces


def test_a_last_move_that_a_contact_cut_short_makes_no_second_track(tmp_path):
    steps = playing(Waypoint((x, 0, 5), 0) for x in range(11, 31))
    episode = flown(tmp_path / "hit.mcap", write_yard(tmp_path / "yard"), wall_task(), steps)
    view = view_of(episode)
    assert (episode.ending, view.other_tracks) == ("contact", {})
    assert "tracking" not in view.traces


def test_a_hole_or_a_jump_in_the_estimate_is_marked_and_never_drawn_as_flight(state):
    replay = state.view.analysed
    dots_m = lines_m(drawing.track_lines, state.view, "estimated")[:, 0]
    # It is invalid between x = 10 and 16, and jumps from y = 0.5 to 2.5.
    assert not ((dots_m[:, 0] > 10.1) & (dots_m[:, 0] < 15.9)).any()
    assert set(dots_m[:, 1].round(2)) == {0.5, 2.5}
    crosses_m = drawn_m(drawing.draw_breaks, state.view, True).mean(axis=1)
    assert set(crosses_m[:, 0].round()) == {10, 16, 25, 26}

    alone = EpisodeView(
        state.view.entry, replace(replay, episode=replace(replay.episode, true=None))
    )
    moves_m = np.diff(lines_m(flown_lines, alone), axis=1)
    assert np.linalg.norm(moves_m, axis=2).max() < 1.01
    assert alone.pose_at(13.5) is None
    assert alone.pose_at(15.95).position_m == pytest.approx((25, 0.5, 20))
    assert [(bar.start_s, bar.end_s) for bar in timeline(alone).invalid] == [(13, 14)]
    assert [m.t_s for m in alone.events if m.topic == "estimate"] == [13, 16]


def test_take_off_and_landing_can_be_played_but_lie_outside_the_scored_part(state):
    axis = timeline(state.view)
    assert state.playback.t_s == axis.planned[0].start_s == flights.START_S
    assert [(bar.label, bar.start_s, bar.end_s) for bar in axis.unscored] == [
        ("take-off and transit", 0, 10),
        ("landing", pytest.approx(18.8), pytest.approx(23.8)),
    ]
    for t_s, phase, height in ((0, "take-off and transit", "1.0 m"), (99, "landing", "1.0 m")):
        state.apply("seek", str(t_s))
        text = panels.now(state)["text"]
        assert (text["step"], text["height"], text["error"]) == (phase, height, "–")
    grey_m = lines_m(drawing.unscored_lines, state.view)
    assert set(grey_m[..., 0].ravel()) == {0, 30}


def test_each_mode_is_a_band_until_the_next(state):
    bands = [(bar.label, round(bar.start_s, 1), bar.end_s) for bar in timeline(state.view).modes]
    assert bands == [("Hold", 0, 1), ("Offboard", 1, 19.8), ("Land", 19.8, 23.8)]


def test_the_fence_is_drawn_where_the_settings_put_it(state):
    points_m = drawn_m(drawing.draw_fence, state.view.fence).reshape(-1, 3)
    assert np.hypot(*(points_m[:, :2] - (10, -5)).T) == pytest.approx(40, abs=1e-4)
    assert set(points_m[:, 2]) == {2, 35}


def test_hundreds_of_messages_hide_no_intervention_and_stay_text(tmp_path):
    chatter = [Event(2 + n / 40, "message", f"<u>{n // 2}") for n in range(600)]
    limits = [Event(5.0001 + n / 1e4, "limited", "Too fast.", "policy") for n in range(30)]
    flights.record(tmp_path / "flight.mcap", [*chatter, *limits, Event(3, "mode", "<u>")])
    state = opened(tmp_path)
    drawn = panels.slow_panels(state, None)
    assert "<u>" not in "".join(drawn.values())
    assert drawn["lanes"].count("data-t=") < 100
    assert drawn["lanes"].count('class="safety"') == 1
    assert "&lt;u&gt;299" in drawn["events"]
    assert "30 times" in drawn["events"]

    for topic in ("message", "mode", "estimate"):
        state.apply("topic", topic)
    assert re.findall('value="(.*?)"', panels.slow_panels(state, None)["events"]) == ["5.0001"]
    state.apply("seek", "0")
    state.apply("event", "")
    assert state.playback.t_s == 5.0001


def test_a_live_flight_is_followed_from_take_off_to_landing_and_analysed_once(tmp_path):
    recorder, catalog = flights.begin(tmp_path / "live.mcap"), folder_catalog(tmp_path)
    first, second = ViewState(catalog.snapshot), ViewState(catalog.snapshot)

    def caught_up(end_s):
        catalog.refresh()
        for state in (first, second):
            state.update(catalog.snapshot)
        return first.playback.end_s == pytest.approx(end_s)

    wait_for(lambda: caught_up(9.8))
    drawn = panels.slow_panels(first, None)
    assert "has not begun" in drawn["verdict"]
    assert ("Off route" in drawn["traces"], "Height" in drawn["traces"]) == (False, True)

    end_s = flights.fly(recorder)
    wait_for(lambda: caught_up(end_s) and first.view.entry.result.diagnosis)
    with mock.patch.object(run_module, "analyse", wraps=run_module.analyse) as analyse:
        flights.land(recorder, end_s)
        recorder.close()
        assert caught_up(end_s + 5)
    assert analyse.call_count == 1
    assert not first.view.entry.is_live()


def test_a_dry_run_is_drawn_but_not_held_against_its_task(tmp_path):
    settings = flights.settings_of("mavlink", dry_run=True)
    flights.begin(tmp_path / "dry.mcap", settings=settings).close()
    state = opened(tmp_path)
    assert [part.name for part in state.view.unscored] == ["dry run"]
    assert state.view.flown_by.startswith("dry run, PX4")
    assert (state.view.traces, panels.slow_panels(state, None)["scores"]) == ({}, "")


def test_a_real_camera_is_shown_beside_the_twin(state):
    shades = {("nose", 10): 1, ("nose_twin", 10): 2, ("nose_twin", 11): 4, ("nose", 11): 3}
    frames = tuple(
        Frame(t_s, camera, lambda shade=shade: np.full((4, 4, 3), shade, np.uint8))
        for (camera, t_s), shade in shades.items()
    )
    mount = Mount("nose", Intrinsics.from_fov(4, 4, 90))
    episode = replace(state.view.episode, mounts=(mount,), frames=frames)
    seen = observations.images_at(episode, None, 11.5)
    assert (list(seen.images), seen.images["nose"].max(), seen.twins["nose"].max()) == (
        ["nose"],
        3,
        4,
    )
    view = EpisodeView(state.view.entry, replace(state.view.analysed, episode=episode))
    html = panels.observation_panel(view, 11.5, 11)["observation"]
    assert re.findall("<figcaption>(.*?)<", html) == ["real camera", "twin"]


@pytest.mark.parametrize(
    ("vehicle", "words"),
    [
        ("kinematic", "simulated"),
        ("quadrotor", "simulated"),
        ("px4", "PX4 1.16.0 in simulation"),
        ("hitl", "on a real board"),
        ("mavlink", "real aircraft or in another simulator"),
        ("mavros", "real aircraft or in another simulator"),
        ("dji", "real DJI aircraft or DJI's simulator"),
    ],
)
def test_it_says_plainly_what_flew(vehicle, words):
    said = flown_by(validated(Metadata, flights.settings_of(vehicle), "settings"))
    assert said.startswith("scripted expert")
    assert words in said


def test_the_log_with_no_fix_shows_no_path_and_the_others_no_ghosts(data):
    logs = [
        data / "logs" / name
        for name in ("real_no_position_fix_v1.16.ulg", "real_mission_return_v1.9.ulg")
    ]
    state = ViewState(folder_catalog(*logs).snapshot)
    drawn = []
    for entry in state.snapshot.entries.values():
        state.select(entry)
        drawn.append(panels.slow_panels(state, None))
        assert (state.ghosts, panels.now(state)["text"]["step"]) == ((), "")
    assert "no path is drawn" in drawn[0]["legend"]
    assert "bar invalid" in drawn[0]["lanes"]
    assert [bar.label for bar in timeline(state.view).modes] == ["Mission", "Return"]
