"""Metrics and diagnosis rules from plugins."""

import json
import os
import re
from pathlib import Path
from tempfile import mkdtemp
from unittest import mock

import numpy as np
import pyarrow.parquet as pq
import pytest
from scipy import stats

import skytwin
import skytwin_replay.analysis
from skytwin_replay.analysis.causes import CAUSES
from skytwin_replay.analysis.diagnosis.plugin_rules import meaning_of
from skytwin_replay.episode.scoring_config import ScoringConfig
from skytwin_replay.readers.index.file import FORMAT, IndexHeader, IndexRow, write_index
from skytwin_replay.readers.index.parsed import parse_index
from skytwin_replay.runs.statistics import mean_of
from skytwin_replay.runs.summary import summarise
from skytwin_viewer.model.episode.scores import score_table
from tests.support.commands import invoke
from tests.support.samples import write_run

IMPORTS = """
import numpy as np
from skytwin import SkyTwinError
from skytwin.plugins import Cause, DiagnosisRule, Finding, Metric

def refuse(flight):
    raise SkyTwinError(f"no good: {flight.episode.path}")
"""
LOWEST = "flight.flown.positions_m[:, 2].min()"
PARKED = "Finding('parked', 'It stood still.', step=3)"


@pytest.fixture
def episodes(tmp_path, monkeypatch):
    """A landing from z = 20 to 10, the same into a wall, and a hover at 20."""
    monkeypatch.chdir(tmp_path)
    return write_run(tmp_path)


@pytest.fixture
def add_metric(install_plugin):
    def add(value, options="unit='m'", name="lowest_m"):
        declared = f"'lowest_m', 'Lowest', 'The least height', lambda flight: {value}, 'higher'"
        install_plugin(f"{IMPORTS}\nIT = Metric({declared}, {options})", metrics={name: "IT"})

    return add


@pytest.fixture
def add_rule(install_plugin):
    def add(finding):
        cause = "Cause('parked', 'Its brakes were on.', 'vehicle')"
        code = f"{IMPORTS}\nIT = DiagnosisRule(lambda flight, diagnosis: {finding}, {cause})"
        install_plugin(code, diagnosis_rules={"brakes": "IT"})

    return add


def score():
    """Score with an empty cache."""
    with mock.patch.dict(os.environ, SKYTWIN_CACHE=mkdtemp(dir=Path.cwd())):
        return skytwin.score("run", scenes="scenes", stages="stages")


def test_a_metric_is_in_the_default_output_the_json_gates_and_the_report(episodes, add_metric):
    add_metric(LOWEST)
    done = invoke("score", *episodes, "--json", "out.json", "--gate", "every:lowest_m>=15")
    assert done.exit_code == 1
    assert "Met by 1 of 3 episodes; the worst has 10." in done.stdout
    assert re.search(r"n .*lowest_m\n(.*\n)?.*all .* 13\.33", done.stdout)
    content = json.loads(Path("out.json").read_text())
    assert [episode["metrics"]["lowest_m"] for episode in content["episodes"]] == [10, 10, 20]
    assert ("Lowest (m)", "20.00") in [(row.label, row.ours) for row in score_table(score()[2])]
    invoke("export", *episodes, "--to", "report.html")
    page = Path("report.html").read_text()
    assert all(text in page for text in ("The least height", "13.3 m", ">Lowest (m)"))


@pytest.mark.parametrize(
    ("value", "options", "complaint"),
    [
        ("1 / 0", "", "ZeroDivisionError"),
        ("refuse(flight)", "", "no good"),
        ("exit(3)", "", "exit"),
        ("'high'", "", "not a finite number"),
        ("np.nan", "", "not a finite number"),
        ("flight.flown.t_s", "", "not a finite number"),
        (LOWEST, "is_rate=True", "a rate is True or False"),
        (LOWEST, "limits=(0, 1)", "outside its limits"),
    ],
)
def test_a_failing_metric_is_null_with_one_message(episodes, add_metric, value, options, complaint):
    without = [result.metrics for result in score()]
    add_metric(value, options)
    results = score()
    assert [result.metrics for result in results] == [m | {"lowest_m": None} for m in without]
    (note,) = {note for result in results for note in result.notes}
    assert all(text in note for text in ("acme 1.0", "`lowest_m`", complaint))


def test_a_metric_under_another_name_is_left_out(episodes, add_metric, caplog):
    add_metric(LOWEST, name="height_m")
    assert not {"lowest_m", "height_m"} & score()[0].metrics.keys()
    assert sum("acme" in record.message for record in caplog.records) == 1


def test_a_metric_is_computed_only_where_it_applies(episodes, add_metric):
    add_metric(LOWEST, "applies_to='searches'")
    assert "lowest_m" not in score()[0].metrics
    add_metric("flight.mesh.bounds_m[0, 2]", "needs_mesh=True")
    assert score()[0].metrics["lowest_m"] is not None
    unchecked = skytwin.score("run")[0]
    assert unchecked.metrics["lowest_m"] is None
    assert not any("acme" in note for note in unchecked.notes)


def test_a_rule_names_the_cause_only_of_a_failure_that_no_event_ended(episodes, add_rule):
    add_rule(PARKED)
    passed, collided, hovered = (result.diagnosis for result in score())
    assert (passed.cause, passed.findings[-1].kind) == ("none", "parked")
    assert (collided.cause, collided.findings[-1].kind) == ("collision", "parked")
    assert (hovered.cause, hovered.layer, hovered.summary) == (
        "parked",
        "vehicle",
        "It stood still.",
    )
    assert (hovered.step, hovered.t_s) == (3, pytest.approx(0.6))
    assert hovered.findings[0].kind == "never_moved"
    assert meaning_of("parked") == "Its brakes were on."


@pytest.mark.parametrize(
    "finding", ["1 / 0", "'bad'", "Finding('parked', None)", "Finding('parked', 'Late.', 999)"]
)
def test_a_failing_rule_changes_nothing_and_gets_one_message(episodes, add_rule, finding):
    without = [result.diagnosis for result in score()]
    add_rule(finding)
    results = score()
    assert [result.diagnosis for result in results] == without
    (note,) = {note for result in results for note in result.notes}
    assert "acme 1.0 failed in its diagnosis rule `brakes`" in note


def test_an_index_still_opens_when_its_plugins_are_gone(episodes, install_plugin, tmp_path):
    code = f"""{IMPORTS}
LOWEST = Metric('lowest_m', 'Lowest', 'The least height', lambda flight: {LOWEST}, 'higher')
SEED = Metric('seed', 'Seed', 'Named like a column', lambda flight: 0.5, None)
RULE = DiagnosisRule(lambda flight, diagnosis: {PARKED}, Cause('parked', 'Brakes.'))
"""
    metrics = {"lowest_m": "LOWEST", "seed": "SEED"}
    install_plugin(code, metrics=metrics, diagnosis_rules={"brakes": "RULE"})
    rows = [
        IndexRow(n, f"episodes/{n}.mcap", 7, "flown", 1, result=r) for n, r in enumerate(score())
    ]
    path = tmp_path / "results.parquet"
    write_index(path, IndexHeader(FORMAT, 3, ScoringConfig(), "expert", "kinematic", "none"), rows)
    assert pq.read_table(path)["lowest_m"].to_pylist() == [10, 10, 20]

    install_plugin("")
    results, seeds = parse_index(path).results, pq.read_table(path)["seed"].to_pylist()
    assert (seeds[0], results[2].diagnosis.cause, meaning_of("parked")) == (7, "parked", "")
    assert summarise(results).route.overall.metrics["lowest_m"].mean == pytest.approx(40 / 3)
    assert results.score("seed").tolist() == [result.metrics["seed"] for result in results]
    assert ("lowest_m", "20.00") in [(row.label, row.ours) for row in score_table(results[2])]


def test_every_cause_that_the_diagnosis_names_is_declared():
    sources = Path(skytwin_replay.analysis.__file__).parent.rglob("*.py")
    pattern = re.compile(r'\b(?:Fault|Diagnosis)\(\s*"(\w+)"')
    named = {name for path in sources for name in pattern.findall(path.read_text("utf-8"))}
    assert "never_moved" in named
    assert named <= {*CAUSES, "none"}


def test_a_metric_has_students_interval_within_its_own_limits(add_metric):
    values = np.array([10.0, 10.0, 20.0])
    low, high = stats.t.interval(0.95, 2, values.mean(), stats.sem(values))
    add_metric(LOWEST)
    assert mean_of("lowest_m", values).interval == pytest.approx((low, high))
    add_metric(LOWEST, "limits=(0, 25)")
    assert mean_of("lowest_m", values).interval == (0, 25)
