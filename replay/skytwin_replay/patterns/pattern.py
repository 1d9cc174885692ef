"""A pattern is one thing that a run's failures share, as plain data."""

from dataclasses import dataclass
from typing import Literal

Kind = Literal["step_length", "other_places", "one_place", "target", "split", "task", "stage"]


@dataclass(frozen=True)
class Pattern:
    """One entry of `summary.patterns` in the JSON that `score` writes."""

    kind: Kind
    text: str
    """One or two plain sentences, with the counts in them."""
    count: int
    of: int
    """It holds for `count` of the `of` tasks that could have shown it."""
