"""Reduces a policy's flights to one trial for each task, since repeats are not independent."""

from dataclasses import dataclass, fields

import numpy as np

from skytwin_core.utils.arrays import Bools, Floats, Ints
from skytwin_core.utils.columns import Labels
from skytwin_replay.analysis.result_table import ResultTable, Traits

_ASTRAY = ("wrong_target", "flew_away")
_NOT_THE_POLICYS_ENDINGS = ("server_error", "link_lost", "takeover", "interrupted")


@dataclass(frozen=True, eq=False)
class Trials:
    """What the policy did, with a row for each task. Of repeats, it holds what most of them did."""

    results: ResultTable
    """One of each task's flights, for what the task is."""
    failed: Bools
    undone: Floats
    """1 where `task_done` is false. NaN where there is no such score, as in a search."""
    stage: Labels[str | None]
    """The name of the stage in which the cause began."""
    astray: Bools
    """It went somewhere other than its target, whether or not that has a name."""
    place: Labels[str | None]
    place_m: Floats
    step_ratio: Floats
    flights: Ints

    def __len__(self) -> int:
        return len(self.results)

    def only(self, rows: Bools | Ints) -> "Trials":
        results, *columns = (getattr(self, field.name) for field in fields(self))
        return Trials(results.only(rows), *(column[rows] for column in columns))

    @property
    def has_spot(self) -> Bools:
        return np.asarray(np.isfinite(self.place_m).all(axis=1))


def trials_of(results: ResultTable) -> Trials:
    """Return a trial for each task, leaving out the flights that say nothing of the policy."""
    results = results.having(_tests_the_policy)
    traits, failed = results.traits, results.traits.where(lambda each: each.has_failed)
    # Only a traversal that was otherwise done goes unknown, so leaving those out would bias it.
    has_score = traits.where(lambda each: "task_done" in each.metrics)
    undone = np.where(has_score, results.score("task_done") == 0, np.nan)
    stage = traits.map(lambda each: each.stage if each.has_failed else None)
    place = _kept_where(failed, results.place)
    place_m = np.where(failed[:, None], results.place_m, np.nan)
    is_placed = place.where(lambda name: name is not None) | ~np.isnan(place_m).all(axis=1)
    astray = is_placed | failed & traits.where(lambda each: each.cause in _ASTRAY)
    ones = np.ones(len(results), np.int64)
    each = Trials(results, failed, undone, stage, astray, place, place_m, results.step_ratio, ones)
    return each if (tasks := results.tasks()) is None else _merged(each, tasks)


def _tests_the_policy(flight: Traits) -> bool:
    if flight.cause is None or not flight.started or flight.ending in _NOT_THE_POLICYS_ENDINGS:
        return False
    if flight.has_failed:
        return flight.has_task and flight.layer in ("policy", None)
    return flight.has_task and bool(flight.success or flight.cause == "none")


def _merged(flights: Trials, tasks: Ints) -> Trials:
    sizes = np.bincount(tasks)
    known = np.bincount(tasks, ~np.isnan(flights.undone))
    place = _majority(flights.place, tasks)
    is_there = flights.has_spot & (flights.place.paired(place[tasks]).where(lambda p: p[0] == p[1]))
    is_agreed = 2 * np.bincount(tasks, is_there) > sizes
    spots_m = np.where((is_there & is_agreed[tasks])[:, None], flights.place_m, np.nan)
    return Trials(
        results=flights.results.only(np.unique(tasks, return_index=True)[1]),
        failed=2 * np.bincount(tasks, flights.failed) > sizes,
        undone=np.where(known, 2 * np.bincount(tasks, flights.undone == 1) > known, np.nan),
        stage=_majority(flights.stage, tasks),
        astray=2 * np.bincount(tasks, flights.astray) > sizes,
        place=place,
        place_m=np.column_stack([_medians(axis, tasks) for axis in spots_m.T]),
        step_ratio=_medians(flights.step_ratio, tasks),
        flights=sizes,
    )


def _kept_where(kept: Bools, names: Labels[str | None]) -> Labels[str | None]:
    """Return some names, with None in place of those that are not kept."""
    return Labels.of([*names.values, None])[np.where(kept, names.codes, -1)]


def _majority(names: Labels[str | None], tasks: Ints) -> Labels[str | None]:
    """Return for each task the name that more than half of its flights have, or else None."""
    # If more than half are the same, so is the middle one in any sorted order.
    middle = _medians(names.codes.astype(np.float64), tasks).astype(np.int32)
    has_most = 2 * np.bincount(tasks, names.codes == middle[tasks]) > np.bincount(tasks)
    return _kept_where(has_most, Labels(names.values, middle))


def _medians(values: Floats, tasks: Ints) -> Floats:
    """Return the median of each task's known values, or NaN if it has none."""
    rows = np.flatnonzero(~np.isnan(values))
    ranked = np.append(values[rows[np.lexsort((values[rows], tasks[rows]))]], np.nan)
    sizes = np.bincount(tasks[rows], minlength=tasks.max() + 1)
    starts = sizes.cumsum() - sizes
    return np.where(
        sizes, (ranked[starts + (sizes - 1) // 2] + ranked[starts + sizes // 2]) / 2, np.nan
    )
