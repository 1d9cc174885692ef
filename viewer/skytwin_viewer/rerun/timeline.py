"""What is drawn against time: stages, flight modes, traces, events and the policy's answers."""

import json
from collections.abc import Sequence

import numpy as np
import rerun as rr

from skytwin_core.utils.arrays import Bools, Floats
from skytwin_replay.analysis.time_series import Trace
from skytwin_viewer.model import palette
from skytwin_viewer.model.episode.answers import reply_text, shortened
from skytwin_viewer.model.episode.events import TimelineEvent, Topic
from skytwin_viewer.model.episode.timeline import Bar, timeline
from skytwin_viewer.model.episode.view import EpisodeView
from skytwin_viewer.model.palette import Rgb
from skytwin_viewer.rerun.flight import step_time_s
from skytwin_viewer.rerun.incremental import IncrementalSender, child

LANES, TRACES, EVENTS, DECISIONS = "/timeline", "/traces", "/events", "/decisions"

_SIGNS = {"passed": "✓ ", "failed": "✗ ", "other_way": "≈ "}
_STATUS_COLOURS: dict[str, Rgb] = {
    "passed": (34, 140, 96),
    "failed": (214, 48, 62),
    "open": (96, 110, 136),
    "other_way": (96, 110, 136),
    "unscored": (70, 76, 88),
    "invalid": palette.BREAK,
}
_LEVELS: dict[Topic, str] = {
    "fault": "ERROR",
    "contact": "ERROR",
    "safety": "WARN",
    "estimate": "WARN",
}
_TRACE_COLOUR: Rgb = (96, 190, 255)


def send_lanes(sender: IncrementalSender, view: EpisodeView) -> None:
    axis = timeline(view)
    lanes = {
        "planned": axis.planned,
        "flown": axis.unscored + axis.flown,
        "mode": axis.modes,
        "estimate": axis.invalid,
    }
    for name, bars in lanes.items():
        if bars:
            _send_bars(sender, f"{LANES}/{name}", bars, view.whole_span_s[1])


def _send_bars(sender: IncrementalSender, path: str, bars: Sequence[Bar], now_s: float) -> None:
    """Send a lane's bars up to now. With later ones, Rerun would play on past the flight's end."""
    names = [_SIGNS.get(bar.status, "") + bar.label for bar in bars]
    colours = [_STATUS_COLOURS.get(bar.status) or palette.stage_colour(bar.stage) for bar in bars]
    sender.always(path, rr.StateConfiguration(values=names, colors=colours))
    changes = {bar.end_s: "" for bar in bars if bar.end_s < now_s}
    changes |= {b.start_s: name for b, name in zip(bars, names, strict=True) if b.start_s <= now_s}
    sender.states(path, changes)


def plotted(view: EpisodeView) -> dict[str, Trace]:
    """Return the traces to plot. Height and speed cover the take-off and the landing too."""
    return view.traces | view.whole_traces


def send_traces(sender: IncrementalSender, view: EpisodeView) -> None:
    for name, trace in plotted(view).items():
        style = rr.SeriesLines(colors=_TRACE_COLOUR, widths=2.0, names=trace.label)
        path = f"{child(TRACES, name)}/value"
        _send_line(sender, path, style, trace.t_s, trace.values, trace.breaks)
    for name, trace in view.traces.items():
        if trace.guide is not None:
            label = "Limit" if np.isscalar(trace.guide) else "Planned"
            style = rr.SeriesLines(colors=palette.STRAYING, widths=1.0, names=label)
            guide = np.broadcast_to(trace.guide, trace.values.shape)
            _send_line(sender, f"{TRACES}/{name}/guide", style, trace.t_s, guide, None)


def _send_line(
    sender: IncrementalSender,
    path: str,
    style: rr.SeriesLines,
    t_s: Floats,
    values: Floats,
    breaks: Bools | None,
) -> None:
    new = sender.unsent(path, len(t_s))
    if new.start >= new.stop:
        return
    if new.start == 0:
        sender.always(path, style)
    # A NaN between two rows keeps Rerun from joining them.
    rows = np.flatnonzero([] if breaks is None else breaks)
    rows = rows[rows >= max(new.start, 1)]
    times_s = np.insert(t_s[new], rows - new.start, (t_s[rows - 1] + t_s[rows]) / 2)
    scalars = np.insert(values[new], rows - new.start, np.nan)
    sender.over(times_s, path, rr.Scalars.columns(scalars=scalars))


def send_decisions(sender: IncrementalSender, view: EpisodeView) -> None:
    decisions = view.episode.decisions
    for decision in decisions[sender.unsent(DECISIONS, len(decisions))]:
        action = json.dumps(decision.action, ensure_ascii=False)
        text = f"Step {decision.step}: {shortened(action)}\n\n{reply_text(decision)}"
        page = rr.TextDocument(text, media_type="text/plain")
        sender.at(step_time_s(view, decision.step), DECISIONS, page)


def send_events(sender: IncrementalSender, events: Sequence[TimelineEvent]) -> None:
    for event in events:
        # Rerun's own column of times starts too narrow to read.
        words = f"{event.name}: {event.text}" if event.name else event.text
        text = f"{event.t_s:.1f} s  {words}"
        sender.at(event.t_s, EVENTS, rr.TextLog(text, level=_LEVELS.get(event.topic, "INFO")))
