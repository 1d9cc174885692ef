"""What the failures of each run on show have in common."""

import threading
from pathlib import Path

from skytwin_replay.analysis.result_table import ResultTable
from skytwin_replay.runs.patterns import Pattern, patterns_of
from skytwin_replay.runs.run import Run
from skytwin_replay.runs.summary import counted


class PatternCache:
    """Finds each run's patterns once for all browsers, and again when another episode has ended."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._found: dict[tuple[Path, ...], tuple[ResultTable, tuple[Pattern, ...]]] = {}

    def of(self, run: Run) -> tuple[Pattern, ...]:
        """Return the patterns that `score` gives for a run."""
        results = counted(run.table)
        with self._lock:
            known, patterns = self._found.get(run.paths, (results[:0], ()))
            if not results.is_surely(known):
                patterns = patterns_of(results)
            self._found[run.paths] = results, patterns
        return patterns
