"""What goes wrong around a run: the disk, the workers, and files that change or move."""

import json
import shutil
import sys
import time
from types import SimpleNamespace

import pytest

from skytwin import SkyTwinError
from skytwin.cli.options.inputs import open_runs
from skytwin_eval.suites import evaluation
from skytwin_eval.suites.resume import ledger
from skytwin_eval.suites.resume.fingerprint import fingerprint_of
from skytwin_eval.suites.suite import read_suite
from skytwin_replay.episode.scoring_config import ScoringConfig
from tests.eval.suites.suites import evaluate, policy, rows_of, write_suite
from tests.fakes.policy_servers import chunk_message, openpi_server
from tests.support.files import aerialdojo
from tests.support.filming import write_splat_yard
from tests.support.scenes.yard import write_yard

WANDERER = policy("a", "Wanderer")


def test_a_variant_that_cannot_fly_bars_neither_the_others_nor_its_own_later_episodes(
    yard, tmp_path, here, monkeypatch
):
    monkeypatch.setattr(evaluation, "_MOST_BROKEN", 2)
    here.before = lambda job: (
        job.variant == "a" and job.number < 2 and job.broken("crashed", f"See {job.file}.")
    )
    suite = write_suite(tmp_path, yard, WANDERER + policy("b", "Wanderer"), head="seeds = 3")
    status, output = evaluate(suite, tmp_path / "run")
    assert (status, "1 are still to fly" in output, len(rows_of(tmp_path / "run/b"))) == (1, 1, 3)
    evaluate(suite, tmp_path / "run")
    assert [row["status"] for row in rows_of(tmp_path / "run/a")] == ["crashed", "crashed", "flown"]


def test_a_policys_error_is_told_once_with_its_place(yard, tmp_path, here, caplog):
    (tmp_path / "blind.py").write_text("def act(observation):\n    observation.images['front']\n")
    suite = write_suite(tmp_path, yard, '[policies]\na = "blind.py:act"', head="seeds = 2")
    assert evaluate(suite, tmp_path / "run")[0] == 1
    (told,) = [text for text in caplog.messages if "KeyError" in text]
    assert all(words in told for words in ("has only down", "blind.py, line 2", "1 more like it"))


@pytest.mark.parametrize("silent_s", [0, 3], ids=["dies", "freezes"])
def test_an_episode_whose_server_failed_is_no_result_and_flies_again(
    yard, tmp_path, here, silent_s
):
    chunk = chunk_message([[0, 0, 0, 0]] * 200)
    with openpi_server(lambda number: time.sleep(silent_s) if number == 1 else chunk) as server:
        text = f'[policies.a]\nuse = "{server.url}"\nlabel = "first"\n'
        text += 'interface = { kind = "huge-bench", exec_steps = 25 }'
        head = "seeds = 2\npolicy_timeout_s = 1"
        suite, out = write_suite(tmp_path, yard, text, head=head), tmp_path / "run"
        assert evaluate(suite, out)[0] == 1
        assert [row["status"] for row in rows_of(out)] == ["crashed", "flown"]
        status, output = evaluate(suite, out)
    assert (status, "1 flown, 1 reused" in output) == (0, True)


def test_a_disk_that_fills_stops_the_run_and_loses_nothing(yard, tmp_path, here, monkeypatch):
    suite, out = write_suite(tmp_path, yard, WANDERER, head="seeds = 3"), tmp_path / "run"
    with monkeypatch.context() as patch:
        full = SimpleNamespace(free=10**6)
        here.before = lambda job: patch.setattr(shutil, "disk_usage", lambda path: full)
        assert (evaluate(suite, out)[0], len(rows_of(out))) == (1, 1)
    here.before = lambda job: None
    assert "2 flown, 1 reused" in evaluate(suite, out)[1]


@pytest.mark.parametrize("is_there", [True, False])
def test_a_worker_that_cannot_start_stops_the_run_and_says_why(
    yard, tmp_path, monkeypatch, is_there
):
    python = tmp_path / "python"
    if is_there:
        python.write_text("#!/bin/sh\necho No module named numpy\nexit 1\n")
        python.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(python))
    says = r"saying `No module named numpy`.*\d\d more" if is_there else "cannot be started"
    with pytest.raises(SkyTwinError, match=says):
        evaluate(write_suite(tmp_path, yard, "", head="seeds = 99"), tmp_path / "o", "--workers", 1)


def test_tasks_that_are_edited_under_a_run_are_not_flown(yard, tmp_path, here):
    aerialdojo.write_partition(tmp_path, [aerialdojo.task_row(id) for id in range(2)])
    file = next(tmp_path.glob("Sem*/**/Task.json"))
    here.before = lambda job: job.number and file.write_text(file.read_text() + " ") and None
    overlapping = 'path = ["SemanticOGS", "Sem*/**/Task.json"]'
    assert evaluate(write_suite(tmp_path, yard, WANDERER, overlapping), tmp_path / "run")[0] == 1
    first, second = rows_of(tmp_path / "run")
    assert (first["status"], "not those that this run began" in second["reason"]) == ("flown", True)


def test_a_suite_that_is_moved_with_its_files_and_its_run_resumes(tmp_path, here):
    first, second = tmp_path / "first", tmp_path / "second"
    write_yard(first / "yard")
    write_suite(first, SimpleNamespace(source="yard"), WANDERER)
    evaluate(first / "suite.toml", first / "run")
    first.rename(second)
    assert "0 flown, 1 reused" in evaluate(second / "yard/../suite.toml", second / "run")[1]


def test_a_checkpoint_named_by_the_environment_is_watched_and_needs_a_label(
    yard, tmp_path, monkeypatch
):
    suite = write_suite(tmp_path, yard, policy("a", "Wanderer", 'draws = { env = "WEIGHTS" }'))
    monkeypatch.setenv("WEIGHTS", str(weights := tmp_path / "weights.bin"))
    weights.write_text("1")
    before = fingerprint_of(read_suite(suite))
    weights.write_text("22")
    assert fingerprint_of(read_suite(suite)).digests != before.digests
    assert before.unlabelled == ("policies.a",)
    with pytest.raises(SkyTwinError, match=r"weights\.bin is not as it was"):
        before.policies["a"].check()


def test_a_resume_with_another_library_keeps_both_versions(copy, monkeypatch):
    monkeypatch.setattr(ledger, "version", lambda name: "99")
    evaluate(*copy)
    evaluate(*copy)
    first, *later = json.loads((copy[1] / "run.json").read_text())["versions"]["numpy"].split(", ")
    assert (first != "99", later) == (True, ["then 99"])


def test_starting_afresh_in_place_spares_the_users_files(yard, tmp_path, here):
    here.before = lambda job: job.broken("refused", "No.")
    with pytest.raises(SkyTwinError, match="No episode could be flown"):
        evaluate(write_suite(tmp_path, yard, ""), tmp_path / "run")
    (tmp_path / "run/episodes").mkdir()
    for name in ("0-orbit-0.mcap", "notes.txt", "mine.mcap"):
        (tmp_path / "run/episodes" / name).write_text("Precious.")
    here.before = lambda job: None
    evaluate(write_suite(tmp_path, yard, WANDERER), tmp_path / "run")
    left = sorted(path.name for path in (tmp_path / "run/episodes").iterdir())
    assert left == ["0-landing-0.mcap", "mine.mcap", "notes.txt"]


def test_what_would_spoil_a_run_later_is_refused_before_it_flies(yard, tmp_path):
    suite, out = write_suite(tmp_path, yard, WANDERER + 'depends_on = "."'), tmp_path / "run"
    with pytest.raises(SkyTwinError, match="which the run depends on"):
        evaluate(suite, out)
    (tmp_path / "empty").mkdir()
    with pytest.raises(SkyTwinError, match=r"baseline cannot be used.*no episodes"):
        evaluate(suite, out, "--gate", "no-worse:ntp", "--baseline", tmp_path / "empty")
    assert not out.exists()


def as_viewed(out):
    return open_runs([[out]], ScoringConfig(), each_needed=False)


def test_a_run_that_is_flying_opens_from_an_index_that_keeps_up(yard, tmp_path, here, monkeypatch):
    monkeypatch.setattr(evaluation, "_INDEX_EVERY_S", 0)
    monkeypatch.setattr(evaluation, "_SHARE_FOR_INDEXING", float("inf"))
    out, seen = tmp_path / "run", []
    here.before = lambda job: seen.append((len(rows_of(out)), *as_viewed(out)))
    evaluate(write_suite(tmp_path, yard, WANDERER, head="seeds = 3"), out)
    counts = [(rows, len(run.results), run.skipped[0].episodes) for rows, run in seen]
    assert counts == [(0, 0, 3), (1, 1, 2), (2, 2, 1)]
    assert (len(seen[0][1].reloaded().results), seen[0][1].reloaded().skipped) == (3, ())


def test_the_suites_own_rules_and_level_of_detail_stay_with_its_run(tmp_path, here):
    scene = write_splat_yard(tmp_path / "yard")
    aerialdojo.write_partition(tmp_path, [aerialdojo.task_row(0)])
    text = WANDERER + "[rules]\ngoal_radius_m = 50"
    suite = write_suite(tmp_path, scene, text, 'path = "SemanticOGS"', "lod_px = 2")
    rules = tmp_path / "run" / "rules.toml"
    assert f"view {rules.parent}\n" in evaluate(suite, rules.parent)[1]
    assert "goal_radius_m = 50" in rules.read_text()
    notes = json.loads(rows_of(rules.parent)[0]["result"])["notes"]
    assert any("up to 2 pixels wide" in note for note in notes)
