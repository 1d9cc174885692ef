"""HUGE-Bench's rollout folders, with the stages and meshes that scoring them needs.

Its scorer passes in silence over `task_overall` and any split without `seen` in its name, and has
no collision rate for a scene whose mesh it cannot find. Nothing is written that way.
"""

import json
import re
import shlex
import shutil
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from skytwin_core.utils.arrays import Floats
from skytwin_core.utils.text import count
from skytwin_eval.benchmarks.export import (
    LeftOutError,
    append_line,
    one_line,
    path_part,
    policy_and_vehicle,
)
from skytwin_replay.analysis.metrics.huge_bench_official import rollout_rows
from skytwin_replay.analysis.result import Result
from skytwin_replay.episode.conventions.huge_bench import TASK_IDS
from skytwin_replay.episode.episode import Episode, RolloutRows
from skytwin_replay.readers.huge_bench.rollouts import ARRAYS, SETTINGS
from skytwin_replay.readers.huge_bench.stage_annotations import SIDECAR_FOLDER, segment_of
from skytwin_replay.runs.run import Run
from skytwin_scene.folder import MESH_FILE
from skytwin_scene.scene import Scene

MESHES = "data_3d"

_MODEL_FOLDERS = ("openvla", "fastvla", "fastvlm")
"""The scorer steps over these, and would take the episode's folder for the scene."""
_AS_SEEN = "_as_seen"


@dataclass(frozen=True)
class _Location:
    """Where a rollout lies in the layout. The fields are also keys of its `instruction.txt`."""

    task_id: str
    split: str
    env_id: str
    episode_index: int

    @property
    def folder(self) -> Path:
        episode = f"episode_{self.episode_index:04d}"
        return Path(f"task_{self.task_id}", self.split, self.env_id, episode)


@dataclass
class _Numbers:
    """The episode numbers that are in use for one task in one split."""

    taken: set[int] = field(default_factory=set)
    lowest_free: int = 0

    def take(self, name: str) -> int:
        """Take the number in the episode's name if it is free, and else the lowest free one."""
        while self.lowest_free in self.taken:
            self.lowest_free += 1
        own = re.search(r"episode_(\d{1,9})\b", name)
        number = int(own[1]) if own and int(own[1]) not in self.taken else self.lowest_free
        self.taken.add(number)
        return number


class HugeBenchWriter:
    """Writes route tasks as HUGE-Bench's rollout folders."""

    takes_searches = False

    def __init__(self, folder: Path, run: Run) -> None:
        self._folder, self._scenes = folder, run.options.scenes
        self._numbers: dict[tuple[str, str], _Numbers] = defaultdict(_Numbers)
        self._env_ids: dict[tuple[str | None, str | None], str] = {}
        self._without_mesh: list[str] = []
        self._splits: Counter[str] = Counter()
        self._with_nan = 0

    def add(self, episode: Episode, result: Result) -> None:
        rows = rollout_rows(episode) if result.official else None
        if rows is None:
            raise LeftOutError(_why_no_rows(episode, result))
        if result.task not in TASK_IDS:
            raise LeftOutError("its task is not known, and the scorer goes by task. Pass --stages.")
        task_id, split = TASK_IDS[result.task], _split_folder(result.split)
        number = self._numbers[task_id, split].take(result.name)
        location = _Location(task_id, split, self._env_id(episode), number)
        folder = self._folder / location.folder
        folder.mkdir(parents=True)
        np.savez_compressed(
            folder / ARRAYS, gt_xyzk=_as_saved(rows.reference), pred_xyzk=_as_saved(rows.predicted)
        )
        (folder / SETTINGS).write_text(_settings(episode, location), encoding="utf-8")
        self._annotate(episode, location, merged_index=self._splits[split])
        self._splits[split] += 1
        self._with_nan += (result.official or {}).get("ndtw") is None

    def finish(self, final: Path) -> tuple[list[str], list[str]]:
        # Even empty, so that the commands work.
        for part in (MESHES, f"{SIDECAR_FOLDER}/episode_mapping"):
            (self._folder / part).mkdir(parents=True, exist_ok=True)
        folders = final, final / MESHES, final / SIDECAR_FOLDER
        here, meshes, stages = (shlex.quote(str(folder)) for folder in folders)
        return list(self._warnings(final)), [
            f"cd {here} && python /path/to/HUGE-Bench/metric.py --out_dir . --mesh_root {MESHES}",
            f"skytwin score {here} --scenes {meshes} --stages {stages}",
        ]

    def _warnings(self, final: Path) -> Iterator[str]:
        for split, n in self._splits.items():
            if split.endswith(_AS_SEEN):
                yield (
                    "The scorer reads only seen and unseen splits, so it will count as seen the "
                    f"{count(n, 'episode')} in {split}."
                )
        if self._without_mesh:
            yield (
                f"There is no mesh of {', '.join(self._without_mesh)}, so the scorer's CR and CSPL "
                "will leave those episodes out. Pass --scene or --scenes."
            )
        if self._with_nan:
            yield f"The scorer's nDTW will leave out {count(self._with_nan, 'episode')} with NaN."
        for part in final.resolve().parts:
            if part.startswith("task_") or part in self._splits:
                yield f"The folder {part} misleads the scorer. Run it from inside, as shown."

    def _env_id(self, episode: Episode) -> str:
        """Return a unique folder name for the episode's scene, and write its mesh once."""
        scene = self._scenes.find(episode.scene, episode.scene_source)
        key = episode.scene, scene.source if scene else None
        if key not in self._env_ids:
            name = path_part(episode.scene or (scene.name if scene else "unknown_env"))
            while name.lower() in (*_MODEL_FOLDERS, *map(str.lower, self._env_ids.values())):
                name += "_"
            self._env_ids[key] = name
            if not (scene and _write_mesh(scene, self._folder / MESHES / name / MESH_FILE)):
                self._without_mesh.append(name)
        return self._env_ids[key]

    def _annotate(self, episode: Episode, location: _Location, merged_index: int) -> None:
        """Append the episode's stages, in the form of the benchmark's annotations."""
        route, file = episode.task.route, f"{location.split}.jsonl"
        if route is None or not route.stages:
            return
        shared = {
            "episode_index": merged_index,
            "task_id": location.task_id,
            "env_id": location.env_id,
        }
        row = shared | {"task_episode_index": location.episode_index, "length": len(route)}
        row["instruction"] = episode.task.instruction
        append_line(self._folder / SIDECAR_FOLDER / "episode_mapping" / file, json.dumps(row))
        lines = "\n".join(json.dumps(shared | segment_of(stage)) for stage in route.stages)
        append_line(self._folder / SIDECAR_FOLDER / "stage_segments" / file, lines)


def _why_no_rows(episode: Episode, result: Result) -> str:
    if not result.started and result.diagnosis:
        # Written as a hover, it would pass every task that returns to its start.
        return f"no step was flown. {result.diagnosis.summary}"
    if episode.task.route is None:
        return "it has no reference route."
    return "it has no steps, and the scorer compares steps."


def _split_folder(split: str | None) -> str:
    name = path_part(split or "no_split").lower()
    return f"test_{name}" if "seen" in name else name + _AS_SEEN


def _as_saved(rows: Floats) -> Floats:
    with np.errstate(over="ignore"):
        return np.asarray(rows[:, :4], np.float32)


def _settings(episode: Episode, location: _Location) -> str:
    """Return the text of a rollout's `instruction.txt`."""
    # Rows that SkyTwin makes hold bearings, and a rollout's own stay as they were.
    is_rollout = isinstance(episode.reported, RolloutRows)
    angles = (episode.metadata.obstacle_angle_mode or "yaw_legacy") if is_rollout else "phi"
    settings = {
        "prompt": episode.task.instruction,
        **vars(location),
        "obstacle_angle_mode": angles,
        "policy_angle_mode": episode.metadata.policy_angles,
        "policy": policy_and_vehicle(episode),
        "ending": episode.ending or "",
        "source": episode.path,
    }
    return "".join(f"{key}: {one_line(str(value))}\n" for key, value in settings.items())


def _write_mesh(scene: Scene, path: Path) -> bool:
    """Write the scene's mesh as OBJ, and return whether it has one."""
    if scene.mesh is None or scene.mesh_path is None:
        return False
    path.parent.mkdir(parents=True)
    if scene.mesh_path.suffix.lower() == ".obj" and scene.mesh_up == "z":
        shutil.copyfile(scene.mesh_path, path)
        return True
    with path.open("w", encoding="ascii") as file:
        np.savetxt(file, scene.mesh.vertices_m, "v %.17g %.17g %.17g")
        np.savetxt(file, scene.mesh.faces + 1, "f %d %d %d")
    return True
