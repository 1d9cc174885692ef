"""An episode over time: its lanes, its events and its traces, on one axis."""

import math
from dataclasses import dataclass

from skytwin_viewer.model.episode.charts import Chart, charts, x_of
from skytwin_viewer.model.episode.events import SIGNS, TimelineEvent
from skytwin_viewer.model.episode.timeline import Bar, Timeline, TimelineMark, timeline
from skytwin_viewer.model.episode.view import EpisodeView
from skytwin_viewer.model.svg import round_down

_MOST_EVENTS = 40
_MOST_BARS = 100


@dataclass(frozen=True)
class CardTimeline:
    """All that a card draws against time."""

    axis: Timeline
    lanes: dict[str, list[Bar]]
    marks: list[TimelineMark]
    rulers: dict[str, int]
    """Where the `fault` and the `contact` cross every chart."""
    ticks_s: list[float]
    charts: list[Chart]
    events: list[TimelineEvent]
    """With the fault among them. Empty where the verdict already says all that they would."""
    more_events: int


def card_timeline(view: EpisodeView) -> CardTimeline:
    axis = timeline(view)
    lanes = {
        "plan": axis.planned,
        "flown": axis.unscored + axis.flown,
        "mode": axis.modes,
        "estimate": axis.invalid,
    }
    # An autopilot can talk all through a flight. Its chatter gives way to everything else.
    told = any(event.kind not in ("stop", "budget", "contact") for event in view.episode.events)
    ranked = sorted(view.events if told else [], key=lambda at: list(SIGNS).index(at.topic))
    return CardTimeline(
        axis=axis,
        lanes={name: _longest(bars) for name, bars in lanes.items() if bars},
        marks=axis.marks(view.events),
        rulers={
            kind: round(float(x_of(axis, t_s)))
            for kind in ("fault", "contact")
            if (t_s := view.time_of(kind)) is not None
        },
        ticks_s=_ticks_s(axis),
        charts=charts(view, axis),
        events=sorted(ranked[:_MOST_EVENTS], key=lambda event: event.t_s),
        more_events=len(ranked[_MOST_EVENTS:]),
    )


def _longest(bars: list[Bar]) -> list[Bar]:
    longest = sorted(bars, key=lambda bar: bar.start_s - bar.end_s)[:_MOST_BARS]
    return sorted(longest, key=lambda bar: bar.start_s)


def _ticks_s(axis: Timeline) -> list[float]:
    step_s = round_down((axis.end_s - axis.start_s) / 3)
    steps = range(math.ceil(axis.start_s / step_s), math.floor(axis.end_s / step_s) + 1)
    return [round(step * step_s, 3) for step in steps]
