"""Lists the episodes and results of a run that `eval` flew from its index, without opening them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.system import collection_paused
from skytwin_replay.episode.autopilot_logs import FLIGHT_SUFFIXES
from skytwin_replay.readers.base import IndexedEpisode, LoadOptions, ParsedIndex, Skipped, Source
from skytwin_replay.readers.index.file import (
    EPISODES,
    INDEX,
    LEDGER,
    LOGS,
    SETTINGS,
    IndexHeader,
    IndexRow,
    read_groups,
    read_header,
)
from skytwin_replay.readers.index.scenes import IndexedScene
from skytwin_replay.readers.mcap import read_incrementally


@dataclass(frozen=True)
class UnfinishedRun(Skipped):
    """A run that is still flying, or was stopped."""

    episodes: int
    """How many have neither a row nor a file."""


def find_indexed(files: Sequence[Path], options: LoadOptions) -> Iterator[Source | Skipped]:
    for path in (file for file in files if file.name == INDEX):
        try:
            yield from _listed(path, files, options)
        except SkyTwinError as error:
            yield Skipped(path, str(error))


def lost_and_unflown(skipped: Sequence[Skipped]) -> tuple[int, int]:
    """Return how many episodes crashed or could not be read, and how many have yet to fly."""
    runs = [item for item in skipped if isinstance(item, UnfinishedRun)]
    return len(skipped) - len(runs), sum(run.episodes for run in runs)


def lists_every_episode(index: Path) -> bool:
    """Return whether an index is complete, so that its large folder need not be searched."""
    try:
        found = read_header(index)
    except SkyTwinError:
        return False
    return found is not None and found[0].planned == found[1]


def unlisted(files: Sequence[Path], listed: Sequence[Source | Skipped]) -> list[Path]:
    """Return the files without the indexed episodes, and without the autopilots' logs of those."""
    files = _without_bookkeeping(files)
    if not listed:
        return list(files)
    loose = any(file.suffix in FLIGHT_SUFFIXES for file in files)
    taken = {item.path for item in listed} if loose else set()
    return [
        file
        for file in files
        if file.name != INDEX
        and not (file.suffix in FLIGHT_SUFFIXES and file.with_suffix(".mcap") in taken)
    ]


def _without_bookkeeping(files: Sequence[Path]) -> Sequence[Path]:
    """Return the files without a run's ledger and its workers' logs.

    A ledger is locked while its run flies, and a worker's log may hold anything.
    """
    runs = {f.parent for f in files if f.name == LEDGER and f.with_name(SETTINGS).is_file()}
    if not runs:
        return files
    logs = {run / LOGS for run in runs}
    return [f for f in files if not (f.parent in logs or (f.name == LEDGER and f.parent in runs))]


def _listed(path: Path, files: Sequence[Path], options: LoadOptions) -> list[Source | Skipped]:
    if (found := read_header(path)) is None:
        return []
    header, count = found
    with collection_paused():
        parsed = _parsed(path, header, options)
    items = [item for group in parsed.groups.values() for item in group]
    if len(items) != count:
        raise _damaged(path)
    if count < header.planned:
        options.unfinished_indexes[path] = parsed
        command = "margins" if header.trial else "eval"
        folder = f"{path.parent / EPISODES}/"
        begun = {f for f in map(str, files) if f.endswith(".mcap") and f.startswith(folder)}
        begun.update(str(item.path) for item in items)
        unflown = max(header.planned - len(begun), 0)
        why = (
            f"{path.parent}: this run is not finished, with {unflown:,} of {header.planned:,} "
            f"episodes yet to begin. If it was stopped, the same `skytwin {command}` resumes it."
        )
        items.append(UnfinishedRun(path.parent, why, unflown))
    return items


def _parsed(path: Path, header: IndexHeader, options: LoadOptions) -> ParsedIndex:
    """Return an index's episodes. A group of rows that is as it was last time is not parsed."""
    before = options.unfinished_indexes.pop(path, None)
    if before is None or before.header != header:
        before = ParsedIndex(header)
    parsed, seen = ParsedIndex(before.header), set()
    item_of = _item_maker(path.parent, parsed.header, options)
    for digest, rows in read_groups(path):
        group = parsed.groups.setdefault(digest, [])
        for item in before.groups.get(digest) or map(item_of, rows):
            if (file := str(item.path)) in seen:
                raise _damaged(path)  # At once: millions of rows that are alike take few bytes.
            seen.add(file)
            group.append(item)
    return parsed


def _damaged(path: Path) -> SkyTwinError:
    return SkyTwinError(f"{path}: the index is damaged (it repeats or lacks rows).")


def _item_maker(
    folder: Path, header: IndexHeader, options: LoadOptions
) -> Callable[[IndexRow], Source | Skipped]:
    @cache
    def scenes_named(name: str | None) -> tuple[IndexedScene, ...]:
        return tuple(scene for scene in header.scenes if scene.name == name)

    def item_of(row: IndexRow) -> Source | Skipped:
        path = folder / row.file
        if (result := row.result) is None:
            return Skipped(path, row.failure)
        # Nothing else has seen this result, and `replace` would take as long as parsing it did.
        object.__setattr__(result, "path", str(path))
        object.__setattr__(result, "policy", header.policy)
        object.__setattr__(result, "variant", header.variant_of(result.name))
        indexed = IndexedEpisode(result, header, scenes_named(result.scene), row.size_bytes)
        read = partial(read_incrementally, path, options)
        return Source(path, result.name, (path,), read, None, indexed, header.rules)

    return item_of
