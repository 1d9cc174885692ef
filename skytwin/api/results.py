"""Results in Python: a list that remembers its run, and one flat table of any results."""

import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import fields
from itertools import repeat
from pathlib import Path
from typing import Any

from skytwin.api.loading import load_options
from skytwin.api.messages import SCORING, Spellings, in_python_terms, reworded, with_reworded_notes
from skytwin_core.files.access import expanded
from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.system import collection_paused
from skytwin_replay.analysis.result import Result
from skytwin_replay.readers.base import Source
from skytwin_replay.readers.index.file import INDEX, IndexHeader, read_header, result_cells
from skytwin_replay.runs.index_reader import UnfinishedRun
from skytwin_replay.runs.run import Run, load_run

Row = dict[str, Any]

_FIRST = ("run", "policy", "variant", "vehicle", "faults", "checkpoint", "checkpoint_step")
_OF_RESULT = (
    "policy",
    "variant",
    "vehicle",
    "target",
    "instruction",
    "ending",
    "duration_s",
    "path",
)
_FIELDS = [field.name for field in fields(Result)]
_READING = threading.RLock()


class _Unread(Result):
    """A result that is read when it is first used, and is a plain `Result` from then on."""

    __slots__ = ()

    @staticmethod
    def at(row: int, read: Callable[[int], Result]) -> Result:
        unread = object.__new__(_Unread)
        # Until it is read, two of its fields say how.
        object.__setattr__(unread, "key", read)
        object.__setattr__(unread, "name", row)
        return unread

    def __getattribute__(self, name: str) -> Any:
        with _READING:
            if callable(read := object.__getattribute__(self, "key")):
                result = read(object.__getattribute__(self, "name"))
                for field in _FIELDS:
                    object.__setattr__(self, field, getattr(result, field))
        object.__setattr__(self, "__class__", Result)
        return getattr(self, name)


class Results(list[Result]):
    """The results of a run. `skipped` says why any of its episodes has none."""

    def __init__(self, run: Run, spellings: Spellings = SCORING) -> None:
        texts = {t for each in run.table.traits.values for t in (*each.notes, each.why_unchecked)}
        has_flags = any(reworded(text, spellings) != text for text in texts if text)

        def read(row: int) -> Result:
            result = run.results[row]
            return with_reworded_notes(result, spellings) if has_flags else result

        with collection_paused():
            super().__init__(map(_Unread.at, range(len(run.results)), repeat(read)))
        self.run = run

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy is a plain list, since a run cannot be pickled."""
        return list, (list(self),)

    @property
    def skipped(self) -> list[str]:
        return [item.reason for item in self.run.skipped]


@in_python_terms(SCORING)
def table(*results: Iterable[Result] | Result | str | Path) -> list[Row]:
    """Return a row of plain values for each episode, as `pandas.DataFrame` takes them.

    Give what `score`, `evaluate` or `fly` returned, or the path of a run. Every row has the same
    keys. An episode with no result still has a row, with a `reason` and no scores.
    """
    rows = [row for each in results for row in _rows(each)]
    keys = dict.fromkeys([*_FIRST, *(key for row in rows for key in row), "reason"])
    return [{key: row.get(key) for key in keys} for row in rows]


def _rows(given: Iterable[Result] | Result | str | Path) -> Iterator[Row]:
    if isinstance(given, str | Path):
        given = Results(load_run([expanded(given)], load_options()))
        if not given:
            raise SkyTwinError(given.skipped[0])
    if not isinstance(given, Results):
        yield from map(_row, [given] if isinstance(given, Result) else given)
        return
    run = given.run
    sources = {(r.path, r.name): source for r, source in zip(run.results, run.sources, strict=True)}
    for result in given:
        header = _header_of(sources.get((result.path, result.name)))
        yield {"run": run.name} | _of_header(header) | _row(result)
    for item in run.skipped:
        row = {"run": run.name, "path": str(item.path), "reason": item.reason}
        missing = item.episodes if isinstance(item, UnfinishedRun) else 1
        yield from [row | _of_header(_header_above(item.path))] * missing


def _row(result: Result) -> Row:
    return result_cells(result) | {name: getattr(result, name) for name in _OF_RESULT}


def _header_of(source: Source | None) -> IndexHeader | None:
    return source.indexed.header if source and source.indexed else None


def _header_above(path: Path) -> IndexHeader | None:
    """Return the header of the index that lists an episode, if there is one that can be read."""
    index = next((at / INDEX for at in (path, *path.parents) if (at / INDEX).is_file()), None)
    try:
        return found[0] if index and (found := read_header(index)) else None
    except SkyTwinError:
        return None


def _of_header(header: IndexHeader | None) -> Row:
    if header is None:
        return {}
    row: Row = {"policy": header.policy, "variant": header.variant or None, "faults": header.faults}
    if checkpoint := header.checkpoint:
        row |= {"checkpoint": checkpoint.label, "checkpoint_step": checkpoint.step}
    return row | ({header.trial.varied.name: header.trial.value} if header.trial else {})
