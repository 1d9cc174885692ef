"""HUGE-Bench's stage sidecar, which says what each episode's task and stages are."""

from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

from skytwin_core.files.access import read_json_lines
from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.validation import validated
from skytwin_replay.episode.conventions.huge_bench import TASK_KINDS
from skytwin_replay.episode.task import Stage
from skytwin_replay.episode.task_kinds import BUILT_IN_TASKS, TaskKind

SIDECAR_FOLDER = "stage_annotations"

_WHERE_TO_GET_IT = (
    "Pass --stages with the folder trajectory_generation/stage_annotations of "
    "https://github.com/jingyu198/HUGE-Bench."
)


@dataclass(frozen=True)
class EpisodeAnnotation:
    """What the sidecar says about one episode."""

    kind: TaskKind
    scene: str
    length: int
    instruction: str
    stages: tuple[Stage, ...]


@dataclass(frozen=True)
class TaskInfo:
    """An episode's task and stages as far as they are known, with notes on what is not."""

    kind: TaskKind | None
    stages: tuple[Stage, ...] = ()
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class _MappingRow:
    episode_index: int
    task_id: str
    task_episode_index: int
    env_id: str
    length: int
    instruction: str = ""


@dataclass(frozen=True)
class _SegmentRow:
    episode_index: int
    subtask_id: int
    frame_start: int
    frame_end: int
    subtask_text: str = ""


class Sidecar:
    """HUGE-Bench's folder of stage annotations. Each split is read when it is first needed."""

    def __init__(self, folder: Path) -> None:
        places = folder, folder / SIDECAR_FOLDER, folder / "trajectory_generation" / SIDECAR_FOLDER
        found = next((place for place in places if (place / "episode_mapping").is_dir()), None)
        if found is None:
            raise SkyTwinError(f"{folder}: it has no episode_mapping folder. {_WHERE_TO_GET_IT}")
        self._folder = found
        self._splits: dict[str, dict[tuple[str, int], EpisodeAnnotation] | SkyTwinError] = {}
        self.files = tuple(sorted(found.glob("*/*.jsonl")))

    @staticmethod
    def beside(dataset: Path) -> "Sidecar | None":
        """Return the sidecar in a dataset's folder or the two above it, or None.

        That is where `skytwin generate` writes it.
        """
        root = dataset.resolve()
        places = (folder / SIDECAR_FOLDER for folder in (root, *root.parents[:2]))
        return next((Sidecar(p) for p in places if (p / "episode_mapping").is_dir()), None)

    def find(self, split: str, task_id: str, index: int) -> EpisodeAnnotation | None:
        """Return an episode's annotation, or None.

        Under the task id `overall`, the index is that of the merged dataset.
        """
        if split not in self._splits:
            try:
                self._splits[split] = self._read_split(split)
            except SkyTwinError as error:
                self._splits[split] = error
        episodes = self._splits[split]
        if isinstance(episodes, SkyTwinError):
            raise episodes
        return episodes.get((task_id, index))

    def _read_split(self, split: str) -> dict[tuple[str, int], EpisodeAnnotation]:
        mapping = self._folder / "episode_mapping" / f"{split}.jsonl"
        if mapping not in self.files:
            return {}
        segments_path = self._folder / "stage_segments" / mapping.name
        segments = defaultdict(list)
        for where, value in read_json_lines(segments_path, "stage sidecar"):
            segment = validated(_SegmentRow, value, where)
            segments[segment.episode_index].append(segment)
        episodes = {}
        for where, value in read_json_lines(mapping, "stage sidecar"):
            row = validated(_MappingRow, value, where)
            if row.task_id in TASK_KINDS:
                annotated = _annotated(row, segments[row.episode_index])
                episodes["overall", row.episode_index] = annotated
                episodes[row.task_id, row.task_episode_index] = annotated
        return episodes


def identify(settings: dict[str, str], length: int, sidecar: Sidecar | None) -> TaskInfo:
    """Return an episode's kind of task and its stages, as far as the sidecar gives them.

    `settings` has the keys of a rollout's `instruction.txt`, and `length` counts its rows.
    """
    task_id, split, index = (settings.get(key, "") for key in ("task_id", "split", "episode_index"))
    kind = TASK_KINDS.get(task_id)
    unknown = "stages are" if kind else "task and stages are"
    if sidecar is None:
        return TaskInfo(kind, notes=(f"The {unknown} not known. {_WHERE_TO_GET_IT}",))
    is_index = index.isdecimal() and len(index) < 20
    known = sidecar.find(split, task_id, int(index)) if is_index else None
    if known is None:
        problem = "has no such episode"
    elif not known.stages:
        problem = "has stages that do not cover this episode"
    elif known.scene != settings.get("env_id"):
        problem = f"has this episode in {known.scene}, not in {settings.get('env_id')}"
    elif known.length == length:
        return TaskInfo(known.kind, known.stages)
    elif length < known.length and known.instruction == settings.get("prompt"):
        kept = (replace(s, last=min(s.last, length - 1)) for s in known.stages if s.first < length)
        note = (
            f"The reference has {length} of the sidecar's {known.length} rows. It is taken for a "
            "capped run, and scored against that part alone."
        )
        return TaskInfo(known.kind, tuple(kept), (note,))
    else:
        problem = f"gives this episode {known.length} rows, not {length}"
    note = f"The {unknown} not known: the sidecar {problem}. Was the dataset regenerated?"
    return TaskInfo(kind, notes=(note,))


def segment_of(stage: Stage) -> dict[str, int | str]:
    """Return a stage's fields for a line of `stage_segments`, for writing a sidecar."""
    return {
        "subtask_id": stage.id,
        "frame_start": stage.first,
        "frame_end": stage.last,
        "subtask_text": stage.text,
    }


def _annotated(row: _MappingRow, segments: list[_SegmentRow]) -> EpisodeAnnotation:
    """Return an episode's annotation. It has no stages unless the segments cover it exactly."""
    kind = TASK_KINDS[row.task_id]
    stages = tuple(
        Stage.of(kind, part.subtask_id, part.frame_start, part.frame_end, part.subtask_text)
        for part in sorted(segments, key=lambda part: part.frame_start)
        if 0 <= part.subtask_id < len(BUILT_IN_TASKS[kind].stages)
        and part.frame_start <= part.frame_end
    )
    whole = [0, *(stage.last + 1 for stage in stages)] == [*(s.first for s in stages), row.length]
    return EpisodeAnnotation(kind, row.env_id, row.length, row.instruction, stages if whole else ())
