"""A pattern is one thing that a run's failures share, as plain data."""

from dataclasses import dataclass
from typing import Literal

Kind = Literal["step_length", "one_place", "other_places", "split", "task", "target", "stage"]
"""From the most telling to the least."""


@dataclass(frozen=True)
class Pattern:
    """One entry of `summary.patterns` in the JSON that `score` writes."""

    kind: Kind
    text: str
    """One or two plain sentences, with the counts in them."""
    count: int
    of: int
    """It holds for `count` of the `of` tasks that could have shown it."""
    variant: str | None = None
    """In a run of several variants, the one that it is about. The text then begins with it."""
