"""Exact tests of whether chance could have given a count."""

import numpy as np
from numpy.typing import ArrayLike

from skytwin_core.utils.arrays import Floats

SIGNIFICANCE = 0.01
"""For each family of patterns, shared among all that is tried within it."""


def binomial_tail(count: int, of: int, chance: float) -> float:
    """Return the chance of at least `count` hits in `of` independent tries."""
    from scipy.special import bdtrc

    return float(bdtrc(count - 1, of, chance))


def log_choose(n: ArrayLike, k: ArrayLike) -> Floats:
    """Return the logarithm of the number of ways to choose `k` of `n`."""
    from scipy.special import gammaln

    return np.asarray(
        gammaln(np.add(n, 1)) - gammaln(np.add(k, 1)) - gammaln(np.subtract(n, k) + 1)
    )


def log_hypergeometric(count: ArrayLike, of: ArrayLike, failed: int, total: int) -> Floats:
    """Return the log chance that `of` tasks, drawn from `total`, hold exactly `count` failures."""
    ways = log_choose(failed, count) + log_choose(total - failed, np.subtract(of, count))
    return ways - log_choose(total, of)


def log_fisher_tail(count: int, of: int, failed: int, total: int) -> float:
    """Return the log chance that they hold at least `count`: Fisher's exact test, one-sided."""
    from scipy.special import logsumexp

    counts = np.arange(count, min(of, failed) + 1)
    return float(logsumexp(log_hypergeometric(counts, of, failed, total)))
