"""What the failures of each run on show have in common."""

import threading
from collections import defaultdict
from weakref import WeakKeyDictionary

from skytwin_replay.patterns import Pattern
from skytwin_replay.result import Result
from skytwin_replay.summary import summarise
from skytwin_viewer.library import Shelf

RunPatterns = dict[str, tuple[Pattern, ...]]
"""By the name of the run, which is empty when there is only one."""

_FOUND: WeakKeyDictionary[Shelf, RunPatterns] = WeakKeyDictionary()
_FINDING = threading.Lock()


def patterns_of(shelf: Shelf) -> RunPatterns:
    """Return the patterns of the runs that have some. They are found once, for all browsers.

    A suite's variants count as runs, since the failures of two policies must not be pooled.
    """
    with _FINDING:
        if shelf not in _FOUND:
            runs: dict[str, list[Result]] = defaultdict(list)
            for entry in shelf.entries.values():
                runs[entry.run_name].append(entry.result)
            found = {name: summarise(results).patterns for name, results in runs.items()}
            _FOUND[shelf] = {name: patterns for name, patterns in found.items() if patterns}
        return _FOUND[shelf]
