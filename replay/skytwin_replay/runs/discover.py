"""Finding the episodes beneath some paths.

A run's index comes first, and flight logs last, among the files that no reader has taken.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

from skytwin_core.files.access import walk
from skytwin_replay.readers.base import LoadOptions, Skipped, Source
from skytwin_replay.readers.index.file import EPISODES, INDEX
from skytwin_replay.readers.mcap import find_renamed
from skytwin_replay.readers.registry import READERS, find_sources
from skytwin_replay.runs.discover_logs import find_logs
from skytwin_replay.runs.index_reader import (
    Found,
    IndexedRun,
    find_indexed,
    lists_every_episode,
    unlisted,
)
from skytwin_replay.runs.probes import PROBE_SUFFIX


def find_episodes(path: Path, options: LoadOptions) -> list[Source | Skipped]:
    """Return every episode at or beneath a path. If there is none, return a `Skipped`."""
    found = find_together([path], options)
    return [e for item in found for e in (item.sources if isinstance(item, IndexedRun) else [item])]


def find_together(paths: Sequence[Path], options: LoadOptions) -> list[Found]:
    """Return every episode beneath the paths. Those of an index come as one item.

    The readers see all the files at once, so an episode's parts may lie under several paths.
    """
    errors: list[OSError] = []
    beneath = {path: files_under(path, errors) for path in paths}
    indexed = {path: list(find_indexed(own, options)) for path, own in beneath.items()}
    listed = [item for own in indexed.values() for item in own]
    beneath = {path: unlisted(own, listed) for path, own in beneath.items()}
    files = {file.absolute(): file for files in beneath.values() for file in files}
    episodes = find_sources(list(files.values()), options)
    logs = {
        path: _logs(path, own, [*episodes, *indexed[path][:1]], options)
        or find_renamed(path, options)
        for path, own in beneath.items()
    }
    unique_logs = {_place(item): item for own in logs.values() for item in own}
    closed = {Path(error.filename): error.strerror for error in errors}

    def has_no_episodes(path: Path) -> bool:
        if logs[path] or indexed[path] or path in closed:
            return False
        return not (episodes and (len(beneath) == 1 or find_sources(beneath[path], options)))

    return [
        *listed,
        *episodes,
        *unique_logs.values(),
        *(Skipped(path, f"{path}: cannot list the folder: {why}.") for path, why in closed.items()),
        *(Skipped(path, f"{path}: {_why_none(path)}") for path in filter(has_no_episodes, beneath)),
    ]


def files_under(path: Path, errors: list[OSError] | None = None) -> list[Path]:
    """Return the files at or beneath a path. Each unlistable folder adds to `errors`."""
    if path.is_dir():
        return list(_files_in(path, [] if errors is None else errors))
    return [path] if path.exists() else []


def _logs(
    path: Path, own: Sequence[Path], episodes: Sequence[Found], options: LoadOptions
) -> list[Source | Skipped]:
    """Return the flight logs beneath a path, without the by-products of that path's episodes."""
    beside = [item for item in episodes if item.path.is_relative_to(path)]
    return list(find_logs(own, not path.is_dir(), beside, options.msg_files))


def _place(item: Source | Skipped) -> tuple[Path, str]:
    return item.path.absolute(), item.name if isinstance(item, Source) else item.reason


def _why_none(path: Path) -> str:
    if not path.exists():
        return "no such file or folder. Check the path."
    if path.is_dir():
        problem = "no episodes in this folder"
    else:
        problem = "not an episode" if path.stat().st_size else "the file is empty"
    *formats, last = (kind.description for kind in READERS.available().values())
    return f"{problem}. SkyTwin reads {', '.join(formats)} and {last}."


def _files_in(root: Path, errors: list[OSError]) -> Iterator[Path]:
    for folder, folders, names in walk(root, errors.append):
        if INDEX in names and EPISODES in folders and lists_every_episode(Path(folder, INDEX)):
            folders.remove(EPISODES)
        yield from (Path(folder, name) for name in names if not name.endswith(PROBE_SUFFIX))
