"""Running scores, in memory that does not grow with the run."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from skytwin_core.utils.errors import SkyTwinError
from skytwin_eval.suites.job import JobOutcome
from skytwin_hil.flight.runner import was_aborted
from skytwin_replay.analysis.metrics.definition import Metric
from skytwin_replay.analysis.metrics.registry import shown_in
from skytwin_replay.analysis.plugins import failure_notes
from skytwin_replay.readers.index.file import IndexRow
from skytwin_replay.runs.summary import cause_of

_MOST_PROBLEMS = 5
_PARTICULARS = re.compile(r"\S*[/\d]\S*")
"""Matches paths and numbers, in which two reports of the same problem differ."""


@dataclass
class Tally:
    """The running counts and means of a group of episodes."""

    episodes: int = 0
    passed: int = 0
    routes: int = 0
    done: int = 0
    """How many of the routes are known to have had their task done."""
    unknown: int = 0
    """How many had no fault found, but were not checked for collisions."""
    aborted: int = 0
    broken: int = 0
    """How many have no result. They count among the episodes, and never as passed."""
    causes: Counter[str] = field(default_factory=Counter)
    _sums: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    _known: Counter[str] = field(default_factory=Counter)

    def add(self, row: IndexRow) -> None:
        self.episodes += 1
        if (result := row.result) is None:
            self.broken += 1
            self.causes[row.status] += 1
            return
        self.passed += result.success is True
        self.routes += not result.is_search
        self.done += bool(result.metrics.get("task_done"))
        self.unknown += result.success is None
        self.aborted += was_aborted(result)
        if result.success is False:
            self.causes[cause_of(result)] += 1
        for name, value in result.metrics.items():
            if value is not None:
                self._sums[name] += value
                self._known[name] += 1

    @property
    def shown_metrics(self) -> list[Metric]:
        """The metrics that a suite shows, of those that are known for some episode."""
        shown = shown_in("suite", self._known)
        return sorted(shown, key=lambda metric: (metric.applies_to == "flights", metric.name))

    def mean(self, score: str) -> float | None:
        """Return a score's mean over the episodes for which it is known."""
        return self._sums[score] / self._known[score] if self._known[score] else None


@dataclass
class Tallies:
    """The progress of a whole run: a tally overall, for each variant and for each task."""

    planned: int
    reused: int = 0
    stopped_by: KeyboardInterrupt | SkyTwinError | None = None
    """Ctrl-C, or an error such as a full disk."""
    overall: Tally = field(default_factory=Tally)
    by_variant: defaultdict[str, Tally] = field(default_factory=lambda: defaultdict(Tally))
    by_task: defaultdict[str, Tally] = field(default_factory=lambda: defaultdict(Tally))
    problems: dict[str, tuple[str, int]] = field(default_factory=dict)
    """The first few reasons why episodes broke or were aborted, each with a message and a count."""

    @property
    def flown(self) -> int:
        return self.overall.episodes - self.reused

    @property
    def left(self) -> int:
        return self.planned - self.overall.episodes

    def add(self, outcome: JobOutcome) -> None:
        row = outcome.row
        self.overall.add(row)
        self.by_variant[outcome.variant].add(row)
        if row.result:
            self.by_task[" ".join(filter(None, (row.result.task, row.result.split)))].add(row)
            for note in failure_notes(row.result.notes):
                self._note(note, note)
        if row.result is None:
            self._note(str(row.reason), row.failure)
        elif was_aborted(row.result) and (diagnosis := row.result.diagnosis):
            self._note(diagnosis.summary, f"{row.result.name}: {diagnosis.summary}")

    def _note(self, reason: str, failure: str) -> None:
        kind = _PARTICULARS.sub("", reason)
        if kind in self.problems or len(self.problems) < _MOST_PROBLEMS:
            first, count = self.problems.get(kind, (failure, 0))
            self.problems[kind] = first, count + 1


def problem_lines(tallies: Tallies) -> list[str]:
    return [
        f"{complaint} ({n - 1:,} more like it)" if n > 1 else complaint
        for complaint, n in tallies.problems.values()
    ]
