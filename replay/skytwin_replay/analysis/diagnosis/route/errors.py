"""A flight beside its route: the measurements that the rules read."""

import math
import statistics
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from skytwin_core.geometry.polyline import (
    arc_lengths_m,
    distances_m,
    distances_to_m,
    length_m,
    norms_m,
    runs_of,
)
from skytwin_core.utils.arrays import Bools, Floats
from skytwin_replay.analysis.alignment import ROW, at_rows, poses, retrace
from skytwin_replay.analysis.diagnosis.fault import when
from skytwin_replay.analysis.places import Places
from skytwin_replay.analysis.stages import Progress, is_turn, stage_progress
from skytwin_replay.analysis.task_reading import FlightReading, read_flight
from skytwin_replay.analysis.task_reading.attempts import (
    StageAttempt,
    match_legs,
    match_stages,
    retimed_stages,
)
from skytwin_replay.analysis.task_reading.main_stage import WHOLE
from skytwin_replay.analysis.task_reading.plan import TaskPlan
from skytwin_replay.episode.episode import Episode
from skytwin_replay.episode.scoring_config import ScoringConfig
from skytwin_replay.episode.task import Route
from skytwin_replay.episode.trajectory import Trajectory

_STRIDES = 80
"""About how many points of a flight the fits use."""


@dataclass(frozen=True, eq=False)
class RouteErrors:
    """How a flight differs from its route. Each measurement is made when it is first read."""

    reading: FlightReading
    flown: Trajectory
    progress: Progress
    rules: ScoringConfig

    @staticmethod
    def of(
        episode: Episode, route: Route, flown: Trajectory, rules: ScoringConfig, places: Places
    ) -> "RouteErrors":
        reading = read_flight(episode, route, flown, rules.tolerance_m, places)
        return RouteErrors(reading, flown, stage_progress(route, flown, rules), rules)

    @property
    def episode(self) -> Episode:
        return self.reading.episode

    @property
    def plan(self) -> TaskPlan:
        return self.reading.plan

    @property
    def route(self) -> Route:
        return self.reading.plan.route

    @property
    def is_done(self) -> bool:
        """Whether the flight did its task. Collisions are not looked at."""
        return self._followed_the_route or self.reading.is_done

    @property
    def has_passed(self) -> bool:
        """Whether it is a success, bar collisions. A traversal need not follow its reference."""
        return self.is_done if self.plan.shape == "traversal" else self._followed_the_route

    @cached_property
    def _followed_the_route(self) -> bool:
        """Whether every stage passed, with no further lap between them."""
        if not self.progress.all_passed:
            return False
        is_longer = length_m(self.flown.positions_m) > self.route.length_m + self.plan.radius_m
        return not (is_longer and self.reading.lapped_again)

    @property
    def tolerance_m(self) -> float:
        return self.rules.tolerance_m

    @property
    def had_all_its_steps(self) -> bool:
        """Whether nothing but its budget, or the end of its record, ended the flight."""
        return self.episode.ending in ("budget", None) and not self.reading.is_partial

    @property
    def was_cut_short(self) -> bool:
        """Whether something other than its budget, or its own choice to stop, ended the flight."""
        return self.episode.ending not in ("budget", "stop", None) or self.reading.is_partial

    def when(self, t_s: float) -> str:
        return when(self.episode, t_s)

    def until(self, t_s: float) -> "RouteErrors":
        """Return the errors of the flight up to the move that was under way at a time."""
        flown = self.flown[: int(np.searchsorted(self.flown.t_s, t_s - 1e-9)) + 1]
        if len(flown) == len(self.flown):
            return self
        return RouteErrors.of(self.episode, self.route, flown, self.rules, self.reading.places)

    @cached_property
    def attempts(self) -> list[StageAttempt]:
        if self.plan.has_legs:
            return match_legs(self.reading, self.progress.stages)
        return match_stages(self.reading, self.rules.tolerance_deg)

    @cached_property
    def final_progress(self) -> Progress:
        """The progress of a flight that has ended, with each stage's time as its story has it."""
        if self.progress.all_passed or self.plan.has_legs:
            return self.progress
        stages = retimed_stages(self.reading, self.attempts, self.progress.stages)
        return replace(self.progress, stages=stages)

    def attempt_at(self, t_s: float) -> StageAttempt:
        """Return the attempt at a stage that was under way at a time, the main one first."""
        if not self.plan.has_legs and self._is_on_main_stage(t_s):
            return next((a for a in self.attempts if a.stage.main), self.attempts[-1])
        ends_s = self.reading.samples.t_s
        if self.plan.has_legs:  # What begins at a waypoint belongs to the leg that leaves it.
            begun = [a for a in self.attempts if ends_s[a.first] <= t_s + 1e-9] or self.attempts[:1]
            after = self.attempts[len(begun) :][:1]
            at_m = self.flown.pose_at(t_s).position_m
            gap_m = math.dist(at_m, self.route.positions_m[begun[-1].stage.last])
            return after[0] if after and begun[-1].made and gap_m <= self.tolerance_m else begun[-1]
        return next((a for a in self.attempts if t_s <= ends_s[a.last] + 1e-9), self.attempts[-1])

    def _is_on_main_stage(self, t_s: float) -> bool:
        """Whether the flight was on its main stage at a time, or just leaving it unfinished."""
        samples, main = self.reading.samples, self.reading.main
        if main is None or self.plan.has_goal or t_s < samples.t_s[main.entered]:
            return False
        since_m = samples.positions_m[main.left : samples.t_s.searchsorted(t_s, "right")]
        if len(since_m) <= 1:
            return True
        is_near = distances_to_m(since_m, since_m[0]).max() <= 2 * self.tolerance_m
        return bool(is_near and abs(main.share) < WHOLE)

    @cached_property
    def off_route_m(self) -> Floats:
        """From each flown row to the nearest point of the route, as the trace shows it."""
        return distances_m(self.flown.positions_m, self.route.positions_m, self.gaps_m.max())

    def off_route(self, row: int) -> str:
        """Return how far off the route a flown row is, and when, as a phrase."""
        at = self.when(float(self.flown.t_s[row]))
        return f"{self.off_route_m[row]:.1f} m off the route at {at}"

    @cached_property
    def along_m(self) -> Floats:
        """How far along the route each flown row is."""
        return at_rows(self.route.along_m, self.progress.route_rows)

    @cached_property
    def gaps_m(self) -> Floats:
        """From each flown row to its own place on the route, in order. No sentence gives these."""
        places_m = at_rows(self.route.positions_m, self.progress.route_rows)
        return norms_m(self.flown.positions_m - places_m)

    @cached_property
    def stride_m(self) -> float:
        near_m = self.flown.positions_m.T.compress(self.gaps_m < self.route.length_m + 100, axis=1)
        reach_m = max(np.ptp(near_m, axis=1).max() if near_m.size else 0, self.along_m[-1])
        return float(
            max(reach_m / _STRIDES, self.route.length_m / _STRIDES / 3, self.tolerance_m / 2)
        )

    @cached_property
    def strides(self) -> Floats:
        """The flight retraced coarsely, so that fits weigh each metre alike."""
        path = poses(self.flown.positions_m)
        return retrace(path, self.stride_m, reach_m=self.route.length_m, most=10 * _STRIDES)

    @cached_property
    def strides_s(self) -> Floats:
        return at_rows(self.flown.t_s, self.strides[:, ROW])

    @cached_property
    def clock(self) -> Floats:
        """Each stride's time, as a share of the flight's."""
        return np.interp(self.strides_s, self.flown.t_s[[0, -1]], [0.0, 1.0])

    @cached_property
    def strayed(self) -> int | None:
        """The first flown row that is off the route, or past a part left out, where it matters."""
        return int(self._is_astray.argmax()) if self._is_astray.any() else None

    def strayed_about(self, t_s: float) -> int | None:
        """Return the first row of the excursion under way at a time, or else of the next one."""
        runs, row = runs_of(self._is_astray).tolist(), int(self.flown.t_s.searchsorted(t_s))
        return next((a for a, b in runs if b > row), runs[-1][0]) if runs else None

    @cached_property
    def _is_astray(self) -> Bools:
        """Straying in a stage that passed all the same is forgiven."""
        gained_m = self.along_m - 2 * arc_lengths_m(self.flown.positions_m)
        off = self.gaps_m > self.tolerance_m
        off[1:] |= gained_m[1:] - gained_m[:-1] > 3 * self.tolerance_m
        failed = next((s.span_s for s in self.progress.stages if s.status == "failed"), None)
        if failed is not None:
            off[: max(int(np.searchsorted(self.flown.t_s, failed[0])) - 1, 0)] = False
        return off

    def left_route(self, row: int) -> int:
        """Return the flown row at which the offset that it has at `row` began to stand out."""
        gaps_m = self.gaps_m[: row + 1]
        on_route_m = gaps_m[gaps_m <= self.tolerance_m].tolist()
        usual_m = statistics.median(on_route_m or [0.0])
        limit_m = min(max(2.5 * usual_m, self.tolerance_m / 6), self.tolerance_m / 2)
        calm = np.flatnonzero(gaps_m <= limit_m)
        return min(int(calm[-1]) + 1, row) if len(calm) else 0

    @property
    def left_route_s(self) -> float:
        """When the flight left its route; if it never did, when it ended."""
        row = len(self.flown) - 1 if self.strayed is None else self.left_route(self.strayed)
        return float(self.flown.t_s[row])

    @property
    def stopped_s(self) -> float:
        """When the flight came to rest for good; if it never did, when it ended."""
        rest = self.reading.motion.rest
        return self.t_after_sample(rest.first if rest else self.reading.samples.last)

    def set_off_s(self, place_m: Floats) -> float:
        """Return when the flight left a place, the first time that it was there."""
        gaps_m = distances_to_m(self.flown.positions_m, place_m)
        near = gaps_m <= max(self.tolerance_m, gaps_m[: len(gaps_m) // 2 + 1].min())
        arrived = int(near.argmax())
        away = np.flatnonzero(gaps_m[arrived:] > gaps_m[arrived] + self.tolerance_m)
        stay_m = gaps_m[arrived : arrived + away[0] if len(away) else None]
        stay_m = stay_m - stay_m.min()
        # A noisy hover is still a stay.
        slack_m = min(max(2 * float(np.median(stay_m)), self.tolerance_m / 5), self.tolerance_m / 2)
        last = arrived + np.flatnonzero(stay_m <= slack_m)[-1]
        return self.t_after(int(last))

    def failed_turn_s(self, row: int) -> float | None:
        """Return when the turn on the spot at a row of the route began, if that turn failed."""
        for stage, result in zip(self.route.stages, self.progress.stages, strict=True):
            here = abs(self.route.along_m[stage.last] - self.route.along_m[row]) < 1e-3
            if here and result.span_s and result.status == "failed" and is_turn(self.route, stage):
                return self.t_after(int(np.searchsorted(self.flown.t_s, result.span_s[0])))
        return None

    def t_after_sample(self, sample: int) -> float:
        samples = self.reading.samples
        return float(samples.t_s[min(sample + 1, samples.last)])

    def t_after(self, row: int) -> float:
        """Return the time of the next flown row, which first shows what was done at this one."""
        return float(self.flown.t_s[min(row + 1, len(self.flown) - 1)])
