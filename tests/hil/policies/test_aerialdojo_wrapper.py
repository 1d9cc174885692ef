import json
import math
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from skytwin_core.files.png import png_bytes
from skytwin_hil.policies import default_interface, policy_config
from skytwin_replay.episode.mcap.reader import read_recording
from tests.conftest import ROOT

PICTURE = np.arange(48, dtype=np.uint8).reshape(4, 4, 3)
SCRIPTS = {
    "stop": ["rotr", "forward", "stop"],
    "collision": ["forward"] * 3,
    "budget": ["rotr"] * 4,
    "unparsed": ["backward"],
    "raise": ["forward", "raise"],
}


def evaluate(folder, scripts, **config):
    (folder / "goal.png").write_bytes(png_bytes(PICTURE))
    task = {
        "map_name": "U_Mall_0",
        "task_dir": str(folder),
        "image": "goal.png",
        "start_position": [0, 0, -3],
        "start_quaternionr": [0, 0, 0, 1],
        "goal_pose": {"goal_position": [2, 1, -4]},
    }
    job = {
        "tasks": [task | {"task_id": str(number)} for number in range(len(scripts))],
        "policy_config": {
            "policy": "__main__:Scripted",
            "policy_config": {"scripts": scripts},
            "out": str(folder / "my runs"),
            "cameras": ["0", "1", "3"],
            **config,
        },
    }
    # -S hides every installed package, as the evaluator's environment hides SkyTwin's.
    command = [sys.executable, "-S", Path(__file__).with_name("stand_in_evaluator.py")]
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    result = subprocess.run(
        [*command, json.dumps(job)], capture_output=True, text=True, env=environment, timeout=60
    )
    return result, [read_recording(path) for path in sorted(folder.glob("my runs/*.mcap"))]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    result, episodes = evaluate(tmp_path_factory.mktemp("dojo"), list(SCRIPTS.values()))
    assert len(episodes) == len(SCRIPTS), result.stderr
    return result, dict(zip(SCRIPTS, episodes, strict=True))


def test_the_evaluators_own_output_is_unchanged(run):
    reasons = [json.loads(line)["termination_reason"] for line in run[0].stdout.splitlines()]
    assert reasons == ["stop", "collision", "max_steps", "stop"]


def test_poses_frames_and_replies_are_recorded_in_the_scene_frame(run):
    episode, turn = run[1]["stop"], math.radians(15)
    assert (episode.ending, episode.finished, episode.scene) == ("stop", True, "U_Mall_0")
    np.testing.assert_allclose(episode.flown.positions_m[-1], (math.sin(turn), math.cos(turn), 3))
    assert episode.flown.yaw_rad[-1] == pytest.approx(math.radians(75))
    assert episode.task.goal.position_m == (1, 2, 4)
    assert episode.task.goal.picture == png_bytes(PICTURE)
    assert [(d.action, d.reply) for d in episode.decisions] == [
        (word, f"I say {word}") for word in SCRIPTS["stop"]
    ]
    assert [frame.camera for frame in episode.frames] == ["front", "down"] * 3
    np.testing.assert_array_equal(episode.frames[0].load(), PICTURE)
    assert episode.frames[1].load().tolist() == [[[0, 0, 255]]]
    assert default_interface(policy_config(str(episode.path))).kind == "aerialdojo"


def test_the_unseen_last_step_ends_where_the_wall_stopped_it(run):
    episode = run[1]["collision"]
    assert episode.ending == "contact"
    np.testing.assert_allclose(episode.flown.positions_m[:, 1], (0, 1, 2, 2.25))
    np.testing.assert_allclose(episode.commanded.positions_m[:, 1], (0, 1, 2, 3))


def test_the_unseen_last_step_of_the_budget_is_flown_in_full(run):
    episode = run[1]["budget"]
    assert episode.ending == "budget"
    np.testing.assert_allclose(np.degrees(episode.flown.yaw_rad), (90, 75, 60, 45, 30))


def test_a_reply_that_the_policy_turned_into_stop_is_flagged(run):
    assert "unparsed_reply" in [event.kind for event in run[1]["unparsed"].events]
    assert "unparsed_reply" not in [event.kind for event in run[1]["stop"].events]


def test_a_policy_that_raises_still_stops_the_evaluator_and_leaves_its_episode(run):
    result, episode = run[0], run[1]["raise"]
    assert "ValueError: out of ideas" in result.stderr
    assert (episode.ending, episode.finished) == ("policy_error", True)
    assert "out of ideas" in episode.events[-1].text


def test_a_killed_evaluator_leaves_a_finished_file_beside_the_earlier_ones(tmp_path, run):
    (tmp_path / "my runs").mkdir()
    shutil.copy(run[1]["stop"].path, tmp_path / "my runs")
    result, (earlier, killed) = evaluate(tmp_path, [["forward", "die"]])
    assert result.returncode == 9
    assert (earlier.ending, killed.ending, killed.finished) == ("stop", "interrupted", True)
    assert len(killed.flown) == 2


def test_a_server_that_the_policy_cannot_reach_is_not_its_error(tmp_path):
    _, (episode,) = evaluate(tmp_path, [["forward", "refused"]])
    assert episode.ending == "server_error"


def test_a_wrong_python_is_reported_before_anything_flies(tmp_path):
    result, episodes = evaluate(tmp_path, [["stop"]], python=str(tmp_path / "python"))
    assert "must be a Python that has SkyTwin installed" in result.stderr
    assert (result.stdout, episodes) == ("", [])


def test_a_key_among_the_policys_settings_is_not_recorded(tmp_path):
    settings = {"scripts": [["raise"]], "api_key": "madeUp0001key"}
    _, (episode,) = evaluate(tmp_path, [["raise"]], policy_config=settings)
    assert episode.events[-1].text.endswith("out of ideas [secret]")
