"""The episodes on show. All browsers share this, and it follows what is still being written."""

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
_COARSE_CLOCK_S = 3.0
"""Some file systems keep times to the nearest two seconds."""


@dataclass(frozen=True, eq=False, slots=True)
class Entry:
    id: str
    """The same whenever these paths are viewed, so that links last."""
    run_name: str
    """Empty when there is only one run."""
    run: Run
    index: int
    snapshot: Replay | None = None
    """Of a file that is being written, as the library last read it."""

    @property
    def result(self) -> Result:
        return self.run.results[self.index]

    @property
    def source(self) -> Source:
        return self.run.sources[self.index]

    def replay(self) -> Replay:
        return self.snapshot or self.run.replay(self.index)

    def is_live(self) -> bool:
        """Unfinished, and written to lately. A killed flight stops being live."""
        # A landing is recorded after the verdict.
        if self.snapshot.episode.finished if self.snapshot else self.result.diagnosis:
            return False
        try:
            return time.time() - self.source.path.stat().st_mtime < LIVE_FOR_S
        except OSError:
            return False


@dataclass(frozen=True, eq=False)
class Shelf:
    """The library at one moment."""

    runs: tuple[Run, ...]
    snapshots: Mapping[Path, Replay] = field(default_factory=dict)

    @cached_property
    def entries(self) -> dict[str, Entry]:
        entries, here = {}, str(Path.cwd())
        for run, name in zip(self.runs, self._run_names(), strict=True):
            for index, source in enumerate(run.sources):
                # `Path.absolute` would take most of the time that a large run needs to open.
                place = f"{os.path.join(here, source.path)}#{source.name}"  # noqa: PTH118
                id = hashlib.sha256(place.encode(errors="replace")).hexdigest()[:12]
                snapshot = self.snapshots.get(source.path) if self.snapshots else None
                entries[id] = Entry(id, name, run, index, snapshot)
        return entries

    def live(self) -> list[Entry]:
        return [entry for entry in self.entries.values() if entry.is_live()]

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
    def __init__(self, runs: Sequence[Run], read_from_s: float = 0.0) -> None:
        """`read_from_s` is when the reading of the runs began. Older files are not read again."""
        self.shelf, self._read_from_s = Shelf(tuple(runs)), read_from_s
        self._stamps: dict[Path, str] | None = None
        self._prepare: Callable[[Shelf], object] = id
        self._prepared: object = None

    def refresh(self) -> None:
        files = (file for run in self.shelf.runs for at in run.paths for file in files_under(at))
        before, stamps = self._stamps, {file: fingerprint([file]) for file in files}
        self._stamps = stamps
        if stamps == before or (before is None and self._were_all_read(stamps)):
            return
        changed = {file for file, _ in stamps.items() ^ (before or {}).items()}
        if not (before and changed <= stamps.keys() and self._read_on(changed)):
            self._reload(changed)

    def _were_all_read(self, files: Iterable[Path]) -> bool:
        return all(file.stat().st_ctime < self._read_from_s - _COARSE_CLOCK_S for file in files)

    def _publish(self, shelf: Shelf) -> None:
        self._prepared = self._prepare(shelf)
        self.shelf = shelf

    def _read_on(self, changed: set[Path]) -> bool:
        """If only live flights have grown, analyse each once, for the list and for all browsers."""
        runs, snapshots = list(self.shelf.runs), {}
        for number, run in enumerate(runs):
            results = list(run.results)
            for index, source in enumerate(run.sources):
                if source.path in changed and source.path in run.lookup.followers:
                    try:
                        replay = snapshots[source.path] = run.replay(index)
                    except (SkyTwinError, OSError):
                        return False
                    results[index] = Result.of(replay.episode, source.name, replay.analysis)
            runs[number] = replace(run, results=tuple(results))
        if snapshots.keys() != changed:
            return False
        self._publish(Shelf(tuple(runs), self._still_growing(changed) | snapshots))
        return True

    def _reload(self, changed: set[Path]) -> None:
        runs = tuple(run.reloaded() for run in self.shelf.runs)
        stale = changed & self.shelf.snapshots.keys()
        if stale or [run.results for run in runs] != [run.results for run in self.shelf.runs]:
            self._publish(Shelf(runs, self._still_growing(changed)))

    def _still_growing(self, changed: set[Path]) -> dict[Path, Replay]:
        """The snapshots worth keeping."""
        return {
            path: replay
            for path, replay in self.shelf.snapshots.items()
            if path not in changed and not replay.episode.finished
        }

    def watch(self, stopped: threading.Event, prepare: Callable[[Shelf], object] = id) -> None:
        """`prepare` sees each new shelf before anyone else. What it returns is kept meanwhile."""
        self._prepare, pause_s = prepare, WATCH_PERIOD_S
        while not stopped.wait(pause_s):
            began_s = time.thread_time()
            try:
                self.refresh()
            except (SkyTwinError, OSError) as error:
                log.debug("Looking for new episodes failed: %s", error)
            # A large run or a long flight is looked at less often, to spare the processor.
            pause_s = max(WATCH_PERIOD_S, 8 * (time.thread_time() - began_s))
