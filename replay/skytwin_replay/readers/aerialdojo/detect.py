"""Recognises AerialDojo's files by their content, since users choose their names."""

import re
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Literal, TypeVar

from skytwin_core.files.access import fingerprint, loosely_decoded

_T = TypeVar("_T")

EPISODE_FILE = re.compile(r"trajectory_(?P<id>.+)_collected\.jsonl")
ACTION_LINE = re.compile(
    r"(?P<hit>COLLISION\s+)?episode=(?P<episode>\d{1,9})\s+step=(?P<step>\d{1,9})\s+"
    r"action=(?P<action>\w+)\s+distance_to_goal_m=(?P<distance>\d{1,9}\.\d\d)"
)

_HEAD_BYTES = 4 * 2**20
"""A console log may open with pages of the simulator's own output."""

_NEVER_TEXT_OUTPUT = re.compile(
    r"\.(png|jpe?g|mp4|np[yz]|mcap|ply|obj|splat|spz|parquet|pak|so|pt|zip|gz|md|py|html"
    r"|bin|ulg|tlog|bag|db3)",
    re.IGNORECASE,
)


def kind_of(path: Path) -> Literal["output", "recording"] | None:
    """Return which kind of file this is, or None. An `output` is a summary or a console log."""
    if _NEVER_TEXT_OUTPUT.fullmatch(path.suffix) or not path.is_file():
        return None
    try:
        head = loose_text(path, _HEAD_BYTES)
    except OSError:
        return None
    if '"recording_id"' in head and '"action_alignment"' in head:
        return "recording"
    if '"episode_index"' in head and '"termination_reason"' in head:
        return "output"
    return "output" if "distance_to_goal_m=" in head and ACTION_LINE.search(head) else None


def loose_text(path: Path, most_bytes: int) -> str:
    """Return the start of a file as text, in which no byte is an error.

    Other programs write to the same console, in any encoding.
    """
    with path.open("rb") as file:
        content = file.read(most_bytes)
    return loosely_decoded(content)


def read_once(read: Callable[[Path], _T]) -> Callable[[Path], _T]:
    """Keep what was read from a file until the file changes."""

    @lru_cache(maxsize=4096)
    def cached(path: Path, state: str) -> _T:
        return read(path)

    return lambda path: cached(path, fingerprint([path]))
