"""A dataset of searches, checked by flying its actions."""

import numpy as np
import pytest

import skytwin
from skytwin_eval.datasets.config import DatasetConfig
from skytwin_eval.datasets.splits import plan_dataset
from skytwin_hil.flight.resolve import FlightRequest
from skytwin_hil.tasks import generate_task
from skytwin_replay.episode.config import ComponentConfig, FlightOptions
from skytwin_replay.episode.scene_resolver import SceneResolver
from tests.eval.datasets.datasets import lines, pixels, table, write_here

KINDS = ("semantic-goal", "image-goal")
ACTIONS = ["forward", "left", "right", "ascend", "descend", "rotl", "rotr", "stop"]


@pytest.fixture(scope="module")
def out(yard, tmp_path_factory):
    config = DatasetConfig(KINDS, 1, 0, depth=True, views=("left",), every=100, length="base")
    write_here(plan_dataset([yard], config), out := tmp_path_factory.mktemp("searches"))
    return out


def test_each_search_has_a_folder_and_is_scored_as_one(out):
    assert {path.name for path in out.iterdir()} == {f"task_{kind}" for kind in KINDS}
    assert [result.success for result in skytwin.score(out)] == [True, True]


@pytest.mark.parametrize("kind", KINDS)
def test_it_is_read_as_the_task_that_its_seed_draws(out, yard, kind):
    (record,) = lines(out / f"task_{kind}/train/meta/episodes.jsonl")
    drawn = generate_task(kind, yard, record["seed"], target=record["target"], length="base")
    episode = skytwin.read_episode(out / f"task_{kind}/train")
    task = episode.task
    assert (task.kind, task.instruction, task.step_budget) == (kind, drawn.instruction, 90)
    assert (task.goal.position_m, task.goal.picture) == (drawn.goal.position_m, drawn.goal.picture)
    assert task.goal.shortest_path_m == pytest.approx(drawn.goal.shortest_path_m, abs=1e-3)
    assert [frame.camera for frame in episode.frames] == ["left"]


def flight_of(out, cameras):
    interface = ComponentConfig("aerialdojo", {"cameras": cameras, "rgb_mode": "raw"})
    task = f"{out}/task_semantic-goal/train#episode_000000"
    return FlightRequest(task, SceneResolver(), FlightOptions(), interface).resolve().flight(None)


def test_its_actions_replay_to_the_same_poses_and_then_stop(out):
    rows = table(out, "train", 0, "task_semantic-goal")
    with flight_of(out, cameras=[]) as flight:
        seen = flight.reset()
        for pose, action in zip(rows["pose"], rows["action"], strict=True):
            assert seen["pose"][:3] == pytest.approx(pose[:3], abs=1e-3)
            assert abs(np.dot(seen["pose"][3:], pose[3:])) == pytest.approx(1)
            seen = flight.step(ACTIONS[action])
        assert flight.ending == "stop"


def test_its_pictures_are_those_of_a_flight(out):
    rows = table(out, "train", 0, "task_semantic-goal")
    with flight_of(out, cameras=[1]) as flight:
        first = flight.reset()
    colours = first["rgb"][0][..., ::-1].astype(int) - pixels(rows["image_left"][0])
    assert np.mean(np.abs(colours) > 1) < 0.002
    assert np.mean(np.abs(first["depth"][0] - pixels(rows["depth_left"][0])) > 0.01) < 0.002
