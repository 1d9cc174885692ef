import json
from dataclasses import replace

import numpy as np
import pytest

import skytwin
from skytwin.cli.main import app
from skytwin.export import report
from skytwin_core.files.png import png_bytes
from skytwin_core.utils.errors import SkyTwinError
from skytwin_eval.benchmarks.huge_bench import export as huge_bench
from skytwin_replay.episode.config import ComponentConfig
from skytwin_replay.episode.mcap.export import write_episode
from skytwin_replay.episode.mcap.reader import read_recording
from skytwin_replay.episode.scoring_config import ScoringConfig
from skytwin_replay.readers.index.file import FORMAT, INDEX, IndexHeader, IndexRow, write_index
from tests.support import samples
from tests.support.exporting import (
    export,
    no_analytics,  # noqa: F401
)
from tests.support.files import aerialdojo
from tests.support.scenes import yard

BLIND = ComponentConfig("aerialdojo", {"cameras": []})
TO_THE_BARREL = ["forward"] * 6 + ["left"] * 3 + ["stop"]
SUMMARY_KEYS = (
    "episode_index task_id policy steps success collision within_success_radius oracle_success "
    "terminated truncated termination_reason stopped_by_policy distance_to_goal_m move_distance_m "
    "total_reward"
)


@pytest.fixture
def rollouts(tmp_path):
    return samples.write_run(tmp_path)


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    return yard.write_yard(tmp_path_factory.mktemp("yard"))


def read_back(folder):
    return skytwin.score(folder, scenes=folder / "data_3d", stages=folder / "stage_annotations")


def files_in(folder, pattern="*"):
    return sorted(str(p.relative_to(folder)) for p in folder.rglob(pattern) if p.is_file())


def landing(path, steps=45, ending="budget", **header):
    recorder = samples.start_recording(path, **header)
    samples.record_steps(recorder, range(steps))
    recorder.end(steps / 5, ending)
    recorder.close()


def killed_bytes(path):
    """The file of a flight that is still under way."""
    recorder = samples.start_recording(path)
    samples.record_steps(recorder, range(9))
    samples.wait_for(lambda: path.stat().st_size and read_recording(path).flown is not None)
    content = path.read_bytes()
    recorder.close()
    return content


def search(path, scene, actions, task=None):
    return yard.flown(path, scene, task or yard.search_task(), yard.playing(actions), BLIND)


def never_started(episode):
    bare = dict.fromkeys(["true", "commanded", "sent", "step_t_s"])
    return replace(episode, **bare, decisions=(), events=(), ending="policy_error")


def test_an_overall_run_is_filed_by_its_real_task_and_scores_the_same(rollouts, tmp_path):
    run, *lookups = rollouts
    samples.write_rollout(run, 101, samples.veering_rows(), task="overall")
    assert export(*rollouts, "--layout", "huge-bench", "--to", tmp_path / "out") == 0
    assert files_in(tmp_path / "out", "*.npz") == [
        f"task_0/test_seen/yard/episode_{n:04d}/traj_gt_pred_xyzk.npz" for n in (0, 1, 2, 101)
    ]
    before = skytwin.score(run, scenes=lookups[1], stages=lookups[3])
    for ours, theirs in zip(read_back(tmp_path / "out"), before, strict=True):
        assert replace(ours, path="") == replace(theirs, path="")


def test_a_flight_is_saved_as_bearings_with_a_mesh_for_the_scorer(scene, tmp_path):
    task = replace(samples.landing_task(), kind="traversal", route=yard.wall_task().route)
    task = replace(task, split="unseen", step_budget=20)
    east = {"actions": np.tile([1.0, 0, 0, 0], (20, 1))}
    policy = yard.Scripted(lambda observation: east)
    yard.flown(
        tmp_path / "a.mcap", scene, task, policy, ComponentConfig("huge-bench"), frames="none"
    )
    export(tmp_path / "a.mcap", "--layout", "huge-bench", "--to", tmp_path / "out")
    folder = tmp_path / "out/task_obstacle/test_unseen/yard/episode_0000"
    with np.load(folder / "traj_gt_pred_xyzk.npz") as arrays:
        assert arrays["pred_xyzk"].dtype == np.float32
        assert arrays["pred_xyzk"][-1] == pytest.approx([30, 0, 5, np.pi / 2])
    assert skytwin.read_episode(folder).flown.yaw_rad == pytest.approx(0, abs=1e-6)
    (before,), (after,) = skytwin.score(tmp_path / "a.mcap"), read_back(tmp_path / "out")
    assert after.official == before.official
    assert after.official["cr"] == 1
    assert after.metrics == pytest.approx(before.metrics, abs=1e-5)


@pytest.mark.parametrize(("mode", "angle_rad"), [("yaw_legacy", 0), ("phi", np.pi / 2)])
def test_an_exported_task_is_flown_with_the_angle_that_its_policy_had(
    scene, tmp_path, mode, angle_rad
):
    task = replace(yard.wall_task(), kind="traversal", step_budget=2)
    east = yard.Scripted(lambda observation: {"actions": np.tile([1.0, 0, 0, 0], (2, 1))})
    interface = ComponentConfig("huge-bench", {"obstacle_angle_mode": mode})
    yard.flown(tmp_path / "a.mcap", scene, task, east, interface, frames="none")
    export(tmp_path / "a.mcap", "--layout", "huge-bench", "--to", tmp_path / "out")
    (folder,) = (tmp_path / "out").glob("task_obstacle/*/yard/*")
    with skytwin.make_env(scene.source, str(folder), interface="huge-bench") as env:
        assert env.reset()[0]["observation/state"][3] == pytest.approx(angle_rad, abs=1e-6)


def test_names_in_an_episode_stay_inside_the_folder_and_apart(tmp_path):
    task = replace(samples.landing_task("Land.\nenv_id: other"), split="../../up")
    (tmp_path / "run").mkdir()
    for number, name in enumerate(["../../../../x", "/x", "_X", "OpenVLA"]):
        landing(tmp_path / "run" / f"{number}.mcap", task=task, scene=name)
    export(tmp_path / "run", "--layout", "huge-bench", "--to", tmp_path / "out")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out", "run"]
    scenes = sorted(path.name for path in (tmp_path / "out/task_0/_up_as_seen").iterdir())
    assert scenes == ["OpenVLA_", "_X__", "_x", "_x_"]
    assert {result.instruction for result in read_back(tmp_path / "out")} == {"Land. env_id: other"}


def test_no_episode_leaves_the_averages_unnoticed(scene, tmp_path, caplog):
    run = tmp_path / "run"
    run.mkdir()
    landing(run / "good.mcap")
    landing(run / "crashed.mcap", steps=9, ending="policy_error")
    (run / "killed.mcap").write_bytes(killed_bytes(tmp_path / "live.mcap"))
    good = read_recording(run / "good.mcap")
    write_episode(run / "stillborn.mcap", replace(never_started(good), settings={"spec": {}}))
    (run / "damaged.mcap").write_text("not an episode")
    search(run / "search.mcap", scene, ["stop"])
    assert export(run, "--layout", "huge-bench", "--to", tmp_path / "out") == 1
    assert len(files_in(tmp_path / "out", "*.npz")) == 2
    damaged, killed, stillborn = (tmp_path / "out/left_out.txt").read_text().splitlines()
    assert "damaged.mcap" in damaged
    assert "killed.mcap: it has not ended" in killed
    assert "stillborn.mcap: no step was flown" in stillborn
    for said in ("left_out.txt lists (3)", "policy_error×1", "searches go", "no mesh", "as seen"):
        assert said in caplog.text


def test_each_variant_of_an_eval_run_has_its_own_folder_and_rows(tmp_path, capsys):
    for name, statuses in {"good": ["flown"], "bad": ["flown", "crashed"]}.items():
        folder = tmp_path / "run" / name
        (folder / "episodes").mkdir(parents=True)
        landing(folder / "episodes/0.mcap", steps=45 if name == "good" else 1)
        (flown,) = skytwin.score(folder)
        rows = [
            IndexRow(
                n, f"episodes/{n}.mcap", 0, status, 1.0, reason="boom", result=None if n else flown
            )
            for n, status in enumerate(statuses)
        ]
        write_index(
            folder / INDEX,
            IndexHeader(FORMAT, len(rows), ScoringConfig(), name, "kinematic", "none"),
            rows,
        )
    assert export(tmp_path / "run", "--layout", "huge-bench", "--to", tmp_path / "out") == 1
    assert [path.split("/")[0] for path in files_in(tmp_path / "out", "*.npz")] == ["bad", "good"]
    assert (tmp_path / "out/left_out.txt").read_text().count("\n") == 1
    app(["score", str(tmp_path / "run"), "--markdown"], standalone_mode=False)
    text = " ".join(capsys.readouterr().out.split())
    assert "| Overall | bad | 1 | 0." in text
    assert "| Overall | good | 1 | 1.000 |" in text
    assert "Not in these means: 1 episode that crashed" in text


def test_a_parent_folder_that_would_mislead_the_scorer_is_named(rollouts, tmp_path, caplog):
    export(*rollouts, "--layout", "huge-bench", "--to", tmp_path / "task_runs" / "out")
    assert "The folder task_runs misleads the scorer" in caplog.text


def test_only_a_new_or_empty_folder_outside_the_run_is_written(rollouts, tmp_path):
    (tmp_path / "file").write_text("mine")
    before = files_in(tmp_path)
    for to in (tmp_path / "file", tmp_path / "scenes", rollouts[0] / "inside"):
        with pytest.raises(SkyTwinError, match="Give --to a"):
            export(*rollouts, "--layout", "huge-bench", "--to", to)
    with pytest.raises(SkyTwinError, match=r"(?s)no episode fits.*--layout huge-bench"):
        export(*rollouts, "--layout", "aerialdojo", "--to", tmp_path / "out")
    assert files_in(tmp_path) == before
    (tmp_path / "out").mkdir()
    assert export(*rollouts, "--layout", "huge-bench", "--to", tmp_path / "out") == 0


def test_ctrl_c_leaves_no_folder(rollouts, tmp_path, monkeypatch):
    def interrupted(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(huge_bench.HugeBenchWriter, "finish", interrupted)
    assert export(*rollouts, "--layout", "huge-bench", "--to", tmp_path / "new" / "out") == 130
    assert not any((tmp_path / "new").iterdir())


def test_searches_flown_here_read_back_with_no_dataset(scene, tmp_path):
    run, picture = tmp_path / "run", png_bytes(np.zeros((2, 2, 3), np.uint8))
    run.mkdir()
    search(run / "a.mcap", scene, TO_THE_BARREL)
    search(run / "b.mcap", scene, TO_THE_BARREL[:-1] + ["left"] * 5 + ["stop"])
    search(run / "c.mcap", scene, ["descend"] * 4)
    search(run / "d.mcap", scene, ["rotl"] * 90)
    search(run / "e.mcap", scene, ["ascend", "descend", *TO_THE_BARREL], yard.search_task(picture))
    assert export(run, "--layout", "aerialdojo", "--to", tmp_path / "out") == 0

    def scores(folder):
        names = "oracle_success", "dts_m", "spl", "collision"
        return sorted(
            (r.task, r.success, *map(r.metrics.get, names)) for r in skytwin.score(folder)
        )

    assert scores(tmp_path / "out") == scores(run)
    assert len(set(scores(run))) == 5
    assert len(files_in(tmp_path / "out/SemanticOGS/yard_B_Test", "*.jsonl")) == 4


def test_a_search_whose_policy_crashed_counts_as_a_failure(scene, tmp_path):
    (tmp_path / "run").mkdir()
    crashed = search(tmp_path / "run/a.mcap", scene, [*TO_THE_BARREL[:-1], "fly"])
    write_episode(tmp_path / "run/b.mcap", never_started(crashed))
    assert export(tmp_path / "run", "--layout", "aerialdojo", "--to", tmp_path / "out") == 0
    lines = [json.loads(path.read_text()) for path in (tmp_path / "out").rglob("*.jsonl")]
    assert sorted((line["steps"], line["success"], line["truncated"]) for line in lines) == [
        (0, False, True),
        (9, False, True),
    ]


def evaluator_run(tmp_path, name, flights):
    rows = [aerialdojo.task_row(id, goal=(4 + id, 0, -5)) for id in range(3)]
    if not (tmp_path / "tasks").exists():
        aerialdojo.write_partition(tmp_path / "tasks", rows)
    consoles = [aerialdojo.evaluate(n, rows[n], *flight) for n, flight in enumerate(flights)]
    return (
        aerialdojo.write_run(tmp_path / "runs", consoles, f"{name}.jsonl", None) / f"{name}.jsonl"
    )


def test_the_evaluator_s_own_summary_comes_out_as_it_went_in(tmp_path):
    summary = evaluator_run(tmp_path, "a", [("FFF.",), ("FF", 3.0, 0.5), ("FFFFF",)])
    tasks = tmp_path / "tasks" / "ImageOGS"
    export(summary, "--tasks", tasks, "--layout", "aerialdojo", "--to", tmp_path / "out")
    written = (tmp_path / "out/ImageOGS/U_Mill_0_B_Test/scripted.jsonl").read_text().splitlines()
    for ours, theirs in zip(written, summary.read_text().splitlines(), strict=True):
        assert " ".join(json.loads(ours)) == SUMMARY_KEYS
        assert json.loads(ours).items() >= json.loads(theirs).items()


def test_a_report_compares_summaries_of_the_same_tasks(tmp_path, monkeypatch, caplog):
    files = [
        evaluator_run(tmp_path, name, [(moves,)] * 3)
        for name, moves in [("a", "F."), ("b", "FFF.")]
    ]
    monkeypatch.setattr(report, "report", lambda runs: " | ".join(run.name for run in runs))
    export(*files, "--tasks", tmp_path / "tasks", "--to", tmp_path / "x.html")
    assert (tmp_path / "x.html").read_text() == "a.jsonl | b.jsonl"
    caplog.set_level("INFO", "skytwin")
    export(*files, "--to", tmp_path / "y.html")
    assert (tmp_path / "y.html").read_text() == "a.jsonl + b.jsonl"
    assert "pooled as one run" in caplog.text


@pytest.mark.slow
def test_the_sample_rollouts_keep_every_score(data, tmp_path):
    root = data / "huge-bench"
    runs = root / "rollouts", root / "rollouts_overall"
    lookups = {"scenes": root / "data_3d", "stages": root / "stage_annotations"}
    flags = [word for name, path in lookups.items() for word in (f"--{name}", path)]
    assert export(*runs, *flags, "--layout", "huge-bench", "--to", tmp_path / "out") == 0

    def scores(results):
        return sorted(
            repr((r.key, r.task, r.split, r.metrics, r.official, r.diagnosis)) for r in results
        )

    assert scores(read_back(tmp_path / "out")) == scores(skytwin.score(*runs, **lookups))
