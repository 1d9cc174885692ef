"""Two runs, task by task: what was fixed, what broke, and by how much the scores moved."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from skytwin_core.utils.arrays import Floats
from skytwin_replay.analysis.metrics import Scores
from skytwin_replay.analysis.metrics.registry import metric_named
from skytwin_replay.analysis.result import Result
from skytwin_replay.analysis.result_table import columns_of
from skytwin_replay.episode.episode import Layer
from skytwin_replay.runs.comparison.gaps import TaskGap
from skytwin_replay.runs.comparison.task_change import (
    Flights,
    Outcome,
    TaskChange,
    is_unchecked,
    outcome_of,
    side_of,
)
from skytwin_replay.runs.statistics import Mean, difference_of
from skytwin_replay.runs.summary import cause_of, counted

_NOTICED = 0.01
"""A task that did not break is a loss if its Avg. TCR fell by more than this."""


@dataclass(frozen=True)
class Difference:
    """How one score changed between two runs."""

    before: float | None
    after: float | None
    """Both are means over the pairs behind `change`."""
    change: Mean
    kept: float | None = None
    """`after` as a share of `before`, for a score that runs from 0 up to a perfect 1."""


@dataclass(frozen=True)
class Loss:
    """The tasks that did worse, and that the later run blames on one layer."""

    layer: Layer | None
    tasks: int
    broke: int
    causes: dict[str, int]
    """`none` counts those that still pass."""
    avg_tcr: float | None
    """What they took off the mean of the routes. None if there are no routes."""


@dataclass(frozen=True)
class Differences:
    """How each score changed, over the routes or over the searches."""

    pairs: int
    metrics: dict[str, Difference]
    official: dict[str, Difference]


@dataclass(frozen=True)
class Unpaired:
    """An episode whose task only one of the runs flew."""

    key: str
    name: str
    path: str


@dataclass(frozen=True)
class Comparison:
    """Two runs, compared task by task.

    A pair is a task that both runs flew. Repeated flights of it are averaged first.
    """

    pairs: int
    paired_by: Literal["key", "id"]
    repeated: int
    """Pairs that a run flew more than once."""
    unchecked: int
    """Flights in which no fault was found but collisions were not checked."""
    left_out: int
    """Unfinished episodes, dry runs, and reference recordings found beside flown ones."""
    still_passing: int
    still_failing: int
    """At the same rate as before, whether or not the cause changed."""
    fixed: tuple[TaskChange, ...]
    broke: tuple[TaskChange, ...]
    cause_changed: tuple[TaskChange, ...]
    route: Differences | None
    search: Differences | None
    only_before: tuple[Unpaired, ...]
    only_after: tuple[Unpaired, ...]
    vehicles_before: tuple[str, ...] = ()
    vehicles_after: tuple[str, ...] = ()
    """The kinds that flew the pairs, where the episodes say."""
    losses: tuple[Loss, ...] = ()
    """The layer that broke the most comes first."""
    unknown: tuple[TaskChange, ...] = ()
    """Tasks whose outcome depends on a collision that was not checked."""
    gaps: tuple[TaskGap, ...] = ()
    """The distance between the two flights of a task, for as many tasks as were asked for."""

    @property
    def unchecked_reasons(self) -> list[str]:
        """Why the tasks that changed, or are not known, were not checked. Each is given once."""
        changes = (*self.unknown, *self.fixed, *self.broke)
        sides = (side for change in changes for side in (change.after, change.before))
        return list(dict.fromkeys(side.why_unchecked for side in sides if side.why_unchecked))


def compare(before: Sequence[Result], after: Sequence[Result]) -> Comparison:
    """Pair the tasks of two runs, and return what changed."""
    kept = _flown(before), _flown(after)
    first, second, by_id = _tasks_of(*kept)
    pairs = {key: (first[key], second[key]) for key in first if key in second}
    changes = [
        TaskChange(key, a[0].task, a[0].split, side_of(a), side_of(b))
        for key, (a, b) in pairs.items()
    ]
    outcomes: dict[Outcome, list[TaskChange]] = defaultdict(list)
    for change in changes:
        outcomes[outcome_of(change, *pairs[change.key])].append(change)
    failing = outcomes["failing"]
    flights = [result for a, b in pairs.values() for result in (*a, *b)]
    return Comparison(
        pairs=len(pairs),
        paired_by="id" if by_id else "key",
        repeated=sum(len(a) + len(b) > 2 for a, b in pairs.values()),
        unchecked=sum(map(is_unchecked, flights)),
        left_out=len(before) + len(after) - sum(map(len, kept)),
        still_passing=len(outcomes["passing"]),
        still_failing=len(failing),
        fixed=tuple(outcomes["fixed"]),
        broke=tuple(outcomes["broke"]),
        cause_changed=tuple(c for c in failing if c.before.cause != c.after.cause),
        route=_differences([(a, b) for a, b in pairs.values() if not a[0].is_search]),
        search=_differences([(a, b) for a, b in pairs.values() if a[0].is_search]),
        only_before=_unpaired(first, second),
        only_after=_unpaired(second, first),
        vehicles_before=_vehicles(a for a, _ in pairs.values()),
        vehicles_after=_vehicles(b for _, b in pairs.values()),
        losses=_losses(
            changes,
            [_coverage_lost(a, b) for a, b in pairs.values()],
            {change.key for change in outcomes["broke"]},
        ),
        unknown=tuple(outcomes["unknown"]),
    )


def paired_difference(
    before: Sequence[Result],
    after: Sequence[Result],
    name: str,
    value_of: Callable[[Result], float | None],
) -> tuple[Mean, int]:
    """Return the change in one score, and how many earlier tasks were not flown again."""
    first, second, _ = _tasks_of(before, after)
    shared = [key for key in first if key in second]
    if not shared:
        return Mean(None, None, 0), len(first)
    old, new = (
        _task_means([tasks[key] for key in shared], lambda result: {name: value_of(result)})[name]
        for tasks in (first, second)
    )
    return difference_of(name, new - old), len(first) - len(shared)


def _flown(results: Sequence[Result]) -> list[Result]:
    """Return the results that passed or failed.

    A dry run does neither, and nor does a flight whose server failed.
    """
    kept = (result for result in counted(results) if cause_of(result) != "server_error")
    return [result for result in kept if result.started or result.success is False]


def _tasks_of(
    before: Sequence[Result], after: Sequence[Result]
) -> tuple[dict[str, Flights], dict[str, Flights], bool]:
    by_id = _is_one_unidentified_file(before) and _is_one_unidentified_file(after)
    return _by_task(before, by_id), _by_task(after, by_id), by_id


def _is_one_unidentified_file(results: Sequence[Result]) -> bool:
    """Return whether the results are an evaluator's output, read without its tasks.

    Only its episode ids can pair it.
    """
    in_one_file = len({result.path for result in results}) == 1
    return in_one_file and all(result.is_search and result.scene is None for result in results)


def _by_task(results: Sequence[Result], by_id: bool) -> dict[str, Flights]:
    flights = defaultdict(list)
    for result in results:
        flights[result.key.rpartition("/")[2] if by_id else result.key].append(result)
    return dict(flights)


def _vehicles(tasks: Iterable[Flights]) -> tuple[str, ...]:
    return tuple(sorted({r.vehicle for flights in tasks for r in flights if r.vehicle}))


def _coverage_lost(before: Flights, after: Flights) -> float | None:
    lost = 0.0
    for sign, flights in ((1, before), (-1, after)):
        for result in flights:
            if (coverage := result.metrics.get("avg_tcr")) is None:
                return None
            lost += sign * coverage / len(flights)
    return lost


def _losses(
    changes: Sequence[TaskChange], lost: Sequence[float | None], broke: set[str]
) -> tuple[Loss, ...]:
    routes = sum(share is not None for share in lost)
    groups = defaultdict(list)
    for change, share in zip(changes, lost, strict=True):
        if change.key in broke or (share or 0.0) > _NOTICED:
            groups[change.after.layer].append((change, share or 0.0))
    losses = (
        Loss(
            layer,
            tasks=len(group),
            broke=sum(change.key in broke for change, _ in group),
            causes=dict(Counter(change.after.cause for change, _ in group).most_common()),
            avg_tcr=sum(share for _, share in group) / routes if routes else None,
        )
        for layer, group in groups.items()
    )
    return tuple(sorted(losses, key=lambda loss: (-loss.broke, -(loss.avg_tcr or 0.0))))


def _unpaired(these: dict[str, Flights], others: dict[str, Flights]) -> tuple[Unpaired, ...]:
    return tuple(
        Unpaired(key, result.name, result.path)
        for key, flights in these.items()
        if key not in others
        for result in flights
    )


def _differences(pairs: Sequence[tuple[Flights, Flights]]) -> Differences | None:
    if not pairs:
        return None

    def of(scores: Callable[[Result], Scores]) -> dict[str, Difference]:
        before, after = (_task_means(side, scores) for side in zip(*pairs, strict=True))
        return {
            name: _difference(name, before[name], after[name]) for name in before if name in after
        }

    metrics = of(lambda result: result.scores)
    return Differences(
        pairs=len(pairs),
        metrics={name: _unless_biased(name, difference) for name, difference in metrics.items()},
        official=of(lambda result: result.official or {}),
    )


def _task_means(tasks: Sequence[Flights], scores: Callable[[Result], Scores]) -> dict[str, Floats]:
    """Return each score's mean for each task.

    A task's mean is unknown if the value of any of its flights is.
    """
    counts = np.array([len(flights) for flights in tasks])
    columns = columns_of([scores(result) for flights in tasks for result in flights])
    starts = np.cumsum(counts) - counts
    return {name: np.add.reduceat(values, starts) / counts for name, values in columns.items()}


def _difference(name: str, before: Floats, after: Floats) -> Difference:
    change, known = difference_of(name, after - before), np.isfinite(after - before)
    if not known.any():
        return Difference(None, None, change)
    old, new = float(before[known].mean()), float(after[known].mean())
    metric = metric_named(name)
    can_be_kept = old > 0 and metric.is_share and metric.better == "higher"
    return Difference(old, new, change, new / old if can_be_kept else None)


def _unless_biased(name: str, difference: Difference) -> Difference:
    if not metric_named(name).is_outcome or difference.change.unknown == 0:
        return difference
    return Difference(None, None, replace(difference.change, mean=None, interval=None))
