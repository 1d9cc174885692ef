"""examples/learner: its shipped weights, its training, and its part in the demo."""

import runpy
import subprocess
import sys

import numpy as np
import pytest

import skytwin
from skytwin_replay.runs.probes.files import probes_beside
from tests.conftest import ROOT
from tests.support import commands

FOLDER = ROOT / "examples/learner"
POLICY = runpy.run_path(FOLDER / "policy.py")


def land(policy, out):
    return skytwin.fly("demo", "landing", policy, out=out, target="fountain")


def test_it_lands_by_its_camera_alone(tmp_path):
    class Changed(POLICY["Lander"]):
        def infer(self, observation):
            return super().infer(observation | self.change(observation))

    class WithoutPosition(Changed):
        def change(self, seen):
            return {"observation/state": seen["observation/state"] * (0, 0, 1, 1)}

    class Mirrored(Changed):
        def change(self, seen):
            return {"observation/image": seen["observation/image"][::-1].copy()}

    assert land(WithoutPosition, tmp_path / "a").success
    assert not land(Mirrored, tmp_path / "b").success


def test_it_is_small_and_needs_no_torch():
    assert (FOLDER / "weights.npz").stat().st_size < 1e6
    code = "import sys; sys.modules['torch'] = None; import policy; policy.Lander()"
    subprocess.run([sys.executable, "-B", "-c", code], cwd=FOLDER, check=True)


@pytest.mark.parametrize(("bearing_deg", "row", "column"), [(0, 12, 32), (90, 32, 52)])
def test_what_is_ahead_lies_along_the_bearing_on_its_map(bearing_deg, row, column):
    image = np.zeros((256, 256, 3), np.uint8)
    ahead = round(128 - 20 / 100 * 234.06 * 256 / 257)  # 20 m ahead, from 100 m up.
    image[ahead - 3 : ahead + 3, 125:131] = 255
    ground = POLICY["ground_map"](image, np.array([0, 0, 20, np.radians(bearing_deg)]), 64)
    middle = np.argwhere(ground[..., 0] > 100).mean(axis=0) + 0.5
    assert middle == pytest.approx((row, column), abs=1)


@pytest.mark.slow
def test_a_policy_that_is_trained_on_generated_landings_lands(tmp_path):
    held_out = ("red barn", "football pitch", "water tower", "windmill", "footbridge", "warehouse")
    flags = "--scene demo --task landing --episodes 24 --test-episodes 1 --every 10"
    unseen = (word for name in held_out for word in ("--unseen", name))
    assert commands.skytwin("generate", *flags.split(), *unseen, "--out", tmp_path).returncode == 0
    train = [sys.executable, "-B", FOLDER / "train.py", tmp_path, tmp_path / "weights.npz"]
    subprocess.run([*train, "--steps", "1500"], check=True)
    # So few landings leave much ground unseen, so it flies one of its own.
    task = f"{tmp_path}/task_overall/train#episode_000000"
    result = skytwin.fly(
        "demo", task, POLICY["Lander"](tmp_path / "weights.npz"), out=tmp_path / "flown"
    )
    assert result.metrics["task_done"]


@pytest.mark.slow
def test_the_demo_has_its_failures_probed(tmp_path):
    assert commands.skytwin("demo", "--no-view", "--out", tmp_path).returncode == 0
    results = {result.name: result for result in skytwin.score(tmp_path)}
    assert results["land-clock-tower"].diagnosis.place == "office tower"
    (probe,) = probes_beside([tmp_path])
    assert [(each.kind, each.targets) for each in probe.findings] == [
        ("wrong_grounding", ("clock tower",))
    ]
    assert probe.reliance_m.image > 3
    assert [results[step.episode].key for step in probe.steps] == [s.task_id for s in probe.steps]
    assert len(probe.steps) == 3
