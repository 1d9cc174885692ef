"""A small dataset, read without SkyTwin's reader, with it, and by flying its actions."""

import hashlib
import json
from dataclasses import replace

import numpy as np
import pytest
from typer.testing import CliRunner

from skytwin.cli.main import app
from skytwin_core.geometry.transforms import wrap
from skytwin_core.utils.errors import SkyTwinError
from skytwin_eval.datasets import splits
from skytwin_eval.datasets.config import DatasetConfig
from skytwin_eval.datasets.route_rows import RouteRows
from skytwin_eval.datasets.splits import plan_dataset
from skytwin_hil.flight.cameras.twin import TwinCameras
from skytwin_hil.flight.resolve import FlightRequest
from skytwin_replay.episode.config import ComponentConfig, FlightOptions
from skytwin_replay.episode.scene_resolver import SceneResolver
from skytwin_replay.readers.base import LoadOptions
from skytwin_replay.readers.huge_bench.stage_annotations import Sidecar
from skytwin_replay.runs.discover import find_episodes
from tests.eval.datasets.datasets import (
    GROUND_Z_M,
    contents,
    lines,
    pixels,
    short_task,
    table,
    write_here,
)
from tests.support.commands import skytwin

CONFIG = DatasetConfig(("landing", "traversal"), 1, 1, unseen=("hut",))
ONE_LANDING = DatasetConfig(("landing",), 1, 0)


@pytest.fixture(scope="module")
def made(yard, tmp_path_factory):
    out = tmp_path_factory.mktemp("dataset")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(splits, "generate_task", short_task)
        plan = plan_dataset([yard], replace(CONFIG, depth=True, views=("down",)))
    write_here(plan, out)
    return out, plan


def test_the_columns_follow_huge_benchs_conventions(made):
    out, plan = made
    landing, traversal = table(out, "train", 0), table(out, "train", 1)
    states, route = np.array(landing["state"]), plan.splits["train"][0].route
    assert states[:, :3] == pytest.approx(route.positions_m - (300, -200, 87), abs=1e-4)
    east_m, north_m = np.array(landing["actions"])[2, :2]
    assert states[2, 3] == pytest.approx(np.arctan2(east_m, north_m), abs=1e-4)  # A bearing.
    assert np.array(traversal["state"])[:, 3] == pytest.approx(
        plan.splits["train"][1].route.yaw_rad
    )
    assert landing["actions"][-1] == [0, 0, 0, 0]
    assert {cell["bytes"] for cell in landing["first_image"]} == {landing["image"][0]["bytes"]}
    assert landing["timestamp"] == pytest.approx(np.arange(6) * 0.2)
    assert landing["index"] + traversal["index"] == list(range(plan.frame_count("train")))


def test_depth_is_in_metres_and_a_further_view_is_its_own_camera(made):
    out, plan = made
    landing, traversal = table(out, "train", 0), table(out, "train", 1)
    height_m = plan.splits["train"][0].route.positions_m[-1, 2] - GROUND_Z_M
    assert np.median(pixels(landing["depth"][-1])) == pytest.approx(height_m, abs=0.01)
    info = json.loads((out / "task_overall/train/meta/info.json").read_text())
    assert info["features"]["depth"]["info"] == {"is_depth_map": True, "depth_unit": "m"}
    assert np.array_equal(pixels(landing["image_down"][3]), pixels(landing["image"][3]))
    assert not np.array_equal(pixels(traversal["image_down"][0]), pixels(traversal["image"][0]))


def test_the_descriptions_agree_with_the_data(made):
    out, _ = made
    meta, rows = out / "task_overall/train/meta", table(out, "train", 1)
    info, stats = json.loads((meta / "info.json").read_text()), lines(meta / "episodes_stats.jsonl")
    assert list(info["features"]) == list(rows)
    assert info["total_frames"] == rows["index"][-1] + 1
    task = lines(meta / "tasks.jsonl")[rows["task_index"][0]]["task"]
    assert lines(meta / "episodes.jsonl")[1]["tasks"] == [task]
    assert stats[1]["stats"]["actions"]["std"] == pytest.approx(np.std(rows["actions"], axis=0))
    mean = pixels(rows["image"][0]).mean(axis=(0, 1))[:, None, None] / 255
    assert np.array(stats[1]["stats"]["first_image"]["mean"]) == pytest.approx(mean, abs=0.02)
    for listed in json.loads((out / "stage_annotations/manifest.json").read_text())["files"]:
        content = (out / "stage_annotations" / listed["path"]).read_bytes()
        assert hashlib.sha256(content).hexdigest() == listed["sha256"]


def test_the_sidecar_has_the_fields_of_huge_benchs(made, data):
    for name in ("episode_mapping/test_seen.jsonl", "stage_segments/test_seen.jsonl"):
        ours, theirs = (
            folder / "stage_annotations" / name for folder in (made[0], data / "huge-bench")
        )
        assert lines(ours)[0].keys() == lines(theirs)[0].keys()


@pytest.mark.parametrize("split", splits.SPLITS)
def test_the_reader_finds_the_stages_and_the_scene_with_no_flags(made, yard, split):
    out, plan = made
    episodes = [each.read() for each in find_episodes(out / "task_overall" / split, LoadOptions())]
    assert episodes
    for episode, planned in zip(episodes, plan.splits[split], strict=True):
        task, route = episode.task, planned.route
        assert (task.kind, task.split) == (planned.kind, split.removeprefix("test_"))
        assert (task.instruction, task.route.stages) == (planned.task.instruction, route.stages)
        assert task.route.positions_m == pytest.approx(route.positions_m, abs=1e-4)
        assert wrap(task.route.yaw_rad - route.yaw_rad) == pytest.approx(0, abs=1e-6)
        assert episode.scene_source == yard.source
    assert Sidecar(out).find(split, "0", 0).stages == plan.splits[split][0].route.stages


def replay(out, split, index):
    """Feed an episode's actions through a flight, which must observe what the dataset holds."""
    rows = table(out, split, index)
    task = f"{out}/task_overall/{split}#episode_{index:06d}"
    interface = ComponentConfig("huge-bench", {"depth": "depth" in rows, "depth_unit": "m"})
    request = FlightRequest(task, SceneResolver(), FlightOptions(), interface)
    with request.resolve().flight(None) as flight:
        seen = [flight.reset(), *(flight.step(action) for action in rows["actions"][:-1])]
        assert flight.ending == "budget"
        seen[-1] = flight.observe()
    for step, observation in enumerate(seen):
        gap = observation["observation/state"] - rows["state"][step]
        assert [*gap[:3], wrap(float(gap[3]))] == pytest.approx([0] * 4, abs=1e-3)
        for key in {"image", "first_image", "depth"} & rows.keys():
            difference = observation[f"observation/{key}"].astype(int) - pixels(rows[key][step])
            assert np.mean(np.abs(difference) > 1) < 0.002


@pytest.mark.parametrize("index", [0, 1], ids=CONFIG.tasks)
def test_its_actions_replay_to_the_same_states_and_pictures(made, index):
    replay(made[0], "train", index)


def test_states_can_be_plain_scene_positions(made, yard):
    flight = made[1].splits["train"][0]
    row = next(RouteRows(yard, DatasetConfig(scene_frame=True)).rows(flight, TwinCameras(yard)))
    assert row.numbers["state"][:3] == pytest.approx(flight.route.positions_m[0])


def test_every_nth_picture_is_kept_with_all_the_states_and_actions(made, yard, tmp_path, short):
    config = replace(CONFIG, tasks=("landing",), test_episodes=0, depth=True, every=4)
    write_here(plan_dataset([yard], config), tmp_path)
    whole, thin = table(made[0], "train", 0), table(tmp_path, "train", 0)
    assert (thin["state"], thin["actions"]) == (whole["state"], whole["actions"])
    for key in ("image", "first_image", "depth"):
        assert thin[key] == [whole[key][0], None, None, None, whole[key][4], None]
    (episode,) = (each.read() for each in find_episodes(tmp_path, LoadOptions()))
    assert [frame.t_s for frame in episode.frames] == [0, 0.8]
    assert np.array_equal(episode.frames[1].load(), pixels(whole["image"][4]))


def test_one_seed_gives_the_same_bytes_and_another_does_not(yard, tmp_path, short):
    for name, seed in (("a", 3), ("b", 3), ("c", 4)):
        write_here(plan_dataset([yard], replace(ONE_LANDING, seed=seed)), tmp_path / name)
    assert contents(tmp_path / "a") == contents(tmp_path / "b")
    assert table(tmp_path / "a", "train", 0)["state"] != table(tmp_path / "c", "train", 0)["state"]


@pytest.mark.parametrize("name", ["task_overall", "stage_annotations"])
def test_nothing_is_overwritten(made, tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(SkyTwinError, match="never overwritten"):
        write_here(made[1], tmp_path)
    assert list(contents(tmp_path).values()) == [b"mine"]


def test_a_dry_run_shows_the_plan_and_writes_nothing(yard, tmp_path):
    flags = ["--task", "Landing, orbit-h", "--episodes", "6", "--unseen", "The Hut", "--dry-run"]
    arguments = ["generate", "--scene", yard.source, "--out", str(tmp_path / "out"), *flags]
    shown = CliRunner().invoke(app, arguments, catch_exceptions=False).stdout
    counts = [line.split()[:2] for line in shown.splitlines()[2:5]]
    assert counts == [["train", "12"], ["test_seen", "4"], ["test_unseen", "4"]]
    assert "Held out in yard: hut." in shown
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_whole_routes_are_generated_scored_and_flown_again(yard, tmp_path):
    out, report = tmp_path / "my data", tmp_path / "scores.json"
    flags = "--task", "traversal", "--episodes", 1, "--unseen", "hut"
    assert skytwin("generate", "--scene", yard.source, "--out", out, *flags).returncode == 0
    replay(out, "train", 0)
    task = f"{out}/task_overall/test_unseen#episode_000000"
    flown = skytwin("fly", "--task", task, "--interface", "huge-bench", "--out", out / "flights")
    assert flown.returncode == skytwin("score", out, "--json", report).returncode == 0
    episodes = json.loads(report.read_text())["episodes"]
    assert len(episodes) == 4
    assert all(each["success"] and each["metrics"]["collision"] is False for each in episodes)
