"""Loading, scoring and diagnosing 1,000 rollouts, against plain Python nDTW alone.

The rollouts are synthetic, in about HUGE-Bench's mix of tasks and lengths, and most have a fault.
The baseline is timed on a sample of them, and scaled by the number of cells.
"""

import json
import math
import os
import tempfile
import time
from pathlib import Path

import numpy as np
import trimesh

from skytwin_core.geometry.transforms import yaw_from_bearing
from skytwin_replay.episode.conventions.huge_bench import TASK_KINDS
from skytwin_replay.episode.scene_resolver import SceneResolver
from skytwin_replay.episode.scoring_config import ScoringConfig
from skytwin_replay.readers.base import LoadOptions
from skytwin_replay.readers.huge_bench.rollouts import ARRAYS, SETTINGS
from skytwin_replay.runs.run import load_run
from tests.support.flights import faults
from tests.support.flights.cases import held, random_case
from tests.support.plain_dtw import plain_dtw, plain_soft_dtw

TARGET = 10
ROUNDS = 3
MIX = {
    "0": 343,
    "hl": 132,
    "orbit": 131,
    "orbit_multi": 70,
    "building": 103,
    "road": 118,
    "farm": 19,
    "obstacle": 84,
}
"""The two test splits' 993 episodes, scaled to 1,000."""


def write_rollout(folder, episode):
    route, flown = episode.task.route, episode.flown
    reference = np.column_stack([route.positions_m, yaw_from_bearing(route.yaw_rad)])
    predicted = np.column_stack([flown.positions_m, yaw_from_bearing(flown.yaw_rad)])
    predicted = held(predicted, len(reference))
    folder.mkdir(parents=True)
    np.savez_compressed(
        folder / ARRAYS,
        gt_xyzk=reference.astype(np.float32),
        pred_xyzk=predicted.astype(np.float32),
    )
    (folder / SETTINGS).write_text("prompt: Fly the route.\nobstacle_angle_mode: phi\n")
    return reference, predicted


def write_run(root):
    """Rollout folders and their sidecar. Returns each episode's two arrays."""
    pairs, mapping, segments = [], [], []
    for task_id, count in MIX.items():
        kind = TASK_KINDS[task_id]
        suited = [fault for fault, kinds in faults.FAULTS.items() if kind in kinds]
        for index in range(count):
            episode = random_case(suited[index % len(suited)], kind, index).episode
            route, merged = episode.task.route, {"episode_index": len(pairs)}
            folder = root / f"rollouts/task_{task_id}/test_seen/town/episode_{index:04}"
            pairs.append(write_rollout(folder, episode))
            place = {"task_id": task_id, "task_episode_index": index, "env_id": "town"}
            mapping.append(merged | place | {"length": len(route)})
            segments += [
                merged | {"subtask_id": s.id, "frame_start": s.first, "frame_end": s.last}
                for s in route.stages
            ]
    for name, rows in (("episode_mapping", mapping), ("stage_segments", segments)):
        (root / "stages" / name).mkdir(parents=True)
        (root / "stages" / name / "test_seen.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return pairs


def write_town(path):
    """Ground and 200 blocks. Low flights hit the taller ones."""
    rng = np.random.default_rng(0)
    parts = [trimesh.creation.box(bounds=[[-900, -900, -41], [900, 900, -40]])]
    for corner_m in rng.uniform(-500, 500, (200, 2)):
        far_m = corner_m + rng.uniform(10, 30, 2)
        parts.append(
            trimesh.creation.box(bounds=[[*corner_m, -40], [*far_m, rng.uniform(-30, 30)]])
        )
    trimesh.util.concatenate(parts).export(path)


def load_s(root, rollouts):
    start = time.process_time()
    run = load_run(
        [rollouts],
        LoadOptions(
            SceneResolver(root / "town.obj"), stages=root / "stages", rules=ScoringConfig()
        ),
    )
    assert not run.skipped
    assert all(result.stages and result.diagnosis for result in run.results)
    return time.process_time() - start


def baseline_s(pairs, function, columns):
    sample = [(a[:, :columns].tolist(), b[:, :columns].tolist()) for a, b in pairs[::25]]
    start = time.process_time()
    for first, second in sample:
        function(first, second)
    share = sum(len(a) ** 2 for a, _ in sample) / sum(len(a) ** 2 for a, _ in pairs)
    return (time.process_time() - start) / share


def main():
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        pairs = write_run(root)
        write_town(root / "town.obj")
        os.environ["SKYTWIN_CACHE"] = str(root / "warm-up")
        load_s(root, root / "rollouts/task_farm")  # Compiling happens once for an installation.
        # The two take turns, and each keeps its best time.
        cold_s = plain_s = math.inf
        for number in range(ROUNDS):
            os.environ["SKYTWIN_CACHE"] = str(root / f"cache-{number}")
            cold_s = min(cold_s, load_s(root, root / "rollouts"))
            plain_s = min(plain_s, baseline_s(pairs, plain_dtw, 3))
        again_s = load_s(root, root / "rollouts")
    soft_s = baseline_s(pairs, lambda first, second: plain_soft_dtw(first, second, 0.1, 0.5), 4)
    print(f"{len(pairs):,} episodes, {sum(len(a) ** 2 for a, _ in pairs) / 1e6:.0f} million cells")
    print(f"Python DTW alone       {plain_s:6.1f} s")
    print(f"Python soft-DTW alone  {soft_s:6.1f} s  (the nDTW that HUGE-Bench reports)")
    print(f"SkyTwin, everything    {cold_s:6.1f} s")
    print(f"SkyTwin, from cache    {again_s:6.1f} s")
    print(f"{plain_s / cold_s:.1f} and {soft_s / cold_s:.1f} times faster; the target is {TARGET}")
    raise SystemExit(plain_s / cold_s < TARGET)


if __name__ == "__main__":
    main()
