"""Lists the episodes and results of a run that `eval` flew from its index, without opening them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from skytwin_core.utils.columns import Labels
from skytwin_core.utils.errors import SkyTwinError
from skytwin_replay.analysis.result_table import ResultTable
from skytwin_replay.episode.autopilot_logs import FLIGHT_SUFFIXES
from skytwin_replay.readers.base import IndexedEpisode, LoadOptions, Skipped, Source, SourceTable
from skytwin_replay.readers.index.file import (
    EPISODES,
    INDEX,
    LEDGER,
    LOGS,
    SETTINGS,
    IndexHeader,
    read_header,
)
from skytwin_replay.readers.index.parsed import ParsedIndex, parse_index
from skytwin_replay.readers.mcap import read_incrementally


@dataclass(frozen=True, eq=False)
class IndexedRun:
    """The episodes for which an index has a result. There is at least one."""

    path: Path
    """Of the index."""
    header: IndexHeader
    results: ResultTable
    sources: SourceTable


Found = IndexedRun | Source | Skipped


@dataclass(frozen=True)
class UnfinishedRun(Skipped):
    """A run that is still flying, or was stopped."""

    episodes: int
    """How many have neither a row nor a file."""


def find_indexed(files: Sequence[Path], options: LoadOptions) -> Iterator[IndexedRun | Skipped]:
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


def unlisted(files: Sequence[Path], listed: Sequence[IndexedRun | Skipped]) -> list[Path]:
    """Return the files without the indexed episodes, and without the autopilots' logs of those."""
    files = _without_bookkeeping(files)
    if not listed:
        return list(files)
    taken: set[str] = set()
    for item in listed if any(file.suffix in FLIGHT_SUFFIXES for file in files) else ():
        taken.update(item.results.path if isinstance(item, IndexedRun) else [str(item.path)])
    return [
        file
        for file in files
        if file.name != INDEX
        and not (file.suffix in FLIGHT_SUFFIXES and str(file.with_suffix(".mcap")) in taken)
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


def _listed(path: Path, files: Sequence[Path], options: LoadOptions) -> list[IndexedRun | Skipped]:
    if read_header(path) is None:
        return []
    parsed = options.indexes[path] = parse_index(path, options.indexes.pop(path, None))
    header, results = parsed.file.header, parsed.results
    items: list[IndexedRun | Skipped] = [Skipped(Path(at), why) for at, why in parsed.lost]
    if results:
        items.append(IndexedRun(path, header, results, _sources(parsed, options)))
    if len(parsed.flown) < header.planned:
        command = "margins" if header.trial else "eval"
        folder = f"{path.parent / EPISODES}/"
        begun = {f for f in map(str, files) if f.endswith(".mcap") and f.startswith(folder)}
        begun.difference_update(results.path if begun else (), (at for at, _ in parsed.lost))
        unflown = max(header.planned - len(parsed.flown) - len(begun), 0)
        why = (
            f"{path.parent}: this run is not finished, with {unflown:,} of {header.planned:,} "
            f"episodes yet to begin. If it was stopped, the same `skytwin {command}` resumes it."
        )
        items.append(UnfinishedRun(path.parent, why, unflown))
    return items


def _sources(parsed: ParsedIndex, options: LoadOptions) -> SourceTable:
    header, results = parsed.file.header, parsed.results
    scenes, sizes_bytes = results.scene.map(header.scenes_named), parsed.sizes_bytes[parsed.flown]

    @cache
    def source_at(row: int) -> Source:
        path, result = Path(results.path[row]), partial(results.__getitem__, row)
        indexed = IndexedEpisode(result, header, scenes.at(row), sizes_bytes[row])
        read = partial(read_incrementally, path, options)
        return Source(path, results.name[row], (path,), read, None, indexed, header.rules)

    own_rules = Labels.repeating(header.rules, len(results))
    return SourceTable.lazy(len(results), source_at, {"own_rules": own_rules})
