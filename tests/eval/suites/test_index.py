"""An index that is unfinished, damaged, or from elsewhere."""

import copy
import json
import pickle
import re
import shutil
from dataclasses import asdict, replace
from unittest import mock

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

import skytwin
from skytwin.cli.main import app
from skytwin.export import report
from skytwin_replay.analysis.result import Result
from skytwin_replay.episode.mcap.reader import IncrementalReader
from skytwin_replay.episode.scene_resolver import SceneResolver
from skytwin_replay.readers.index import file as index_file
from skytwin_replay.readers.index.file import IndexRow, read_header, write_index
from skytwin_replay.readers.index.opened import OpenIndex
from skytwin_replay.readers.index.parsed import parse_index
from skytwin_replay.runs.discover import files_under
from skytwin_replay.runs.index_reader import unlisted
from skytwin_replay.runs.summary import summarise
from skytwin_scene.load import open_scene
from skytwin_viewer.app import panels
from skytwin_viewer.app.state import ViewState
from skytwin_viewer.model.catalog import Catalog
from tests.conftest import ROOT
from tests.eval.suites.suites import opened, rows_of
from tests.support.commands import skytwin as command
from tests.support.made_results import varied_results


@pytest.fixture
def run(tmp_path):
    """Only its indexes, as a baseline is kept."""
    stored, episodes = ROOT / "tests/stored/run-v1/run", shutil.ignore_patterns("episodes")
    return shutil.copytree(stored, tmp_path / "run", ignore=episodes)


def rewrite(index, cells=None, **header):
    table = pq.read_table(index)
    first, *rest = table.to_pylist()
    metadata = {"skytwin": json.dumps(json.loads(table.schema.metadata[b"skytwin"]) | header)}
    rows = [first | (cells(first) if callable(cells) else cells or {}), *rest]
    pq.write_table(pa.Table.from_pylist(rows, table.schema.with_metadata(metadata)), index)


def with_nan(row):
    result = json.loads(row["result"])
    return {"result": json.dumps(result | {"metrics": {"avg_tcr": float("nan")}})}


ODD_FILES = ("/etc/a.mcap", "episodes/../a.mcap", "episodes/..", "episodes/a\0.mcap", "", None)
ODD_CELLS = [
    *({"file": file} for file in ODD_FILES),
    {"file": "episodes/1-semantic-goal-4-calm.mcap"},
    {"status": "fine"},
    {"status": "crashed"},
    {"result": None},
    {"result": "[]"},
    with_nan,
]
ODD_HEADERS = [{"planned": 1}, {"planned": -1}, {"planned": 10**12}, {"format": 3}, {"format": "1"}]


@pytest.mark.parametrize(
    ("cells", "header"), [(c, {}) for c in ODD_CELLS] + [({}, h) for h in ODD_HEADERS]
)
def test_an_odd_index_is_named_and_none_of_it_is_believed(run, cells, header):
    rewrite(index := run / "calm/results.parquet", cells, **header)
    found = opened(run)
    assert [result.name for result in found.results] == ["1-semantic-goal-4-windy"]
    assert found.skipped[0].reason.startswith(f"{index}: ")


STORED = ROOT / "tests/stored/run-v2/run/results.parquet"


def write_results(index, results, **header):
    """An index of a run of 2,000 episodes, as `eval` writes it but with 500 rows in a group."""
    rows = (
        IndexRow(n, f"episodes/{name}.mcap", 0, "flown" if result else "hung", 1, 9, None, result)
        for n, (name, result) in enumerate(results)
    )
    with mock.patch.object(index_file, "_ROWS_IN_A_GROUP", 500):
        write_index(index, replace(read_header(STORED)[0], planned=2000, **header), rows)


def write_rows(index, numbers, instruction="Land.", **header):
    result = replace(parse_index(STORED).results[0], instruction=instruction)
    write_results(index, ((n, replace(result, name=str(n))) for n in numbers), **header)


@pytest.fixture
def parsed(monkeypatch):
    """The file of each row whose result is parsed."""
    files, parse = [], OpenIndex.result_of
    monkeypatch.setattr(OpenIndex, "result_of", lambda *a: files.append(a[1]) or parse(*a))
    return files


@pytest.fixture
def varied(tmp_path):
    """The results in an index, of which every seventh row has none, as a run gives them."""
    results = varied_results(600)
    rows = ((result.name, result if n % 7 else None) for n, result in enumerate(results))
    write_results(tmp_path / "results.parquet", rows, policy="mine")
    return [
        replace(result, path=f"{tmp_path}/episodes/{result.name}.mcap", policy="mine")
        for n, result in enumerate(results)
        if n % 7
    ]


def test_a_summary_and_a_list_parse_only_the_results_that_they_tell(tmp_path, varied, parsed):
    run = opened(tmp_path)
    assert summarise(run.results) == summarise(varied)
    assert (
        varied[0].name in panels.slow_panels(ViewState(Catalog([run]).snapshot), None)["episodes"]
    )
    assert (len(skytwin.score(tmp_path)), len(run.skipped), parsed) == (len(varied), 87, [])
    assert run.results[-1] == varied[-1]
    assert len(parsed) == 1
    assert run.results == varied
    assert len(parsed) == len(varied)


def test_an_index_that_another_program_rewrote_is_read_from_its_results(tmp_path, varied):
    table = pq.read_table(index := tmp_path / "results.parquet")
    rows = table.to_pylist()
    rows[1]["result"] = json.dumps(json.loads(rows[1]["result"]) | {"scene": "elsewhere"})
    pq.write_table(pa.Table.from_pylist(rows, table.schema), index)
    expected = [replace(varied[0], scene="elsewhere"), *varied[1:]]
    assert summarise(opened(tmp_path).results) == summarise(expected)
    assert opened(tmp_path).results == expected


def test_a_large_index_outlives_its_file_and_notices_being_written_over(tmp_path, monkeypatch):
    monkeypatch.setattr("skytwin_replay.readers.index.opened._MOST_HELD_BYTES", 0)
    write_rows(index := tmp_path / "results.parquet", range(3))
    replaced = opened(tmp_path)
    write_rows(index, range(4), "Wait.")
    overwritten = opened(tmp_path)
    index.write_bytes(STORED.read_bytes())
    assert [result.instruction for result in replaced.results] == ["Land."] * 3
    with pytest.raises(skytwin.SkyTwinError, match="written over while in use"):
        overwritten.results[0]
    assert [result.name for result in overwritten.reloaded().results] == ["0-landing-7"]


def test_a_bad_row_is_named(tmp_path):
    write_rows(index := tmp_path / "results.parquet", [41, 42])
    rewrite(index, lambda row: {"result": row["result"].replace('"wrong_target"', "3")})
    assert "episodes/41.mcap: `diagnosis.cause` is not valid" in opened(tmp_path).skipped[0].reason


@pytest.mark.parametrize(
    "use",
    [lambda r: r, copy.copy, replace, lambda r: pickle.loads(pickle.dumps(r)), asdict, repr],
)
def test_a_result_that_is_yet_to_be_parsed_behaves_as_any_other(tmp_path, use):
    write_rows(tmp_path / "results.parquet", range(2))
    expected, (first, second) = opened(tmp_path).results, skytwin.score(tmp_path)
    assert (use(first), use(expected[1])) == (use(expected[0]), use(second))
    assert type(first) is type(second) is Result


def test_a_growing_index_is_parsed_only_where_it_is_new(tmp_path):
    write_rows(index := tmp_path / "results.parquet", range(600))
    before = opened(tmp_path)
    assert len(list(before.results)) == 600
    write_rows(index, range(700))
    after = before.reloaded()
    assert after.results == opened(tmp_path).results
    assert [result.name for result in after.results] == [str(n) for n in range(700)]
    assert all(a is b for a, b in zip(after.results[:500], before.results, strict=False))
    assert after.skipped[0].episodes == 1300


@pytest.mark.parametrize("change", [{"instruction": "Wait."}, {"policy": "another"}])
def test_an_index_that_is_written_over_is_read_anew(tmp_path, change):
    write_rows(index := tmp_path / "results.parquet", range(3))
    before = opened(tmp_path)
    write_rows(index, range(3), **change)
    assert before.results != before.reloaded().results == opened(tmp_path).results


def test_a_group_of_rows_that_comes_again_is_damage(tmp_path):
    write_rows(index := tmp_path / "results.parquet", range(500))
    before = opened(tmp_path)
    write_rows(index, [*range(500), *range(500)])
    after = before.reloaded()
    assert not after.results
    assert "the index is damaged" in after.skipped[0].reason


def test_a_runs_ledger_and_logs_are_never_taken_for_episodes(run):
    (run / "logs").mkdir()
    for name in ("ledger.sqlite", "logs/worker-1.txt"):
        (run / name).write_text("Anything.")
    left = {file.name for file in unlisted(files_under(run), [])}
    assert left == {"results.parquet", "run.json", "rules.toml"}


def test_the_papers_table_counts_every_episode_that_is_yet_to_fly(run):
    rewrite(run / "calm/results.parquet", planned=9)
    done = CliRunner().invoke(app, ["score", str(run), "--table", "huge-bench", "--markdown"])
    said = "1 episode that crashed or could not be read, 7 episodes that had yet to fly"
    assert (done.exit_code, said in done.stdout) == (1, True)


def test_scoring_a_whole_run_counts_each_of_its_variants(run):
    whole, part = (CliRunner().invoke(app, ["score", str(at)]).stdout for at in (run, run / "calm"))
    assert re.search(r"(?s)has 2 variants.*calm +2 of 2.*windy +1 of 1", whole)
    assert "variants" not in part


def test_a_report_of_a_whole_run_compares_its_variants(flown, tmp_path, monkeypatch):
    shown = []
    monkeypatch.setattr(report, "report", lambda runs: shown.extend(runs) or "")
    CliRunner().invoke(app, ["export", str(flown[1]), "--to", str(tmp_path / "report.html")])
    assert [(run.name, len(run.results)) for run in shown] == [("mine", 4), ("expert", 4)]


@pytest.fixture
def earlier(tmp_path):
    """A whole run of format 1, whose index holds a verdict that the landing does not earn."""

    def doctored(row):
        return {"result": json.dumps(json.loads(row["result"]) | {"success": False})}

    run = shutil.copytree(ROOT / "tests/stored/run-v1/run", tmp_path / "earlier")
    rewrite(run / "calm/results.parquet", doctored)
    return run / "calm"


def test_an_earlier_index_is_judged_afresh_once_and_a_current_one_is_believed(earlier, monkeypatch):
    results = tuple(skytwin.score(earlier, scene="demo"))
    assert [(r.success, r.notes) for r in results] == [(True, ())] * 2
    assert opened(earlier).results == results
    monkeypatch.setattr(
        IncrementalReader, "snapshot", lambda _: pytest.fail("An episode was read.")
    )
    assert opened(earlier).results == results
    rewrite(earlier / "results.parquet", format=2)
    assert [result.success for result in opened(earlier).results] == [False, True]


@pytest.mark.parametrize("harm", ["deleted", "cut short", "overwritten"])
def test_an_earlier_result_is_kept_with_a_note_where_its_file_is_not_whole(earlier, harm):
    file = earlier / "episodes/0-landing-4-calm.mcap"
    content = file.read_bytes()
    file.unlink()
    if harm != "deleted":
        file.write_bytes(content[:40_000] if harm == "cut short" else bytes(len(content)))
    found = opened(earlier)
    assert ([r.success for r in found.results], found.skipped) == ([False, True], ())
    assert ["earlier SkyTwin" in "".join(r.notes) for r in found.results] == [True, False]


def test_an_earlier_result_is_kept_where_its_scene_is_gone(earlier, monkeypatch):
    monkeypatch.setattr(SceneResolver, "find", lambda *_: None)
    for _ in ("judged", "cached"):
        results = opened(earlier).results
        assert [(r.success, r.metrics["collision"]) for r in results] == [(False, 0), (True, 0)]


def test_an_earlier_result_is_not_kept_where_its_scene_has_another_mesh(earlier, monkeypatch):
    other = ROOT / "tests/stored/v1"
    expected = [r.metrics for r in skytwin.score(earlier, scene=other)]
    found = open_scene(other)
    monkeypatch.setattr(SceneResolver, "find", lambda *_: found)
    assert [result.metrics for result in opened(earlier).results] == expected


def test_an_earlier_run_names_its_policy_and_variants(run):
    stored = ROOT / "tests/stored/run-v1/run"
    for results in (skytwin.score(run), skytwin.score(*sorted(stored.rglob("*.mcap")))):
        assert [result.variant for result in results] == ["calm", "calm", "windy"]
        assert {result.policy for result in results} == {rows_of(run / "calm")[0]["policy"]}


def test_a_gate_says_that_its_baseline_holds_earlier_verdicts(run, earlier):
    done = command("score", earlier, "--baseline", run / "calm", "--gate", "no-worse:task_done:1")
    assert "Note (2 in the baseline of calm): This is an earlier SkyTwin's verdict" in done.stderr
    assert (done.returncode, "task_done is not known" in done.stdout) == (1, True)
