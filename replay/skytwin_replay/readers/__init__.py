"""Finding episodes. A new format is one file here, and one line in `READERS`."""

import os
from collections.abc import Iterator
from pathlib import Path

from skytwin_replay.readers.aerialdojo import find_aerialdojo
from skytwin_replay.readers.lerobot import find_lerobot
from skytwin_replay.readers.recordings import find_recordings
from skytwin_replay.readers.rollouts import find_rollouts
from skytwin_replay.readers.source import Lookup, Reader, Skipped, Source

READERS: dict[str, Reader] = {
    "SkyTwin .mcap episodes": find_recordings,
    "HUGE-Bench rollout folders": find_rollouts,
    "LeRobot datasets": find_lerobot,
    "AerialDojo summaries, console logs and recordings": find_aerialdojo,
}


def find_episodes(path: Path, lookup: Lookup) -> list[Source | Skipped]:
    """Every episode at or beneath a path. Finding none is itself reported, as skipped."""
    if not path.exists():
        return [Skipped(path, f"{path}: no such file or folder. Check the path.")]
    files = files_under(path)
    found = [item for reader in READERS.values() for item in reader(files, lookup)]
    if found:
        return found
    if path.is_dir():
        problem = "no episodes in this folder"
    else:
        problem = "not an episode" if path.stat().st_size else "the file is empty"
    return [Skipped(path, f"{path}: {problem}. SkyTwin reads {', '.join(READERS)}.")]


def files_under(path: Path) -> list[Path]:
    return list(_walk(path)) if path.is_dir() else [path]


def _walk(root: Path) -> Iterator[Path]:
    """Sorted, through links, and without hidden files such as the `._` twins that macOS leaves."""
    visited = set()
    for folder, folders, names in os.walk(root, followlinks=True):
        stat = Path(folder).stat()
        if (stat.st_dev, stat.st_ino) in visited:
            folders.clear()
            continue
        visited.add((stat.st_dev, stat.st_ino))
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (Path(folder, name) for name in sorted(names) if not name.startswith("."))
