import os

import numpy as np
import pytest

from skytwin_core.files.access import read_toml
from skytwin_core.utils.validation import validated
from skytwin_replay.analysis.time_series import traces
from skytwin_replay.episode.scene_resolver import SceneResolver
from skytwin_replay.episode.scoring_config import ScoringConfig
from skytwin_replay.readers.base import LoadOptions
from skytwin_replay.runs import run as run_module
from skytwin_replay.runs.run import load_run
from tests.conftest import ROOT
from tests.support.samples import (
    box,
    landing_rows,
    record_steps,
    start_recording,
    write_rollout,
    write_run,
)


@pytest.fixture
def load(tmp_path):
    write_run(tmp_path)

    def load(rules=None, meshes=True):
        scenes = SceneResolver(folder=tmp_path / "scenes" if meshes else None)
        return load_run(
            [tmp_path / "run"],
            LoadOptions(scenes, stages=tmp_path / "stages", rules=rules or ScoringConfig()),
        )

    return load


def test_each_episode_gets_the_papers_scores(load):
    good, collided, hover = load().results
    assert good.success
    assert good.metrics["min_clearance_m"] == pytest.approx(8)
    assert [good.metrics[key] for key in ("avg_tcr", "ndtw", "ntp", "cspl")] == [1, 1, 1, 1]
    assert (collided.success, collided.metrics["collision"]) == (False, True)
    assert collided.diagnosis.contact_step == 20
    assert (hover.success, hover.metrics["cspl"]) == (False, 0)


def test_with_no_mesh_collisions_are_not_checked_rather_than_absent(load):
    good, collided, _ = load(meshes=False).results
    assert good.metrics["collision"] is good.metrics["cspl"] is good.official["cr"] is None
    assert (good.success, collided.success) == (None, False)
    assert "not checked" in good.notes[0]


def test_a_second_load_analyses_nothing(load, monkeypatch):
    first = load().results
    monkeypatch.setattr(run_module, "analyse", None)
    assert load().results == first


def test_a_changed_rule_mesh_or_episode_is_scored_anew(load, tmp_path):
    assert load().results[0].success
    assert not load(ScoringConfig(body_radius_m=9)).results[0].success

    assert not load().results[2].success
    arrays = tmp_path / "run/task_0/test_seen/yard/episode_0002/traj_gt_pred_xyzk.npz"
    np.savez(arrays, gt_xyzk=landing_rows(), pred_xyzk=landing_rows())
    assert load().results[2].success

    box((20, -5, 0), (21, 5, 40)).export(tmp_path / "scenes/yard/terra_ply/simplified_mesh.obj")
    assert load().results[0].metrics["collision"]


def test_a_damaged_cache_only_costs_time(load, tmp_path, monkeypatch):
    monkeypatch.setenv("SKYTWIN_CACHE", str(tmp_path))
    (tmp_path / "results.sqlite").write_bytes(b"not a database" * 100)
    assert len(load().results) == 3


def test_rows_of_nan_are_stated_and_all_nan_is_skipped(load, tmp_path):
    rows = landing_rows()
    rows[20:] = np.nan
    write_rollout(tmp_path / "run", 3, rows)
    write_rollout(tmp_path / "run", 4, rows * np.nan)
    run = load()
    assert any(
        "25 of 45 poses are invalid, the first at step 20" in n for n in run.results[3].notes
    )
    assert run.results[3].success is False
    assert "no valid pose" in run.skipped[0].reason


def test_a_flight_has_no_verdict_until_it_ends(tmp_path):
    recorder = start_recording(tmp_path / "whole.mcap")
    record_steps(recorder, range(9))
    recorder.close()
    (tmp_path / "cut.mcap").write_bytes((tmp_path / "whole.mcap").read_bytes()[:-60])
    (result,) = load_run([tmp_path / "cut.mcap"], LoadOptions(rules=ScoringConfig())).results
    assert (result.success, result.diagnosis, result.duration_s) == (None, None, 1.6)


def test_traces_follow_the_geometry_and_coverage_ends_at_avg_tcr(load):
    run = load()
    replay = run.replay(1)
    found = traces(replay.episode, replay.analysis, run.rules)
    assert found["error"].values[[5, 17]] == pytest.approx([0, 5])
    assert found["clearance"].values[17] == pytest.approx(3)
    assert found["speed"].values[[3, 10, 17]] == pytest.approx([0, 5, 5 * np.sqrt(2)])
    assert found["height"].values[-1] == 10
    assert found["coverage"].values[-1] == pytest.approx(100 * run.results[1].metrics["avg_tcr"])


def test_the_example_rules_are_the_defaults():
    path = ROOT / "configs" / "rules.toml"
    content = read_toml(path, "rules")
    assert validated(ScoringConfig, content, path) == ScoringConfig()
    assert content.keys() == vars(ScoringConfig()).keys()


def test_a_scenes_folder_may_hold_a_meshs_companions(load, tmp_path):
    (tmp_path / "scenes/yard/terra_ply/simplified_mesh.obj").rename(tmp_path / "yard.obj")
    for name in ("yard.mtl", "yard.png", "yard.zip"):
        (tmp_path / name).write_text("not a scene")
    run = load_run(
        [tmp_path / "run"], LoadOptions(SceneResolver(folder=tmp_path), rules=ScoringConfig())
    )
    assert [result.metrics["collision"] for result in run.results] == [False, True, False]


def test_a_scene_that_was_given_but_cannot_serve_is_explained(load, tmp_path):
    assert "Pass --scene" in load(meshes=False).results[0].notes[0]
    (tmp_path / "scenes/yard").rename(tmp_path / "scenes/lake")
    assert "holds no scene named yard" in load().results[0].notes[0]
    (tmp_path / "scenes/yard/terra_ply").mkdir(parents=True)
    assert "yard has no mesh" in load().results[0].notes[0]


def test_a_folder_that_cannot_be_listed_is_reported(load, monkeypatch):
    def scandir(path, real=os.scandir):
        if str(path).endswith("episode_0001"):
            raise PermissionError(13, "Permission denied", path)
        return real(path)

    monkeypatch.setattr(os, "scandir", scandir)
    run = load()
    assert (len(run.results), len(run.skipped)) == (2, 1)
    assert "episode_0001: cannot list the folder: Permission denied" in run.skipped[0].reason


def test_paths_may_overlap_and_each_barren_one_is_named(load, tmp_path):
    paths = [tmp_path / name for name in ("run", "run/task_0", "scenes", "gone")]
    run = load_run(paths, LoadOptions(rules=ScoringConfig()))
    assert (len(run.results), [skipped.path for skipped in run.skipped]) == (3, paths[2:])
