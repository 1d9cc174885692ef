"""What a dataset's `meta/` folder says: its features, and where each episode is kept."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from skytwin_core.files.access import read_json, read_json_lines
from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.validation import validated
from skytwin_replay.episode.conventions.huge_bench import ObstacleAngles
from skytwin_replay.episode.trajectory import FARTHEST_M
from skytwin_replay.readers.lerobot import INFO
from skytwin_replay.readers.lerobot.parquet import read_records
from skytwin_replay.readers.lerobot.state import Feature, StateLayout, find_state

_VERSION = re.compile(r"v?([23])(\.\d+)*")
_TEMPLATE = re.compile(r"([^{}\0]|\{[a-z_]+(:0?\d{0,2}d)?\}){1,200}")
"""Plain names and padded numbers. Python's format strings can do much more than that."""

_Seconds = Annotated[float, Field(ge=0, le=1e9)]
_Metres = Annotated[float, Field(ge=-FARTHEST_M, le=FARTHEST_M)]


@dataclass(frozen=True)
class _Info:
    fps: Annotated[float, Field(ge=1e-3, le=1e4)]
    features: dict[str, Feature]
    data_path: str
    video_path: str | None = None
    chunks_size: Annotated[int, Field(gt=0)] = 1000
    total_episodes: int = 0


@dataclass(frozen=True, kw_only=True)
class GenerationInfo:
    """What `skytwin generate` adds to an episode's record."""

    scene_source: str | None = None
    state_offset_m: tuple[_Metres, _Metres, _Metres] | None = None
    """The offset that was added to each position to make a state."""
    obstacle_angle_mode: ObstacleAngles | None = None
    picture_every: Annotated[int, Field(ge=1)] = 1
    """Only every nth row has pictures."""
    search_goal_m: tuple[_Metres, _Metres, _Metres] | None = None
    """The anchor, if the episode is a search."""
    search_goal_name: str = ""
    search_step_budget: Annotated[int, Field(ge=1)] | None = None


@dataclass(frozen=True)
class _Record(GenerationInfo):
    episode_index: Annotated[int, Field(ge=0)]
    tasks: tuple[str, ...] | str = ()
    env_id: str | None = None
    task_id: str | int | None = None
    length: int | None = None


@dataclass(frozen=True)
class _Place:
    """Where v3.0 keeps an episode's rows, or its part of a video."""

    chunk_index: int
    file_index: int
    from_timestamp: _Seconds = 0.0
    to_timestamp: _Seconds | None = None


@dataclass(frozen=True)
class EpisodeClip:
    """The part of a video file that belongs to one episode."""

    path: Path
    from_s: float = 0.0
    to_s: float | None = None
    """Where the clip ends. None if the episode has the file to itself."""


@dataclass(frozen=True)
class EpisodeEntry:
    """One episode as `meta/` lists it, with the files that hold it."""

    index: int
    instruction: str
    scene: str | None
    task_id: str | None
    """HUGE-Bench's id of the task, which its merged datasets give."""
    listed_in: Path
    data: Path
    clips: dict[str, EpisodeClip]
    generation: GenerationInfo
    length: int | None
    """Its number of rows, as the list of episodes states it."""


@dataclass(frozen=True, eq=False)
class Dataset:
    """A LeRobot dataset, as its `meta/` folder describes it."""

    root: Path
    version: str
    shares_files: bool
    """Whether a data file holds many episodes, as from v3.0 on."""
    fps: float
    features: dict[str, Feature]
    state: StateLayout
    entries: tuple[EpisodeEntry, ...]
    total: int
    """How many episodes a whole copy has."""


def open_dataset(root: Path) -> Dataset:
    path = root / INFO
    table = read_json(path, "dataset's description")
    version = table.get("codebase_version") if isinstance(table, dict) else None
    match = _VERSION.fullmatch(str(version))
    if match is None:
        raise SkyTwinError(
            f"{path}: its `codebase_version` is {version or 'missing'}, and SkyTwin reads LeRobot "
            "v2.0, v2.1 and v3.0. Convert the dataset with LeRobot's own scripts."
        )
    info, shares_files = validated(_Info, table, path), match[1] == "3"
    state = find_state(info.features, path)
    entries = tuple(_entries_v3(root, info) if shares_files else _entries_v2(root, info))
    # Only v3.0's list can itself be partly downloaded. In v2 the stated total may be stale.
    total = max(len(entries), info.total_episodes if shares_files else 0)
    return Dataset(root, match[0], shares_files, info.fps, info.features, state, entries, total)


def _entries_v2(root: Path, info: _Info) -> Iterator[EpisodeEntry]:
    path, videos = root / "meta" / "episodes.jsonl", _video_keys(info)
    for where, value in read_json_lines(path, "list of episodes"):
        record = validated(_Record, value, where)
        index = record.episode_index
        fields = {"episode_index": index, "episode_chunk": index // info.chunks_size}
        clips = {
            k: EpisodeClip(_inside(root, info.video_path, video_key=k, **fields)) for k in videos
        }
        yield _entry(record, path, _inside(root, info.data_path, **fields), clips)


def _entries_v3(root: Path, info: _Info) -> Iterator[EpisodeEntry]:
    folder, videos = root / "meta" / "episodes", _video_keys(info)
    paths = sorted(folder.rglob("[!.]*.parquet"))
    if not paths:
        raise SkyTwinError(f"{folder}: the list of episodes is missing. Download all of meta/.")
    for path in paths:
        for row in read_records(path, without="stats/"):
            data, _ = _placed(root, info.data_path, row, "data/", path)
            clips = {}
            for key in videos:
                video, place = _placed(root, info.video_path, row, f"videos/{key}/", path, key)
                clips[key] = EpisodeClip(video, place.from_timestamp, place.to_timestamp)
            yield _entry(validated(_Record, row, path), path, data, clips)


def _placed(
    root: Path, template: str | None, row: dict[str, Any], prefix: str, where: Path, key: str = ""
) -> tuple[Path, _Place]:
    columns = {name.removeprefix(prefix): v for name, v in row.items() if name.startswith(prefix)}
    place = validated(_Place, columns, f"{where}, under {prefix}")
    numbers = {"chunk_index": place.chunk_index, "file_index": place.file_index}
    return _inside(root, template, video_key=key, **numbers), place


def _entry(
    record: _Record, listed_in: Path, data: Path, clips: dict[str, EpisodeClip]
) -> EpisodeEntry:
    tasks = (record.tasks,) if isinstance(record.tasks, str) else record.tasks
    task_id = None if record.task_id is None else str(record.task_id)
    instruction = " / ".join(task.strip() for task in tasks)
    index, scene = record.episode_index, record.env_id
    return EpisodeEntry(
        index, instruction, scene, task_id, listed_in, data, clips, record, record.length
    )


def _video_keys(info: _Info) -> list[str]:
    return [key for key, f in info.features.items() if f.dtype == "video" and f.is_picture]


def _inside(root: Path, template: str | None, **fields: object) -> Path:
    """Return the path that a template names, or raise if it leads out of the dataset.

    Only the text is checked, because Hugging Face's cache makes every file a link to elsewhere.
    """
    try:
        relative = template.format(**fields) if template and _TEMPLATE.fullmatch(template) else ""
    except (KeyError, ValueError):
        relative = ""
    if not relative or relative.startswith("/") or ".." in relative.split("/"):
        raise SkyTwinError(
            f"{root / INFO}: `{relative or template}` does not name a file inside the dataset. "
            "Correct its `data_path` or `video_path`."
        )
    return root / relative
