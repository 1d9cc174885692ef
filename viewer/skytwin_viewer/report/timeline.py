"""An episode over time: its lanes, its events and its traces, on one axis."""

import math
from dataclasses import dataclass

import numpy as np

from skytwin_core.utils.arrays import Floats, rounded
from skytwin_replay.analysis.time_series import Trace
from skytwin_viewer.model.episode.events import SIGNS, TimelineEvent
from skytwin_viewer.model.episode.timeline import Bar, Mark, Timeline, timeline
from skytwin_viewer.model.episode.view import EpisodeView
from skytwin_viewer.report.lines import path, round_down

_WIDTH, _HEIGHT = 1200, 150
_MOST_EVENTS = 40
_MOST_BARS = 100


@dataclass(frozen=True)
class Chart:
    label: str
    extreme: str
    low: int
    high: int
    lines: dict[str, str]
    """Those of `unscored`, `guide` and `trace` that it has."""


@dataclass(frozen=True)
class History:
    axis: Timeline
    lanes: dict[str, list[Bar]]
    marks: list[Mark]
    rulers: dict[str, int]
    """Where the `fault` and the `contact` cross every chart."""
    ticks_s: list[float]
    charts: list[Chart]
    events: list[TimelineEvent]
    """With the fault among them. Empty where the verdict already says all that they would."""
    more_events: int


def history_of(shown: EpisodeView) -> History:
    axis, scored, whole = timeline(shown), shown.traces, shown.whole_traces
    lanes = {
        "plan": axis.planned,
        "flown": axis.unscored + axis.flown,
        "mode": axis.modes,
        "estimate": axis.invalid,
    }
    # An autopilot can talk all through a flight. Its chatter gives way to everything else.
    told = any(event.kind not in ("stop", "budget", "contact") for event in shown.episode.events)
    ranked = sorted(shown.moments if told else [], key=lambda at: list(SIGNS).index(at.topic))
    return History(
        axis=axis,
        lanes={name: _longest(bars) for name, bars in lanes.items() if bars},
        marks=axis.marks(shown.moments),
        rulers={
            kind: round(float(axis.percent(t_s)) * _WIDTH / 100)
            for kind in ("fault", "contact")
            if (t_s := shown.time_of(kind)) is not None
        },
        ticks_s=_ticks_s(axis),
        charts=[_chart(name, scored.get(name), whole.get(name), axis) for name in scored | whole],
        events=sorted(ranked[:_MOST_EVENTS], key=lambda moment: moment.t_s),
        more_events=len(ranked[_MOST_EVENTS:]),
    )


def _longest(bars: list[Bar]) -> list[Bar]:
    longest = sorted(bars, key=lambda bar: bar.start_s - bar.end_s)[:_MOST_BARS]
    return sorted(longest, key=lambda bar: bar.start_s)


def _ticks_s(axis: Timeline) -> list[float]:
    step_s = round_down((axis.end_s - axis.start_s) / 3)
    steps = range(math.ceil(axis.start_s / step_s), math.floor(axis.end_s / step_s) + 1)
    return [round(step * step_s, 3) for step in steps]


def _chart(name: str, scored: Trace | None, whole: Trace | None, axis: Timeline) -> Chart:
    """`whole` is the same measure with the take-off and the landing."""
    trace = scored or whole
    assert trace is not None
    known = trace.values[np.isfinite(trace.values)]
    if not len(known):
        return Chart(trace.label, "unknown", 0, 0, {})
    guide = np.full(len(trace.values), np.nan if trace.guide is None else trace.guide)
    drawn = np.concatenate([known, guide, whole.values if whole else []])
    low = math.floor(np.nanmin(drawn)) if name == "height" else 0
    high = 100 if trace.unit == "%" else max(math.ceil(np.nanmax(drawn) - 1e-6), low + 1)

    def line(of: Trace, values: Floats) -> str:
        x, share = axis.percent(of.t_s) * _WIDTH / 100, (values - low) / (high - low)
        joined = None if of.breaks is None else ~of.breaks[1:]
        return path(np.column_stack([x, _HEIGHT * (0.94 - 0.88 * share)]), joined, tolerance=1.4)

    lines = {
        "unscored": line(whole, whole.values) if whole else "",
        "guide": line(trace, guide),
        "trace": line(scored, scored.values) if scored else "",
    }
    word, value = ("min", known.min()) if name in ("clearance", "goal") else ("max", known.max())
    extreme = f"{word} {rounded(value, 1):.1f} {trace.unit}"
    return Chart(trace.label, extreme, low, high, {kind: d for kind, d in lines.items() if d})
