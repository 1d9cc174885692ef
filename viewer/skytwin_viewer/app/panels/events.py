"""The list of events."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from skytwin_viewer.model.episode.events import TimelineEvent, Topic

MOST_ROWS = 2000
_FILTERS: dict[Topic, str] = {
    "safety": "safety",
    "estimate": "estimate",
    "mode": "modes",
    "message": "messages",
}


@dataclass(frozen=True)
class Row:
    """A moment, and those straight after it that say the same."""

    moment: TimelineEvent
    count: int
    last_s: float


def event_rows(moments: Sequence[TimelineEvent]) -> list[Row]:
    runs = (list(same) for _, same in groupby(moments, lambda m: (m.topic, m.name, m.text)))
    return [Row(run[0], len(run), run[-1].t_s) for run in runs]


def event_filters(moments: Sequence[TimelineEvent]) -> list[tuple[Topic, str, int]]:
    """The topics that can be hidden, each with its name and its number of moments."""
    counts = Counter(moment.topic for moment in moments)
    return [(topic, name, counts[topic]) for topic, name in _FILTERS.items() if counts[topic]]
