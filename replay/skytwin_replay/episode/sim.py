"""What an episode keeps of `skytwin sim`, where a program or a mission flies, and no policy."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

OUTPUT = "output"
"""The kind of event whose text is a line that the program printed."""
EXIT_STATUS = "exit_status"
"""The program has ended by itself. The text is its status, or minus the signal that killed it."""
TIMED_OUT, REFUSED = "timed_out", "refused"
REAL_TIME_FACTOR = "real_time_factor"
"""The text is the simulated time over the wall clock's."""
FRAMES = "frames"
"""The text says how many frames a camera or the lidar dropped."""
_FRAMES_TEXT = re.compile(r"(\w+) dropped (\d{1,12}) of (\d{1,12}) frames\.")
ON_THE_GROUND, IN_A_HOVER = "It has come to rest on the ground.", "It has come to a hover."
"""The texts of the event `at_rest`."""


@dataclass(frozen=True)
class SimInfo:
    """Who commanded the aircraft, and at what multiple of real time it was meant to run."""

    flown_by: Literal["program", "mission", "outside"]
    """`outside` is whoever connected, with no exit status to say how it went."""
    speed: float = 1.0


@dataclass(frozen=True)
class FrameCount:
    """The frames of a camera or the lidar, and those of them that were not made in time."""

    due: int
    dropped: int

    def text(self, name: str) -> str:
        return f"{name} dropped {self.dropped} of {self.due} frames."


def frame_counts(texts: Iterable[str]) -> dict[str, FrameCount]:
    """Return the counts in the texts of `frames` events, by name."""
    told = map(_FRAMES_TEXT.fullmatch, texts)
    return {each[1]: FrameCount(int(each[3]), int(each[2])) for each in told if each}


@dataclass(frozen=True)
class SimOutcome:
    """How a simulation went."""

    exit_status: int | None
    """The program's. None if there was no program, or SkyTwin stopped it."""
    speed: float
    real_time_factor: float | None
    """The multiple of real time that was reached, where `speed` was asked for."""
    frames: dict[str, FrameCount] = field(default_factory=dict)
    """By the name of the camera, or `lidar`."""
