"""A Rerun stream that remembers what it was sent, so that a live episode sends only what is new."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

import numpy as np
import rerun as rr

from skytwin_core.utils.arrays import Floats

TIMELINE = "time"


class IncrementalSender:
    def __init__(self, stream: rr.RecordingStream) -> None:
        stream.set_log_time_enabled(False)
        self.stream = stream
        self.paths: set[str] = set()
        """Every entity that holds something."""
        self._counts: Counter[str] = Counter()
        self._states: defaultdict[str, dict[float, str]] = defaultdict(dict)

    def unsent(self, series: str, length: int) -> slice:
        """Return the rows that a growing series has gained since this was last asked."""
        first, self._counts[series] = self._counts[series], length
        return slice(first, length)

    def always(self, path: str, *archetypes: rr.AsComponents) -> None:
        self.paths.add(path)
        self.stream.log(path, *archetypes, static=True, strict=True)

    def at(self, t_s: float, path: str, archetype: rr.AsComponents) -> None:
        self.paths.add(path)
        self.stream.set_time(TIMELINE, duration=np.timedelta64(round(t_s * 1e9), "ns"))
        self.stream.log(path, archetype, strict=True)

    def over(self, t_s: Floats, path: str, columns: Iterable[rr.ComponentColumn]) -> None:
        self.paths.add(path)
        # Rounded as in `at`, or a pose could land a nanosecond after its picture.
        times = rr.TimeColumn(TIMELINE, duration=np.round(t_s * 1e9).astype("timedelta64[ns]"))
        self.stream.send_columns(path, [times], columns)

    def states(self, path: str, changes: Mapping[float, str]) -> None:
        """Send a lane's changes. Nothing can be unsent, so one that has moved is written over."""
        sent, state = self._states[path], ""
        for t_s in sorted({*sent, *changes}):
            state = changes.get(t_s, state)
            if sent.get(t_s) != state:
                sent[t_s] = state
                self.at(t_s, path, rr.StateChange(state=state))


def child(parent: str, name: str) -> str:
    """Return the path of a child entity. A user's name is one part of it, whatever it holds."""
    return f"{parent}/{rr.escape_entity_path_part(name or '_')}"


def pixels(width: float) -> Floats:
    """Return the radius of a line or dot that keeps its width on the screen."""
    return np.asarray(rr.Radius.ui_points(width / 2))
