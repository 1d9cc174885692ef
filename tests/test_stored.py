"""What released versions stored must open whole, for ever. The files never change."""

import json
import shutil

import numpy as np
import pytest

import skytwin
from skytwin_core.files.images import decode_image
from skytwin_core.utils.validation import plain, validated
from skytwin_eval.suites.resume.ledger import RunFile
from skytwin_eval.suites.suite_file import read_suite_file
from skytwin_eval.suites.variants import variants_of
from skytwin_replay.analysis.logs.program import sim_outcome
from skytwin_replay.episode.sim import FrameCount, SimOutcome
from skytwin_replay.runs.probes.files import read_probe
from skytwin_scene.load import open_scene
from skytwin_viewer.model.episode.answers import POLICY_TRACE, policy_traces
from tests.conftest import ROOT
from tests.eval.suites.suites import opened, rows_of

V1 = ROOT / "tests" / "stored" / "v1"
RUN_V1 = ROOT / "tests" / "stored" / "run-v1"
RUN_V2 = ROOT / "tests" / "stored" / "run-v2"
FLIGHTS_V1 = ROOT / "tests" / "stored" / "flights-v1"


def test_a_version_1_scene_opens_whole():
    scene = open_scene(V1)
    assert (scene.name, scene.synthetic) == ("yard", True)
    assert (len(scene.splats), len(scene.mesh.faces)) == (3, 24)
    assert scene.georeference.crs == "EPSG:32631"
    assert scene.georeference.origin_m == (402000, 5345000, 140)
    assert (scene.sky.zenith_rgb, scene.sky.horizon_rgb) == ((0.3, 0.5, 0.8), (0.8, 0.9, 1))
    (block,), (pad,), (outline,) = scene.landmarks, scene.objects, scene.outlines
    assert (block.name, block.position_m, block.category) == ("block", (15, 13, 30), "building")
    assert pad.description == "An orange pad."
    assert (outline.kind, outline.points_m[2]) == ("building", (20, 18, 30))


def test_a_surveys_scene_opens_whole():
    scene = open_scene(ROOT / "tests" / "stored" / "survey-v1")
    assert (scene.splats_untrained, scene.mesh.holes_unknown) == (True, True)
    assert scene.mesh.rounding_m == 0.25
    assert scene.mesh.bounds_m.tolist() == [[-16, -16, 0], [16, 16, 8]]


def test_a_version_1_episode_opens_whole():
    episode = skytwin.read_episode(V1 / "landing.mcap")
    task, (mount,) = episode.task, episode.mounts
    assert (task.kind, task.instruction, task.step_budget) == ("landing", "Land on the pad.", 44)
    assert (task.split, task.key, episode.scene) == ("seen", "stored/0", "yard")
    assert task.route.positions_m[-1].tolist() == [30, 0, 10]
    assert [(s.name, s.last) for s in task.route.stages] == [
        ("turn", 4),
        ("approach", 34),
        ("descend", 44),
    ]
    for track in (episode.true, episode.commanded, episode.sent):
        assert track.positions_m[20].tolist() == [16, 8, 20]
        assert track.yaw_rad[0] == pytest.approx(np.pi / 2)
    estimated = episode.estimated
    assert (estimated.positions_m[0, 2], estimated.valid[3], estimated.resets[7]) == (20.25, 0, 1)
    assert (episode.step_t_s[20], episode.nominal_clock, episode.ending) == (4, True, "contact")
    assert (mount.intrinsics.fy, mount.pitch_deg, mount.delivered_size) == (5.5, -90, (4, 4))
    assert (mount.offset_body_m, mount.stabilised) == ((0.1, 0, -0.1), False)
    assert episode.frames[1].load()[0, 0].tolist() == [10, 100, 200]
    decision, (event,) = episode.decisions[1], episode.events
    assert (decision.step, decision.reply, decision.plan_m) == (10, "Go east.", ((1, 2, 3),))
    assert decision.action == {"actions": [[1, 0, 0, 0]]}
    assert (event.kind, event.text, event.layer) == ("contact", "Touched the mesh.", "policy")
    assert (episode.settings["spec"]["seed"], episode.notes) == (3, ("Made up for the tests.",))


def test_a_version_1_search_keeps_its_goal():
    goal = skytwin.read_episode(V1 / "search.mcap").task.goal
    assert (goal.position_m, goal.name, goal.shortest_path_m) == ((30, 0, 1), "pad", 4)
    assert decode_image(goal.picture, "the goal").tolist() == [[[7, 7, 7]] * 2] * 2


def test_version_1_episodes_are_scored_in_their_scene():
    landing, search = skytwin.score(V1, scene=V1)
    assert (landing.diagnosis.cause, landing.diagnosis.contact_step) == ("collision", 20)
    assert "by the block" in landing.diagnosis.summary
    assert (search.success, search.metrics["spl"]) == (True, 1)


def test_a_version_1_suite_means_what_it_meant():
    path = RUN_V1 / "suite.toml"
    file = read_suite_file(path)
    stored = validated(RunFile, json.loads((RUN_V1 / "run/run.json").read_text()), "run.json")
    assert plain(file).keys() >= stored.settings.keys()
    assert (file.scene, file.first_seed, file.gates) == ("demo", 4, ["success>=1"])
    assert [(task.kind, task.length) for task in file.tasks] == [
        (["landing"], None),
        (["semantic-goal"], "base"),
    ]
    calm, windy = variants_of(file, path, {})
    assert [calm.name, windy.name] == [variant["name"] for variant in stored.variants]
    assert (windy.policy.label, windy.vehicle.part.settings["wind"]["speed_m_s"]) == ("first", 3)


def test_a_version_1_run_opens_whole():
    run = opened(RUN_V1 / "run")
    names = ["0-landing-4-calm", "1-semantic-goal-4-calm", "1-semantic-goal-4-windy"]
    assert [(result.name, result.success) for result in run.results] == [(n, True) for n in names]
    assert [each.reason for each in run.skipped] == ["0-landing-4-windy hung. Made up."]
    for result, source in zip(run.results, run.sources, strict=True):
        episode = source.read()
        assert (episode.task.instruction, episode.ending) == (result.instruction, "stop")
    hung, search = rows_of(RUN_V1 / "run/windy")
    assert (hung["status"], hung["success"], search["faults"]) == ("hung", None, "windy")
    assert search["spl"] == run.results[2].metrics["spl"] > 0.5
    assert [stage.status for stage in run.results[0].stages] == ["passed"] * 3


def test_a_version_1_index_alone_keeps_its_results(tmp_path):
    shutil.copy(RUN_V1 / "run/calm/results.parquet", tmp_path)
    landing, search = opened(tmp_path).results
    assert (landing.success, landing.diagnosis.story, landing.step_ratio) == (True, (), None)
    assert search.metrics["spl"] == rows_of(tmp_path)[1]["spl"]


def test_a_version_2_run_opens_whole():
    run = opened(RUN_V2 / "run")
    (result,), (source,), (row,) = run.results, run.sources, rows_of(RUN_V2 / "run")
    assert (result.name, result.success, run.skipped) == ("0-landing-7", False, ())
    assert (row["cause"], row["task_done"]) == ("wrong_target", 0)
    episode = source.read()
    assert (episode.task.instruction, episode.ending) == (result.instruction, "budget")
    assert sum(result.stage_rows) == len(episode.task.route)


def test_a_version_2_index_alone_keeps_the_story_and_the_place(tmp_path):
    shutil.copy(RUN_V2 / "run/results.parquet", tmp_path)
    (result,) = opened(tmp_path).results
    diagnosis = result.diagnosis
    assert (result.target, diagnosis.place) == ("clock tower", "office tower")
    assert diagnosis.place_m[:2] == pytest.approx((54, 70), abs=2)
    assert (len(diagnosis.story), result.metrics["task_done"]) == (3, False)
    assert "office tower" in diagnosis.story[1]
    # Over half of its way was a descent at 0.2 m a step.
    assert result.step_ratio == pytest.approx(0.2, abs=0.01)


def test_a_version_1_probe_opens_whole():
    path = ROOT / "tests" / "stored" / "probe-v1" / "Lander.probe.json"
    probe = read_probe(path)
    assert [finding.kind for finding in probe.findings] == ["action_scale"]
    assert probe.steps[0].answers[0].picture.load().shape == (12, 16, 3)
    assert plain(probe).items() >= json.loads(path.read_text()).items()


def test_a_flight_with_physics_keeps_its_latency_its_state_and_its_run_out():
    episode = skytwin.read_episode(FLIGHTS_V1 / "physics.mcap")
    decision, metadata = episode.decisions[1], episode.metadata
    assert (decision.latency_s, metadata.flown.latency_s, metadata.run_out) == (0.1, 0.1, True)
    assert decision.observed.t_s == 0.2
    assert decision.observed.velocity_m_s == pytest.approx((0.011, 0.022, 0), abs=1e-3)
    assert policy_traces(episode)[POLICY_TRACE + "value"].values.tolist() == [0, 0.25, 0.5, 0.75]
    assert [(event.kind, event.t_s) for event in episode.events] == [
        ("stop", 3.6),
        ("at_rest", 4.65),
    ]
    assert (episode.scored_span_s[1], episode.true.t_s[-1]) == pytest.approx((3.6, 4.65))
    assert len(episode.throttle.shares) == 93
    assert episode.throttle.shares[0] == pytest.approx(0.5, abs=1e-3)


def test_a_flight_of_refly_keeps_its_original():
    episode = skytwin.read_episode(FLIGHTS_V1 / "refly.mcap")
    assert episode.metadata.refly.span_s == pytest.approx((8, 10.5))
    np.testing.assert_allclose(episode.original.positions_m[[0, -1]], [(0, 2, 5), (0, 7, 5)])
    (result,) = skytwin.score(FLIGHTS_V1 / "refly.mcap")
    assert "m RMS" in result.diagnosis.summary


def test_a_flight_of_sim_keeps_its_outcome_and_its_gimbals_aim():
    episode = skytwin.read_episode(FLIGHTS_V1 / "sim.mcap")
    assert sim_outcome(episode) == SimOutcome(3, 2.0, 1.9, {"gimbal": FrameCount(2, 1)})
    assert (episode.frames[0].mount.pitch_deg, episode.frames[0].mount.yaw_deg) == (-45, 30)
    assert episode.metadata.aircraft.parameters == {"MPC_XY_VEL_MAX": 7}
    assert "At 4 m." in [event.text for event in episode.events]
    assert skytwin.score(FLIGHTS_V1 / "sim.mcap")[0].diagnosis.cause == "program_error"
