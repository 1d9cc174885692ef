"""`skytwin eval` on this machine, with real worker processes."""

import json
import shutil
import signal
from contextlib import closing
from pathlib import Path
from xml.etree import ElementTree

import psutil
import pytest

import skytwin
from skytwin import SkyTwinError
from skytwin_eval.suites.resume import fingerprint
from skytwin_eval.suites.workers.pool import WorkerPool
from skytwin_replay.episode.scoring_config import ScoringConfig
from skytwin_replay.readers.base import LoadOptions
from skytwin_replay.runs import index_reader
from skytwin_replay.runs.run import load_run
from tests.eval.suites.suites import (
    TWO_KINDS,
    evaluate,
    opened,
    policy,
    results_in,
    rows_of,
    under_way,
    write_suite,
)
from tests.fakes.policy_servers import chunk_message, closed_port, openpi_server
from tests.fakes.px4 import Options, write_build


def junit(path):
    cases = ElementTree.parse(path).iter("testcase")
    return [tag.tag for case in cases for tag in case if tag.tag in ("failure", "error")]


def test_every_variant_flies_every_task(flown):
    _, out, (status, output) = flown
    assert status == 0
    assert "8 flown, 0 reused" in output
    assert "HUGE-Bench, official" in output
    expert, mine = rows_of(out / "expert"), rows_of(out / "mine")
    tasks = [("landing", 0), ("landing", 1), ("orbit-h", 0), ("orbit-h", 1)]
    assert [(row["task"], row["seed"]) for row in expert] == tasks
    assert [row["key"] for row in expert] == [row["key"] for row in mine]
    assert [row["success"] for row in expert + mine] == [1] * 4 + [0] * 4
    settings = json.loads((out / "run.json").read_text())
    assert (settings["settings"]["seeds"], "numpy" in settings["versions"]) == (2, True)


def test_the_index_gives_what_scoring_the_files_gives_without_reading_one(flown, monkeypatch):
    _, out, _ = flown
    scored = [skytwin.score(file)[0] for file in sorted(out.rglob("*.mcap"))]
    monkeypatch.setattr(
        index_reader, "read_incrementally", lambda *_: pytest.fail("It read an episode.")
    )
    run = opened(out)
    assert (list(run.results), run.skipped) == (scored, ())


def test_other_rules_are_not_answered_from_the_index(flown):
    lax = load_run([flown[1] / "mine"], LoadOptions(rules=ScoringConfig(tcr_thresholds_m=(900,))))
    assert [result.metrics["avg_tcr"] for result in lax.results] == [1] * 4


def test_an_index_alone_serves_as_a_run_and_a_damaged_one_loses_nothing(copy, tmp_path):
    index = copy[1] / "mine" / "results.parquet"
    assert len(opened(Path(shutil.copy(index, tmp_path))).results) == 4
    index.write_bytes(index.read_bytes()[:-100])
    run = opened(index.parent)
    assert (len(run.results), ["damaged" in each.reason for each in run.skipped]) == (4, [True])
    assert "0 flown, 8 reused" in evaluate(*copy)[1]
    assert not opened(index.parent).skipped


def test_lost_and_cut_episodes_fly_again_to_the_same_results_elsewhere(flown, copy, here):
    files = sorted(copy[1].glob("mine/episodes/*"))
    files[3].unlink()
    files[1].write_bytes(files[1].read_bytes()[:500])
    status, output = evaluate(*copy)
    assert (status, "2 flown, 6 reused" in output) == (0, True)
    assert results_in(copy[1]) == results_in(flown[1])


def test_gates_hold_each_variant_to_its_own_part_of_the_baseline(flown, copy, tmp_path):
    report, same = tmp_path / "report.xml", ["--gate", "no-worse:avg_tcr", "--baseline"]
    assert evaluate(*copy, *same, flown[1], "--junit", report)[0] == 0
    assert junit(report) == []
    status, output = evaluate(*copy, *same, flown[1] / "expert", "--junit", report)
    assert (status, junit(report)) == (1, ["failure"])
    assert "95 % interval" in output


def test_a_changed_run_is_refused_and_left_as_it_is(copy, monkeypatch):
    before = results_in(copy[1])
    monkeypatch.setattr(fingerprint, "code_digest", lambda: "0.2.0+other")
    with pytest.raises(SkyTwinError, match=r"these have changed: SkyTwin\. Give --out a new"):
        evaluate(*copy)
    assert results_in(copy[1]) == before


def test_a_folder_of_other_episodes_is_refused(flown, tmp_path):
    (tmp_path / "precious.mcap").write_text("mine")
    with pytest.raises(SkyTwinError, match=r"holds precious\.mcap"):
        evaluate(flown[0], tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["precious.mcap"]


def unlucky(yard, folder, how, head=""):
    (folder / "curse").mkdir()
    arguments = f'how = "{how}", words = "ircle", cursed = "{folder / "curse"}"'
    tasks = 'kind = "landing"\n[[tasks]]\nkind = "orbit-h"\n[[tasks]]\nkind = "landing"\nseeds = 2'
    return write_suite(folder, yard, policy("p", "Unlucky", arguments), tasks, head), folder / "run"


def test_a_crash_is_recorded_and_noticed_and_the_rest_go_on(yard, tmp_path):
    suite, out = unlucky(yard, tmp_path, "crash")
    flags = "--workers", 1, "--gate", "collision<=0", "--junit", tmp_path / "report.xml"
    status, output = evaluate(suite, out, *flags)
    assert [row["status"] for row in rows_of(out)] == ["flown", "crashed", "flown", "flown"]
    assert (status, "No result for 1 episode" in output, "0 of 4" in output) == (1, True, True)
    assert set(junit(tmp_path / "report.xml")) == {"error"}
    (skipped,) = opened(out).skipped
    assert "orbit-h-0 crashed. Its worker died of signal 11" in skipped.reason
    assert "mine.py" in next(out.glob("logs/*")).read_text()


@pytest.mark.slow
def test_in_a_batch_only_the_culprit_is_blamed_and_a_second_try_can_mend_it(yard, tmp_path):
    suite, out = unlucky(yard, tmp_path, "crash")
    evaluate(suite, out, "--workers", 1, "--batch", 4)
    assert [row["status"] for row in rows_of(out)] == ["flown", "crashed", "flown", "flown"]
    (tmp_path / "curse").rmdir()
    status, output = evaluate(suite, out)
    assert (status, "1 flown, 3 reused" in output) == (0, True)
    assert len(list(out.rglob("*.mcap"))) == 4


@pytest.mark.slow
def test_a_hang_that_holds_the_interpreter_is_ended_and_located(yard, tmp_path):
    suite, out = unlucky(yard, tmp_path, "hang", "episode_timeout_s = 40")
    assert evaluate(suite, out, "--workers", 1)[0] == 1
    assert [row["status"] for row in rows_of(out)] == ["flown", "hung", "flown", "flown"]
    assert "mine.py" in next(out.glob("logs/*")).read_text()


@pytest.mark.slow
def test_a_stalled_policy_fails_its_own_episode_only(yard, tmp_path):
    suite, out = unlucky(yard, tmp_path, "stall", "policy_timeout_s = 3")
    assert evaluate(suite, out, "--workers", 1)[0] == 1
    assert [row["cause"] == "policy_stall" for row in rows_of(out)] == [False, True, False, False]


@pytest.mark.slow
@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT, signal.SIGTERM])
def test_a_run_that_is_killed_resumes_to_the_same_results(yard, tmp_path, how):
    text = policy("p", "Wanderer", "pause_s = 0.1") + '[vehicles]\nq = "quadrotor"\n'
    text += "[faults.gusty]\nwind = { gust_m_s = 2 }"
    suite = write_suite(tmp_path, yard, text, TWO_KINDS, "seeds = 6")
    whole, out = tmp_path / "whole", tmp_path / "killed"
    evaluate(suite, whole, "--workers", 1)
    with under_way(suite, out, "--workers", 2, after=6) as process:
        workers = psutil.Process(process.pid).children()
        process.send_signal(how)
        assert process.wait(60) == (-9 if how == signal.SIGKILL else 1)
    assert len(workers) == 2
    for worker in psutil.wait_procs(workers, 30)[1]:
        assert worker.status() == psutil.STATUS_ZOMBIE
    assert any("not finished" in each.reason for each in opened(out).skipped)
    assert how == signal.SIGKILL or len(list(out.rglob("*.mcap"))) == len(rows_of(out))
    status, output = evaluate(suite, out, "--workers", 2)
    assert (status, " 0 reused" in output, "\n0 flown" in output) == (0, False, False)
    assert results_in(out) == results_in(whole)
    assert len(list(out.rglob("*.mcap"))) == 12


@pytest.mark.slow
def test_two_commands_never_share_a_run(yard, tmp_path):
    suite = write_suite(tmp_path, yard, policy("p", "Wanderer", "pause_s = 9"), head="seeds = 9")
    with under_way(suite, tmp_path / "run", after=1), pytest.raises(SkyTwinError, match="another"):
        evaluate(suite, tmp_path / "run")


@pytest.mark.slow
def test_flights_stepped_together_end_as_they_do_alone(yard, tmp_path):
    policies = policy("p", "Wanderer") + policy("q", "one_for_all")
    suite = write_suite(tmp_path, yard, policies, 'kind = ["landing", "image-goal"]', "seeds = 3")
    assert evaluate(suite, tmp_path / "alone", "--workers", 1)[0] == 0
    evaluate(suite, tmp_path / "together", "--workers", 1, "--batch", 3)
    assert results_in(tmp_path / "together") == results_in(tmp_path / "alone")


@pytest.mark.slow
def test_a_batch_whose_renderer_dies_blames_no_policy_and_gets_another(yard, tmp_path, here):
    jobs = []
    here.before = jobs.append
    evaluate(write_suite(tmp_path, yard, policy("p", "Wanderer")), tmp_path / "run")
    (job,) = jobs
    with closing(WorkerPool(workers=1, batch_size=2)) as pool:
        (first,) = pool.fly([job])

        def then_kill_the_renderer():
            yield job
            pool._batches[0].renderer.end(0)

        (cut,), (again,) = pool.fly(then_kill_the_renderer()), pool.fly([job])
    assert (cut.row.status, "renders for this batch has died" in cut.row.reason) == ("crashed", 1)
    assert again.row.result == first.row.result


@pytest.mark.slow
def test_a_server_that_is_down_stops_the_run_early_and_may_be_corrected_in_place(yard, tmp_path):
    with closed_port() as port:
        text = f'[policies]\na = "ws://127.0.0.1:{port}"'
        with pytest.raises(SkyTwinError, match=r"(?s)could be flown.*\([12]\d more like"):
            evaluate(write_suite(tmp_path, yard, text, head="seeds = 99"), tmp_path / "run")
    assert "1 flown, 0 reused" in evaluate(write_suite(tmp_path, yard, ""), tmp_path / "run")[1]
    assert len(rows_of(tmp_path / "run")) == 1


@pytest.mark.slow
@pytest.mark.parametrize("label", ["", 'label = "first"'])
def test_a_remote_policy_resumes_only_under_its_label(yard, tmp_path, label):
    with openpi_server(lambda observation: chunk_message([[1, 0, 0, 0]] * 20)) as server:
        suite = write_suite(tmp_path, yard, f'[policies.a]\nuse = "{server.url}"\n{label}')
        assert evaluate(suite, tmp_path / "run")[0] == 0
    if label:
        assert "0 flown, 1 reused" in evaluate(suite, tmp_path / "run")[1]
        suite.write_text(suite.read_text().replace("first", "second"))
    with pytest.raises(
        SkyTwinError, match="changed: the policy a" if label else "Give it a `label`"
    ):
        evaluate(suite, tmp_path / "run")


@pytest.mark.slow
def test_each_px4_has_its_own_instance_and_a_cut_link_is_a_result(yard, tmp_path):
    build = write_build(tmp_path / "px4", Options(quick=True))
    text = '[vehicles.p]\nkind = "px4"\npacing = "stream"\n[faults.sound]\n'
    text += "[faults.cut]\nlink = { cut = { from_s = 2 } }"
    suite, out = write_suite(tmp_path, yard, text, head="seeds = 2"), tmp_path / "run"
    flags = "--px4", build.folder, "--workers", 2, "--gate", "collision<=0"
    evaluate(suite, out, *flags, "--junit", tmp_path / "report.xml")
    assert [row["cause"] for row in results_in(out)] == ["link_lost"] * 2 + ["none"] * 2
    assert junit(tmp_path / "report.xml") == []
    assert len({record.launch["instance"] for record in build.records()}) > 1
    assert not any(record.alive for record in build.records())
    assert "0 flown, 4 reused" in evaluate(suite, out, *flags)[1]
