"""The stage timeline: planned stages over flown ones, on one axis of time."""

from dataclasses import dataclass

import numpy as np

from skytwin_replay.episode import NOMINAL_STEP_S
from skytwin_scene.arrays import Floats
from skytwin_viewer.shown import Moment, Shown


@dataclass(frozen=True)
class Bar:
    start_s: float
    end_s: float
    label: str
    hint: str
    stage: int = 0
    status: str = "planned"


@dataclass(frozen=True)
class Timeline:
    start_s: float
    end_s: float
    planned: list[Bar]
    flown: list[Bar]
    moments: list[Moment]

    def percent(self, t_s: float | Floats) -> Floats:
        share = (np.asarray(t_s) - self.start_s) / (self.end_s - self.start_s)
        return np.asarray(np.round(100 * np.clip(share, 0, 1), 3))


def timeline(shown: Shown) -> Timeline:
    start_s, end_s = shown.span_s
    planned, flown = _planned(shown), _flown(shown)
    end_s = max(end_s, start_s + 0.2, *(bar.end_s for bar in planned))
    return Timeline(start_s, end_s, planned, flown, shown.moments)


def _planned(shown: Shown) -> list[Bar]:
    """Each row of the route is given the time of one of this flight's steps."""
    route, times_s = shown.episode.task.route, shown.step_times_s
    if route is None or shown.episode.task.is_search:
        return []
    step_s = float(np.mean(np.diff(times_s))) if len(times_s) > 1 else NOMINAL_STEP_S

    def at(row: int) -> float:
        return shown.span_s[0] + max(row, 0) * step_s

    bars = [Bar(at(s.first - 1), at(s.last), s.name, s.text or s.name, s.id) for s in route.stages]
    return bars or [Bar(at(0), at(len(route) - 1), "route", "Its stages are not known.", 3)]


def _flown(shown: Shown) -> list[Bar]:
    ended, stages = shown.episode.has_ended, [stage for stage in shown.stages if stage.span_s]
    bars = []
    for stage in stages:
        assert stage.span_s is not None
        # The last stage of a live flight has not failed; it is only unfinished.
        status = "open" if not ended and stage is stages[-1] else stage.status
        bars.append(Bar(*stage.span_s, stage.name, stage.reason, stage.id, status))
    if bars or shown.episode.flown is None:
        return bars
    verdict = {True: "passed", False: "failed", None: "open"}[shown.entry.result.success]
    return [
        Bar(*shown.span_s, "search" if shown.episode.task.is_search else "flight", "", 0, verdict)
    ]
