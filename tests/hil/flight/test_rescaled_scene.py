"""Flights whose scene changes afterwards."""

from dataclasses import replace

import pytest
import trimesh

import skytwin
from skytwin_hil.policies.expert import Expert
from skytwin_replay.analysis.collisions import reasons
from skytwin_replay.episode.scoring_config import ScoringConfig
from skytwin_replay.readers.base import LoadOptions
from skytwin_replay.runs.run import analyse_episode
from skytwin_scene.importers.rescale import rescale_scene
from skytwin_scene.load import open_scene
from tests.support.scenes.yard import flown, route_task, write_yard


def fly_towards_the_wall(scene, path):
    """From x = 8 to 14, which is 6 m short of the wall."""
    task = route_task([(x, 0, 3) for x in range(8, 15)])
    return flown(path, scene, task, Expert())


@pytest.mark.parametrize("scale", [0.5, 1.01, 3])
@pytest.mark.parametrize("stores_size", [True, False])
def test_a_rescale_gives_neither_a_collision_nor_a_pass(tmp_path, scale, stores_size):
    episode = fly_towards_the_wall(write_yard(tmp_path / "yard"), tmp_path / "a.mcap")
    if not stores_size:
        episode = replace(episode, settings={**episode.settings, "mesh_size_m": None})
    assert analyse_episode(episode, LoadOptions(), ScoringConfig()).analysis.success
    rescale_scene(tmp_path / "yard", (0, 0, 0), (1, 0, 0), scale)
    analysis = analyse_episode(episode, LoadOptions(), ScoringConfig()).analysis
    assert analysis.metrics["collision"] is analysis.success is None
    assert analysis.why_unchecked == reasons.RESCALED


def test_a_flight_in_an_unscaled_scene_has_no_scores_once_that_is_scaled(tmp_path):
    scene = replace(write_yard(tmp_path / "yard"), scaled=False)
    fly_towards_the_wall(scene, tmp_path / "a.mcap")
    rescale_scene(tmp_path / "yard", (0, 0, 0), (1, 0, 0), 0.5)
    (result,) = skytwin.score(tmp_path / "a.mcap")
    assert set(result.metrics.values()) == {None}
    assert result.why_unchecked == reasons.UNSCALED


def test_a_mesh_that_gained_an_obstacle_still_judges(tmp_path):
    scene = write_yard(tmp_path / "yard")
    fly_towards_the_wall(scene, tmp_path / "a.mcap")
    mast = trimesh.creation.box(bounds=[(11, -1, 0), (12, 1, 40)])
    (trimesh.load_mesh(scene.mesh_path) + mast).export(scene.mesh_path)
    (result,) = skytwin.score(tmp_path / "a.mcap", scene=open_scene(tmp_path / "yard"))
    assert result.metrics["collision"] is True
