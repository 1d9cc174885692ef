"""The catalog of episodes. All browsers share it, and it follows files that are being written."""

import hashlib
import logging
import os
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from skytwin_core.files.access import fingerprint
from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.system import release_freed_memory
from skytwin_replay.analysis.result import Result
from skytwin_replay.episode.scoring_config import ScoringConfig
from skytwin_replay.readers.base import Source
from skytwin_replay.runs.comparison.variants import variant_names
from skytwin_replay.runs.discover import files_under
from skytwin_replay.runs.run import AnalysedEpisode, Run
from skytwin_viewer.model.patterns import PatternCache

log = logging.getLogger("skytwin")

WATCH_PERIOD_S = 0.5
LIVE_FOR_S = 130.0
"""Several of the recorder's heartbeats, which go on however long a policy is silent."""
_PAUSE_FOR_WORK = 8
"""After each look it pauses this many times as long, which leaves the processor to the flights."""
_COARSE_CLOCK_S = 3.0
"""Some file systems keep times to the nearest two seconds."""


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
        return self.result.name.removesuffix(f"-{variant}") if variant else self.result.name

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


@dataclass(frozen=True, eq=False)
class CatalogSnapshot:
    """The runs and their episodes at one moment. It never changes."""

    runs: tuple[Run, ...]
    latest_reads: Mapping[Path, AnalysedEpisode] = field(default_factory=dict)

    @cached_property
    def entries(self) -> dict[str, Entry]:
        entries, here = {}, str(Path.cwd())
        for run, name in zip(self.runs, self.run_names(), strict=True):
            variants = variant_names(run)
            labels = {each: "/".join(filter(None, [name, each])) for each in set(variants)}
            for index, source in enumerate(run.sources):
                # `Path.absolute` would take most of the time that a large run needs to open.
                place = f"{os.path.join(here, source.path)}#{source.name}"  # noqa: PTH118
                id = hashlib.sha256(place.encode(errors="replace")).hexdigest()[:12]
                latest_read = self.latest_reads.get(source.path) if self.latest_reads else None
                variant = variants[index]
                entries[id] = Entry(id, labels[variant], run, index, latest_read, variant)
        return entries

    def live(self) -> list[Entry]:
        return [entry for entry in self._unfinished if entry.is_live()]

    def others(self, entry: Entry) -> list[Entry]:
        """Return the other flights of the same task."""
        return [other for other in self.flights_of(entry.result.key) if other.id != entry.id]

    def flights_of(self, key: str) -> list[Entry]:
        """Return the flights of the task with this `Result.key`."""
        return self._by_task.get(key, [])

    def index(self) -> None:
        """Go through every entry now, so that `live` and `others` later answer at once."""
        _ = self._unfinished, self._by_task

    @cached_property
    def _unfinished(self) -> list[Entry]:
        return [entry for entry in self.entries.values() if not entry.is_finished]

    @cached_property
    def _by_task(self) -> dict[str, list[Entry]]:
        groups = defaultdict(list)
        for entry in self.entries.values():
            groups[entry.result.key].append(entry)
        return groups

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
            results = list(run.results)
            for index, source in enumerate(run.sources):
                if source.path in changed and source.path in run.options.unfinished_files:
                    try:
                        analysed = latest_reads[source.path] = run.replay(index)
                    except (SkyTwinError, OSError):
                        return None
                    results[index] = Result.of(analysed.episode, source.name, analysed.analysis)
            runs[number] = replace(run, results=tuple(results))
        if latest_reads.keys() != changed:
            return None
        return CatalogSnapshot(tuple(runs), self._still_growing(changed) | latest_reads)

    def _reloaded(self, changed: set[Path]) -> CatalogSnapshot | None:
        """Return a snapshot of the runs read again, or None if nothing that is shown differs."""
        old = self.snapshot
        runs = tuple(run.reloaded() for run in old.runs)
        is_same = changed.isdisjoint(old.latest_reads) and all(
            (a.results, a.skipped) == (b.results, b.skipped)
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
