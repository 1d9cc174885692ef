"""What `export` can write. A new format is one module here, and one line in `FORMATS`."""

from dataclasses import dataclass
from typing import Literal

FORMATS = {".mp4": "film", ".html": "report", ".rrd": "rerun", ".csv": "table", ".mcap": "episode"}
"""Each module has `export(runs, file, choices)`. `file` gets its final name once that returns."""


@dataclass(frozen=True)
class Choices:
    camera: Literal["chase", "orbit"] = "chase"
    draft: bool = False
