"""Traces as small SVG charts, on the timeline's axis."""

import math
from dataclasses import dataclass

import numpy as np

from skytwin_replay.traces import Trace
from skytwin_scene.arrays import Floats
from skytwin_viewer.panels.timeline import Timeline
from skytwin_viewer.shown import Shown

_BUCKETS = 250


@dataclass(frozen=True)
class Chart:
    name: str
    label: str
    low: float
    high: float
    line: str
    """The `points` of a polyline in a box of 100 by 100."""
    guide: str | None


def charts(shown: Shown, axis: Timeline) -> list[Chart]:
    return [_chart(name, trace, axis.percent(trace.t_s)) for name, trace in shown.traces.items()]


def _chart(name: str, trace: Trace, x: Floats) -> Chart:
    both = trace.values if trace.guide is None else np.append(trace.values, trace.guide)
    low = math.floor(both.min()) if name == "height" else 0.0
    high = 100.0 if trace.unit == "%" else max(math.ceil(both.max() - 1e-6), low + 1)

    def points(values: Floats) -> str:
        y = 94 - 88 * (values - low) / (high - low)
        return " ".join(f"{x[row]:.2f},{y[row]:.1f}" for row in _extreme_rows(values))

    guide = None if trace.guide is None else points(trace.guide + 0 * trace.values)
    return Chart(name, trace.label, low, high, points(trace.values), guide)


def _extreme_rows(values: Floats) -> list[int]:
    """Few enough rows to draw, with every peak and dip kept."""
    rows = {0, len(values) - 1}
    for bucket in np.array_split(np.arange(len(values)), min(_BUCKETS, len(values))):
        rows |= {int(bucket[np.argmin(values[bucket])]), int(bucket[np.argmax(values[bucket])])}
    return sorted(rows)
