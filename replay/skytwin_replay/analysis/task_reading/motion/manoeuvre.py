"""One part of a flight, such as a turn, a leg or a lap."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Manoeuvre:
    """One part of a flight, given by its kind and its first and last sample."""

    kind: Literal["turn", "hover", "dither", "leg", "climb", "lap"]
    """A climb goes up or down, more steeply than 45°. A lap is at least a quarter of a circle."""
    first: int
    last: int
    """Its samples, both inclusive."""
    centre_m: complex = 0j
    radius_m: float = 0.0
    swept_rad: float = 0.0
    """A lap's circle, and how far it went round, counter-clockwise."""
    reverses: bool = False
    """Whether a dither goes to and fro. Otherwise it stops and starts."""
