"""Means with 95 % confidence intervals, all in closed form. NaN marks an unknown value."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from skytwin_scene.arrays import Floats

Range = tuple[float, float]

RATES = frozenset({"success", "task_done", "oracle_success", "collision", "sr", "cr"})
"""Scores that are yes or no for an episode."""

_Z = 1.959963984540054


@dataclass(frozen=True)
class Mean:
    mean: float | None
    """None if no value is known, or if leaving out the unknown ones would bias it."""
    interval: Range | None
    n: int
    """How many values are known."""
    unknown: int = 0
    bounds: Range | None = None
    """In place of a biased mean: what it would be with every unknown at its least, and its most."""


def mean_of(score: str, values: Floats) -> Mean:
    """Over the known values: Wilson's interval for a rate, and Student's for the rest."""
    known = values[np.isfinite(values)]
    n, unknown = len(known), len(values) - len(known)
    if n == 0:
        return Mean(None, None, 0, unknown)
    mean, (least, most) = float(known.mean()), _limits(score)
    # Equal shares have no spread to go by. None spreads more than a rate, so Wilson's is safe.
    if score in RATES or (most == 1 and n > 1 and np.ptp(known) == 0):
        return Mean(mean, _wilson(mean, n), n, unknown)
    return Mean(mean, _student(known, least, most), n, unknown)


def difference_of(score: str, differences: Floats) -> Mean:
    """Over the known pairs: Bonett and Price's interval for a rate, and Student's for the rest."""
    known = differences[np.isfinite(differences)]
    n, unknown = len(known), len(differences) - len(known)
    if n == 0:
        return Mean(None, None, 0, unknown)
    most = _limits(score)[1]
    if score in RATES and np.isin(known, (-1, 0, 1)).all():
        return Mean(float(known.mean()), _bonett_price(known), n, unknown)
    return Mean(float(known.mean()), _student(known, -most, most), n, unknown)


def weighted_mean_of(score: str, strata: Sequence[Floats], weights: Sequence[float]) -> Mean:
    """A weighted mean of the strata's means. Its normal interval needs two values in each."""
    known = [values[np.isfinite(values)] for values in strata]
    n = sum(len(values) for values in known)
    unknown = sum(len(values) for values in strata) - n
    if any(len(values) == 0 for values in known):
        return Mean(None, None, n, unknown)
    weighted = list(zip(weights, known, strict=True))
    mean = sum(weight * float(values.mean()) for weight, values in weighted)
    if any(len(values) < 2 for values in known):
        return Mean(mean, None, n, unknown)
    half = _Z * math.sqrt(sum(w**2 * values.var(ddof=1) / len(values) for w, values in weighted))
    return Mean(mean, _around(mean, half, *_limits(score)) if half else None, n, unknown)


def _limits(score: str) -> Range:
    """A score is a share unless its name carries a unit."""
    return 0.0, math.inf if score.endswith(("_m", "_s", "_deg")) else 1.0


def _around(centre: float, half: float, least: float, most: float) -> Range:
    return max(centre - half, least), min(centre + half, most)


def _wilson(rate: float, n: int) -> Range:
    pull = _Z**2 / n
    half = math.sqrt(pull * max(rate * (1 - rate), 0) + pull**2 / 4) / (1 + pull)
    low, high = _around((rate + pull / 2) / (1 + pull), half, 0.0, 1.0)
    # At 0 and 1, rounding would leave the rate just outside its own interval.
    return min(low, rate), max(high, rate)


def _student(values: Floats, least: float, most: float) -> Range | None:
    n = len(values)
    if n < 2:
        return None
    half = float(stdtrit(n - 1, 0.975) * values.std(ddof=1) / math.sqrt(n))
    return _around(float(values.mean()), half, least, most)


def _bonett_price(differences: Floats) -> Range:
    """Wald's interval, after adding one pair that got better and one that got worse."""
    n = len(differences) + 2
    up, down = ((int(np.sum(differences == sign)) + 1) / n for sign in (1, -1))
    return _around(up - down, _Z * math.sqrt((up + down - (up - down) ** 2) / n), -1.0, 1.0)
