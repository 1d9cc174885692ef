"""The episodes of the runs on show, each with its id and its run."""

import hashlib
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from skytwin_core.utils.columns import Labels
from skytwin_replay.analysis.result import Result
from skytwin_replay.analysis.result_table import ResultTable
from skytwin_replay.episode.scoring_config import ScoringConfig
from skytwin_replay.readers.base import Source
from skytwin_replay.runs.comparison.variants import variant_names
from skytwin_replay.runs.run import AnalysedEpisode, Run

LIVE_FOR_S = 130.0
"""Several of the recorder's heartbeats, which go on however long a policy is silent."""
_ID_LENGTH = 12


@dataclass(frozen=True, eq=False, slots=True)
class Entry:
    """One episode in the list: which run it belongs to, and its index there."""

    id: str
    """The same whenever its file is viewed from the same place."""
    run_name: str
    """With its variant, in a suite that has several. Empty when there is nothing to tell apart."""
    run: Run
    index: int
    latest_read: AnalysedEpisode | None = None
    """For a file that is being written, the episode as the catalog last read it."""
    variant: str = ""

    @property
    def result(self) -> Result:
        return self.run.results[self.index]

    @property
    def source(self) -> Source:
        return self.run.sources[self.index]

    @property
    def rules(self) -> ScoringConfig:
        return self.run.rules_of(self.index)

    @property
    def short_name(self) -> str:
        """Return the name without the variant that a suite adds, since `run_name` has that."""
        variant = self.variant.rpartition("/")[2]
        name: str = self.run.table.name[self.index]
        return name.removesuffix(f"-{variant}") if variant else name

    def analysed(self) -> AnalysedEpisode:
        return self.latest_read or self.run.replay(self.index)

    @property
    def is_finished(self) -> bool:
        # A landing is recorded after the verdict, so the latest read knows better than the result.
        return (
            self.latest_read.episode.finished if self.latest_read else bool(self.result.diagnosis)
        )

    def is_live(self) -> bool:
        """Return whether it is unfinished and was written lately.

        A killed flight stops being live.
        """
        return not self.is_finished and time.time() - self.written_s() < LIVE_FOR_S

    def written_s(self) -> float:
        """Return when its file was last written, or 0 if that is gone."""
        try:
            return self.source.path.stat().st_mtime
        except OSError:
            return 0.0


class Entries(Mapping[str, Entry]):
    """The episodes of some runs, by id. Each is a row of `table`, and is made when asked for."""

    def __init__(
        self,
        runs: Sequence[Run],
        names: Sequence[str],
        latest_reads: Mapping[Path, AnalysedEpisode],
    ) -> None:
        self._runs, self._latest_reads = runs, latest_reads
        self._here = str(Path.cwd() / "_").removesuffix("_")
        self._made: dict[str, Entry] = {}
        self._starts = np.cumsum([0, *(len(run.results) for run in runs)])
        self._rows = np.arange(self._starts[-1])
        """Each row's place among the episodes of all the runs."""
        self.table = ResultTable.joined([ResultTable.of([]), *(run.table for run in runs)])
        if sum(bool(run.results) for run in runs) > 1:
            # An episode that lies in several runs is listed once, as the last one's.
            self._rows = np.fromiter({id: row for row, id in enumerate(self.ids)}.values(), int)
            self.table, self.ids = self.table.only(self._rows), self.ids[self._rows]
        variants = [variant_names(run) for run in runs]
        self._variants = Labels.joined(variants)[self._rows]
        labelled = [
            own.map(partial(_label, name)) for own, name in zip(variants, names, strict=True)
        ]
        self.run_names = Labels.joined(labelled)[self._rows]

    @cached_property
    def ids(self) -> NDArray[np.bytes_]:
        return np.fromiter(map(self._id, self.table.path, self.table.name), f"S{_ID_LENGTH}")

    def at(self, row: int) -> Entry:
        if (id := self._id(self.table.path[row], self.table.name[row])) not in self._made:
            number = int(np.searchsorted(self._starts, self._rows[row], "right")) - 1
            run, index = self._runs[number], int(self._rows[row] - self._starts[number])
            read = (
                self._latest_reads.get(Path(self.table.path[row])) if self._latest_reads else None
            )
            entry = Entry(id, self.run_names.at(row), run, index, read, self._variants.at(row))
            self._made.setdefault(id, entry)
        return self._made[id]

    def _id(self, path: str, name: str) -> str:
        # `Path.absolute` would take most of the time that a large run needs to open.
        place = f"{path if path.startswith(os.sep) else self._here + path}#{name}"
        return hashlib.sha256(place.encode(errors="replace")).hexdigest()[:_ID_LENGTH]

    def row_of(self, id: str) -> int | None:
        rows = np.flatnonzero(self.ids == id.encode(errors="replace")) if id else ()
        return next(map(int, rows), None)

    def __getitem__(self, id: str) -> Entry:
        if id in self._made:
            return self._made[id]
        if (row := self.row_of(id)) is None:
            raise KeyError(id)
        return self.at(row)

    def __iter__(self) -> Iterator[str]:
        return (self.at(row).id for row in range(len(self)))

    def __len__(self) -> int:
        return len(self.table)


def _label(run_name: str, variant: str) -> str:
    return "/".join(filter(None, [run_name, variant]))
