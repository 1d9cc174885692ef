"""The demo opens before it is whole."""

import os
import shutil
import signal
import subprocess
import sys

import psutil
import pytest

import skytwin
from skytwin.cli.demo_flights import draft_of_first, episode_paths
from skytwin_core.utils.jit import interpreted
from skytwin_scene.load import open_scene
from tests.support.samples import wait_for


@pytest.mark.slow
def test_ctrl_c_leaves_only_whole_episodes_and_the_next_demo_flies_on(tmp_path):
    command = [sys.executable, "-m", "skytwin", "demo", "--no-browser", "--port", "0"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    paths = episode_paths(tmp_path)
    for _ in range(2):
        awaited = next(path for path in paths[1:] if not path.exists())
        with psutil.Popen([*command, "--out", tmp_path], start_new_session=True, **pipes) as demo:
            try:
                assert "viewer is at" in demo.stdout.readline()
                wait_for(lambda path=awaited: path.exists() and any(tmp_path.glob(".*")), 300)
            finally:
                os.killpg(demo.pid, signal.SIGINT)
            _, said = demo.communicate(timeout=60)
        kept = [path for path in paths if path.exists()]
        assert demo.returncode == 0
        assert "Traceback" not in said
        assert f"The demo lacks {len(paths) - len(kept)} of its episodes" in said
        assert set(tmp_path.iterdir()) == set(kept)
    results = {result.name: result for result in skytwin.score(tmp_path)}
    assert results["clock-tower"].diagnosis.cause == "collision"
    assert len(skytwin.read_episode(paths[0]).frames) > 200, "the draft was not replaced"
    assert {result.ending for result in results.values()} <= {"contact", "stop", "budget"}


@pytest.mark.slow
def test_the_draft_scores_the_same_uncompiled_and_is_not_left_behind(tmp_path):
    with draft_of_first(open_scene("demo"), tmp_path):
        # A copy is not in the cache of results.
        copy = shutil.copy(episode_paths(tmp_path)[0], tmp_path / "copy.mcap")
        with interpreted("skytwin"):
            [uncompiled] = skytwin.score(episode_paths(tmp_path)[0])
    [compiled] = skytwin.score(tmp_path)
    assert compiled.path == str(copy)
    assert uncompiled.diagnosis.summary == compiled.diagnosis.summary
    assert uncompiled.official == pytest.approx(compiled.official)
    assert uncompiled.metrics == pytest.approx(compiled.metrics)
