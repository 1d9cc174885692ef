"""However a dataset is interrupted, and whoever renders it, its bytes are the same."""

import fcntl
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from skytwin_core.utils.errors import SkyTwinError
from skytwin_eval.datasets import rendering, splits
from skytwin_eval.datasets.config import DatasetConfig
from skytwin_eval.datasets.splits import plan_dataset
from skytwin_eval.datasets.write import write_dataset
from skytwin_eval.suites.workers.executors import ExecutorOptions
from skytwin_replay.readers.base import LoadOptions
from skytwin_replay.runs.discover import find_episodes
from tests.eval.datasets.datasets import contents, short_task, write_here
from tests.eval.suites.test_cluster import own_home
from tests.support.commands import skytwin
from tests.support.isolation import isolated

CONFIG = DatasetConfig(("landing",), 2, 1, unseen=("hut",), every=5)


@pytest.fixture(scope="module")
def plan(yard):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(splits, "generate_task", short_task)
        return plan_dataset([yard], CONFIG)


@pytest.fixture(scope="module")
def whole(plan, tmp_path_factory):
    write_here(plan, out := tmp_path_factory.mktemp("whole"))
    return contents(out)


def interrupt(plan, out, after=2):
    def before(job):
        if job.number == after:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_here(plan, out, before)


def test_half_a_dataset_is_never_found_and_only_the_rest_is_rendered(plan, whole, tmp_path):
    interrupt(plan, tmp_path)
    found = find_episodes(tmp_path, LoadOptions())
    assert ["no episodes in this folder" in each.reason for each in found] == [True]
    write_here(plan, tmp_path, (jobs := []).append)
    assert [job.file.split("/")[1] for job in jobs] == ["test_seen", "test_unseen"]
    assert contents(tmp_path) == whole


def test_two_workers_finish_it_alike_and_render_a_cut_off_episode_again(plan, whole, tmp_path):
    interrupt(plan, tmp_path, after=1)
    next(tmp_path.rglob("episode_000000.parquet")).write_bytes(b"PAR1")
    write_dataset(plan, tmp_path, ExecutorOptions(workers=2))
    assert contents(tmp_path) == whole


def test_a_full_disk_is_named_and_costs_no_finished_episode(plan, whole, tmp_path, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left")

    def before(job):
        if job.number == 3:
            monkeypatch.setattr(rendering, "write_episode", full)

    with pytest.raises(SkyTwinError, match=r"test_unseen.*No space left.*same command"):
        write_here(plan, tmp_path, before)
    monkeypatch.undo()
    write_here(plan, tmp_path, (jobs := []).append)
    assert (len(jobs), contents(tmp_path)) == (1, whole)


def test_it_goes_on_after_only_one_folder_was_moved(plan, whole, tmp_path, monkeypatch):
    rename = Path.rename

    def once(path, target):
        rename(path, target)
        raise KeyboardInterrupt

    monkeypatch.setattr(Path, "rename", once)
    interrupt(plan, tmp_path, after=None)
    monkeypatch.undo()
    assert [path.name for path in tmp_path.glob("[!.]*")] == ["stage_annotations"]
    write_here(plan, tmp_path)
    assert contents(tmp_path) == whole


def test_other_settings_or_another_scene_are_refused_and_lose_nothing(plan, yard, tmp_path, short):
    interrupt(plan, tmp_path, after=1)
    before = contents(tmp_path)
    with pytest.raises(SkyTwinError, match="begun otherwise: --every was 5"):
        write_here(plan_dataset([yard], replace(CONFIG, every=2)), tmp_path)
    with pytest.raises(SkyTwinError, match="begun otherwise: --scene"):
        write_here(plan_dataset([replace(yard, objects=())], CONFIG), tmp_path)
    assert contents(tmp_path) == before


def test_settings_may_change_while_nothing_is_written(plan, whole, yard, tmp_path, short):
    interrupt(plan_dataset([yard], replace(CONFIG, seed=1)), tmp_path, after=0)
    write_here(plan, tmp_path)
    assert contents(tmp_path) == whole


def test_a_second_command_is_kept_out(plan, tmp_path):
    interrupt(plan, tmp_path, after=0)
    with next(tmp_path.rglob("lock")).open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with pytest.raises(SkyTwinError, match="another command"):
            write_here(plan, tmp_path)


def generating(yard, out):
    flags = "--task landing,image-goal --episodes 2 --every 20 --views down"
    return ["generate", "--scene", yard.source, *flags.split(), "--out", str(out)]


@pytest.mark.slow
def test_a_command_that_is_killed_resumes(yard, tmp_path):
    assert skytwin(*generating(yard, tmp_path / "whole"), "--workers", 1).returncode == 0
    words = generating(yard, tmp_path / "cut")
    for how in (signal.SIGTERM, signal.SIGKILL):
        command = [sys.executable, "-m", "skytwin", *words, "--workers", "1"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            next(line for line in process.stderr if "is written" in line)
            process.send_signal(how)
            assert process.wait() != 0
    assert "Resuming" in skytwin(*words, "--batch", 2).stderr
    assert contents(tmp_path / "cut") == contents(tmp_path / "whole")


def on_ray(words):
    with own_home():
        done = skytwin(*words, "--ray", "local")
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.slow
def test_ray_writes_what_a_local_worker_does(yard, tmp_path):
    assert skytwin(*generating(yard, tmp_path / "local"), "--workers", 1).returncode == 0
    isolated(on_ray, generating(yard, tmp_path / "ray"))
    assert contents(tmp_path / "ray") == contents(tmp_path / "local")
