"""`Episode.observation` against what a policy was really given."""

from dataclasses import replace

import numpy as np
import pytest

import skytwin
from skytwin_core.geometry.camera import Intrinsics, Mount
from skytwin_replay.episode.config import ComponentConfig
from skytwin_replay.episode.conventions import aerialdojo
from tests.support.scenes.yard import (
    TINY,
    Scripted,
    arc_task,
    flown,
    playing,
    search_task,
    write_yard,
)

WITH_DEPTH = ComponentConfig("native", TINY.settings | {"depth": True, "step_budget": 6})


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    return write_yard(tmp_path_factory.mktemp("yard"))


def fields(seen):
    numbers = [seen.step, seen.t_s, seen.yaw_rad, seen.position_m, seen.velocity_m_s]
    return [seen.instruction, *numbers, dict(seen.images), dict(seen.depths_m), seen.first_image]


@pytest.mark.parametrize(
    "spec",
    [
        {},
        {"frames": "none"},
        {"vehicle": ComponentConfig("quadrotor"), "latency_s": 0.15},
    ],
)
def test_a_native_observation(scene, tmp_path, spec):
    got = []
    policy = Scripted(lambda seen: got.append(fields(seen)) or skytwin.Velocity((3, 1, -2), 0.4))
    episode = flown(tmp_path / "a.mcap", scene, arc_task(), policy, WITH_DEPTH, **spec)
    assert len(got) == 6
    for step, wanted in enumerate(got):
        np.testing.assert_equal(fields(episode.observation(step)), wanted)


def test_a_huge_bench_observation_and_a_step_within_a_chunk(scene, tmp_path):
    policy = Scripted(lambda seen: np.full((10, 4), 0.1))
    episode = flown(tmp_path / "a.mcap", scene, arc_task(), policy, ComponentConfig("huge-bench"))
    np.testing.assert_equal([episode.observation(step) for step in (0, 10, 20)], policy.seen)
    with pytest.raises(skytwin.SkyTwinError, match=r"no answer at step 14\. It did at step 10"):
        episode.observation(14)
    with pytest.raises(skytwin.SkyTwinError, match="its steps are 0 to 25"):
        episode.observation(-1)
    with pytest.raises(skytwin.SkyTwinError, match="Pass scene="):
        replace(episode, scene_source=None).observation(0)


def test_an_aerialdojo_observation_has_its_history(scene, tmp_path, monkeypatch):
    monkeypatch.setattr(aerialdojo, "MOUNTS", (Mount("front", Intrinsics.from_fov(16, 16, 90)),))
    policy = playing(["forward", "rotl", "ascend", "left", "stop"])
    interface = ComponentConfig("aerialdojo", {"cameras": [0]})
    episode = flown(tmp_path / "a.mcap", scene, search_task(), policy, interface)
    np.testing.assert_equal([episode.observation(step) for step in range(5)], policy.seen)
