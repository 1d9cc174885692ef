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
class EventRow:
    """An event, merged with the identical ones that directly follow it."""

    event: TimelineEvent
    count: int
    last_s: float


def event_rows(events: Sequence[TimelineEvent]) -> list[EventRow]:
    runs = (list(same) for _, same in groupby(events, lambda m: (m.topic, m.name, m.text)))
    return [EventRow(run[0], len(run), run[-1].t_s) for run in runs]


def event_filters(events: Sequence[TimelineEvent]) -> list[tuple[Topic, str, int]]:
    """Return the topics that can be hidden, each with its name and its number of events."""
    counts = Counter(event.topic for event in events)
    return [(topic, name, counts[topic]) for topic, name in _FILTERS.items() if counts[topic]]
