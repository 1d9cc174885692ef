"""Finds the task file that an evaluation ran. Its output names neither that nor the map."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from skytwin_replay.episode.task_kinds import TaskKind
from skytwin_replay.readers.aerialdojo.dataset import TASK_FILE, Partition, TaskRow, read_partition
from skytwin_replay.readers.aerialdojo.dead_reckoning import could_be_of, follows_log
from skytwin_replay.readers.aerialdojo.outputs import Attempt, EvaluatorRun
from skytwin_replay.readers.aerialdojo.run_config import RunConfig
from skytwin_replay.readers.aerialdojo.tasks import partition_name
from skytwin_replay.readers.base import Skipped

_EPISODES_CHECKED = 200
_PATHS_CHECKED = 5
_MISFITS_ALLOWED = 0.1
_MOST_NAMES = 3

_NO_TASK = "Its start, goal and path are not known"


@dataclass(frozen=True)
class TaskFileMatch:
    """The task file that fits a run of the evaluator, or the notes on why none was chosen."""

    partition: Partition | None
    kind: TaskKind | None
    """The goal type. None if the semantic and the image tasks of the same flights both fit."""
    notes: tuple[str, ...] = ()
    files: tuple[Path, ...] = ()
    """Every task file that fits."""
    unreadable: tuple[Skipped, ...] = ()
    """The task files that could not be read, if no other fits."""
    unchecked: bool = False
    """There was no task file to try."""


def match_tasks(
    evaluation: EvaluatorRun, task_files: Sequence[Path], run_config: RunConfig
) -> TaskFileMatch:
    """Return the task file whose distances fit a run of the evaluator.

    `run_config` only chooses among the files that fit.
    """
    if not task_files:
        note = f"{_NO_TASK}. Pass --tasks with the AerialDojo dataset."
        return TaskFileMatch(None, None, (note,), unchecked=True)
    # Trying the named partition first usually saves parsing the whole dataset.
    named = [path for path in task_files if path.absolute().parent.name == run_config.partition]
    fitting = _best_fitting(evaluation, named)
    by_name = bool(fitting) and len(named) < len(task_files) and evaluation.log is None
    fitting = fitting or _best_fitting(evaluation, task_files)
    if not fitting:
        return _no_match(task_files)
    files = tuple(partition.path for partition in fitting)
    chosen = [
        partition for partition in fitting if partition.rows[0].kind == run_config.kind
    ] or fitting
    names = sorted({partition_name(partition.path, partition.rows[0]) for partition in chosen})
    if len(names) > 1 or not _same_flights(evaluation, chosen):
        listed = ", ".join(names if len(names) <= _MOST_NAMES else [*names[:_MOST_NAMES], "…"])
        note = f"{_NO_TASK}: several task files fit ({listed}). Give --tasks the one that was run."
        return TaskFileMatch(None, None, (note,), files)
    kinds = {partition.rows[0].kind for partition in chosen}
    kind = kinds.pop() if len(kinds) == 1 else None
    return TaskFileMatch(
        chosen[0], kind, _notes(run_config, kind, by_name, len(chosen) < len(fitting)), files
    )


def row_of(partition: Partition, attempt: Attempt) -> TaskRow | None:
    """Return an attempt's task by its id, or by its position if the log broke off before that."""
    if attempt.line:
        return partition.by_id.get(attempt.line.task_id)
    return partition.rows[attempt.index] if attempt.index < len(partition.rows) else None


def _notes(
    run_config: RunConfig, kind: TaskKind | None, map_from_config: bool, kind_from_config: bool
) -> tuple[str, ...]:
    trusted = {"the map": map_from_config, "the goal type": kind_from_config}
    notes = []
    if taken := " and ".join(what for what, is_trusted in trusted.items() if is_trusted):
        notes.append(f"The evaluator does not record {taken}; {run_config.source} was trusted.")
    if kind is None:
        notes.append(
            "The goal type is not known: the semantic and the image tasks both fit. Give --tasks "
            "the SemanticOGS or the ImageOGS folder."
        )
    elif run_config.kind not in (None, kind):
        notes.append(
            f"It is read as {kind}, by the task file, but {run_config.source} "
            f"says {run_config.kind}."
        )
    return tuple(notes)


def _no_match(task_files: Sequence[Path]) -> TaskFileMatch:
    errors = ((path, read_partition(path)) for path in task_files)
    unreadable = (Skipped(path, str(e)) for path, e in errors if not isinstance(e, Partition))
    note = f"{_NO_TASK}: no {TASK_FILE} has its ids and distances. Check --tasks."
    return TaskFileMatch(None, None, (note,), unreadable=tuple(unreadable))


def _best_fitting(evaluation: EvaluatorRun, task_files: Sequence[Path]) -> list[Partition]:
    attempts = evaluation.attempts[:_EPISODES_CHECKED]
    partitions = (read for read in map(read_partition, task_files) if isinstance(read, Partition))
    misfits = {p: n for p in partitions if (n := _misfits(p, attempts)) is not None}
    fewest = min(misfits.values(), default=None)
    return [partition for partition, n in misfits.items() if n == fewest]


def _misfits(partition: Partition, attempts: Sequence[Attempt]) -> tuple[int, int] | None:
    """Count the episodes that cannot be of this partition, and the paths that contradict it.

    Return None if there are too many of the first.
    """
    foreign = strayed = 0
    for number, attempt in enumerate(attempts):
        row = row_of(partition, attempt)
        if row is None or not could_be_of(row, attempt):
            foreign += 1
        elif number < _PATHS_CHECKED:
            strayed += not follows_log(row, attempt)
        if foreign > _MISFITS_ALLOWED * len(attempts):
            return None
    return foreign, strayed


def _same_flights(evaluation: EvaluatorRun, partitions: Sequence[Partition]) -> bool:
    def flights(partition: Partition) -> tuple[object, ...]:
        rows = (row_of(partition, attempt) for attempt in evaluation.attempts)
        return tuple(row and (row.start_ned_m, row.goals_ned_m) for row in rows)

    return len(set(map(flights, partitions))) == 1
