"""Finds that a policy's steps are too short or too long, as a wrong normalisation makes them."""

import numpy as np

from skytwin_replay.runs.patterns.chance import binomial_tail
from skytwin_replay.runs.patterns.pattern import Pattern
from skytwin_replay.runs.patterns.trials import Trials

_OFF_BY = 0.15
_CHANCE = 1 / 3
"""By chance, a task's steps are as likely to be short as right or long."""
_LEAST_SHARE = 2 / 3


def step_length(failed: Trials, significance: float) -> Pattern | None:
    """Return the pattern if most of the failed tasks have steps that are off in the same way."""
    ratios = failed.step_ratio[~np.isnan(failed.step_ratio)]
    shorter, longer = int(np.sum(ratios < 1 - _OFF_BY)), int(np.sum(ratios > 1 + _OFF_BY))
    count, of = max(shorter, longer), len(ratios)
    if not count or count < _LEAST_SHARE * of:
        return None
    if 2 * binomial_tail(count, of, _CHANCE) > significance:
        return None
    text = (
        f"Its steps are {np.median(ratios):.2f} times as long as the reference's, by the median of "
        f"{of:,} failed tasks. They are over {100 * _OFF_BY:.0f} % too "
        f"{'short' if shorter > longer else 'long'} in {count:,} of those."
    )
    return Pattern("step_length", text, count, of)
