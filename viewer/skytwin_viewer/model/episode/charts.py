"""Traces as small SVG charts, on the timeline's axis."""

import math
from dataclasses import dataclass

import numpy as np

from skytwin_core.utils.arrays import Floats, rounded
from skytwin_replay.analysis.time_series import Trace
from skytwin_viewer.model.episode.answers import POLICY_TRACE
from skytwin_viewer.model.episode.timeline import Timeline
from skytwin_viewer.model.episode.view import EpisodeView
from skytwin_viewer.model.svg import path

_WIDTH, _HEIGHT = 1200, 150
_NEAR_S = 0.15


@dataclass(frozen=True)
class Chart:
    """One measure over time, drawn in a box of 1200 by 150."""

    name: str
    label: str
    extreme: str
    low: float
    high: float
    lines: dict[str, str]
    """SVG paths, by kind: those of `unscored`, `guide` and `line` that it has."""

    @property
    def is_policys(self) -> bool:
        """Whether the policy returned these numbers itself."""
        return self.name.startswith(POLICY_TRACE)


def x_of(axis: Timeline, t_s: float | Floats) -> Floats:
    """Return where times lie across a chart."""
    return axis.percent(t_s) * _WIDTH / 100


def charts(view: EpisodeView, axis: Timeline) -> list[Chart]:
    scored, whole = view.traces, view.whole_traces
    names = sorted(scored | whole, key=lambda name: name.startswith(POLICY_TRACE))
    return [_chart(name, scored.get(name), whole.get(name), axis) for name in names]


def reading(view: EpisodeView, name: str, t_s: float) -> str:
    """Return a trace's value at the playhead, if it has one there."""
    trace = view.whole_traces.get(name) or view.traces[name]
    if name.startswith(POLICY_TRACE):
        return _answered(view, trace, t_s)
    after = min(int(np.searchsorted(trace.t_s, t_s - 1e-6)), len(trace.t_s) - 1)
    in_a_hole = (
        trace.breaks is not None and trace.breaks[after] and trace.t_s[after] > t_s + _NEAR_S
    )
    if in_a_hole or not trace.t_s[0] - _NEAR_S <= t_s <= trace.t_s[-1] + _NEAR_S:
        return "–"
    return f"{np.interp(t_s, trace.t_s, trace.values):.1f} {trace.unit}"


def _answered(view: EpisodeView, trace: Trace, t_s: float) -> str:
    """Return the number in the answer that is being flown. It is never one between two answers."""
    decision = view.decision_at(t_s) if view.has_step_at(t_s) else None
    values = trace.values[trace.t_s == view.step_times_s[decision.step]] if decision else []
    return f"{values[-1]:.4g}" if len(values) else "–"


def _own_range(values: Floats) -> tuple[float, float]:
    """Return round ends for numbers of any size and sign."""
    low, high = float(values.min()), float(values.max())
    if math.isclose(low, high, rel_tol=1e-5):
        low, high = min(low, 0), max(high, 0)
    if high - low < 1e-30:
        return 0, 1
    step = 10.0 ** math.floor(math.log10(high - low))
    return step * math.floor(low / step + 1e-9), step * math.ceil(high / step - 1e-9)


def _chart(name: str, scored: Trace | None, whole: Trace | None, axis: Timeline) -> Chart:
    """Return one measure's chart. `whole` is the trace with the take-off and the landing."""
    trace = scored or whole
    assert trace is not None
    known = trace.values[np.isfinite(trace.values)]
    if not len(known):
        return Chart(name, trace.label, "unknown", 0, 0, {})
    guide = np.full(len(trace.values), np.nan if trace.guide is None else trace.guide)
    drawn = np.concatenate([known, guide, whole.values if whole else []])
    low: float = math.floor(np.nanmin(drawn)) if name == "height" else 0
    high = 100 if trace.unit == "%" else max(math.ceil(np.nanmax(drawn) - 1e-6), low + 1)
    word, value = ("min", known.min()) if name in ("clearance", "goal") else ("max", known.max())
    extreme = f"{word} {rounded(value, 1):.1f} {trace.unit}"
    if name.startswith(POLICY_TRACE):
        (low, high), extreme = _own_range(known), f"max {value:.4g}"

    def line(of: Trace, values: Floats) -> str:
        x, share = x_of(axis, of.t_s), (values - low) / (high - low)
        joined = None if of.breaks is None else ~of.breaks[1:]
        return path(np.column_stack([x, _HEIGHT * (0.94 - 0.88 * share)]), joined, tolerance=1.4)

    lines = {
        "unscored": line(whole, whole.values) if whole else "",
        "guide": line(trace, guide),
        "line": line(scored, scored.values) if scored else "",
    }
    return Chart(name, trace.label, extreme, low, high, {kind: d for kind, d in lines.items() if d})
