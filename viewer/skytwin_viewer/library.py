"""The episodes on show. All browsers share this, and it follows what is still being written."""

import hashlib
import logging
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from skytwin_replay.readers import files_under
from skytwin_replay.readers.source import Source
from skytwin_replay.result import Result
from skytwin_replay.run import Replay, Run
from skytwin_scene.errors import SkyTwinError
from skytwin_scene.files import fingerprint

log = logging.getLogger("skytwin")

WATCH_PERIOD_S = 0.5
LIVE_FOR_S = 130.0
"""A little over a policy's default timeout, during which nothing is written."""


@dataclass(frozen=True, eq=False)
class Entry:
    id: str
    """The same whenever these paths are viewed, so that links last."""
    run_name: str
    """Empty when there is only one run."""
    run: Run
    index: int

    @property
    def result(self) -> Result:
        return self.run.results[self.index]

    @property
    def source(self) -> Source:
        return self.run.sources[self.index]

    def replay(self) -> Replay:
        return self.run.replay(self.index)

    def is_live(self) -> bool:
        """Unfinished, and written to lately. A killed flight stops being live."""
        if self.result.diagnosis is not None:
            return False
        try:
            return time.time() - self.source.path.stat().st_mtime < LIVE_FOR_S
        except OSError:
            return False


@dataclass(frozen=True, eq=False)
class Shelf:
    """The library at one moment."""

    runs: tuple[Run, ...]

    @cached_property
    def entries(self) -> dict[str, Entry]:
        entries = {}
        for run, name in zip(self.runs, self._run_names(), strict=True):
            for index, source in enumerate(run.sources):
                place = f"{source.path.absolute()}#{source.name}"
                id = hashlib.sha256(place.encode(errors="replace")).hexdigest()[:12]
                entries[id] = Entry(id, name, run, index)
        return entries

    def others(self, entry: Entry) -> list[Entry]:
        """Other flights of the same task."""
        return [other for other in self._by_task[entry.result.key] if other.id != entry.id]

    @cached_property
    def _by_task(self) -> dict[str, list[Entry]]:
        groups = defaultdict(list)
        for entry in self.entries.values():
            groups[entry.result.key].append(entry)
        return groups

    def _run_names(self) -> list[str]:
        if sum(bool(run.results) for run in self.runs) < 2:
            return [""] * len(self.runs)
        counts = Counter(run.name for run in self.runs)
        return [run.name if counts[run.name] == 1 else str(run.paths[0]) for run in self.runs]


class Library:
    def __init__(self, runs: Sequence[Run]) -> None:
        self.shelf = Shelf(tuple(runs))
        self._files_key = ""

    def refresh(self) -> None:
        paths = [path for run in self.shelf.runs for path in run.paths]
        files_key = fingerprint(file for path in paths for file in files_under(path))
        if files_key == self._files_key:
            return
        self._files_key = files_key
        runs = tuple(run.reloaded() for run in self.shelf.runs)
        if [run.results for run in runs] != [run.results for run in self.shelf.runs]:
            self.shelf = Shelf(runs)

    def watch(self, stopped: threading.Event) -> None:
        pause_s = WATCH_PERIOD_S
        while not stopped.wait(pause_s):
            began_s = time.thread_time()
            try:
                self.refresh()
            except (SkyTwinError, OSError) as error:
                log.debug("Looking for new episodes failed: %s", error)
            # A large run is looked at less often, to leave the processor to the flights.
            pause_s = max(WATCH_PERIOD_S, 10 * (time.thread_time() - began_s))
