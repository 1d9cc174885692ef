"""What `export` can write. A new format is one module here, and one line in `FORMATS`."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Format:
    module: str
    """It has `export(runs, file, choices)`, and `is_export(content)` to know an earlier one."""
    what: str
    holds_one: bool = False
    """Given several episodes, the command then says how to pick one."""


FORMATS = {
    ".mp4": Format("video", "a film"),
    ".html": Format("report", "a report"),
    ".rrd": Format("rerun", "a Rerun file", holds_one=True),
    ".csv": Format("csv", "a CSV track", holds_one=True),
    ".mcap": Format("mcap", "an exported episode", holds_one=True),
}

Layout = Literal["huge-bench", "aerialdojo"]
"""A folder that a benchmark's own tools read. The module of that name has a `layout.Writer`."""


@dataclass(frozen=True)
class Choices:
    camera: Literal["chase", "orbit"] = "chase"
    draft: bool = False
