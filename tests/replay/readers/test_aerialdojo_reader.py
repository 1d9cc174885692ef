import json
import shutil

import numpy as np
import pytest

from skytwin_core.utils.errors import SkyTwinError
from skytwin_replay.episode.scoring_config import ScoringConfig
from skytwin_replay.readers.aerialdojo import dataset
from skytwin_replay.readers.base import LoadOptions
from skytwin_replay.runs.run import load_run
from skytwin_replay.runs.summary import summarise
from tests.support.files.aerialdojo import (
    evaluate,
    fly,
    task_row,
    write_partition,
    write_recording,
    write_run,
)

MILL = [task_row(0, yaw_deg=30), task_row(1), task_row(2, goal=(0, 12, -5))]
BAY = [task_row(n, "N_Bay_1", goal=(11, 0, -5)) for n in range(3)]
ARRIVES, PASSES, HITS = "<<UFFFFFFFFD.", "F" * 15 + ".", "RRRRR"


def consoles(radius=3.0):
    return [
        evaluate(0, MILL[0], ARRIVES, radius),
        evaluate(1, MILL[1], PASSES, radius),
        evaluate(2, MILL[2], HITS, radius, blocked_at=0.3),
    ]


def load(*paths, tasks=None, radius_m=3.0):
    return load_run(paths, LoadOptions(tasks=tasks, rules=ScoringConfig(goal_radius_m=radius_m)))


def noted(result, words):
    return any(words in note for note in result.notes)


@pytest.fixture
def root(tmp_path):
    write_partition(tmp_path / "data", MILL)
    write_partition(tmp_path / "data", BAY, "OOD_TESTS")
    return tmp_path / "data"


@pytest.fixture
def out(tmp_path):
    return write_run(tmp_path / "out", consoles())


def test_the_path_is_rebuilt_in_the_scene_frame_and_ends_where_it_was_blocked(root, out):
    run = load(out, tasks=root / "SemanticOGS")
    for index, poses in ((0, fly(MILL[0], ARRIVES[:-1])), (2, fly(MILL[2], HITS, 0.3))):
        expected = np.array([(east, north, -down) for north, east, down, _ in poses])
        assert run.replay(index).episode.true.positions_m == pytest.approx(expected)
    episode = run.replay(0).episode
    assert (episode.scene, episode.task.split, episode.task.step_budget) == ("U_Mill_0", "ID", 90)
    assert episode.task.goal.position_m == (0, 10, 5)
    assert "A cart with one wheel." in episode.task.instruction
    assert [(d.step, d.action) for d in episode.decisions[-2:]] == [(11, "descend"), (12, "stop")]
    assert [result.notes for result in run.results] == [()] * 3


@pytest.mark.parametrize(
    "names", [[""], ["results.jsonl"], ["console.txt"], ["console.txt", "results.jsonl"]]
)
def test_a_flight_is_one_episode_whichever_file_is_named(root, out, names):
    run = load(*(out / name for name in names), tasks=root)
    assert [result.success for result in run.results] == [True, False, False]
    assert {result.path for result in run.results} == {str(out / "results.jsonl")}
    assert run.replay(1).episode.true is not None


def test_two_runs_with_the_same_outcomes_keep_their_own_logs(root, tmp_path):
    for name, letters in (("left", "<F>."), ("right", ">F<.")):
        write_run(tmp_path / "out", [evaluate(0, MILL[1], letters)], f"{name}.jsonl", f"{name}.log")
    run = load(tmp_path / "out", tasks=root)
    assert [run.replay(n).episode.decisions[0].action for n in (0, 1)] == ["rotl", "rotr"]


def test_distances_choose_the_map_over_a_misleading_name(root, tmp_path):
    out = write_run(tmp_path / "U_Mill_0_B_Test", [evaluate(0, BAY[0], "FFFF.")])
    (result,) = load(out, tasks=root).results
    assert (result.scene, result.split) == ("N_Bay_1", "OOD")


def test_an_unclear_goal_type_stays_unknown_but_is_scored(root, out):
    result = load(out, tasks=root).results[0]
    assert (result.task, result.metrics["spl"]) == (None, pytest.approx(0.9))
    assert noted(result, "goal type is not known")


def test_a_config_that_names_the_output_gives_the_goal_type(root, out):
    (out.parent / "config").mkdir()
    (out.parent / "config" / "mine.yaml").write_text(
        "task_file: ../ImageOGS/ID_TESTS/1_BaseTasks/U_Mill_0_B_Test/Task.json  # ours\n"
        "output: outputs/results.jsonl\n"
    )
    run = load(out, tasks=root)
    assert run.results[0].task == "image-goal"
    assert noted(run.results[0], "mine.yaml")
    assert run.replay(0).episode.task.goal.picture.startswith(b"\x89PNG")


def test_a_damaged_config_is_noted_until_it_is_removed(root, out):
    (out / "other.yaml").write_text("unrelated: [")
    assert not noted(load(out, tasks=root).results[0], ".yaml")
    (out / "mine.yaml").write_text("task_file: [ImageOGS\noutput: outputs/results.jsonl\n")
    assert noted(load(out, tasks=root).results[0], "mine.yaml is ignored")
    (out / "mine.yaml").unlink()
    assert not noted(load(out, tasks=root).results[0], ".yaml")


@pytest.mark.parametrize(
    ("text", "is_noted"),
    [
        ("task_file: ImageOGS/Task.json\noutp", True),
        ("task_file: ImageOGS/Task.json\noutput: [outputs/res", True),
        ("TASK_FILE: ImageOGS/Task.json\nOUTPUT: outputs/results.jsonl\n", True),
        ("task_file: [ImageOGS\noutput: outputs/another.jsonl\n", False),
    ],
)
def test_a_damaged_config_is_noted_unless_it_is_plainly_anothers(root, out, text, is_noted):
    (out / "mine.yaml").write_text(text)
    assert bool(noted(load(out, tasks=root).results[0], "mine.yaml is ignored")) == is_noted


def test_a_summary_and_its_log_named_from_two_folders_are_one_run(root, tmp_path):
    summary = write_run(tmp_path / "a", consoles(), log=None) / "results.jsonl"
    log = write_run(tmp_path / "b", consoles(), summary=None) / "console.txt"
    run = load(log, summary, tasks=root)
    assert (len(run.results), run.skipped) == (3, ())
    assert run.replay(0).episode.flown is not None


def test_a_summary_that_fits_two_maps_is_given_to_neither(root, tmp_path):
    out = write_run(tmp_path / "out", [evaluate(0, MILL[0], "<<FFRLFFFFFF.")], log=None)
    (result,) = load(out, tasks=root).results
    assert (result.success, result.scene, result.metrics["spl"]) == (True, None, None)
    assert noted(result, "several task files fit")
    one = root / "SemanticOGS" / "ID_TESTS" / "1_BaseTasks" / "U_Mill_0_B_Test"
    for tasks in (one, one / "Task.json"):
        assert load(out, tasks=tasks).results[0].metrics["spl"] == pytest.approx(0.9)


def test_a_summary_alone_gives_oracle_success_only_where_it_can(tmp_path):
    out = write_run(tmp_path / "out", consoles(), log=None)

    def oracle(radius_m):
        return [result.metrics["oracle_success"] for result in load(out, radius_m=radius_m).results]

    assert oracle(3) == [True, True, False]
    assert oracle(1) == [None, None, False]
    assert load(out).results[1].diagnosis.cause == "passed_without_stopping"


def test_a_log_without_tasks_rescores_a_run_made_at_another_radius(tmp_path):
    run = load(write_run(tmp_path / "out", consoles(radius=1), summary=None))
    assert (run.results[0].success, run.results[0].official["success"]) == (True, False)
    assert noted(run.results[0], "not the paper's 3 m")
    assert run.results[1].diagnosis.step == 14


def test_a_crashed_run_keeps_its_finished_episodes(root, tmp_path):
    first, second, _ = consoles()
    write_run(tmp_path / "out", [evaluate(0, MILL[0], "FF.")], log=None)  # An earlier run's.
    out = write_run(tmp_path / "out", [first, second[:4]], summary=None)
    run = load(out / "console.txt", tasks=root)
    assert [result.success for result in run.results] == [True, None]
    assert len(run.replay(1).episode.true) == 5
    summary = summarise(run.results)
    assert (summary.episodes, summary.unfinished) == (1, 1)


def test_runs_joined_in_one_log_find_their_own_maps(root, tmp_path):
    out = write_run(tmp_path / "out", [*consoles(), evaluate(0, BAY[0], "FFFF.")], summary=None)
    assert [r.scene for r in load(out, tasks=root).results] == ["U_Mill_0"] * 3 + ["N_Bay_1"]


@pytest.mark.parametrize(
    ("replacement", "note"),
    [(["episode=1 step=7 action=MoveUp distance_to_goal_m=3.00"], "from step 7"), ([], "missing")],
)
def test_a_log_that_does_not_add_up_gives_no_path(root, tmp_path, replacement, note):
    lines = consoles()
    lines[1][6:7] = replacement
    run = load(write_run(tmp_path / "out", lines), tasks=root)
    assert run.replay(1).episode.true is None
    assert noted(run.results[1], note)
    assert run.results[1].metrics["dts_m"] == 5


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: b"\xef\xbb\xbf" + text.encode(),
        lambda text: b"LogInit: caf\xe9\n" + text.encode(),
        lambda text: "".join(f"\x1b[32m12:00 INFO {x}\x1b[0m\n" for x in text.split("\n")).encode(),
        lambda text: "".join(line * 2 for line in text.splitlines(keepends=True)).encode(),
    ],
)
def test_a_log_reads_the_same_however_it_was_saved(root, tmp_path, save):
    log = write_run(tmp_path / "out", consoles(), summary=None) / "console.txt"
    clean = load(log, tasks=root).results
    log.write_bytes(save(log.read_text()))
    assert load(log, tasks=root).results == clean


@pytest.mark.parametrize(
    ("damage", "complaint"),
    [
        (lambda line: line[:60], "cut off"),
        (lambda line: line.replace('_goal_m": 5.0', '_goal_m": NaN'), "distance_to_goal_m"),
        (lambda line: line.replace('"steps": 15', '"steps": 1000000000'), "steps"),
    ],
)
def test_a_damaged_summary_line_is_skipped_alone(tmp_path, damage, complaint):
    lines = consoles()
    lines[1][-1] = damage(lines[1][-1])
    run = load(write_run(tmp_path / "out", lines, log=None))
    (skipped,) = run.skipped
    assert len(run.results) == 2
    assert "results.jsonl, line 2" in skipped.reason
    assert complaint in skipped.reason


def test_a_damaged_task_file_is_named(tmp_path, out):
    task_file = write_partition(tmp_path / "data", [MILL[0] | {"start_pose": {}}])
    (skipped,) = load(out, tasks=task_file).skipped
    assert str(task_file) in skipped.reason
    assert "start_position" in skipped.reason


def test_a_tasks_folder_with_no_task_file_is_refused(out):
    with pytest.raises(SkyTwinError, match=r"holds no Task\.json"):
        load(out, tasks=out)


def test_the_loaders_other_spellings_and_several_goals_are_read(tmp_path, out):
    rows = [
        {
            "episode_id": int(row["episode_id"]),
            "map_name": row["map_name"],
            "start_position": row["start_pose"]["start_position"],
            "start_quaternionr": row["start_pose"]["start_quaternion_xyzw"],
            "pose": [[90, 90, -5], row["goal_pose"]["goal_position"]],
        }
        for row in MILL
    ]
    (tmp_path / "mine.json").write_text(json.dumps(rows))
    episode = load(out, tasks=tmp_path / "mine.json").replay(0).episode
    assert episode.task.goal.position_m == (0, 10, 5)
    assert episode.true is not None


def test_a_goal_picture_outside_its_folder_is_not_read(tmp_path, out):
    (tmp_path / "private.png").write_bytes(b"private")
    task_file = tmp_path / "tasks" / "Task.json"
    task_file.parent.mkdir()
    task_file.write_text(json.dumps([row | {"image": "../private.png"} for row in MILL]))
    episode = load(out, tasks=task_file).replay(0).episode
    assert episode.task.goal.picture is None
    assert noted(episode, "inside the folder")


def test_the_reference_route_is_found_beside_the_tasks(root, out):
    folder = root / "TrajectoryDATA" / "ID_TESTS" / "1_BaseTasks" / "U_Mill_0_B_Test"
    folder.mkdir(parents=True)
    poses = [{"position_ned_m": [x, 0, -5], "quaternion_xyzw": [0, 0, 0, 1]} for x in (0, 1)]
    (folder / "1.json").write_text(json.dumps({"trajectory": poses}))
    route = load(out, tasks=root / "SemanticOGS").replay(1).episode.task.route
    assert route.positions_m.tolist() == [[0, 0, 5], [0, 1, 5]]
    assert route.yaw_rad == pytest.approx([np.pi / 2] * 2)


def test_each_task_file_is_parsed_once_until_it_changes(root, out, monkeypatch):
    parsed, read_json = [], dataset.read_json
    monkeypatch.setattr(
        dataset, "read_json", lambda p, what: parsed.append(p) or read_json(p, what)
    )
    assert load(out, tasks=root / "SemanticOGS").results[0].metrics["spl"] == pytest.approx(0.9)
    assert len(parsed) == 2
    parsed[0].write_text(json.dumps([row | {"info": {"geodesic_distance": 5}} for row in MILL]))
    assert load(out, tasks=root / "SemanticOGS").results[0].metrics["spl"] == pytest.approx(0.5)
    assert len(parsed) == 3


def test_a_recording_is_one_episode_with_four_cameras_however_it_is_named(root):
    folder = write_recording(root, MILL[1], "F" * 9)
    indexes = (
        folder.parent / "collected_episodes.json",
        root / "VideoRECORD/collected_episodes.jsonl",
    )
    for paths in ([root], [folder], indexes[:1], indexes[1:], [folder, *indexes]):
        run = load(*paths)
        assert len(run.results) == 1
        episode = run.replay(0).episode
        frame = episode.frames[4 * 2 + 1]
        assert (frame.t_s, frame.camera) == (episode.step_t_s[2], "left")
        assert frame.load()[0, 0].tolist() == [2, 1, 0]
        assert episode.true.positions_m[-1] == pytest.approx([0, 9, 5])


def test_recordings_are_not_averaged_in_with_flights(root, out):
    write_recording(root, MILL[1], "F" * 9)
    shutil.move(out, root)
    summary = summarise(load(root).results)
    assert (summary.episodes, summary.references) == (3, 1)
    assert summary.search.overall.metrics["spl"].mean == pytest.approx(0.3)
