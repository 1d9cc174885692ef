"""Small scenes, rollouts and episodes that tests make for themselves."""

import json
import time

import numpy as np
import trimesh

from skytwin_core.geometry.transforms import Pose
from skytwin_replay.episode.mcap.recorder import Recorder
from skytwin_replay.episode.mcap.schema import EpisodeHeader, StoredTask
from skytwin_replay.episode.task import Route, Stage, Task
from skytwin_scene.mesh.collision import Mesh

STAGES = ((0, 0, 4), (1, 5, 34), (2, 35, 44))


def box(low, high):
    return trimesh.creation.box(bounds=[low, high])


def as_mesh(*parts):
    whole = trimesh.util.concatenate(parts)
    return Mesh(np.array(whole.vertices), np.array(whole.faces))


def yard():
    """Ground at z = 0, and a block that is 30 m tall and 8 m north of the landing's approach."""
    return trimesh.util.concatenate(
        [box((-60, -60, -1), (90, 60, 0)), box((10, 8, 0), (20, 18, 30))]
    )


def write_gltf(folder):
    """Through a scene, since trimesh leaves the file open when a mesh writes this format."""
    yard().scene().export(str(path := folder / "yard.gltf"))
    return path


def write_yard(folder):
    """As a HUGE-Bench scene folder."""
    (folder / "terra_ply").mkdir(parents=True)
    yard().export(folder / "terra_ply" / "simplified_mesh.obj")
    return folder


def landing_rows():
    """Rows of x, y, z and bearing: turn from north to east, fly 30 m at z = 20, descend 10 m."""
    turn = [(0, 0, 20, np.pi / 2 * k / 4) for k in range(5)]
    approach = [(x, 0, 20, np.pi / 2) for x in range(1, 31)]
    descent = [(30, 0, 20 - dz, np.pi / 2) for dz in range(1, 11)]
    return np.array(turn + approach + descent, dtype=np.float32)


def veering_rows():
    """The landing, but it bears north from row 12 and runs into the yard's block."""
    rows = landing_rows()
    rows[:, 1] += np.clip(np.arange(len(rows)) - 12, 0, 14)
    return rows


def write_rollout(root, index, predicted, reference=None, task="0", scene="yard", **settings):
    folder = root / f"task_{task}" / "test_seen" / scene / f"episode_{index:04d}"
    folder.mkdir(parents=True)
    reference = landing_rows() if reference is None else reference
    np.savez_compressed(folder / "traj_gt_pred_xyzk.npz", gt_xyzk=reference, pred_xyzk=predicted)
    known = {"task_id": task, "split": "test_seen", "env_id": scene, "episode_index": index}
    lines = {"prompt": "Land: on the pad.", **known, **settings}
    text = "".join(f"{key}: {value}\n" for key, value in lines.items())
    (folder / "instruction.txt").write_text(text, encoding="utf-8")
    return folder


def write_sidecar(folder, count, task="0", stages=STAGES):
    """Episode `n` of the task is episode `100 + n` of the merged dataset."""
    mapping, segments = [], []
    for index in range(count):
        shared = {"episode_index": 100 + index, "task_id": task, "env_id": "yard"}
        own = {"task_episode_index": index, "length": stages[-1][2] + 1}
        mapping.append(shared | own | {"instruction": "Land: on the pad."})
        for id, first, last in stages:
            segments.append(shared | {"subtask_id": id, "frame_start": first, "frame_end": last})
    for name, rows in (("episode_mapping", mapping), ("stage_segments", segments)):
        (folder / name).mkdir(parents=True)
        (folder / name / "test_seen.jsonl").write_text("".join(json.dumps(r) + "\n" for r in rows))
    return folder


def write_run(root):
    """A faithful landing, a collision and a hover. Returns the arguments that open them."""
    hover = np.tile(landing_rows()[0], (45, 1))
    for index, rows in enumerate([landing_rows(), veering_rows(), hover]):
        write_rollout(root / "run", index, rows)
    write_yard(root / "scenes" / "yard")
    write_sidecar(root / "stages", 3)
    return [root / "run", "--scenes", root / "scenes", "--stages", root / "stages"]


def landing_task(instruction="Land on the pad."):
    rows = landing_rows().astype(float)
    stages = tuple(Stage.of("landing", *stage) for stage in STAGES)
    route = Route(rows[:, :3], np.pi / 2 - rows[:, 3], stages)
    return Task("landing", instruction, route, step_budget=len(route) - 1)


def start_recording(path, task=None, **header):
    return Recorder(path, EpisodeHeader(StoredTask.of(task or landing_task()), **header))


def record_steps(recorder, steps, offset_m=(0, 0, 0)):
    """Those steps of the landing."""
    route = landing_task().route
    for step in steps:
        pose = Pose.level(route.positions_m[step] + offset_m, route.yaw_rad[step])
        recorder.pose("true", step / 5, pose)
        recorder.step(step / 5, step)


def wait_for(condition, patience_s=60):
    deadline = time.monotonic() + patience_s
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)
