"""Means with 95 % confidence intervals, all in closed form. NaN marks an unknown value.

Flights of one task are not independent, so an interval rests on the mean of each task.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from skytwin_core.utils.arrays import Floats, Ints
from skytwin_replay.analysis.metrics.registry import metric_named

Range = tuple[float, float]

_Z = 1.959963984540054
_ROUNDING = 1e-12


@dataclass(frozen=True)
class Mean:
    """The mean of one score, with its 95 % interval and the counts behind it."""

    mean: float | None
    """None if no value is known, or if leaving out the unknown ones would bias it."""
    interval: Range | None
    n: int
    """How many values are known."""
    unknown: int = 0
    bounds: Range | None = None
    """In place of a biased mean: what it would be with every unknown at its least, and its most."""
    tasks: int = 0
    """How many different tasks the known values come from."""


class _TaskMeans(NamedTuple):
    """The mean of each task's known values, and that task's share of all those values."""

    means: Floats
    shares: Floats

    @staticmethod
    def of(values: Floats, tasks: Ints | None) -> "_TaskMeans":
        known = np.isfinite(values)
        if tasks is None:
            own = values[known].astype(np.float64, copy=False)
            return _TaskMeans(own, np.full(len(own), 1 / max(len(own), 1)))
        flights, sums = np.bincount(tasks[known]), np.bincount(tasks[known], values[known])
        flights, sums = flights[flights > 0], sums[flights > 0]
        return _TaskMeans(sums / flights, flights / flights.sum())

    @property
    def effective_count(self) -> float:
        """Kish's sample size: the number of tasks, or less if some were flown more than others."""
        return len(self.means) if np.ptp(self.shares) == 0 else 1 / float(np.sum(self.shares**2))

    @property
    def variance(self) -> float:
        """The variance of the overall mean. It needs two tasks."""
        errors = self.shares * (self.means - self.shares @ self.means)
        return float(np.sum(errors**2 / (1 - self.shares)))


def mean_of(score: str, values: Floats, tasks: Ints | None = None) -> Mean:
    """Return the mean of the known values, with Wilson's interval for a rate, or else Student's.

    `tasks` numbers each value's task. Without it, each value is of a task of its own.
    """
    known = values[np.isfinite(values)]
    n, unknown = len(known), len(values) - len(known)
    if n == 0:
        return Mean(None, None, 0, unknown)
    mean, metric = float(known.mean()), metric_named(score)
    by_task = _TaskMeans.of(values, tasks)
    count = len(by_task.means)
    # Equal shares have no spread to go by. None spreads more than a rate, so Wilson's is safe.
    if metric.is_rate or (metric.is_share and count > 1 and np.ptp(by_task.means) < _ROUNDING):
        return Mean(mean, wilson_interval(mean, by_task.effective_count), n, unknown, tasks=count)
    return Mean(mean, _student(mean, by_task, *metric.limits), n, unknown, tasks=count)


def difference_of(score: str, differences: Floats) -> Mean:
    """Return the mean of the known differences, of which each task has one.

    The interval is Bonett and Price's for a rate. It is Student's for other scores, and for a
    rate whose repeated tasks changed by various fractions.
    """
    known = differences[np.isfinite(differences)]
    n, unknown = len(known), len(differences) - len(known)
    if n == 0:
        return Mean(None, None, 0, unknown)
    mean, metric = float(known.mean()), metric_named(score)
    most = metric.limits[1] - metric.limits[0]
    if metric.is_rate and (np.isin(known, (-1, 0, 1)).all() or np.ptp(known) < _ROUNDING):
        return Mean(mean, _bonett_price(known), n, unknown, tasks=n)
    return Mean(mean, _student(mean, _TaskMeans.of(known, None), -most, most), n, unknown, tasks=n)


def weighted_mean_of(
    score: str,
    strata: Sequence[Floats],
    weights: Sequence[float],
    tasks: Sequence[Ints | None] | None = None,
) -> Mean:
    """Return a weighted mean of the strata's means. Its normal interval needs two tasks in each."""
    known = [values[np.isfinite(values)] for values in strata]
    n = sum(len(values) for values in known)
    unknown = sum(len(values) for values in strata) - n
    by_task = [_TaskMeans.of(each, tasks[at] if tasks else None) for at, each in enumerate(strata)]
    counts = [len(stratum.means) for stratum in by_task]
    if min(counts) == 0:
        return Mean(None, None, n, unknown, tasks=sum(counts))
    mean = sum(weight * float(each.mean()) for weight, each in zip(weights, known, strict=True))
    interval = None
    if min(counts) > 1:
        variances = (w**2 * each.variance for w, each in zip(weights, by_task, strict=True))
        half = _Z * math.sqrt(sum(variances))
        limits = metric_named(score).limits
        interval = _around(mean, half, *limits) if half > _ROUNDING else None
    return Mean(mean, interval, n, unknown, tasks=sum(counts))


def _around(centre: float, half: float, least: float, most: float) -> Range:
    return max(centre - half, least), min(centre + half, most)


def wilson_interval(rate: float, n: float) -> Range:
    """Return the 95 % interval of a rate over `n` trials."""
    pull = _Z**2 / n
    half = math.sqrt(pull * max(rate * (1 - rate), 0) + pull**2 / 4) / (1 + pull)
    low, high = _around((rate + pull / 2) / (1 + pull), half, 0.0, 1.0)
    # At 0 and 1, rounding would leave the rate just outside its own interval.
    return min(low, rate), max(high, rate)


def _student(mean: float, by_task: _TaskMeans, least: float, most: float) -> Range | None:
    from scipy.special import stdtrit

    if len(by_task.means) < 2:
        return None
    freedom = max(by_task.effective_count - 1, 1)
    return _around(mean, float(stdtrit(freedom, 0.975)) * math.sqrt(by_task.variance), least, most)


def _bonett_price(differences: Floats) -> Range:
    """Return Wald's interval, after adding one pair that got better and one that got worse."""
    padded = np.append(differences, (1.0, -1.0))
    half = _Z * float(padded.std()) / math.sqrt(len(padded))
    return _around(float(padded.mean()), half, -1.0, 1.0)
