"""The 48 sample rollouts, whose faults another generator made."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial import KDTree

from skytwin_replay.episode.scene_resolver import SceneResolver
from skytwin_replay.readers.base import LoadOptions
from skytwin_replay.runs.run import load_run

CAUSES = {
    "faithful": "none",
    "hover": "never_moved",
    "reversed_orbit": "wrong_direction",
    "wrong_landmark": "wrong_target",
}


@pytest.fixture(scope="module", params=["stage_annotations", None])
def judged(request, data):
    root = data / "huge-bench"
    options = LoadOptions(
        SceneResolver(folder=root / "data_3d"), request.param and root / request.param
    )
    run = load_run([root / "rollouts"], options)
    results = {Path(result.path): result for result in run.results}
    truths = json.loads((root / "injected.json").read_text())["episodes"]
    return [(truth, results[root / "rollouts" / truth["path"]]) for truth in truths]


def step_window(truth, result):
    arrays = np.load(Path(result.path) / "traj_gt_pred_xyzk.npz")
    off_m = KDTree(arrays["gt_xyzk"][:, :3]).query(arrays["pred_xyzk"][:, :3])[0]
    return range(
        truth["start_step"] - 5, max(truth["first_step_over_2m"], np.argmax(off_m > 2)) + 6
    )


def test_the_cause_is_the_injected_one(judged):
    misses = {
        truth["path"]: result.diagnosis.cause
        for truth, result in judged
        if result.diagnosis.cause != CAUSES.get(truth["kind"], truth["kind"])
    }
    # That landing stays on its route, and is still descending when it is cut.
    assert misses == {"task_0/test_seen/1_office/episode_0182": "budget_exhausted"}


def test_only_faithful_flights_succeed(judged):
    assert all(result.success is (truth["kind"] == "faithful") for truth, result in judged)


def test_the_step_is_where_the_fault_began(judged):
    faulty = [(truth, result) for truth, result in judged if truth["kind"] != "faithful"]
    assert all(result.diagnosis.step in step_window(truth, result) for truth, result in faulty)


def test_a_body_touches_shortly_before_its_centre_crosses(judged):
    hits = [(truth["first_collision_step"], r.diagnosis.contact_step) for truth, r in judged]
    early = [crossed - touched for crossed, touched in hits if crossed or touched]
    assert len(early) == 3
    assert all(0 <= steps <= 5 for steps in early)
