"""Writing a plan as LeRobot v2.1 datasets, with its episodes rendered by a suite's workers."""

import logging
import math
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.progress import console, progress
from skytwin_core.utils.text import count
from skytwin_core.utils.validation import plain
from skytwin_eval.datasets.config import ROUTES_FOLDER, SEARCHES
from skytwin_eval.datasets.episode_file import FPS, EpisodeLocation, Features
from skytwin_eval.datasets.rendering import EpisodeRendering
from skytwin_eval.datasets.route_rows import RouteRows
from skytwin_eval.datasets.search_rows import SearchRows
from skytwin_eval.datasets.splits import DatasetPlan, Demonstration
from skytwin_eval.datasets.stage_files import write_json, write_json_lines, write_sidecar
from skytwin_eval.datasets.unfinished import COMPLETE, RECEIPTS, unfinished_folder
from skytwin_eval.suites.flying import terminated_as_by_ctrl_c
from skytwin_eval.suites.job import Job, JobSettings
from skytwin_eval.suites.resume.digests import code_digest, scene_digest
from skytwin_eval.suites.resume.fingerprint import PinnedFiles
from skytwin_eval.suites.workers.executors import ExecutorOptions, rendering_executor
from skytwin_replay.episode.config import FlightSpec
from skytwin_replay.readers.huge_bench.stage_annotations import SIDECAR_FOLDER

log = logging.getLogger("skytwin")

_CHUNK_EPISODES = 1000
_DATA_PATH = "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet"
_EPISODE_TIMEOUT_S = 6 * 3600.0
"""Only a worker that hangs takes so long, even with a large scene on one core."""
_RESUMING = "The finished episodes are kept, and the same command goes on from them."


class _Episode(NamedTuple):
    folder: str
    split: str
    flight: Demonstration
    rendering: EpisodeRendering


def write_dataset(plan: DatasetPlan, out: Path, options: ExecutorOptions) -> None:
    """Render what is left of a plan. The folders take their names only once all are complete."""
    scenes = dict.fromkeys(each.scene for split in plan.splits.values() for each in split)
    digests = {scene.name: scene_digest(scene) for scene in scenes}
    with unfinished_folder(out, plan.config, _inputs(plan, digests)) as work:
        if not (work / COMPLETE).exists():
            episodes = list(_episodes(plan, work))
            _render(episodes, work, digests, options)
            _describe(plan, episodes, work)


def _inputs(plan: DatasetPlan, digests: dict[str, str]) -> dict[str, Any]:
    """Return all that the episodes depend on, by the words that a user knows it by."""
    flags = {f"--{name.replace('_', '-')}": value for name, value in plain(plan.config).items()}
    del flags["--tasks"]
    return flags | {
        "--task": plan.config.kinds,
        "--views": sorted(plan.config.views),
        "--unseen": sorted(plan.config.unseen),
        "--scene, with a digest of its content,": list(digests.items()),
        "SkyTwin's code": code_digest(),
    }


def _episodes(plan: DatasetPlan, work: Path) -> Iterator[_Episode]:
    route_rows = cache(lambda scene: RouteRows(scene, plan.config))
    for (folder, split), flights in plan.datasets().items():
        instructions: dict[str, int] = {}
        frame_count = 0
        for index, flight in enumerate(flights):
            task_index = instructions.setdefault(flight.task.instruction, len(instructions))
            name = _DATA_PATH.format(episode_chunk=index // _CHUNK_EPISODES, episode_index=index)
            is_search = flight.kind in SEARCHES
            rendering = EpisodeRendering(
                plan.config,
                SearchRows(flight.kind, plan.config) if is_search else route_rows(flight.scene),
                flight.kind,
                flight.target,
                flight.seed,
                flight.task,
                EpisodeLocation(index, frame_count, task_index, flight.scene.name),
                work / folder / split / name,
                work / RECEIPTS / f"{folder}-{split}-{index}.json",
            )
            yield _Episode(folder, split, flight, rendering)
            frame_count += len(flight.route)


def _render(
    episodes: Sequence[_Episode], work: Path, digests: dict[str, str], options: ExecutorOptions
) -> None:
    """Render the episodes that have no receipt. Raise an error at the first that fails."""
    # A worker keeps only one scene open.
    left = [each for each in episodes if each.rendering.receipt() is None]
    left.sort(key=lambda each: each.flight.scene.name)
    if done := len(episodes) - len(left):
        log.info("Resuming: %d of %s already written.", done, count(len(episodes), "episode"))
    if not left:
        return
    settings = JobSettings(work, Path.cwd(), code_digest(), {}, "none", _EPISODE_TIMEOUT_S)
    jobs = (_job(settings, number, each, digests) for number, each in enumerate(left))
    try:
        with (
            closing(rendering_executor(options, len(left))) as executor,
            terminated_as_by_ctrl_c(),
            progress("Rendering", sum(len(each.flight.route) for each in left)) as advance,
        ):
            for written, outcome in enumerate(executor.fly(jobs), start=done + 1):
                if (row := outcome.row).status != "flown":
                    raise SkyTwinError(
                        f"{row.file} could not be rendered. {row.reason} {_RESUMING}"
                    )
                advance(len(left[row.number].flight.route))
                if not console.is_terminal:
                    log.info("Episode %d of %d is written.", written, len(episodes))
    except KeyboardInterrupt:
        log.warning("%s", _RESUMING)
        raise


def _job(settings: JobSettings, number: int, episode: _Episode, digests: dict[str, str]) -> Job:
    flight, rendering = episode.flight, episode.rendering
    return Job(
        settings,
        variant="",
        number=number,
        file=str(rendering.path.relative_to(settings.out)),
        spec=FlightSpec(flight.scene.source, flight.kind, seed=flight.seed),
        task_digest="",
        scene_digest=digests[flight.scene.name],
        policy_pin=PinnedFiles.of(),
        vehicle_pin=PinnedFiles.of(),
        work=rendering,
    )


def _describe(plan: DatasetPlan, episodes: Sequence[_Episode], work: Path) -> None:
    """Write everything but the episodes themselves."""
    datasets = plan.datasets()
    for folder, split in datasets:
        own = [each for each in episodes if (each.folder, each.split) == (folder, split)]
        _write_meta(work / folder / split / "meta", own)
    for folder in {folder for folder, _ in datasets}:
        own = [each for each in episodes if each.folder == folder]
        write_json(work / folder / "generation.json", _generation(plan, own))
    if routes := {s: flights for (f, s), flights in datasets.items() if f == ROUTES_FOLDER}:
        write_sidecar(work / SIDECAR_FOLDER, routes)


def _receipt(episode: _Episode) -> dict[str, Any]:
    if (receipt := episode.rendering.receipt()) is None:
        raise SkyTwinError(f"{episode.rendering.path}: it is missing or cut off. {_RESUMING}")
    return receipt


def _generation(plan: DatasetPlan, episodes: Sequence[_Episode]) -> dict[str, Any]:
    renderers: dict[str, set[str]] = {}
    for each in episodes:
        renderers.setdefault(each.flight.scene.name, set()).add(_receipt(each)["renderer"])
    return {
        "skytwin": version("skytwin"),
        "settings": plain(plan.config),
        "renderers": {scene: " and ".join(sorted(names)) for scene, names in renderers.items()},
        "held_out": plan.held_out(),
        "notes": plan.notes,
    }


def _write_meta(folder: Path, episodes: Sequence[_Episode]) -> None:
    texts = dict.fromkeys(each.flight.task.instruction for each in episodes)
    tasks = ({"task_index": index, "task": text} for index, text in enumerate(texts))
    write_json_lines(folder / "tasks.jsonl", tasks)
    write_json_lines(folder / "episodes.jsonl", map(_record, episodes))
    statistics = (
        {"episode_index": index, "stats": _receipt(each)["stats"]}
        for index, each in enumerate(episodes)
    )
    write_json_lines(folder / "episodes_stats.jsonl", statistics)
    frame_count = sum(len(each.flight.route) for each in episodes)
    features = episodes[0].rendering.maker.features()
    write_json(folder / "info.json", _info(len(episodes), frame_count, len(texts), features))


def _record(episode: _Episode) -> dict[str, Any]:
    """Return HUGE-Bench's fields of an episode, then what it takes to fly it again."""
    flight, rendering = episode.flight, episode.rendering
    every = rendering.config.every
    return {
        "episode_index": rendering.location.episode_index,
        "tasks": [flight.task.instruction],
        "length": len(flight.route),
        "env_id": flight.scene.name,
        "task_id": flight.task_id,
        "target": flight.target or "",
        "seed": flight.seed,
        "scene_source": flight.scene.source,
        **rendering.maker.record(flight),
        **({"picture_every": every} if every > 1 else {}),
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
