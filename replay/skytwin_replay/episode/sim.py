"""What an episode keeps of `skytwin sim`, where a program or a mission flies, and no policy."""

from dataclasses import dataclass
from typing import Literal

OUTPUT = "output"
"""The kind of event whose text is a line that the program printed."""
EXIT_STATUS = "exit_status"
"""The program has ended by itself. The text is its status, or minus the signal that killed it."""
TIMED_OUT, REFUSED = "timed_out", "refused"
REAL_TIME_FACTOR = "real_time_factor"
"""The text is the simulated time over the wall clock's."""
ON_THE_GROUND, IN_A_HOVER = "It has come to rest on the ground.", "It has come to a hover."
"""The texts of the event `at_rest`."""


@dataclass(frozen=True)
class SimInfo:
    """Who commanded the aircraft, and at what multiple of real time it was meant to run."""

    flown_by: Literal["program", "mission", "outside"]
    """`outside` is whoever connected, with no exit status to say how it went."""
    speed: float = 1.0


@dataclass(frozen=True)
class SimOutcome:
    """How a simulation went."""

    exit_status: int | None
    """The program's. None if there was no program, or SkyTwin stopped it."""
    speed: float
    real_time_factor: float | None
    """The multiple of real time that was reached, where `speed` was asked for."""
