import json
import os
import re
import subprocess
import sys
from collections import Counter

import pytest
from typer.testing import CliRunner

import skytwin as api
from skytwin.cli.main import app
from skytwin.cli.options.outputs import write_json
from tests.support.commands import skytwin
from tests.support.files.logs import write_ulog
from tests.support.samples import landing_rows, write_rollout, write_run

METRICS = {
    "task_done",
    "tcr@1",
    "tcr@2",
    "tcr@5",
    "avg_tcr",
    "ndtw",
    "ntp",
    "collision",
    "min_clearance_m",
    "cspl",
}
OFFICIAL = {"tcr@1", "tcr@2", "tcr@5", "avg_tcr", "ndtw", "nsp", "sr", "cr", "spl", "cspl"}
DIAGNOSIS = {"cause", "layer", "step", "t_s", "stage", "contact_step", "summary"}
DIAGNOSIS |= {"place", "place_m", "story"}


def test_the_json_keeps_its_contract_and_bad_flying_is_no_error(tmp_path):
    done = skytwin("score", *write_run(tmp_path), "--json", tmp_path / "new" / "out.json")
    assert done.returncode == 0, done.stderr
    assert "never_moved" in done.stdout
    content = json.loads((tmp_path / "new" / "out.json").read_text())
    assert (content["format"], content["skipped"], content["rules"]["tolerance_m"]) == (1, [], 3)
    episode = content["episodes"][1]
    assert episode["path"] == str(tmp_path / "run/task_0/test_seen/yard/episode_0001")
    assert (episode["task"], episode["scene"], episode["success"]) == ("landing", "yard", False)
    assert episode["metrics"].keys() >= METRICS
    assert episode["metrics"]["collision"] is True
    assert episode["official"].keys() == OFFICIAL
    assert episode["diagnosis"].keys() >= DIAGNOSIS
    assert [each["metrics"]["task_done"] for each in content["episodes"]] == [True, False, False]
    assert content["summary"]["patterns"] == []


def test_full_adds_the_official_scores_and_a_gate_can_ask_for_the_task_done(tmp_path):
    words = ["score", *map(str, write_run(tmp_path)), "--gate"]
    brief = CliRunner().invoke(app, [*words, "task_done>=0.33"])
    full = CliRunner().invoke(app, [*words, "task_done>=0.34", "--full"])
    assert (brief.exit_code, "Routes, official" in brief.stdout) == (0, False)
    assert (full.exit_code, "Routes, official" in full.stdout) == (1, True)


@pytest.mark.parametrize(
    ("policy", "expected"),
    [("scale06", "step_length"), ("swapnames", "other_places"), ("full", None)],
)
def test_a_learned_policys_known_defect_is_its_first_pattern(data, tmp_path, policy, expected):
    run = data / "learned/flights/main" / policy
    places = "--scene", "demo", "--stages", run / "stage_annotations"
    done = skytwin("score", run, *places, "--json", tmp_path / "out.json")
    patterns = json.loads((tmp_path / "out.json").read_text())["summary"]["patterns"]
    assert [pattern["kind"] for pattern in patterns[:1]] == list(filter(None, [expected]))
    assert (done.stdout.splitlines()[2] == "What the failures share") == bool(expected)


def test_one_bad_episode_is_skipped_and_the_rest_are_scored(tmp_path):
    arguments = write_run(tmp_path)
    arrays = write_rollout(tmp_path / "run", 9, landing_rows()) / "traj_gt_pred_xyzk.npz"
    arrays.write_bytes(arrays.read_bytes()[:99])
    done = skytwin("score", *arguments, "--json", tmp_path / "out.json")
    content = json.loads((tmp_path / "out.json").read_text())
    assert (done.returncode, len(content["episodes"])) == (1, 3)
    assert [skipped["path"] for skipped in content["skipped"]] == [str(arrays.parent)]
    assert "cut off" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["gone"], "no such file or folder"),
        (["empty.mcap"], "the file is empty"),
        (["notes.txt"], "not an episode"),
        (["run", "--stages", "scenes"], "no episode_mapping folder"),
        (["run", "--scene", "notes.txt"], "not a kind of file"),
        (["run", "--radius", "-1"], "greater than 0"),
    ],
)
def test_input_that_cannot_be_used_gives_one_line(tmp_path, arguments, message):
    write_run(tmp_path)
    (tmp_path / "empty.mcap").touch()
    (tmp_path / "notes.txt").write_text("hello")
    done = skytwin("score", *arguments, cwd=tmp_path)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert message in done.stderr


def test_debug_shows_the_traceback(tmp_path):
    assert "Traceback" in skytwin("score", tmp_path / "gone", "--debug").stderr


def test_json_never_replaces_an_input(tmp_path):
    settings = write_rollout(tmp_path, 0, landing_rows()) / "instruction.txt"
    before = settings.read_text()
    assert skytwin("score", tmp_path, "--json", settings).returncode == 2
    assert settings.read_text() == before


def test_json_goes_through_a_link_and_into_a_pipe(tmp_path):
    (tmp_path / "latest.json").symlink_to("real.json")
    write_json(tmp_path / "latest.json", [], False)
    assert (tmp_path / "real.json").read_text() == "[]\n"
    os.mkfifo(tmp_path / "pipe")
    with os.fdopen(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)) as pipe:
        write_json(tmp_path / "pipe", [], False)
        assert pipe.read() == "[]\n"


def test_an_overall_run_is_broken_down_by_real_task(data, tmp_path):
    root = data / "huge-bench"
    places = "--scenes", root / "data_3d", "--stages", root / "stage_annotations"
    skytwin("score", root / "rollouts_overall", *places, "--json", tmp_path / "out.json")
    content = json.loads((tmp_path / "out.json").read_text())
    injected = json.loads((root / "injected.json").read_text())["episodes"]
    real = Counter(episode["task_id"] for episode in injected if "overall_copy" in episode)
    assert len(content["summary"]["route"]["by_task"]) == len(real) == 7


def test_python_gives_the_same_results_and_episodes(tmp_path):
    run, _, scenes, _, stages = write_run(tmp_path)
    results = api.score(run, scenes=scenes, stages=stages, rules={"tolerance_m": 2})
    assert [result.diagnosis.cause for result in results] == ["none", "collision", "never_moved"]
    assert api.read_episode(results[0].path).flown.positions_m[-1].tolist() == [30, 0, 10]
    with pytest.raises(api.SkyTwinError, match="no such file"):
        api.score(tmp_path / "gone")


def test_every_public_name_loads():
    assert all(getattr(api, name).__name__ == name for name in api.__all__)


@pytest.mark.parametrize(
    "usage", ["score PATH...", "compare RUN RUN...", "eval SUITE.toml", "scene check S", "fly"]
)
def test_help_shows_what_to_type_and_no_python_types(usage):
    command = [word for word in usage.split() if word.islower()]
    text = CliRunner().invoke(app, [*command, "--help"], prog_name="skytwin").stdout
    assert f"Usage: skytwin {usage} [OPTIONS]" in text
    assert not re.search(r"<(bool|str|Path|list)", text)


def test_help_loads_nothing_heavy():
    code = "import sys, skytwin.cli.main; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "numba", "viser", "scipy", "pydantic"} & set(loaded)


def test_scoring_a_log_loads_no_heavy_library_and_no_other_reader_or_command(tmp_path):
    write_ulog(log := tmp_path / "flight.ulg")
    command = [sys.executable, "-v", "-m", "skytwin", "score", log]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = set(re.findall(r"^import '([\w.]+)'", done.stderr, re.MULTILINE))
    heavy = {"numba", "scipy", "pyarrow", "pandas", "PIL", "trimesh", "viser", "rosbags", "torch"}
    assert "1 episode" in done.stdout
    assert "numpy" in loaded
    assert not loaded & (
        heavy | {"mcap", "pymavlink", "dateutil", "pyproj", "skytwin.cli.commands.fly"}
    )
