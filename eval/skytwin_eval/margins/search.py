"""Choosing the next value to fly. It depends only on the outcomes so far, so a search resumes."""

import math
from collections.abc import Collection
from decimal import Decimal

from skytwin_replay.readers.index.trial import VariedRange
from skytwin_replay.runs.margins.margin import Margin

USUAL_TRIALS = 8

_FEWEST_STEPS, _MOST_STEPS = 20, 31
"""With more than the first, a step is under 5 % of the range. Five halvings cover the second."""
_ROUND_STEPS = ("1", "2", "5", "4", "2.5", "3", "1.5", "8", "6", "1.25")
_HOLDING_WEIGHT = 1.5
"""A failure hidden where the gates are said to hold matters more than the reverse."""
_ATTEMPTS_IF_UNLIKE = 3


def grid_of(varied: VariedRange) -> list[float]:
    """Return the round values that a search may fly, from the lower end to the higher."""
    low, high = sorted(Decimal(repr(end)) for end in (varied.mild, varied.harsh))
    width = high - low
    steps = (Decimal(s).scaleb(width.adjusted() - n) for s in _ROUND_STEPS for n in (1, 2))
    step = next(step for step in steps if _FEWEST_STEPS < width / step <= _MOST_STEPS)
    return [*(float(low + n * step) for n in range(math.ceil(width / step))), float(high)]


def next_value(margin: Margin, limits: Collection[float], trials: int) -> float | None:
    """Return the value to fly next, or None if the search is over.

    It flies the mild end, bisects, spends what is left of `trials` on values far from any that
    were flown, and at last flies the margin again. `limits` are those of the margin's gates.
    """
    flown = {each.value: each for each in margin.tried}
    mild, harsh = margin.varied.mild, margin.varied.harsh
    if mild not in flown:
        return mild
    if flown[mild].outcome == "unknown":
        return None
    if flown[mild].has_failed and harsh not in flown:
        return harsh
    unflown = sorted(set(grid_of(margin.varied)) - flown.keys(), reverse=mild > harsh)
    if undecided := _undecided(margin, unflown) or _undecided(margin, sorted(limits)):
        return undecided[len(undecided) // 2]
    if margin.why_unknown:
        return None
    if unflown and sum(each.attempts for each in margin.tried) < trials - 1:
        return max(unflown, key=lambda value: _doubt(margin, value))
    return _to_repeat(margin)


def _undecided(margin: Margin, values: list[float]) -> list[float]:
    """Return the values between the last that held and the next that was flown, if any was."""
    if not margin.holding:
        return []
    past_the_end = math.copysign(math.inf, margin.varied.harsh - margin.varied.mild)
    end = margin.beyond.value if margin.beyond else past_the_end
    low, high = sorted((margin.holding[-1].value, end))
    return [value for value in values if low < value < high]


def _doubt(margin: Margin, value: float) -> float:
    """Return how little the flights so far say about a value."""
    nearest = min(margin.tried, key=lambda each: abs(each.value - value))
    return abs(nearest.value - value) * (_HOLDING_WEIGHT if nearest.outcome == "holds" else 1)


def _to_repeat(margin: Margin) -> float | None:
    """Return a value at the margin to fly again.

    Where flights repeat exactly, one repeat shows that. Otherwise both sides are flown more often.
    """
    if margin.repeatable is False:
        return None
    sides = margin.sides
    if all(each.identical for each in margin.tried):
        return sides[0].value if sides[0].attempts == 1 else None
    return next((side.value for side in sides if side.attempts < _ATTEMPTS_IF_UNLIKE), None)
