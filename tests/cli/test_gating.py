import json
from xml.etree import ElementTree

import numpy as np
import pytest

from skytwin_core.utils.errors import SkyTwinError
from skytwin_replay.analysis.metrics.registry import all_scores
from skytwin_replay.episode.scoring_config import ScoringConfig
from tests.support.commands import invoke
from tests.support.files.aerialdojo import evaluate, task_row, write_partition
from tests.support.files.aerialdojo import write_run as write_searches
from tests.support.samples import landing_rows, write_rollout, write_run


def totals(path):
    root = ElementTree.parse(path).getroot()
    return [int(root.get(name)) for name in ("tests", "failures", "errors")]


@pytest.fixture
def episodes(tmp_path, monkeypatch):
    """One of the three passes."""
    monkeypatch.chdir(tmp_path)
    return write_run(tmp_path)


def test_gates_set_the_exit_status_and_appear_everywhere(episodes, tmp_path):
    arguments = "score", *episodes, "--junit", "out.xml", "--json", "out.json"
    assert (invoke(*arguments).exit_code, totals("out.xml")) == (0, [3, 2, 0])
    assert "gates" not in json.loads((tmp_path / "out.json").read_text())
    arguments += "--gate", "success>=0.3"
    assert (invoke(*arguments).exit_code, totals("out.xml")) == (0, [1, 0, 0])
    done = invoke(*arguments, "--gate", "every:collision<=0")
    assert (done.exit_code, totals("out.xml")) == (1, [2, 1, 0])
    assert "✕ every:collision<=0  Met by 2 of 3 episodes." in done.stdout
    content = json.loads((tmp_path / "out.json").read_text())
    success, collision = content["gates"]["checks"]
    assert success["value"] == content["summary"]["route"]["overall"]["metrics"]["success"]["mean"]
    assert [episode["name"] for episode in collision["episodes"]] == ["episode_0001"]


def test_gates_can_name_exactly_the_scores_that_the_json_has(episodes, tmp_path):
    rows = [task_row(0, goal=(10, 0, -5))]
    searches = write_searches(tmp_path / "searches", [evaluate(0, rows[0], "FF.")])
    tasks = write_partition(tmp_path / "data", rows)
    invoke("score", searches, *episodes, "--tasks", tasks, "--json", "out.json")
    names = {"success"}
    for episode in json.loads((tmp_path / "out.json").read_text())["episodes"]:
        names |= {*episode["metrics"], *(f"official.{name}" for name in episode["official"])}
    assert names == set(all_scores(ScoringConfig()))


def test_without_a_mesh_success_is_unknown_and_its_gate_fails(episodes):
    done = invoke("score", "run", "--gate", "success>=0")
    assert (done.exit_code, "Not known for 1 of 3" in done.stdout) == (1, True)


def test_a_skipped_input_is_an_error_and_no_failure(episodes, tmp_path):
    (write_rollout(tmp_path / "run", 9, landing_rows()) / "traj_gt_pred_xyzk.npz").write_text("x")
    done = invoke("score", *episodes, "--gate", "success>=0.3", "--junit", "out.xml")
    assert (done.exit_code, totals("out.xml")) == (1, [2, 0, 1])


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["score", "gone", "--gate", "succes>=1"], "Did you mean `success`"),
        (["compare", "gone", "gone", "--gate", "succes>=1"], "Did you mean `success`"),
        (["score", "gone", "--gate", "no-worse:ndtw"], "Give --baseline"),
        (["score", "gone", "--baseline", "run"], "needs a gate"),
        (["score", "gone", "--gate", "success>=0"], "no such file"),
    ],
)
def test_a_command_that_can_do_nothing_leaves_no_green_report(episodes, arguments, complaint):
    invoke("score", *episodes, "--gate", "success>=0", "--junit", "out.xml")
    with pytest.raises(SkyTwinError, match=complaint):
        invoke(*arguments, "--junit", "out.xml")
    assert totals("out.xml") == [1, 0, 1]


def test_junit_replaces_no_other_file(episodes, tmp_path):
    (tmp_path / "scenes/yard/metadata.xml").write_text('<?xml version="1.0"?><ModelMetadata/>')
    for path in (tmp_path / "scenes/yard/metadata.xml", next(tmp_path.rglob("*.npz"))):
        before = path.read_bytes()
        with pytest.raises(SkyTwinError, match="not a JUnit report"):
            invoke("score", *episodes, "--junit", path)
        assert path.read_bytes() == before
    with pytest.raises(SkyTwinError, match="the same file"):
        invoke("score", *episodes, "--junit", "out", "--json", "./out")


def test_a_run_is_held_to_an_earlier_one_by_either_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, off_m in (("good", 0), ("bad", 3)):
        for index in range(3):
            rows = np.add(landing_rows(), [0, 0, index, 0])
            write_rollout(tmp_path / name, index, np.add(rows, [0, off_m, 0, 0]), rows)
    gates = "--gate", "no-worse:avg_tcr:0.05", "--gate", "avg_tcr>=0.9"
    assert invoke("score", "good", "--baseline", "bad", *gates).exit_code == 0
    assert invoke("score", "bad", "--baseline", "good", *gates[:2]).exit_code == 1
    assert invoke("compare", "bad", "good", *gates).exit_code == 0
    done = invoke("compare", "good", "good", "bad", *gates, "--junit", "o.xml", "--json", "o.json")
    assert (done.exit_code, totals("o.xml")) == (1, [4, 2, 0])
    comparisons = json.loads((tmp_path / "o.json").read_text())["comparisons"]
    assert [each["gates"]["passed"] for each in comparisons] == [True, False]
