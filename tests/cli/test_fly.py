import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import typer
from typer.testing import CliRunner

from skytwin.cli.commands.fly import fly
from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.flight.runner import run_episode
from skytwin_hil.policies.expert import Expert
from skytwin_replay.episode.config import ComponentConfig
from skytwin_replay.episode.mcap.reader import read_recording
from tests.support.files.aerialdojo import task_row, write_partition
from tests.support.files.lerobot import FIRST_IMAGE, Demonstration, line, whose, write_dataset
from tests.support.scenes.yard import arc_task, flight_of, flown, wall_task, write_yard

POLICIES = """
import concurrent.futures, json, numpy, pathlib, threading, time
from skytwin_hil.interfaces.native import Velocity

def hanging(seen):
    concurrent.futures.ThreadPoolExecutor().submit(threading.Event().wait).result()

def raising(seen):
    raise RuntimeError("out of memory")

def slow(seen):
    with open("steps.txt", "a") as file:
        print(time.time(), file=file)
    time.sleep(0.05)
    return Velocity((0, 0, 0.1))

class Looking:
    def infer(self, seen):
        numpy.save("first.npy", seen["observation/first_image"])
        return {"actions": numpy.zeros((20, 4))}

class Searcher:
    def forward(self, seen):
        pathlib.Path("task.json").write_text(json.dumps(seen["task"]))
        return "forward" if seen["step"] < 4 else "stop"
"""
SMALL = 'kind = "native"\nstep_budget = 9000\n[[cameras]]\nname = "eye"\nwidth = 16\nheight = 12\n'


@pytest.fixture(autouse=True)
def yard(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "mine.py").write_text(POLICIES)
    (tmp_path / "small.toml").write_text(SMALL)
    return write_yard(tmp_path / "yard")


def run(arguments):
    app = typer.Typer()
    app.command()(fly)
    return CliRunner().invoke(app, f"--out out {arguments}", catch_exceptions=False)


def start(arguments):
    words = f"fly --out out --scene yard --task landing --interface small.toml {arguments}".split()
    return subprocess.Popen([sys.executable, "-m", "skytwin", *words], stdout=subprocess.PIPE)


def answered_s(folder):
    file = folder / "steps.txt"
    return np.array(file.read_text().split() if file.exists() else [], float)


@pytest.fixture
def in_mid_flight(tmp_path):
    with start("--policy mine.py:slow") as process:
        deadline_s = time.monotonic() + 120
        while len(answered_s(tmp_path)) < 40:
            assert process.poll() is None
            assert time.monotonic() < deadline_s
            time.sleep(0.05)
        yield process
        process.kill()


def write_rollout(root, scene, index):
    folder = root / f"task_hl/test_seen/{scene}/episode_{index:04}"
    folder.mkdir(parents=True)
    rows = np.array([(x, index, 20, np.pi / 2) for x in range(8)], np.float32)
    np.savez(folder / "traj_gt_pred_xyzk.npz", gt_xyzk=rows, pred_xyzk=rows * (0.5, 1, 1, 1))
    (folder / "instruction.txt").write_text(
        "prompt: Go east.\nexec_steps: 4\nsmooth_overlap: False"
    )
    return folder


def test_it_prints_the_verdict_and_never_overwrites(tmp_path):
    for name in ("landing-4.mcap", "landing-4-2.mcap"):
        done = run("--scene yard --task landing --seed 4 --target hut --interface small.toml")
        assert done.exit_code == 0
        assert done.stdout.splitlines()[-1] == f"out/{name}"
        assert all(words in done.stdout for words in ("✓ Passed", "avg_tcr 1.000", "(privileged)"))
        assert all(words in done.stdout for words in ("task_done yes", "Story    turn: "))


def test_a_collision_is_work_done_and_a_policy_error_is_not(yard, tmp_path):
    flown(tmp_path / "wall.mcap", yard, wall_task(), Expert())
    crashed = run("--task wall.mcap --interface small.toml")
    failed = run("--task wall.mcap --interface small.toml --policy mine.py:raising")
    assert (crashed.exit_code, failed.exit_code) == (0, 1)
    assert "✕" in crashed.stdout
    assert "Cause: collision. At fault: the policy." in crashed.stdout
    assert "out of memory" in failed.stdout


def test_a_vehicle_file_and_pacing_reach_the_vehicle(yard, tmp_path):
    flown(tmp_path / "arc.mcap", yard, arc_task(6), Expert())
    (tmp_path / "big.toml").write_text('kind = "quadrotor"\nairframe = "matrice-350"')
    run("--task arc.mcap --vehicle big.toml --pacing stream --frames none")
    episode = read_recording(tmp_path / "out/arc.mcap")
    settings = {"airframe": "matrice-350", "pacing": "stream"}
    assert episode.settings["spec"]["vehicle"] == {"kind": "quadrotor", "settings": settings}
    assert (episode.nominal_clock, episode.frames) == (False, ())


@pytest.mark.parametrize(
    ("choice", "indices", "status"),
    [("runs", [0, 1, 12], 1), ("runs --limit 2", [0, 1], 0), ("runs#*2", [12], 0)],
)
def test_rollouts_are_flown_again_in_their_own_scenes(tmp_path, choice, indices, status):
    write_yard(tmp_path / "scenes/1_office", name="1_office")
    for scene, index in [("1_office", 0), ("1_office", 1), ("1_office", 12), ("3_road", 5)]:
        write_rollout(tmp_path / "runs", scene, index)
    assert run(f"--scenes scenes --interface huge-bench --task {choice}").exit_code == status
    episodes = [read_recording(path) for path in sorted(tmp_path.glob("out/*"))]
    assert [e.true.positions_m[-1] for e in episodes] == [
        pytest.approx([7, i, 20]) for i in indices
    ]


def test_a_rollout_can_be_branched_with_its_own_settings(tmp_path):
    folder = write_rollout(tmp_path / "runs", "1_office", 3)
    assert run("--scene yard --from runs#episode_0003 --step 4").exit_code == 0
    child = read_recording(tmp_path / "out/episode_0003-from-4.mcap")
    settings = child.settings["spec"]["interface"]["settings"]
    assert child.true.positions_m[:, 0] == pytest.approx([0, 0.5, 1, 1.5, 2, 5, 6, 7])
    assert child.settings["parent"] == {"path": str(folder), "step": 4}
    assert (settings["exec_steps"], settings["smooth_overlap"]) == (4, False)
    assert settings["state_offset_m"] == [0, 0, 0]


@pytest.mark.parametrize("version", ["v2.1", "v3.0"])
def test_a_datasets_task_is_flown_with_its_own_first_image(tmp_path, version):
    shown = [Demonstration(line(12, start=(0, y, 30))) for y in range(2)]
    write_dataset(tmp_path / "data", shown, version)
    run("--scene yard --task data#episode_000001 --policy mine.py:Looking")
    episode = read_recording(tmp_path / "out/episode_000001.mcap")
    assert whose(np.load(tmp_path / "first.npy")) == (1, FIRST_IMAGE)
    assert episode.true.positions_m[-1] == pytest.approx([0, 1, 30])


def test_a_branch_never_loads_its_parents_policy(yard, tmp_path):
    (tmp_path / "theirs.py").write_text("open('loaded', 'w')")
    theirs = ComponentConfig("python", {"object": f"{tmp_path}/theirs.py:Policy"})
    run_episode(
        flight_of(yard, arc_task(6), path=tmp_path / "parent.mcap", policy=theirs), Expert()
    )
    assert run("--from parent.mcap --step 2").exit_code == 0
    assert not (tmp_path / "loaded").exists()


def test_a_task_file_is_flown_in_the_map_that_the_user_supplies(tmp_path):
    rows = [task_row(n, start=(n, 0, -5), goal=(5 + n, 0, -5)) for n in range(2)]
    write_partition(tmp_path / "data", rows)
    (tmp_path / "blind.toml").write_text('kind = "aerialdojo"\ncameras = []')
    (file,) = tmp_path.glob("data/SemanticOGS/**/Task.json")
    done = run(f"--scene yard --task {file}#1 --policy mine.py:Searcher --interface blind.toml")
    episode = read_recording(tmp_path / "out/semantic-goal-1.mcap")
    assert "✓" in done.stdout
    assert episode.true.positions_m[[0, -1]] == pytest.approx(np.array([[0, 1, 5], [0, 5, 5]]))
    told = (tmp_path / "task.json").read_text()
    assert all(rows[1][key] in told for key in ("Landmark", "map_name", "goal_true_name"))
    assert "goal_pos" not in told


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("--scene yard", "Say what to fly"),
        ("--task landing", "--scene demo"),
        ("--scene yard --task orbit", "neither a task nor a path. Choose from: landing"),
        ("--scene yard --task yard", "no episodes in this folder"),
        ("--scene yard --task landing --step 3", "--from and --step go together"),
        ("--scene yard --task landing --vehicle blimp", "no vehicle `blimp`"),
        ("--scene yard --task landing --pacing stream", "teleports"),
        ("--scene yard --task landing --interface aerialdojo", "is for searches"),
        ("--scene yard --task landing --interface typo.toml", "typo.toml: `exec_step` is not"),
        ("--scene yard --task landing --policy mine.py:Missing", "has no `Missing`"),
        ("--scene yard --task landing --timeout 0", "timeout"),
        ("--scene yard --task runs --target hut", "for a generated task"),
        ("--scene yard --task runs#nine", "It holds episode_0000, episode_0001"),
        ("--scene yard --from runs --step 1", "this is 2 episodes"),
        ("--task runs", "1_office, is not at hand"),
    ],
)
def test_a_mistake_is_explained_and_leaves_no_file(tmp_path, arguments, complaint):
    (tmp_path / "typo.toml").write_text('kind = "huge-bench"\nexec_step = 5')
    for index in range(2):
        write_rollout(tmp_path / "runs", "1_office", index)
    with pytest.raises(SkyTwinError, match=complaint):
        run(arguments)
    assert not list(tmp_path.glob("out/*"))


def test_a_hung_policy_does_not_keep_the_process_alive(tmp_path):
    process = start("--policy mine.py:hanging --timeout 0.2")
    try:
        assert b"0.2 s" in process.communicate(timeout=120)[0]
    finally:
        process.kill()
    episode = read_recording(tmp_path / "out/landing-0.mcap")
    assert (process.returncode, episode.finished, episode.ending) == (1, True, "policy_stall")


def test_ctrl_c_leaves_a_finished_file(tmp_path, in_mid_flight):
    in_mid_flight.send_signal(signal.SIGINT)
    assert b"out/landing-0.mcap" in in_mid_flight.communicate(timeout=120)[0]
    episode = read_recording(tmp_path / "out/landing-0.mcap")
    assert (in_mid_flight.returncode, episode.finished, episode.ending) == (1, True, "interrupted")
    assert len(episode.step_t_s) >= 40


def test_after_kill_9_all_but_the_last_second_opens(tmp_path, in_mid_flight):
    in_mid_flight.kill()
    in_mid_flight.wait()
    episode, times_s = read_recording(tmp_path / "out/landing-0.mcap"), answered_s(tmp_path)
    due = np.count_nonzero(times_s < times_s[-1] - 1)
    assert not episode.finished
    assert min(len(episode.step_t_s), len(episode.frames)) >= due > 0
    assert episode.frames[-1].load().shape == (12, 16, 3)
