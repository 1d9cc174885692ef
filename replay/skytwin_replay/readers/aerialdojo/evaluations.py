"""Episodes from what the evaluator reported, with as much of their tasks as can be found."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from skytwin_replay.analysis.metrics.search import LOG_ROUNDING_M
from skytwin_replay.episode.conventions.aerialdojo import MOUNTS
from skytwin_replay.episode.episode import NOMINAL_STEP_S, Decision, Episode, Event, SearchOutcome
from skytwin_replay.episode.task import Task
from skytwin_replay.episode.trajectory import Trajectory
from skytwin_replay.readers.aerialdojo import tasks
from skytwin_replay.readers.aerialdojo.dataset import TaskRow
from skytwin_replay.readers.aerialdojo.dead_reckoning import could_be_of, first_mismatch, rebuild
from skytwin_replay.readers.aerialdojo.matching import TaskFileMatch, match_tasks, row_of
from skytwin_replay.readers.aerialdojo.outputs import Attempt, EvaluatorRun
from skytwin_replay.readers.aerialdojo.run_config import RunConfig, run_config_of
from skytwin_replay.readers.base import Skipped, Source

_PAPER_RADIUS_M = 3.0

_NO_LOG = "There is no path: it needs the evaluator's console log, saved beside its summary."
_BROKEN_OFF = "The log breaks off during this episode, so it has no verdict."
_STOPPED_FOR_IT = (
    "The evaluator ended it on entering the radius (`terminate_on_success`), which the paper's "
    "rules do not allow. That is taken for a stop."
)


@dataclass(frozen=True, eq=False)
class _Context:
    """What the episodes of one evaluation share."""

    evaluation: EvaluatorRun
    run_config: RunConfig
    match: TaskFileMatch

    @cached_property
    def radius_range_m(self) -> tuple[float, float]:
        """The least and the greatest success radius that agree with the evaluator's verdicts."""
        lines = [attempt.line for attempt in self.evaluation.attempts if attempt.line]
        inside = [line.distance_to_goal_m for line in lines if line.within_success_radius]
        outside = [line.distance_to_goal_m for line in lines if not line.within_success_radius]
        least_m, most_m = max(inside, default=0.0), min(outside, default=np.inf)
        set_m = self.run_config.radius_m
        if set_m is not None and least_m <= set_m < most_m:
            return set_m, set_m
        return least_m, float(np.nextafter(most_m, 0)) if outside else np.inf

    @cached_property
    def ids_are_unique(self) -> bool:
        attempts = self.evaluation.attempts
        return len({attempt.id for attempt in attempts}) == len(attempts)

    @cached_property
    def budget(self) -> int | None:
        """The evaluator's step budget, which is known only if an episode used it up."""
        return next((a.steps for a in self.evaluation.attempts if a.ending == "budget"), None)


def evaluation_sources(
    evaluation: EvaluatorRun, task_files: Sequence[Path]
) -> Iterator[Source | Skipped]:
    run_config = run_config_of(evaluation)
    match = match_tasks(evaluation, task_files, run_config)
    context = _Context(evaluation, run_config, match)
    yield from match.unreadable
    shared = (
        evaluation.path,
        evaluation.log,
        run_config.config,
        *run_config.unreadable,
        *match.files,
    )
    for attempt in evaluation.attempts:
        name, own = _name(context, attempt), _own_files(match, attempt)
        files = tuple(path for path in (*shared, *own) if path)
        yield Source(evaluation.path, name, files, partial(_episode, context, attempt))


def _name(context: _Context, attempt: Attempt) -> str:
    partition, part = context.match.partition, context.evaluation.part
    place = partition.rows[0].map_name if partition else context.evaluation.path.stem
    number = attempt.id if context.ids_are_unique else attempt.index
    return f"{place}/{number}" + (f" (run {part})" if part else "")


def _own_files(match: TaskFileMatch, attempt: Attempt) -> tuple[Path | None, ...]:
    if match.partition is None or (row := row_of(match.partition, attempt)) is None:
        return ()
    task_file = match.partition.path
    return tasks.route_path(task_file, row), tasks.picture_path(task_file, row)


def _episode(context: _Context, attempt: Attempt) -> Episode:
    partition = context.match.partition
    row = row_of(partition, attempt) if partition else None
    if partition is None or row is None or not could_be_of(row, attempt):
        return _without_task(context, attempt)
    track, strayed = _path(row, attempt)
    task, missing = tasks.whole_task(partition.path, row, context.match.kind, track)
    episode = _as_reported(context, attempt, _distances_m(attempt, row, track))
    return replace(
        episode,
        task=replace(task, step_budget=context.budget or task.step_budget),
        scene=row.map_name,
        # The benchmark teleports, so the drone is wherever the policy asked.
        true=track,
        commanded=track,
        other_goals=partition.other_goals(row, track.positions_m[-1]) if track else (),
        notes=episode.notes + strayed + missing + _budget_note(context.budget, task),
    )


def _as_reported(context: _Context, attempt: Attempt, distances_m: tuple[float, ...]) -> Episode:
    t_s = np.arange(attempt.steps + 1) * NOMINAL_STEP_S
    line, ending = attempt.line, attempt.ending
    reported = SearchOutcome(
        success=line.success if line else None,
        oracle_success=line.oracle_success if line else None,
        collision=line.collision if line else ending == "contact",
        distance_to_goal_m=attempt.final_m,
        travelled_m=attempt.travelled_m,
        steps=attempt.steps,
        distances_m=distances_m,
        radius_range_m=context.radius_range_m,
    )
    contact = Event(float(t_s[-1]), "contact", "The evaluator reported a collision.")
    return Episode(
        path=context.evaluation.path,
        task=Task(goal_unknown=True),
        step_t_s=t_s,
        nominal_clock=True,
        decisions=tuple(Decision(a.step - (a.action != "stop"), a.action) for a in attempt.logged),
        mounts=MOUNTS,
        events=(contact,) if reported.collision else (),
        ending=ending,
        finished=ending is not None,
        reported=reported,
        settings={"policy": line.policy} if line and line.policy else {},
        notes=context.run_config.notes + context.match.notes + _notes(context, attempt),
    )


def _without_task(context: _Context, attempt: Attempt) -> Episode:
    """Return an episode whose task was not found.

    Its map and goal type come from the run's config only if there was no task file to check.
    """
    episode = _as_reported(context, attempt, _distances_m(attempt, None, None))
    evaluation, notes = context.evaluation, episode.notes
    run_config = context.run_config if context.match.unchecked else RunConfig()
    if context.match.partition:
        notes += (f"{context.match.partition.path} has no task with its id and distances.",)
    if run_config.kind or run_config.map_name:
        notes += (f"Its goal type or map is taken from {run_config.source}, unchecked.",)
    place = run_config.partition or f"{evaluation.path.name}#{evaluation.part or 1}"
    task = Task(
        kind=run_config.kind,
        step_budget=context.budget,
        split=tasks.split_of(run_config.map_name or ""),
        key=tasks.task_key(run_config.kind, place, attempt.id),
        goal_unknown=True,
    )
    return replace(episode, task=task, scene=run_config.map_name, notes=notes)


def _path(row: TaskRow, attempt: Attempt) -> tuple[Trajectory | None, tuple[str, ...]]:
    """Return the rebuilt path, or None with a note if it contradicts the log."""
    moves = attempt.moves
    if moves is None:
        return None, ()
    track = rebuild(row, attempt, moves)
    step = first_mismatch(row, track, moves)
    if step is None:
        return track, ()
    return None, (
        f"There is no path: from step {step}, the logged actions do not give the logged "
        "distances. Was it flown with physics, or blocked without a reported collision?",
    )


def _distances_m(
    attempt: Attempt, row: TaskRow | None, track: Trajectory | None
) -> tuple[float, ...]:
    """Return the console's distance at each step, with more digits where the path gives them."""
    moves = attempt.moves
    if moves is None:
        return ()
    distances_m = np.array([np.nan, *(move.distance_m for move in moves)])
    if row is not None:
        distances_m[0] = row.distances_m(row.start.position_m[None])[0]
    if row is not None and track is not None:
        rebuilt_m = row.distances_m(track.positions_m).round(6)
        distances_m = rebuilt_m.clip(distances_m - LOG_ROUNDING_M, distances_m + LOG_ROUNDING_M)
    return (*distances_m[:-1].tolist(), attempt.final_m)


def _notes(context: _Context, attempt: Attempt) -> tuple[str, ...]:
    notes = []
    least_m, most_m = context.radius_range_m
    radius = _radius_in_words(least_m, most_m)
    if attempt.ending is None:
        notes.append(_BROKEN_OFF)
    if attempt.moves is None:
        notes.append("There is no path: its log has lines missing." if attempt.logged else _NO_LOG)
    if attempt.moves is None and least_m < most_m:
        notes.append(
            f"The evaluator's radius, which it does not record, was {radius}. With no log, its "
            "oracle success is taken to hold for any --radius in that range."
        )
    elif not least_m <= _PAPER_RADIUS_M <= most_m:
        notes.append(f"The evaluator's radius was {radius}, not the paper's 3 m.")
    if attempt.line and attempt.line.termination_reason == "success_radius":
        notes.append(_STOPPED_FOR_IT)
    return tuple(notes)


def _radius_in_words(least_m: float, most_m: float) -> str:
    if least_m == most_m:
        return f"{least_m:g} m"
    return f"{least_m:.2f} m or more" if np.isinf(most_m) else f"{least_m:.2f} to {most_m:.2f} m"


def _budget_note(budget: int | None, task: Task) -> tuple[str, ...]:
    if budget is None or task.step_budget in (None, budget):
        return ()
    return (f"The evaluator allowed {budget} actions; the paper allows {task.step_budget}.",)
