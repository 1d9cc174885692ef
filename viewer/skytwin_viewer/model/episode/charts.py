"""Traces as small SVG charts, on the timeline's axis."""

import math
from dataclasses import dataclass

import numpy as np

from skytwin_core.utils.arrays import Bools, Floats
from skytwin_replay.analysis.time_series import Trace
from skytwin_viewer.model.episode.timeline import Timeline
from skytwin_viewer.model.episode.view import EpisodeView

_BUCKETS = 250
_NEAR_S = 0.15


@dataclass(frozen=True)
class Chart:
    name: str
    label: str
    low: float
    high: float
    line: str
    """An SVG path in a box of 100 by 100."""
    guide: str
    unscored: str
    """The same measure over the whole flight, drawn beneath."""


def charts(shown: EpisodeView, axis: Timeline) -> list[Chart]:
    scored, whole = shown.traces, shown.whole_traces
    return [_chart(name, scored.get(name), whole.get(name), axis) for name in scored | whole]


def reading(shown: EpisodeView, name: str, t_s: float) -> str:
    """A trace's value at the playhead, if it has one there."""
    trace = shown.whole_traces.get(name) or shown.traces[name]
    after = min(int(np.searchsorted(trace.t_s, t_s - 1e-6)), len(trace.t_s) - 1)
    in_a_hole = (
        trace.breaks is not None and trace.breaks[after] and trace.t_s[after] > t_s + _NEAR_S
    )
    if in_a_hole or not trace.t_s[0] - _NEAR_S <= t_s <= trace.t_s[-1] + _NEAR_S:
        return "–"
    return f"{np.interp(t_s, trace.t_s, trace.values):.1f} {trace.unit}"


def _chart(name: str, scored: Trace | None, whole: Trace | None, axis: Timeline) -> Chart:
    trace = whole or scored
    assert trace is not None
    guide = scored.guide if scored else None
    both = trace.values if guide is None else np.append(trace.values, guide)
    low = math.floor(both.min()) if name == "height" else 0.0
    high = 100.0 if trace.unit == "%" else max(math.ceil(both.max() - 1e-6), low + 1)

    def path(t_s: Floats, values: Floats, breaks: Bools | None) -> str:
        rows = _extreme_rows(values)
        x, y = axis.percent(t_s[rows]), 94 - 88 * (values[rows] - low) / (high - low)
        piece = np.cumsum(np.zeros(len(t_s)) if breaks is None else breaks)[rows]
        pen = np.where(np.diff(piece, prepend=-1) > 0, "M", "L")
        return "".join(map("{}{:.2f},{:.1f}".format, pen, x, y))

    return Chart(
        name,
        trace.label,
        low,
        high,
        line=path(scored.t_s, scored.values, scored.breaks) if scored else "",
        guide=path(scored.t_s, guide + 0 * scored.values, None)
        if scored and guide is not None
        else "",
        unscored=path(whole.t_s, whole.values, whole.breaks) if whole else "",
    )


def _extreme_rows(values: Floats) -> list[int]:
    """Few enough rows to draw, with every peak and dip kept."""
    rows = {0, len(values) - 1}
    for bucket in np.array_split(np.arange(len(values)), min(_BUCKETS, len(values))):
        rows |= {int(bucket[np.argmin(values[bucket])]), int(bucket[np.argmax(values[bucket])])}
    return sorted(rows)
