from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest

from skytwin_core.utils.errors import SkyTwinError
from skytwin_replay.episode.episode import Decision, Event, Frame
from skytwin_replay.episode.scene_resolver import SceneResolver
from skytwin_replay.episode.scoring_config import ScoringConfig
from skytwin_replay.episode.task import Route, Stage
from skytwin_replay.readers.base import LoadOptions
from skytwin_replay.runs.run import load_run
from skytwin_scene.scene import Scene
from skytwin_scene.splats.formats.ply import write_ply
from skytwin_viewer.app import panels
from skytwin_viewer.app.options import Branching
from skytwin_viewer.app.state import ViewState
from skytwin_viewer.model.catalog import Catalog
from skytwin_viewer.model.episode import observations
from skytwin_viewer.model.episode.timeline import timeline
from skytwin_viewer.model.episode.view import EpisodeView
from tests.support.samples import landing_task, record_steps, start_recording
from tests.support.scenes.splat_samples import splats_at

MARKUP = "\"'><u onclick=x>"


def tags_and_attributes(html):
    found = set()
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, pairs: found.update([tag, *dict(pairs)])
    parser.feed(html)
    return found


def every_panel(catalog):
    """For each episode in turn, at its middle."""
    state = ViewState(catalog.snapshot)
    for entry in catalog.snapshot.entries.values():
        state.select(entry)
        state.playback.seek(state.playback.end_s / 2)
        branching = Branching((MARKUP,), ("kinematic",), print)
        t_s = state.playback.t_s
        assert panels.now(state)["episode"] == entry.id
        yield (
            state,
            panels.slow_panels(state, branching) | panels.observation_panel(state.view, t_s, t_s),
        )


def test_all_episode_text_stays_text(tmp_path):
    task = landing_task(MARKUP)
    stages = (Stage(0, MARKUP, 0, 44, MARKUP, True),)
    task = replace(task, route=Route(task.route.positions_m, task.route.yaw_rad, stages))
    for number in range(2):
        recorder = start_recording(
            tmp_path / f"{MARKUP}{number}.mcap", task, scene=MARKUP, notes=(MARKUP,)
        )
        record_steps(recorder, range(9))
        recorder.decision(0, Decision(0, MARKUP, MARKUP))
        recorder.event(Event(1.6, "policy_error", MARKUP))
        recorder.end(1.6, "policy_error")
        recorder.close()
    (tmp_path / f"{MARKUP}.mcap").touch()
    for _, drawn in every_panel(
        Catalog([load_run([tmp_path], LoadOptions(rules=ScoringConfig()))])
    ):
        assert not {"u", "onclick"} & tags_and_attributes("".join(drawn.values()))
        for name in ("episodes", "verdict", "lanes", "legend", "notes", "observation", "details"):
            assert "&lt;u onclick" in drawn[name]


def test_the_timeline_sets_planned_stages_over_flown_ones(catalog):
    axis = timeline(EpisodeView.of(list(catalog.snapshot.entries.values())[1]))
    assert [bar.end_s for bar in axis.planned] == pytest.approx([0.8, 6.8, 8.8])
    assert [bar.status for bar in axis.flown[:2]] == ["passed", "failed"]
    assert {"fault", "contact"} <= {event.kind for event in axis.events}


def test_what_it_saw_says_where_it_came_from(catalog, tmp_path):
    replay = next(iter(catalog.snapshot.entries.values())).analysed()
    episode, grey = replay.episode, np.full((4, 4, 3), 99, np.uint8)
    assert observations.images_at(episode, None, 1).origin == observations.NOTHING
    assert observations.images_at(episode, replay.scene, 1).origin == observations.MESH_ONLY

    # At 2 s the drone is over x = 6 and heads east, so this splat is ahead: at the image's top.
    write_ply(tmp_path / "a.ply", splats_at(np.array([[12.0, 0, 0]]), sigma_m=0.5))
    again = observations.images_at(episode, Scene("a", "", tmp_path / "a.ply"), 2)
    image = again.images["down"][..., 0]
    assert (again.origin, image.shape) == (observations.RENDERED, (256, 256))
    assert np.unravel_index(image.argmax(), image.shape) == pytest.approx((56.5, 130), abs=1.5)

    def damaged():
        raise SkyTwinError("It is cut off.")

    filmed = replace(episode, frames=(Frame(0, "down", lambda: grey), Frame(2, "down", damaged)))
    assert observations.images_at(filmed, replay.scene, 1.9).images["down"] is grey
    assert (
        observations.images_at(filmed, replay.scene, 2).caption
        == f"It is cut off. {observations.MESH_ONLY}"
    )


def test_every_sample_rollout_shows_its_real_stages(data):
    root = data / "huge-bench"
    options = LoadOptions(SceneResolver(folder=root / "data_3d"), root / "stage_annotations")
    catalog = Catalog([load_run([root / "rollouts"], options)])
    view = list(every_panel(catalog))
    assert len(view) == view[0][1]["episodes"].count('class="episode"') == 48
    assert all(drawn["lanes"].count("bar planned") >= 1 for _, drawn in view)
    assert not any("stages are not known" in drawn["lanes"] for _, drawn in view)


@pytest.mark.parametrize("with_tasks", [True, False])
def test_searches_show_their_distance_trace_with_or_without_a_path(data, with_tasks):
    root = data / "aerialdojo"
    run = load_run(
        [root / "outputs"],
        LoadOptions(tasks=root if with_tasks else None, rules=ScoringConfig()),
    )
    drawn = [drawn for _, drawn in every_panel(Catalog([run]))]
    assert len(drawn) == 7
    assert all("To goal" in each["traces"] for each in drawn)
