"""A suite's run is judged by its own rules, and against its mesh as that is now."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import trimesh

import skytwin
from skytwin import SkyTwinError
from skytwin_hil.flight.resolve import FlightRequest
from skytwin_replay.episode.config import FlightOptions
from skytwin_replay.episode.mcap.export import write_episode
from skytwin_replay.episode.mcap.reader import IncrementalReader
from skytwin_replay.episode.scene_resolver import SceneResolver
from skytwin_replay.episode.scoring_config import ScoringConfig
from tests.eval.suites.suites import command, evaluate, policy, write_suite
from tests.support.commands import invoke
from tests.support.scenes.yard import write_yard

WANDERER = policy("a", "Wanderer")
LAX = "[rules]\ntcr_thresholds_m = [900]\nbody_radius_m = 0.25\ngoal_radius_m = 7"


@pytest.fixture
def lax(yard, tmp_path, here):
    evaluate(write_suite(tmp_path, yard, WANDERER + LAX, head="seeds = 2"), tmp_path / "lax")
    return tmp_path / "lax"


@pytest.fixture
def usual(yard, tmp_path, here):
    evaluate(write_suite(tmp_path, yard, WANDERER, head="seeds = 2"), tmp_path / "usual")
    return tmp_path / "usual"


def first_of(run):
    return min(run.rglob("*.mcap"))


def test_every_way_of_opening_a_run_takes_its_rules(lax, yard, tmp_path):
    alone = shutil.copy(first_of(lax), tmp_path / "alone.mcap")
    ways = [lax], [lax, "--scene", yard.source], [lax / "episodes"], [first_of(lax)], [alone]
    for words in ways:
        status, _, content = command("score", *words, "--gate", "tcr@900>=1", tmp_path=tmp_path)
        assert (status, content["rules"]["body_radius_m"]) == (0, 0.25)
        assert skytwin.score(words[0])[0].metrics["tcr@900"] == 1
    invoke("export", lax, "--to", tmp_path / "a.html")
    assert "a radius of 0.25 m" in (tmp_path / "a.html").read_text()


def test_an_episode_that_records_no_rules_takes_those_of_the_index_above_it(lax, tmp_path):
    episode = skytwin.read_episode(file := first_of(lax))
    spec = {
        k: v
        for k, v in episode.settings["spec"].items()
        if k not in ("rules", "policy_name", "variant")
    }
    write_episode(tmp_path / "old.mcap", replace(episode, settings={"spec": spec}))
    assert "tcr@1" in skytwin.score(tmp_path / "old.mcap")[0].metrics
    shutil.copy(tmp_path / "old.mcap", file)
    invoke("export", file, "--to", tmp_path / "out.mcap")
    for path in (file, tmp_path / "out.mcap"):
        (result,) = skytwin.score(path)
        assert (result.metrics["tcr@900"], result.policy) == (1, "a")


def test_given_rules_replace_the_suites_and_a_radius_changes_only_itself(lax, tmp_path):
    (file := tmp_path / "mine.toml").write_text("tolerance_m = 2")
    for flags, expected in ((["--rules", file], (0.5, 3)), (["--radius", 5], (0.25, 5))):
        rules = command("score", lax, *flags, tmp_path=tmp_path)[2]["rules"]
        assert (rules["body_radius_m"], rules["goal_radius_m"]) == expected
    assert "tcr@1" in skytwin.score(lax, rules={})[0].metrics
    with pytest.raises(SkyTwinError, match=r"no score `tcr@1`.*tcr@900"):
        invoke("score", lax, "--gate", "tcr@1>=0")


def test_a_branch_keeps_the_rules_but_is_of_no_variant(lax, tmp_path):
    flags = "--step", 2, "--frames", "none", "--gate", "tcr@900>=1", "--out", tmp_path / "branch"
    assert invoke("fly", "--from", first_of(lax), *flags).exit_code == 0
    (result,) = skytwin.score(tmp_path / "branch")
    assert (result.metrics["tcr@900"], result.policy, result.variant) == (1, "expert", None)
    assert skytwin.read_episode(result.path).settings["spec"]["body_radius_m"] == 0.25


def test_two_suites_scored_together_each_keep_their_rules(lax, usual, tmp_path):
    content = command("score", lax, usual, tmp_path=tmp_path)[2]
    for episode in content["episodes"]:
        (near_m, *_) = episode.get("rules", content["rules"])["tcr_thresholds_m"]
        assert near_m == (900 if Path(episode["path"]).is_relative_to(lax) else 1)
        assert f"tcr@{near_m:g}" in episode["metrics"]


def test_a_change_of_rules_is_never_taken_for_a_change_of_results(lax, usual, tmp_path):
    _, output, content = command("compare", usual, lax, tmp_path=tmp_path)
    (found,) = content["comparisons"]
    assert found["route"]["metrics"]["avg_tcr"]["change"]["mean"] == 0
    assert found["rules"] == content["runs"][1]["rules"] != content["runs"][0]["rules"]
    assert "judged here by the later run's: tcr_thresholds_m" in output
    gate = "--baseline", lax, "--gate", "no-worse:avg_tcr"
    assert command("score", usual, *gate, tmp_path=tmp_path)[0] == 0
    invoke("export", lax, usual, "--to", tmp_path / "a.html")
    assert "Their rules differ" in (tmp_path / "a.html").read_text()
    shutil.rmtree(lax / "episodes")
    assert command("score", usual, *gate, tmp_path=tmp_path)[0] == 1
    with pytest.raises(SkyTwinError, match=r"rules differ.*file is gone"):
        invoke("compare", lax, usual)


@pytest.fixture
def own_yard(tmp_path, here):
    """A yard that the test may change, and the expert's landing there."""
    (tmp_path / "yard").mkdir()
    scene = write_yard(tmp_path / "yard")
    assert (
        evaluate(write_suite(tmp_path, scene, "", head='frames = "none"'), tmp_path / "run")[0] == 0
    )
    return scene


def build_a_roof(scene, run):
    """Add a level triangle 2 m above the end of the landing."""
    positions_m = skytwin.read_episode(first_of(run)).flown.positions_m
    corners_m = positions_m[-1] + [(-3, -2, 2), (3, -2, 2), (0, 4, 2)]
    roof = trimesh.Trimesh(corners_m, [(0, 1, 2)])
    (trimesh.Trimesh(scene.mesh.vertices_m, scene.mesh.faces) + roof).export(scene.mesh_path)


def test_an_index_that_is_older_than_its_mesh_is_not_believed(own_yard, tmp_path):
    build_a_roof(own_yard, run := tmp_path / "run")
    status, _, content = command("score", run, "--gate", "collision<=0", tmp_path=tmp_path)
    assert (status, content["episodes"][0]["metrics"]["collision"]) == (1, True)
    shutil.rmtree(run / "episodes")
    status, output, content = command("score", run, "--gate", "collision<=0", tmp_path=tmp_path)
    (kept,) = content["episodes"]
    assert (status, kept["success"], kept["metrics"]["collision"]) == (1, None, None)
    assert (kept["metrics"]["avg_tcr"], "mesh has changed" in output) == (1, True)


@pytest.mark.parametrize("change", ["saved again", "gone"])
def test_an_index_is_believed_if_its_mesh_is_no_other(own_yard, tmp_path, monkeypatch, change):
    if change == "gone":
        shutil.rmtree(tmp_path / "yard")
    else:
        own_yard.mesh_path.write_bytes(own_yard.mesh_path.read_bytes())
    monkeypatch.setattr(
        IncrementalReader, "snapshot", lambda _: pytest.fail("An episode was read.")
    )
    assert [(r.success, r.notes) for r in skytwin.score(tmp_path / "run")] == [(True, ())]


def test_a_suites_tasks_are_flown_again_by_its_rules(lax, yard, tmp_path):
    flags = "--frames", "none", "--gate", "tcr@900>=1", "--out", tmp_path / "again"
    assert invoke("fly", "--task", lax, *flags).exit_code == 0
    from_python = skytwin.fly(yard.source, first_of(lax), out=tmp_path / "python")
    for result in (*skytwin.score(tmp_path / "again"), from_python):
        assert (result.metrics["tcr@900"], result.policy, result.variant) == (1, "expert", None)
        assert skytwin.read_episode(result.path).settings["spec"]["body_radius_m"] == 0.25


def test_a_suites_rules_never_shrink_a_real_aircraft(lax):
    request = FlightRequest(str(first_of(lax)), SceneResolver(), FlightOptions(), operator=object())
    spec = request.resolve().spec
    assert (spec.body_radius_m, spec.rules.body_radius_m) == (0.5, 0.25)


def test_another_suite_flies_a_suites_tasks_by_its_own_rules(lax):
    options = FlightOptions(rules=ScoringConfig(body_radius_m=0.4), body_radius_m=0.4)
    spec = FlightRequest(str(first_of(lax)), SceneResolver(), options).resolve().spec
    assert (spec.body_radius_m, spec.rules) == (0.4, options.rules)
