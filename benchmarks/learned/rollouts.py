"""Fly a policy without rendering, and save its flights as HUGE-Bench rollout folders."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np

from skytwin_core.geometry.transforms import yaw_from_bearing
from skytwin_core.utils.arrays import Floats
from skytwin_eval.datasets.splits import BlankRenderer
from skytwin_hil.flight.flight import Flight
from skytwin_replay.episode.config import ComponentConfig, FlightSpec
from skytwin_replay.episode.conventions.huge_bench import TASK_IDS
from skytwin_replay.episode.task import Route, Task
from skytwin_replay.readers.huge_bench.rollouts import ARRAYS, SETTINGS
from skytwin_replay.readers.huge_bench.stage_annotations import SIDECAR_FOLDER, segment_of
from skytwin_scene.scene import Scene

SPLIT = "no_split_as_seen"
# With these settings a state is the position in the scene and a bearing, in every task.
_INTERFACE = ComponentConfig(
    "huge-bench", {"obstacle_angle_mode": "phi", "state_offset_m": (0, 0, 0)}
)


def states_of(route: Route) -> Floats:
    """Return a route as the policy would observe it: (n, 4) rows of x, y, z and bearing."""
    return np.column_stack([route.positions_m, yaw_from_bearing(route.yaw_rad)])


def fly(infer: Callable[[dict], dict], task: Task, scene: Scene) -> Floats:
    """Fly a task on the kinematic vehicle, and return the state at every step."""
    spec = FlightSpec(scene.source, str(task.kind), interface=_INTERFACE, frames="none")
    samples = []
    with Flight(spec, scene=scene, task=task, renderer=BlankRenderer()) as flight:
        flight.listeners.append(samples.append)
        observation = flight.reset()
        while flight.ending is None:
            observation = flight.step(infer(observation))
    poses = [sample.actual for sample in samples if hasattr(sample, "actual")]
    positions_m = np.array([pose.position_m for pose in poses])
    return states_of(Route(positions_m, np.array([pose.yaw_rad for pose in poses])))


def write_rollouts(folder: Path, flights: Iterable[tuple[Task, Floats]], policy: str) -> None:
    """Write each task and its flown states beneath a new folder, with the stage annotations."""
    folder.mkdir(parents=True)
    counts: Counter[str] = Counter()
    episodes, segments = [], []
    for index, (task, flown) in enumerate(flights):
        task_id = TASK_IDS[task.kind]
        number = counts[task_id]
        counts[task_id] += 1
        _write_episode(folder, number, task, flown, policy)
        shared = {"episode_index": index, "task_id": task_id, "env_id": "demo"}
        own = {"task_episode_index": number, "length": len(task.route)}
        episodes.append(shared | own | {"instruction": task.instruction})
        segments += [shared | segment_of(stage) for stage in task.route.stages]
    _write_lines(folder / SIDECAR_FOLDER / "episode_mapping" / f"{SPLIT}.jsonl", episodes)
    _write_lines(folder / SIDECAR_FOLDER / "stage_segments" / f"{SPLIT}.jsonl", segments)


def _write_episode(root: Path, number: int, task: Task, flown: Floats, policy: str) -> None:
    task_id = TASK_IDS[task.kind]
    folder = root / f"task_{task_id}" / SPLIT / "demo" / f"episode_{number:04d}"
    folder.mkdir(parents=True)
    np.savez_compressed(
        folder / ARRAYS,
        gt_xyzk=states_of(task.route).astype(np.float32),
        pred_xyzk=flown.astype(np.float32),
    )
    settings = {
        "prompt": task.instruction,
        "task_id": task_id,
        "split": SPLIT,
        "env_id": "demo",
        "episode_index": number,
        "obstacle_angle_mode": "phi",
        "policy": f"{policy}, on kinematic",
        "ending": "budget",
    }
    lines = [f"{key}: {value}\n" for key, value in settings.items()]
    (folder / SETTINGS).write_text("".join(lines), encoding="utf-8")


def _write_lines(path: Path, rows: Sequence[dict]) -> None:
    path.parent.mkdir(parents=True)
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows), encoding="utf-8")
