"""The timeline: planned stages, flown ones, flight modes and marks, on one axis of time."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from skytwin_core.utils.arrays import Floats
from skytwin_replay.episode.episode import NOMINAL_STEP_S
from skytwin_viewer.model.episode.events import SIGNS, TimelineEvent
from skytwin_viewer.model.episode.story import status_of
from skytwin_viewer.model.episode.trajectories import invalid_spans_s
from skytwin_viewer.model.episode.view import EpisodeView

_MARKS_ACROSS = 90
_LINES_IN_A_HINT = 6
_MOST_BARS = 400


@dataclass(frozen=True)
class Bar:
    """A span of time in one lane of the timeline."""

    start_s: float
    end_s: float
    label: str
    hint: str
    stage: int = 0
    status: str = "planned"


@dataclass(frozen=True)
class TimelineMark:
    """One sign on the timeline. It stands for all the events that would cover one another."""

    event: TimelineEvent
    hint: str


@dataclass(frozen=True)
class Timeline:
    start_s: float
    end_s: float
    planned: list[Bar]
    flown: list[Bar]
    events: list[TimelineEvent]
    modes: list[Bar]
    unscored: list[Bar]
    invalid: list[Bar]

    def percent(self, t_s: float | Floats) -> Floats:
        share = (np.asarray(t_s) - self.start_s) / (self.end_s - self.start_s)
        return np.asarray(np.round(100 * np.clip(share, 0, 1), 3))

    def marks(self, events: Sequence[TimelineEvent]) -> list[TimelineMark]:
        """Return the marks, the least important first, so that the rest are drawn over them."""
        width_s, ranks = (self.end_s - self.start_s) / _MARKS_ACROSS, list(SIGNS)
        unbanded = [event for event in events if event.name != "mode"]
        marks = []
        for _, near in groupby(unbanded, lambda at: max(at.t_s - self.start_s, 0) // width_s):
            crowd = sorted(near, key=lambda event: ranks.index(event.topic))
            lines = [f"{event.t_s:.1f} s: {event.text[:200]}" for event in crowd]
            if (more := len(lines) - _LINES_IN_A_HINT) > 0:
                lines[_LINES_IN_A_HINT:] = [f"and {more} more"]
            leaders = [crowd[0], *(event for event in crowd[1:] if event.kind == "fault")]
            marks += [TimelineMark(event, "\n".join(lines)) for event in leaders]
        return sorted(marks, key=lambda mark: -ranks.index(mark.event.topic))


def timeline(view: EpisodeView) -> Timeline:
    start_s, last_s = view.whole_span_s
    planned = _planned(view)
    end_s = max(last_s, start_s + 0.2, *(bar.end_s for bar in planned))
    unscored = [
        Bar(part.start_s, part.end_s, part.name, "Not scored.", status="unscored")
        for part in view.unscored
    ]
    invalid = [
        Bar(*span_s, "no valid position", "Not drawn, and not scored.", status="invalid")
        for span_s in invalid_spans_s(view.episode)[:_MOST_BARS]
    ]
    modes = _modes(view, last_s)
    return Timeline(start_s, end_s, planned, _flown(view), view.events, modes, unscored, invalid)


def _modes(view: EpisodeView, last_s: float) -> list[Bar]:
    """Return a bar for each flight mode. A mode keeps its colour throughout the flight."""
    told = [event for event in view.events if event.name == "mode"]
    changes = [next(same) for _, same in groupby(told, lambda event: event.text)]
    names = list(dict.fromkeys(change.text for change in changes))
    ends_s = [*(change.t_s for change in changes[1:]), last_s]
    return [
        Bar(at.t_s, end_s, at.text, f"from {at.t_s:.1f} s", names.index(at.text), "mode")
        for at, end_s in zip(changes, ends_s, strict=False)
    ]


def _planned(view: EpisodeView) -> list[Bar]:
    """Return a bar for each planned stage.

    Each row of the route takes one of this flight's steps.
    """
    route, times_s = view.episode.task.route, view.step_times_s
    if route is None or view.episode.task.is_search or view.episode.flown is None:
        return []
    step_s = float(np.mean(np.diff(times_s))) if len(times_s) > 1 else NOMINAL_STEP_S
    if view.episode.step_t_s is None:
        # With no steps to go by, the plan is given as long as the flight took.
        step_s = float(times_s[-1] - times_s[0]) / max(len(route) - 1, 1)

    def at(row: int) -> float:
        return view.span_s[0] + max(row, 0) * step_s

    bars = [Bar(at(s.first - 1), at(s.last), s.name, s.text or s.name, s.id) for s in route.stages]
    return bars or [Bar(at(0), at(len(route) - 1), "route", "Its stages are not known.", 3)]


def _flown(view: EpisodeView) -> list[Bar]:
    ended, stages = view.episode.has_ended, [stage for stage in view.stages if stage.span_s]
    result, bars = view.entry.result, []
    for stage in stages:
        assert stage.span_s is not None
        # The last stage of a live flight has not failed; it is only unfinished.
        status = "open" if not ended and stage is stages[-1] else status_of(result, stage)
        bars.append(Bar(*stage.span_s, stage.name, stage.reason, stage.id, status))
    if bars or view.episode.flown is None:
        return bars
    verdict = {True: "passed", False: "failed", None: "open"}[result.success]
    return [
        Bar(*view.span_s, "search" if view.episode.task.is_search else "flight", "", 0, verdict)
    ]
