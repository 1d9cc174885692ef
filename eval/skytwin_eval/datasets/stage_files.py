"""The stage annotations, in HUGE-Bench's layout. Its fields for raw generator files are null."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from skytwin_eval.datasets.splits import Demonstration
from skytwin_replay.readers.huge_bench.stage_annotations import segment_of


def write_sidecar(folder: Path, splits: Mapping[str, Sequence[Demonstration]]) -> None:
    """Write each split's episode mapping and stage segments, and their manifest."""
    for name, flights in splits.items():
        write_json_lines(folder / "episode_mapping" / f"{name}.jsonl", _mapping(flights))
        write_json_lines(folder / "stage_segments" / f"{name}.jsonl", _segments(flights))
    counts = {
        name: {"episodes": len(flights), "stage_segments": len(list(_segments(flights)))}
        for name, flights in splits.items()
    }
    manifest = {
        "format_version": 1,
        "task_order": list(dict.fromkeys(each.task_id for each in splits["train"])),
        "splits": counts,
        "total_episodes": sum(count["episodes"] for count in counts.values()),
        "total_stage_segments": sum(count["stage_segments"] for count in counts.values()),
        "files": [_manifest_entry(path, folder) for path in sorted(folder.glob("*/*.jsonl"))],
    }
    write_json(folder / "manifest.json", manifest)


def write_json_lines(path: Path, rows: Iterable[Any]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


def write_json(path: Path, content: Any) -> None:
    path.write_text(json.dumps(content, indent=2) + "\n")


def _mapping(flights: Sequence[Demonstration]) -> Iterator[dict[str, Any]]:
    earlier: Counter[str] = Counter()
    for index, flight in enumerate(flights):
        yield _identity(index, flight) | {
            "task_episode_index": earlier[flight.task_id],
            "length": len(flight.route),
            "instruction": flight.task.instruction,
            "num_stages": len(flight.route.stages),
            "subtask_file": None,
        }
        earlier[flight.task_id] += 1


def _segments(flights: Sequence[Demonstration]) -> Iterator[dict[str, Any]]:
    for index, flight in enumerate(flights):
        for stage in flight.route.stages:
            yield _identity(index, flight) | segment_of(stage)


def _identity(index: int, flight: Demonstration) -> dict[str, Any]:
    return {
        "episode_index": index,
        "task_id": flight.task_id,
        "env_id": flight.scene.name,
        "annotation_provenance": "skytwin",
        **dict.fromkeys(("traj_id", "pose_start", "pose_end")),
    }


def _manifest_entry(path: Path, folder: Path) -> dict[str, Any]:
    content = path.read_bytes()
    return {
        "path": path.relative_to(folder).as_posix(),
        "size_bytes": len(content),
        "sha256": hashlib.sha256(content).hexdigest(),
    }
