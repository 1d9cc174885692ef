"""The catalog of episodes. All browsers share it, and it follows files that are being written."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from skytwin_core.files.access import fingerprint
from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.system import release_freed_memory
from skytwin_replay.analysis.result import Result
from skytwin_replay.analysis.result_table import ResultTable
from skytwin_replay.runs.discover import files_under
from skytwin_replay.runs.run import AnalysedEpisode, Run
from skytwin_viewer.model.entries import Entries, Entry
from skytwin_viewer.model.patterns import PatternCache

log = logging.getLogger("skytwin")

WATCH_PERIOD_S = 0.5
_PAUSE_FOR_WORK = 8
"""After each look it pauses this many times as long, which leaves the processor to the flights."""
_COARSE_CLOCK_S = 3.0
"""Some file systems keep times to the nearest two seconds."""


@dataclass(frozen=True, eq=False)
class CatalogSnapshot:
    """The runs and their episodes at one moment. It never changes."""

    runs: tuple[Run, ...]
    latest_reads: Mapping[Path, AnalysedEpisode] = field(default_factory=dict)

    @cached_property
    def entries(self) -> Entries:
        return Entries(self.runs, self.run_names(), self.latest_reads)

    def live(self) -> list[Entry]:
        return [entry for entry in self._unfinished if entry.is_live()]

    def others(self, entry: Entry) -> list[Entry]:
        """Return the other flights of the same task."""
        return [other for other in self.flights_of(entry.result.key) if other.id != entry.id]

    def flights_of(self, key: str) -> list[Entry]:
        """Return the flights of the task with this `Result.key`."""
        rows = np.flatnonzero(self.entries.table.key == hash(key))
        return list(map(self.entries.at, rows.tolist()))

    def index(self) -> None:
        """Go through every entry now, so that `live` and a search by id later answer at once."""
        _ = self._unfinished, self.entries.ids

    @cached_property
    def _unfinished(self) -> list[Entry]:
        table = self.entries.table
        doubtful = table.traits.where(lambda each: each.cause is None)
        for path in self.latest_reads:
            doubtful |= table.path == str(path)
        entries = map(self.entries.at, np.flatnonzero(doubtful).tolist())
        return [entry for entry in entries if not entry.is_finished]

    def run_names(self) -> list[str]:
        """Return a name for each run. They are empty when there is nothing to tell apart."""
        if sum(bool(run.results) for run in self.runs) < 2:
            return [""] * len(self.runs)
        counts = Counter(run.name for run in self.runs)
        return [run.name if counts[run.name] == 1 else str(run.paths[0]) for run in self.runs]


Prepare = Callable[[CatalogSnapshot], object]
"""Called with each new snapshot before any browser gets it. What it returns is kept alive."""


class Catalog:
    """Keeps the newest snapshot of the runs, as their files are written."""

    def __init__(self, runs: Sequence[Run], read_from_s: float = 0.0) -> None:
        """Hold runs whose reading began at `read_from_s`. Older files are not read again."""
        self.snapshot, self._read_from_s = CatalogSnapshot(tuple(runs)), read_from_s
        self.patterns = PatternCache()
        self._stamps: dict[Path, str] | None = None
        self._prepared: object = None

    def refresh(self, prepare: Prepare | None = None) -> None:
        """Take in what has been written since. If that fails, the next call tries again."""
        files = (file for run in self.snapshot.runs for at in run.paths for file in files_under(at))
        stamps = {file: fingerprint([file]) for file in files}
        snapshot = self._newer_snapshot(stamps)
        try:
            if snapshot and prepare:
                self._prepared = prepare(snapshot)
        finally:
            # A flight that cannot be prepared for drawing must not hold back the list.
            self.snapshot, self._stamps = snapshot or self.snapshot, stamps
        if snapshot:
            release_freed_memory()

    def watch(self, stopped: threading.Event, prepare: Prepare) -> None:
        pause_s, failure = WATCH_PERIOD_S, ""
        while not stopped.wait(pause_s):
            began_s = time.thread_time()
            try:
                self.refresh(prepare)
            except (SkyTwinError, OSError) as error:
                log.debug("Looking for new episodes failed: %s", error)
            except Exception as error:
                # If this thread ended, every page would stand still with no sign of why.
                if repr(error) != failure:
                    failure = repr(error)
                    log.error("The viewer could not take in a change: %s", failure)
            pause_s = max(WATCH_PERIOD_S, _PAUSE_FOR_WORK * (time.thread_time() - began_s))

    def _newer_snapshot(self, stamps: dict[Path, str]) -> CatalogSnapshot | None:
        before = self._stamps
        if stamps == before or (before is None and self._were_all_read(stamps)):
            return None
        changed = {file for file, _ in stamps.items() ^ (before or {}).items()}
        none_removed = changed <= stamps.keys()
        grown = self._grown(changed) if before and none_removed else None
        return grown or self._reloaded(changed)

    def _were_all_read(self, files: Iterable[Path]) -> bool:
        return all(file.stat().st_ctime < self._read_from_s - _COARSE_CLOCK_S for file in files)

    def _grown(self, changed: set[Path]) -> CatalogSnapshot | None:
        """Return a new snapshot if only live flights have grown. Each is analysed once for all."""
        runs, latest_reads = list(self.snapshot.runs), {}
        for number, run in enumerate(runs):
            rows, results = np.arange(len(run.results)), list[Result]()
            for path in changed.intersection(run.options.unfinished_files.copy()):
                for index in np.flatnonzero(run.table.path == str(path)).tolist():
                    try:
                        analysed = latest_reads[path] = run.replay(index)
                    except (SkyTwinError, OSError):
                        return None
                    rows[index] = len(rows) + len(results)
                    name = run.table.name[index]
                    results.append(Result.of(analysed.episode, name, analysed.analysis))
            table = ResultTable.joined([run.table, ResultTable.of(results)]).only(rows)
            runs[number] = replace(run, results=table)
        if latest_reads.keys() != changed:
            return None
        return CatalogSnapshot(tuple(runs), self._still_growing(changed) | latest_reads)

    def _reloaded(self, changed: set[Path]) -> CatalogSnapshot | None:
        """Return a snapshot of the runs read again, or None if nothing that is shown differs."""
        old = self.snapshot
        runs = tuple(run.reloaded() for run in old.runs)
        is_same = changed.isdisjoint(old.latest_reads) and all(
            a.table.is_surely(b.table) and a.skipped == b.skipped
            for a, b in zip(runs, old.runs, strict=True)
        )
        return None if is_same else CatalogSnapshot(runs, self._still_growing(changed))

    def _still_growing(self, changed: set[Path]) -> dict[Path, AnalysedEpisode]:
        """Return the latest reads of the unfinished files that did not change."""
        return {
            path: analysed
            for path, analysed in self.snapshot.latest_reads.items()
            if path not in changed and not analysed.episode.finished
        }
