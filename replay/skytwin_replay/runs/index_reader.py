"""Lists the episodes and results of a run that `eval` flew from its index, without opening them."""

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from skytwin_core.utils.errors import SkyTwinError
from skytwin_replay.episode.autopilot_logs import FLIGHT_SUFFIXES
from skytwin_replay.readers.base import IndexedEpisode, LoadOptions, Skipped, Source
from skytwin_replay.readers.index.file import (
    EPISODES,
    INDEX,
    LEDGER,
    LOGS,
    SETTINGS,
    IndexHeader,
    IndexRow,
    read_header,
    read_rows,
)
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
    by_path: dict[Path, Source | Skipped] = {}
    with _no_collection():
        for item in (_item(path, header, row, options) for row in read_rows(path)):
            if by_path.setdefault(item.path, item) is not item:
                break  # Millions of rows that are alike take only a few bytes.
    if len(by_path) != count:
        raise SkyTwinError(f"{path}: the index is damaged (it repeats or lacks rows).")
    items, begun = list(by_path.values()), set(by_path)
    if count < header.planned:
        command = "margins" if header.trial else "eval"
        folder = f"{path.parent / EPISODES}/"
        begun.update(f for f in files if f.suffix == ".mcap" and str(f).startswith(folder))
        unflown = max(header.planned - len(begun), 0)
        why = (
            f"{path.parent}: this run is not finished, with {unflown:,} of {header.planned:,} "
            f"episodes yet to begin. If it was stopped, the same `skytwin {command}` resumes it."
        )
        items.append(UnfinishedRun(path.parent, why, unflown))
    return items


@contextmanager
def _no_collection() -> Iterator[None]:
    """Pause the garbage collector. Millions of objects are made, and all of them are kept."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _item(
    index: Path, header: IndexHeader, row: IndexRow, options: LoadOptions
) -> Source | Skipped:
    path = index.parent / row.file
    if row.result is None:
        return Skipped(path, row.failure)
    name, scene = row.result.name, row.result.scene
    result = replace(
        row.result, path=str(path), policy=header.policy, variant=header.variant_of(name)
    )
    scenes = tuple(each for each in header.scenes if each.name == scene)
    indexed = IndexedEpisode(result, header, scenes, row.size_bytes)
    read = partial(read_incrementally, path, options)
    return Source(path, name, (path,), read, None, indexed, header.rules)
