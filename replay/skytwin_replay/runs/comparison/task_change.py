"""What became of one task between two runs: fixed, broke, as it was, or not known."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from skytwin_replay.analysis.result import Result
from skytwin_replay.episode.episode import Layer
from skytwin_replay.runs.summary import cause_of, layer_of, verdict_of

Outcome = Literal["fixed", "broke", "unknown", "passing", "failing"]
Flights = Sequence[Result]
"""A run's flights of one task: usually one."""


@dataclass(frozen=True)
class TaskRecord:
    """How one run did on a task."""

    name: str
    paths: tuple[str, ...]
    passed: int
    flights: int
    cause: str
    """The commonest among the flights that failed, else `none`."""
    summary: str
    layer: Layer | None = None
    unchecked: int = 0
    """Flights with no fault found, but collisions not checked. They are not among `passed`."""
    why_unchecked: str | None = None

    @property
    def failed(self) -> int:
        return self.flights - self.passed - self.unchecked


@dataclass(frozen=True)
class TaskChange:
    """How each of two runs did on one task."""

    key: str
    task: str | None
    split: str | None
    before: TaskRecord
    after: TaskRecord


def is_unchecked(result: Result) -> bool:
    """Return whether only a collision could have failed a flight, and none would have been seen."""
    return result.success is None and cause_of(result) == "none"


def side_of(flights: Flights) -> TaskRecord:
    """Return how one run did on a task, told by a flight with its commonest cause."""
    unchecked = list(filter(is_unchecked, flights))
    failed = [result for result in flights if not (result.success or is_unchecked(result))]
    causes = Counter(map(cause_of, failed))
    typical = max(failed or unchecked or flights, key=lambda result: causes[cause_of(result)])
    return TaskRecord(
        name=typical.name,
        paths=tuple(result.path for result in flights),
        passed=len(flights) - len(failed) - len(unchecked),
        flights=len(flights),
        cause=cause_of(typical),
        summary=verdict_of(typical),
        layer=layer_of(typical),
        unchecked=len(unchecked),
        why_unchecked=next((r.why_unchecked for r in flights if r.why_unchecked), None),
    )


def outcome_of(change: TaskChange, before: Flights, after: Flights) -> Outcome:
    """Return what became of a task, by the share of its flights that have a fault.

    A run that could not have seen a collision neither mends one nor was free of one. Two runs
    that were both unchecked are still compared on their other faults.
    """
    old, new = change.before, change.after
    gain = old.failed * new.flights - new.failed * old.flights
    if gain > 0:
        was_checked = any(result.metrics.get("collision") is not None for result in before)
        return "unknown" if new.unchecked and was_checked else "fixed"
    if gain < 0:
        collided = any(result.metrics.get("collision") for result in after)
        return "unknown" if old.unchecked and collided else "broke"
    if new.failed:
        return "failing"
    return "unknown" if old.unchecked or new.unchecked else "passing"
