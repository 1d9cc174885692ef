"""An episode over time: its lanes, its events and its traces, on one axis."""

import math
from dataclasses import dataclass

import numpy as np

from skytwin_replay.episode import Event
from skytwin_replay.traces import Trace
from skytwin_viewer.panels.timeline import Bar, Timeline, timeline
from skytwin_viewer.report.lines import path
from skytwin_viewer.shown import Moment, Shown

_WIDTH, _HEIGHT = 1200, 150
_MOST_EVENTS = 40
_MOST_MODES = 100


@dataclass(frozen=True)
class Chart:
    label: str
    extreme: str
    low: int
    high: int
    line: str
    guide: str


@dataclass(frozen=True)
class History:
    axis: Timeline
    lanes: dict[str, list[Bar]]
    moments: list[Moment]
    ticks_s: list[float]
    charts: list[Chart]
    events: list[Event]
    more_events: int


def history_of(shown: Shown) -> History:
    axis, events = timeline(shown), shown.episode.events
    lanes = {"plan": axis.planned, "flown": axis.flown, "mode": _modes(shown)}
    # An autopilot can talk all through a flight. Its chatter gives way to everything else.
    kept = sorted(events, key=lambda event: (event.kind == "message", event.kind == "mode"))
    kept = sorted(kept[:_MOST_EVENTS], key=lambda event: event.t_s)
    marked = [Moment(e.t_s, "event", e.text or e.kind) for e in kept if e.kind != "mode"]
    marked += [moment for moment in shown.moments if moment.kind in ("fault", "contact")]
    return History(
        axis=axis,
        lanes={name: bars for name, bars in lanes.items() if bars},
        moments=[moment for moment in marked if axis.start_s <= moment.t_s <= axis.end_s],
        ticks_s=_ticks_s(axis),
        charts=[_chart(name, trace, axis) for name, trace in shown.traces.items()],
        events=kept,
        more_events=len(events) - len(kept),
    )


def _modes(shown: Shown) -> list[Bar]:
    start_s, end_s = shown.span_s
    modes = sorted((e for e in shown.episode.events if e.kind == "mode"), key=lambda e: e.t_s)
    names = list(dict.fromkeys(mode.text for mode in modes))
    ends_s = [mode.t_s for mode in modes[1:]] + [end_s]
    bars = [
        Bar(max(mode.t_s, start_s), min(until_s, end_s), mode.text, "", names.index(mode.text))
        for mode, until_s in zip(modes, ends_s, strict=False)
    ]
    bars = [bar for bar in bars if bar.end_s > bar.start_s]
    return sorted(bars, key=lambda bar: bar.start_s - bar.end_s)[:_MOST_MODES]


def _ticks_s(axis: Timeline) -> list[float]:
    least_s = (axis.end_s - axis.start_s) / 6
    power = 10.0 ** math.floor(math.log10(least_s))
    step_s = min(step * power for step in (1, 2, 5, 10) if step * power >= least_s)
    steps = range(math.ceil(axis.start_s / step_s), math.floor(axis.end_s / step_s) + 1)
    return [round(step * step_s, 3) for step in steps]


def _chart(name: str, trace: Trace, axis: Timeline) -> Chart:
    guide = np.full(len(trace.values), np.nan if trace.guide is None else trace.guide)
    known = np.isfinite(trace.values)
    if not known.any():
        return Chart(trace.label, "unknown", 0, 0, "", "")
    both = np.append(trace.values[known], guide[np.isfinite(guide)])
    low = math.floor(both.min()) if name == "height" else 0
    high = 100 if trace.unit == "%" else max(math.ceil(both.max() - 1e-6), low + 1)
    x = axis.percent(trace.t_s) * _WIDTH / 100
    line, guide_line = (
        path(np.column_stack([x, _HEIGHT * (0.94 - 0.88 * share)]), tolerance=1.4)
        for share in (np.array([trace.values, guide]) - low) / (high - low)
    )
    least = name in ("clearance", "goal")
    value = trace.values[known].min() if least else trace.values[known].max()
    extreme = f"{'min' if least else 'max'} {value:z.1f} {trace.unit}"
    return Chart(trace.label, extreme, low, high, line, guide_line)
