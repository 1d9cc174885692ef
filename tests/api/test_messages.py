"""Messages name keywords to a caller in Python, and flags to a user of the command."""

import ast
import json
import re
import shutil

import pytest

import skytwin
from skytwin.api.messages import (
    COMMAND_LINE_ONLY,
    FLYING,
    PROBING,
    READING,
    REFLYING,
    SCORING,
    SIMULATING,
    SUITES,
    reworded,
)
from tests.conftest import ROOT
from tests.support import commands

STORED = ROOT / "tests/stored/v1"
YARD = ROOT / "configs/scenes/yard"


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ({"scene": "demo", "scenes": "."}, "Give scene= or scenes=, not both."),
        ({"origin": (1,)}, "origin= takes X,Y"),
        ({"reference": "orbit-h"}, "Pass scene=."),
    ],
)
def test_score_names_its_keywords(arguments, advice):
    with pytest.raises(skytwin.SkyTwinError, match=re.escape(advice)):
        skytwin.score(STORED / "landing.mcap", **arguments)


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ({"arm": True}, "arm=True and dry_run=True are for real aircraft"),
        ({"policy": "ros2", "interface": "huge-bench"}, 'It needs interface="native".'),
        ({"task": STORED / "landing.mcap", "target": "shed"}, "target= and length= are for"),
    ],
)
def test_fly_names_its_keywords(tmp_path, arguments, advice):
    with pytest.raises(skytwin.SkyTwinError, match=re.escape(advice)):
        skytwin.fly(**{"scene": YARD, "task": "traversal", "out": tmp_path} | arguments)


def test_an_environment_names_its_keywords():
    env = skytwin.make_env(STORED / "scene.toml", STORED / "landing.mcap")
    with pytest.raises(skytwin.SkyTwinError, match="target= and length= are for"):
        env.reset(options={"target": "shed"})


def test_one_cached_result_is_worded_for_each_reader(tmp_path):
    scenes, moved = tmp_path / "scenes", shutil.copytree(YARD, tmp_path / "yard")
    episode = skytwin.fly(moved, "traversal", lambda _: skytwin.Stop(), out=tmp_path / "run").path
    shutil.rmtree(moved)
    scenes.mkdir()
    for _ in range(2):
        (result,) = skytwin.score(episode, scenes=scenes)
        assert "Check scenes=." in result.why_unchecked
        assert "--" not in " ".join(result.notes)
    commands.skytwin("score", episode, "--scenes", scenes, "--json", tmp_path / "out.json")
    (listed,) = json.loads((tmp_path / "out.json").read_text())["episodes"]
    assert "Check --scenes." in listed["why_unchecked"]


def test_a_policys_own_words_are_quoted_as_they_are(tmp_path):
    (tmp_path / "mine.py").write_text("raise ValueError('It needs --seed. Or --limit.')")
    with pytest.raises(skytwin.SkyTwinError, match=r"It needs --seed\. Or --limit"):
        skytwin.fly(YARD, "traversal", f"{tmp_path / 'mine.py'}:act", out=tmp_path / "out")


@pytest.mark.parametrize(
    ("spellings", "text", "expected"),
    [
        (FLYING, "No scene. Pass --scene or --scenes.", "No scene. Pass scene=."),
        (FLYING, "No task. For its outputs, pass --tasks. Or wait.", "No task. Or wait."),
        (READING, "No log. It holds for any --radius. Check --tasks.", "No log. Check tasks=."),
        (SCORING, "Thin. Try `skytwin scene mesh --force`.", None),
        (SCORING, "runs/a--scene/--tasks/--scene.mcap: it is empty.", None),
    ],
)
def test_advice_that_cannot_be_followed_is_dropped_and_the_rest_is_kept(spellings, text, expected):
    assert reworded(text, spellings) == (expected or text)


def test_every_flag_that_a_library_message_names_is_accounted_for():
    of_other_commands = {"--between", "--distance", "--params", "--qgc", "--ros-args"}
    named = set()
    for path in [*ROOT.glob("replay/**/*.py"), *ROOT.glob("hil/**/*.py")]:
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                named |= set(re.findall(r"--[a-z][\w-]+", re.sub("`.*?`", "", node.value)))
    assert "--scene" in named
    in_python = {*SCORING, *FLYING, *PROBING, *SUITES, *SIMULATING, *REFLYING}
    assert named <= {*in_python, *COMMAND_LINE_ONLY, *of_other_commands}
