"""Writing a plan as LeRobot v2.1 datasets, one for each split."""

import logging
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from skytwin_core.files.access import folder_written_whole
from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.progress import console, progress
from skytwin_core.utils.validation import plain
from skytwin_eval.datasets.episode_file import (
    FPS,
    EpisodeLocation,
    Features,
    features_of,
    write_episode,
)
from skytwin_eval.datasets.observations import SceneCameras, Step
from skytwin_eval.datasets.splits import DatasetPlan, Demonstration
from skytwin_eval.datasets.stage_files import write_json, write_json_lines, write_sidecar
from skytwin_replay.readers.huge_bench.stage_annotations import SIDECAR_FOLDER
from skytwin_scene.scene import Scene

log = logging.getLogger("skytwin")

DATASETS_FOLDER = "task_overall"

_CHUNK_EPISODES = 1000
_DATA_PATH = "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet"


def require_room(out: Path) -> None:
    """Raise an error if `out` already holds a dataset. It may hold anything else."""
    if out.exists() and not out.is_dir():
        raise SkyTwinError(f"{out}: this is a file. Give a folder for --out.")
    for path in (out / DATASETS_FOLDER, out / SIDECAR_FOLDER):
        if path.exists() or path.is_symlink():
            raise SkyTwinError(
                f"{path}: it is already there, and is never overwritten. "
                "Give another --out, or move it away."
            )


def write_dataset(plan: DatasetPlan, out: Path) -> None:
    """Render and write every split. The folders take their names only once all are complete."""
    require_room(out)
    scenes = dict.fromkeys(each.scene for split in plan.splits.values() for each in split)
    cameras_of = {scene: SceneCameras(scene, plan.config) for scene in scenes}
    features = features_of(plan.config)
    # The inner one takes its name first, so the datasets are never found without their stages.
    with (
        folder_written_whole(out / DATASETS_FOLDER) as datasets,
        folder_written_whole(out / SIDECAR_FOLDER) as sidecar,
    ):
        for split, flights in plan.splits.items():
            if flights:
                _write_split(datasets / split, flights, features, cameras_of)
        write_json(datasets / "generation.json", _generation(plan, cameras_of))
        write_sidecar(sidecar, plan)
        require_room(out)


def _generation(plan: DatasetPlan, cameras_of: Mapping[Scene, SceneCameras]) -> dict[str, Any]:
    return {
        "skytwin": version("skytwin"),
        "settings": plain(plan.config),
        "renderers": {scene.name: each.twin.name for scene, each in cameras_of.items()},
        "held_out": plan.held_out(),
        "notes": plan.notes,
    }


def _write_split(
    root: Path,
    flights: Sequence[Demonstration],
    features: Features,
    cameras_of: Mapping[Scene, SceneCameras],
) -> None:
    instructions: dict[str, int] = {}
    episodes, statistics, frame_count = [], [], 0
    label = f"Rendering {root.name}"
    with progress(label, sum(len(flight.route) for flight in flights)) as advance:
        for index, flight in enumerate(flights):
            cameras = cameras_of[flight.scene]
            task_index = instructions.setdefault(flight.task.instruction, len(instructions))
            location = EpisodeLocation(index, frame_count, task_index, flight.scene.name)
            name = _DATA_PATH.format(episode_chunk=index // _CHUNK_EPISODES, episode_index=index)
            rows = _counted(cameras.rows(flight), advance)
            found = write_episode(root / name, features, location, rows)
            statistics.append({"episode_index": index, "stats": found})
            episodes.append(_episode(index, flight, cameras))
            frame_count += len(flight.route)
            if not console.is_terminal:
                log.info("%s: episode %d of %d is written.", root.name, index + 1, len(flights))
    tasks = ({"task_index": index, "task": text} for text, index in instructions.items())
    write_json_lines(root / "meta" / "tasks.jsonl", tasks)
    write_json_lines(root / "meta" / "episodes.jsonl", episodes)
    write_json_lines(root / "meta" / "episodes_stats.jsonl", statistics)
    info = _info(len(flights), frame_count, len(instructions), features)
    write_json(root / "meta" / "info.json", info)


def _counted(rows: Iterator[Step], advance: Callable[[float], None]) -> Iterator[Step]:
    for row in rows:
        advance(1)
        yield row


def _episode(index: int, flight: Demonstration, cameras: SceneCameras) -> dict[str, Any]:
    """HUGE-Bench's fields, then what it takes to fly the episode again."""
    return {
        "episode_index": index,
        "tasks": [flight.task.instruction],
        "length": len(flight.route),
        "env_id": flight.scene.name,
        "task_id": flight.task_id,
        "target": flight.target or "",
        "seed": flight.seed,
        "scene_source": flight.scene.source,
        "state_offset_m": cameras.settings.state_offset_m,
        "obstacle_angle_mode": cameras.settings.obstacle_angle_mode,
    }


def _info(episodes: int, frames: int, instructions: int, features: Features) -> dict[str, Any]:
    return {
        "codebase_version": "v2.1",
        "robot_type": "drone",
        "total_episodes": episodes,
        "total_frames": frames,
        "total_tasks": instructions,
        "total_videos": 0,
        "total_chunks": math.ceil(episodes / _CHUNK_EPISODES),
        "chunks_size": _CHUNK_EPISODES,
        "fps": FPS,
        "splits": {"train": f"0:{episodes}"},  # LeRobot's name for all of a dataset.
        "data_path": _DATA_PATH,
        "video_path": None,
        "features": features,
    }
