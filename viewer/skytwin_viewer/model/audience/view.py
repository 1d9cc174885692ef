"""The part of an episode that an audience is shown."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from skytwin_core.utils.arrays import Floats, vec3
from skytwin_replay.analysis.time_series import Trace
from skytwin_viewer.model.audience.target import Target, target_of
from skytwin_viewer.model.episode.events import TimelineEvent
from skytwin_viewer.model.episode.marks import Mark, marks_of
from skytwin_viewer.model.episode.view import EpisodeView

_LABELS = {"fault": "went wrong here", "contact": "crash"}


@dataclass(frozen=True, eq=False)
class AudienceView(EpisodeView):
    """An episode's scored part, made to end at its crash if it has one.

    A rollout flies on through what it hits, and a crash may also come after the scored part.
    """

    whole: EpisodeView
    crash_s: float | None

    @staticmethod
    def showing(view: EpisodeView) -> "AudienceView":
        episode, path = view.episode, view.path
        crash_s = _crash_s(view)
        if crash_s is not None and path is not None:
            last = min(int(path.t_s.searchsorted(crash_s)), len(path) - 1)
            episode = replace(episode, scored_span_s=(view.span_s[0], float(path.t_s[last])))
        return AudienceView(view.entry, replace(view.analysed, episode=episode), view, crash_s)

    @property
    def span_s(self) -> tuple[float, float]:
        start_s, end_s = super().span_s
        return start_s, end_s if self.crash_s is None else min(self.crash_s, end_s)

    def has_crashed_by(self, t_s: float) -> bool:
        return self.crash_s is not None and t_s >= self.span_s[1] - 1e-6

    def time_of(self, kind: str) -> float | None:
        return self.crash_s if kind == "contact" else super().time_of(kind)

    @cached_property
    def events(self) -> list[TimelineEvent]:
        return self.whole.events

    @cached_property
    def traces(self) -> dict[str, Trace]:
        return self.whole.traces

    @cached_property
    def target(self) -> Target | None:
        return target_of(self.whole)

    @cached_property
    def sites_m(self) -> Floats:
        """Return the points that every shot holds: the target, and where it went instead."""
        target = (self.target.top_m, self.target.foot_m) if self.target else ()
        return np.array([*target, *filter(None, [self.place_m])], float).reshape(-1, 3)

    @cached_property
    def points_m(self) -> Floats:
        return np.vstack([self._points_m(self.episode.flown), self.sites_m])

    @cached_property
    def whole_points_m(self) -> Floats:
        return self.points_m

    @cached_property
    def marks(self) -> list[Mark]:
        """Return the marks in plain words, with the most important last."""
        marks = [
            replace(mark, label=_LABELS.get(mark.kind, mark.label))
            for mark in marks_of(self)
            if mark.kind not in ("take-off", "target", "goal")
        ]
        if self.crash_s is None:
            marks = [mark for mark in marks if mark.kind != "contact"]
        if self.target:
            return [*marks, self.target.mark]
        return [*self._route_end(marks), *marks]

    def _route_end(self, marks: list[Mark]) -> list[Mark]:
        """Return a mark for the end of a route, unless that is its start or its last waypoint."""
        if (route := self.episode.task.route) is None:
            return []
        end_m = vec3(route.positions_m[-1])
        taken_m = [mark.position_m for mark in marks if mark.kind in ("start", "waypoint")]
        if any(math.dist(end_m, at_m) <= self.entry.rules.tolerance_m for at_m in taken_m):
            return []
        return [Mark("waypoint", "end of the route", end_m)]


def _crash_s(view: EpisodeView) -> float | None:
    """Return when the flight collided. Touching the ground before or after it is no crash."""
    flight = view.analysed.analysis.flight
    if view.episode.flown is None or flight is None or not flight.collision:
        return None
    start_s, end_s = view.span_s
    if view.contact:
        return max(view.contact.t_s, start_s)
    if flight.run_out and flight.run_out.crash_s is not None:
        return flight.run_out.crash_s
    reported_s = (e.t_s for e in view.events if e.kind == "contact" and e.t_s >= start_s)
    return min(next(reported_s, end_s), end_s)
