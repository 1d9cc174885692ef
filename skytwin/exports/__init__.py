"""What `export` can write. A new format is one module here, and one line in `FORMATS`."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Format:
    module: str
    """It has `export(runs, file, choices)`. `file` gets its final name once that returns."""
    what: str
    most_episodes: int | None = None
    """The command says how to pick when it is given more."""


MOST_IN_RERUN = 20
"""Each episode there holds its own copy of the scene."""

FORMATS = {
    ".mp4": Format("film", "a film"),
    ".html": Format("report", "a report"),
    ".rrd": Format("rerun", "a Rerun file", most_episodes=MOST_IN_RERUN),
    ".csv": Format("table", "a CSV track", most_episodes=1),
    ".mcap": Format("episode", "an episode file", most_episodes=1),
}


@dataclass(frozen=True)
class Choices:
    camera: Literal["chase", "orbit"] = "chase"
    draft: bool = False
