"""Estimates with 95 % intervals, over a probe's answers, and their words."""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import bdtr, stdtrit

from skytwin_core.utils.arrays import rounded
from skytwin_replay.runs.probes.result import Estimate, FindingKind, ProbeFinding
from skytwin_replay.runs.statistics import wilson_interval


def median_of(values: ArrayLike) -> Estimate:
    """Return the median, between the two ranks that hold it whatever the distribution.

    With fewer than six values, the interval is their range, and is less sure than 95 %.
    """
    ordered = np.sort(np.asarray(values, float))
    n = len(ordered)
    rank = max(int(np.count_nonzero(bdtr(np.arange(n), n, 0.5) <= 0.025)) - 1, 0)
    return Estimate(float(np.median(ordered)), (float(ordered[rank]), float(ordered[-1 - rank])), n)


def mean_of(values: ArrayLike, least: float = -math.inf) -> Estimate:
    """Return the mean of two or more values, with Student's interval."""
    array = np.asarray(values, float)
    n, mean = len(array), float(array.mean())
    half = float(stdtrit(n - 1, 0.975) * array.std(ddof=1)) / math.sqrt(n)
    return Estimate(mean, (max(mean - half, least), mean + half), n)


def share_of(flags: ArrayLike) -> Estimate:
    """Return the share of one or more flags that are true, with Wilson's interval."""
    array = np.asarray(flags, bool)
    return Estimate(
        float(array.mean()), wilson_interval(float(array.mean()), len(array)), len(array)
    )


def is_positive(mean: Estimate, least: float = 0.0) -> bool:
    """Return whether a mean is over a limit with about 99 % confidence, as several are tested."""
    return mean.value > 1.3 * (mean.interval[1] - mean.value) + least


def in_words(estimate: Estimate, unit: str = "", digits: int = 2) -> str:
    """Return an estimate as in `4.02 m (3.90 to 4.20)`. With the unit `%`, it is a share."""
    factor, digits = (100, 0) if unit == "%" else (1, digits)
    value, low, high = (
        f"{rounded(number * factor, digits):.{digits}f}"
        for number in (estimate.value, *estimate.interval)
    )
    return f"{value}{unit if unit in ('', '°') else ' ' + unit} ({low} to {high})"


def finding(
    kind: FindingKind, text: str, advice: str, measure: str, estimate: Estimate
) -> ProbeFinding:
    """Return a finding that rests on an estimate."""
    return ProbeFinding(kind, text, advice, measure, estimate.value, estimate.interval, estimate.n)
