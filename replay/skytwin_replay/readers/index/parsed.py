"""Reads an index into a table of results. Of one that has grown, it reads only what is new."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial
from itertools import compress
from pathlib import Path
from typing import Any, get_args

import numpy as np

from skytwin_core.utils.arrays import Bools, Floats, Ints
from skytwin_core.utils.columns import Labels, Objects, has_repeats, hashes, objects
from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.system import collection_paused
from skytwin_replay.analysis.causes import CAUSE_NAME
from skytwin_replay.analysis.result_table import ResultTable, folders_of
from skytwin_replay.readers.index.file import EPISODES, Status, explained, failure_of, score_columns
from skytwin_replay.readers.index.opened import OpenIndex
from skytwin_replay.readers.index.table_cells import stored_columns

_FILE = re.compile(rf"{EPISODES}/(?:\d+/)?\w[\w.+-]*\.mcap")


@dataclass(frozen=True, eq=False)
class ParsedIndex:
    """What an index listed when it was last read."""

    file: OpenIndex
    flown: Bools
    """Whether each row has a result."""
    file_hashes: Ints
    sizes_bytes: Floats
    """The size of each row's file when it was scored."""
    results: ResultTable
    lost: list[tuple[str, str]]
    """The path of each episode that has no result, and a sentence that says why."""


def parse_index(path: Path, before: ParsedIndex | None = None) -> ParsedIndex:
    """Return what an index lists. Groups of rows that are as they were `before` are not read."""
    with explained(path), collection_paused():
        file = OpenIndex(path)
        if before and before.file.is_readable and before.file.checksums == file.checksums:
            return before
        kept = file.take_over(before.file) if before else 0
        new = _parsed(file, file.groups[kept:])
        whole = _extended(before, int(file.starts[kept]), new) if before and kept else new
    is_whole = len(whole.flown) == file.metadata.num_rows == file.starts[-1]
    if has_repeats(whole.file_hashes) or not is_whole:
        raise _repeats_or_lacks(path)
    return whole


def _extended(before: ParsedIndex, rows: int, new: ParsedIndex) -> ParsedIndex:
    """Return the first rows of an earlier reading, and then the new ones."""
    flown, count = np.append(before.flown[:rows], new.flown), int(before.flown[:rows].sum())
    columns = ResultTable.joined([before.results[:count], new.results]).columns()
    return ParsedIndex(
        new.file,
        flown,
        np.append(before.file_hashes[:rows], new.file_hashes),
        np.append(before.sizes_bytes[:rows], new.sizes_bytes),
        _table(new.file, np.flatnonzero(flown), columns),
        before.lost[: rows - count] + new.lost,
    )


def _table(file: OpenIndex, rows: Ints, columns: dict[str, Any]) -> ResultTable:
    return ResultTable.lazy(len(rows), lambda place: file.result_at(int(rows[place])), columns)


def _parsed(file: OpenIndex, groups: range) -> ParsedIndex:
    """Return what the last groups of an index list."""
    first = int(file.starts[groups.start])
    parts: list[tuple[Bools, Ints, Floats]] = [(np.zeros(0, bool), hashes(()), np.zeros(0))]
    folders, lost, row = [], list[tuple[str, str]](), first
    for files, statuses, reasons, sizes in file.batches(
        groups, "file", "status", "reason", "size_bytes"
    ):
        _check(files, statuses, row, file.path)
        has, row = statuses == "flown", row + len(files)
        parts.append((has, hashes(files), sizes.astype(np.float64)))
        folders.append(folders_of(files[has]))
        for name, status, reason in zip(files[~has], statuses[~has], reasons[~has], strict=True):
            lost.append((file.prefix + name, failure_of(name, status, reason)))
    flown, file_hashes, sizes_bytes = map(np.concatenate, zip(*parts, strict=True))

    def paths() -> Objects:
        own = (file.prefix + name for (files,) in file.batches(groups, "file") for name in files)
        return objects(compress(own, flown))

    columns = _stored(file, groups, flown) or _from_results(file, groups)
    columns |= {
        "path": cache(paths),
        "folder": Labels.joined(folders).map(file.prefix.__add__),
        "is_mcap": np.ones(flown.sum(), bool),
    }
    results = _table(file, first + np.flatnonzero(flown), columns)
    if odd := results.having(
        lambda t: t.cause is not None and not re.fullmatch(CAUSE_NAME, t.cause)
    ):
        raise ValueError(f"the cause of {odd.name[0]} is not a name")
    return ParsedIndex(file, flown, file_hashes, sizes_bytes, results, lost)


def _check(files: Objects, statuses: Objects, first_row: int, path: Path) -> None:
    """Refuse rows that are unsafe.

    An index may come from anywhere, and whoever reads it opens the files that it names.
    """
    for row, name in enumerate(files, first_row):
        if not (name and _FILE.fullmatch(name)):
            raise ValueError(f"row {row} names a file that is not one of its episodes")
    for status in set(statuses).difference(get_args(Status)):
        raise ValueError(f"{files[statuses == status][0]} has the status {status!r}")
    if len(set(files)) < len(files):
        raise _repeats_or_lacks(path)  # At once: millions of rows that are alike take few bytes.


def _repeats_or_lacks(path: Path) -> SkyTwinError:
    return SkyTwinError(f"{path}: the index is damaged (it repeats or lacks rows).")


def _stored(file: OpenIndex, groups: range, flown: Bools) -> dict[str, Any] | None:
    if not (file.is_as_written and flown.any()):
        return None
    scores = score_columns(file.metadata.schema.to_arrow_schema())
    rows = slice(None) if flown.all() else flown
    return stored_columns(partial(file.column, groups), rows, scores, file.path)


def _from_results(file: OpenIndex, groups: range) -> dict[str, Any]:
    """Return the columns that the rows' results give. Only a few results are held at a time."""

    def tables() -> Iterator[ResultTable]:
        for files, statuses, texts in file.batches(groups, "file", "status", "result"):
            flown = statuses == "flown"
            for name in files[flown != texts.astype(bool)]:
                raise ValueError(f"the status and the result of {name} disagree")
            columns = ResultTable.of(
                list(map(file.result_of, files[flown], texts[flown]))
            ).columns()
            del columns["path"]
            yield _table(file, np.flatnonzero(flown), columns)

    return ResultTable.joined([ResultTable.of([]), *tables()]).columns()
