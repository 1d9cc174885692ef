"""The evaluator's output: its summary file, and its console, which also lists every action."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal

from pydantic import ConfigDict, Field, with_config

from skytwin_core.files.access import MAX_TEXT_BYTES
from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.validation import validated
from skytwin_replay.episode.conventions.aerialdojo import ACTIONS, MOVE_M, Action, is_move
from skytwin_replay.episode.episode import Ending
from skytwin_replay.episode.trajectory import FARTHEST_M
from skytwin_replay.readers.aerialdojo.detect import ACTION_LINE, kind_of, loose_text, read_once
from skytwin_replay.readers.base import Skipped

MAX_STEPS = 30_000
"""A hundred times the benchmark's largest budget."""

_Metres = Annotated[float, Field(ge=0, le=FARTHEST_M, allow_inf_nan=False)]
_ENTRY = re.compile(ACTION_LINE.pattern + r'|\{(?=[^{}]*"episode_index")')
_LONGEST_SUMMARY = 20_000
_ENDINGS: dict[str, Ending] = {
    "stop": "stop",
    "success_radius": "stop",
    "collision": "contact",
    "max_steps": "budget",
}


@with_config(ConfigDict(coerce_numbers_to_str=True))
@dataclass(frozen=True)
class SummaryLine:
    """The evaluator's summary of one episode."""

    episode_index: Annotated[int, Field(ge=0)]
    task_id: str
    steps: Annotated[int, Field(ge=0, le=MAX_STEPS)]
    success: bool
    collision: bool
    within_success_radius: bool
    oracle_success: bool
    termination_reason: Literal["stop", "success_radius", "collision", "max_steps"]
    distance_to_goal_m: _Metres
    move_distance_m: _Metres
    policy: str | None = None


@dataclass(frozen=True, slots=True)
class LoggedAction:
    """One action on the console. Stop repeats the step number before it."""

    step: int
    action: Action
    distance_m: float
    collided: bool


@dataclass
class Attempt:
    """One episode as the evaluator told it: a summary line, a list of actions, or both."""

    index: int
    line: SummaryLine | None = None
    logged: list[LoggedAction] = field(default_factory=list)

    @property
    def id(self) -> str:
        return self.line.task_id if self.line else str(self.index)

    @property
    def steps(self) -> int:
        return self.line.steps if self.line else self.logged[-1].step

    @property
    def final_m(self) -> float:
        return self.line.distance_to_goal_m if self.line else self.logged[-1].distance_m

    @property
    def travelled_m(self) -> float:
        if self.line:
            return self.line.move_distance_m
        return MOVE_M * sum(is_move(entry.action) for entry in self.logged)

    @property
    def ending(self) -> Ending | None:
        """How the episode ended, or None if the log breaks off."""
        if self.line:
            return _ENDINGS[self.line.termination_reason]
        last = self.logged[-1]
        return "contact" if last.collided else "stop" if last.action == "stop" else None

    @property
    def moves(self) -> list[LoggedAction] | None:
        """The action that led to each step. None unless the log has every one."""
        moves = [entry for entry in self.logged if entry.action != "stop"]
        whole = [entry.step for entry in moves] == list(range(1, self.steps + 1))
        return moves if whole else None


@dataclass(frozen=True, eq=False)
class EvaluatorRun:
    """One run of the evaluator, which covers one task file. A joined file holds several."""

    path: Path
    attempts: tuple[Attempt, ...]
    part: int | None
    """Its number in the file, counted from 1. None if the file holds only this run."""
    log: Path | None
    """The file that listed the actions."""

    @cached_property
    def outcomes(self) -> frozenset[tuple[int, int, str]]:
        """What a summary and the log of the same run agree on."""
        return frozenset((a.index, a.steps, f"{a.final_m:.2f}") for a in self.attempts if a.ending)


@read_once
def read_output(path: Path) -> tuple[EvaluatorRun | Skipped, ...]:
    """Return the evaluator's runs in a file, or nothing for any other kind of file.

    A damaged line is skipped, and the rest is read.
    """
    if kind_of(path) != "output":
        return ()
    if path.stat().st_size > MAX_TEXT_BYTES:
        limit = f"{MAX_TEXT_BYTES >> 20} MiB"
        return (Skipped(path, f"{path}: larger than {limit}, the limit. Save one log a run."),)
    parts: list[dict[int, Attempt]] = [{}]
    skipped = []
    for entry in _entries(path):
        if isinstance(entry, Skipped):
            skipped.append(entry)
        else:
            _add(parts, *entry)
    evaluations = (
        EvaluatorRun(
            path=path,
            attempts=tuple(part.values()),
            part=number if len(parts) > 1 else None,
            log=path if any(attempt.logged for attempt in part.values()) else None,
        )
        for number, part in enumerate(parts, start=1)
        if part
    )
    return (*evaluations, *skipped)


def _add(parts: list[dict[int, Attempt]], index: int, entry: LoggedAction | SummaryLine) -> None:
    """Add an entry to its episode. An episode that appears a second time begins a new part."""
    attempt = parts[-1].get(index)
    if attempt and attempt.logged and entry in (attempt.line, attempt.logged[-1]):
        return  # Printed twice, by two log handlers.
    if attempt and (
        attempt.line or (isinstance(entry, LoggedAction) and _restarts(attempt, entry))
    ):
        parts.append({})
    attempt = parts[-1].setdefault(index, Attempt(index))
    if isinstance(entry, LoggedAction):
        attempt.logged.append(entry)
    else:
        attempt.line = entry


def _restarts(attempt: Attempt, entry: LoggedAction) -> bool:
    return attempt.ending is not None or entry.step + (entry.action == "stop") <= attempt.steps


def _entries(path: Path) -> Iterator[tuple[int, LoggedAction | SummaryLine] | Skipped]:
    """Yield each action and summary with its episode's index. Other output is ignored."""
    text = loose_text(path, MAX_TEXT_BYTES)
    number, counted_to = 1, 0
    for match in _ENTRY.finditer(text):
        number, counted_to = number + text.count("\n", counted_to, match.start()), match.start()
        try:
            if match["action"]:
                yield int(match["episode"]), _logged(match)
            elif line := _summary_line(text[counted_to : counted_to + _LONGEST_SUMMARY]):
                yield line.episode_index, line
        except SkyTwinError as error:
            yield Skipped(path, f"{path}, line {number}: {error}")


def _logged(match: re.Match[str]) -> LoggedAction:
    name, step = match["action"], int(match["step"])
    if name not in ACTIONS:
        raise SkyTwinError(f"`{name}` is not one of AerialDojo's actions: {', '.join(ACTIONS)}.")
    if step > MAX_STEPS:
        raise SkyTwinError(f"this episode is past the limit of {MAX_STEPS:,} steps.")
    return LoggedAction(step, ACTIONS[name], float(match["distance"]), bool(match["hit"]))


def _summary_line(text: str) -> SummaryLine | None:
    """Parse the summary at the start of the text, or return None for another program's JSON."""
    try:
        value, _ = json.JSONDecoder().raw_decode(text)
    except (ValueError, RecursionError):
        raise SkyTwinError("the summary is not valid JSON. Is the line cut off?") from None
    if "termination_reason" not in value and "distance_to_goal_m" not in value:
        return None
    return validated(SummaryLine, value, "in the summary")
