"""A flight, read against its task: where it went, what it did there, and if that was the job."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skytwin_core.geometry.polyline import distances_m, distances_to_m, length_m, median
from skytwin_replay.analysis.places import Places
from skytwin_replay.analysis.task_reading.destination import Destination, DestinationFinder
from skytwin_replay.analysis.task_reading.main_stage import (
    WHOLE,
    MainPass,
    StagePlacement,
    find_pass,
)
from skytwin_replay.analysis.task_reading.motion.motion import Motion
from skytwin_replay.analysis.task_reading.motion.samples import FlightSamples, samples_of
from skytwin_replay.analysis.task_reading.plan import TaskPlan, plan_of
from skytwin_replay.analysis.task_reading.siting import (
    ELSEWHERE,
    began_right,
    closed_loop,
    displaced_pass,
    replaces,
    untidy_lap,
    was_reached,
)
from skytwin_replay.episode.episode import Episode
from skytwin_replay.episode.task import Route
from skytwin_replay.episode.trajectory import Trajectory

_SWATH = 4 / 3
"""The camera of a sweep sees this much further to the side than half-way to the next pass."""
_Located = tuple[MainPass | None, Destination | None]


@dataclass(frozen=True, eq=False)
class FlightReading:
    """A flight in the terms of its task. Each part is worked out when it is first read."""

    episode: Episode
    plan: TaskPlan
    samples: FlightSamples
    places: Places

    @property
    def tolerance_m(self) -> float:
        return self.plan.tolerance_m

    @property
    def steps_match_rows(self) -> bool:
        """Whether the reference is a flight of this episode's kind of steps, one to a row."""
        budget, rows = self.episode.task.step_budget, len(self.plan.route)
        return self.episode.step_t_s is not None and budget in (None, rows - 1)

    @property
    def is_partial(self) -> bool:
        """Whether the episode's flight goes on beyond what is read here."""
        flown = self.episode.flown
        return flown is not None and bool(self.samples.t_s[-1] < flown.t_s[-1])

    @cached_property
    def motion(self) -> Motion:
        route, planned_steps = self.plan.route, None
        moves_m = route.along_m[1:] - route.along_m[:-1]
        moves_m = moves_m[moves_m > 1e-3]
        if self.steps_match_rows and len(moves_m):
            planned_steps = self.tolerance_m / median(moves_m)
        return Motion(self.samples, self.tolerance_m, route.length_m, planned_steps)

    @cached_property
    def locator(self) -> DestinationFinder:
        return DestinationFinder(self.plan, self.motion, self.places)

    @cached_property
    def target(self) -> str | None:
        """The scene's name for the place that the task is about."""
        place = self.locator.target
        return place.name if place else None

    @property
    def main(self) -> MainPass | None:
        """The main stage as flown, wherever that was. None if it was never taken up."""
        return self._located[0]

    @property
    def destination(self) -> Destination | None:
        """Where it went instead of the target."""
        return self._located[1]

    @cached_property
    def end_gap_m(self) -> float:
        """From the flight's end to the route's."""
        return math.dist(self.samples.positions_m[-1], self.plan.route.positions_m[-1])

    @property
    def has_stopped(self) -> bool:
        return self.motion.rest is not None or self.episode.ending == "stop"

    @cached_property
    def is_on_its_way_in(self) -> bool:
        """Whether it ended on its way to the goal, or to the start of the main stage."""
        plan, end_m = self.plan, self.samples.positions_m[-1:]
        way_m = plan.route.positions_m[: None if plan.has_goal else plan.first + 1]
        gaps_m = self.locator.gaps_m
        if gaps_m[-1] > gaps_m[0] + self.tolerance_m:
            return False
        if distances_m(end_m, way_m)[0] <= self.tolerance_m:
            return True
        gained_m = math.dist(self.motion.strides[0, :3], way_m[-1]) - math.dist(end_m[0], way_m[-1])
        if length_m(self.motion.strides[:, :3]) > 2 * gained_m + 10 * self.tolerance_m:
            return False  # It has been wandering, whichever way it now points.
        is_beside = plan.shape == "landing" and gaps_m[-1] > 2 * self.tolerance_m
        if is_beside and not self.motion.heads_for(way_m[-1], from_above=True):
            return False
        return self.motion.heads_for(way_m[-1]) or self.motion.heads_for(way_m[-1], from_above=True)

    @cached_property
    def turned_for_home(self) -> bool:
        """Whether it went at least a third of the way to the route's end from the main stage."""
        after_m = self.samples.positions_m[self.main.left if self.main else -1 :]
        gaps_m = distances_to_m(after_m, self.plan.route.positions_m[-1])
        share = 2 / 3 if self.plan.goes_home else 0.0
        return bool(gaps_m.min() <= max(share * gaps_m[0], self.tolerance_m))

    @cached_property
    def scale(self) -> float:
        """The median size at which a loop was flown, as a multiple of its planned size."""
        main = self.main
        if main is None or self.plan.shape != "loop":
            return 1.0
        centre_m = self.plan.centre_m + main.site.shift_m
        about_m = centre_m if self.destination else self.plan.centre_m
        radii_m = np.abs(self.samples.points_m[main.span] - about_m)
        planned_m = np.abs(main.feet_m[main.span] - centre_m) / main.site.scale
        return median(radii_m / np.maximum(planned_m, 1e-9))

    @cached_property
    def covered(self) -> float:
        """The share of the main stage that the flight passed near, at about the planned height."""
        # Stretched so, a miss of two tolerances in height is as bad as the widest to the side.
        near_m = self.plan.near_m * (_SWATH if self.plan.is_sweep else 1.0)
        stretch = np.array([1.0, 1.0, near_m / (2 * self.tolerance_m)])
        gaps_m = distances_m(self.plan.line_m * stretch, self.samples.positions_m * stretch, near_m)
        return int(np.count_nonzero(gaps_m <= near_m)) / len(gaps_m)

    @cached_property
    def is_done(self) -> bool:
        """Whether it did what the task asks, by whatever way. Collisions are not looked at."""
        plan, tolerance_m = self.plan, self.tolerance_m
        if self.swept_another_way:
            return bool(abs(plan.route.positions_m[-1, 2] - self.samples.z_m[-1]) <= tolerance_m)
        if self.end_gap_m > tolerance_m or plan.has_goal:
            return self.end_gap_m <= tolerance_m
        if plan.has_legs:
            return self._reached_every_waypoint()
        main = self.main
        if main is None or self.destination or abs(main.level_m) > tolerance_m:
            return False
        is_sized = bool(abs(self.scale - 1) * plan.radius_m <= tolerance_m)
        is_once = abs(main.share) >= WHOLE and not self.lapped_again
        return is_once and is_sized and self.covered >= WHOLE

    def _reached_every_waypoint(self) -> bool:
        """Return whether the flight came to the end of each leg of a mission in its turn."""
        first = 0
        for stage in self.plan.stages:
            waypoint_m = self.plan.route.positions_m[stage.last]
            near = distances_to_m(self.samples.positions_m[first:], waypoint_m) <= self.tolerance_m
            if not near.any():
                return False
            first += int(near.argmax())
        return True

    @cached_property
    def lapped_again(self) -> bool:
        """Whether it went on for half a lap or more beyond the end of a loop."""
        plan = self.plan
        if plan.shape != "loop":
            return False
        least_m = plan.length_m * (1 + 0.4 / abs(plan.laps))
        main = self.main if length_m(self.samples.positions_m) >= least_m else None
        return main is not None and (abs(main.share) - 1) * abs(plan.laps) >= 0.5

    @cached_property
    def swept_another_way(self) -> bool:
        """Whether other passes covered the region. They end elsewhere, and need only the climb."""
        plan = self.plan
        if not plan.is_sweep or self.destination or (self.main and self.main.share > 0.5):
            return False
        is_level = abs(median(self.motion.strides[:, 2]) - plan.line_m[0, 2]) <= self.tolerance_m
        return bool(is_level) and self.covered >= WHOLE

    @cached_property
    def _located(self) -> _Located:
        plan, samples, locator = self.plan, self.samples, self.locator
        if plan.has_goal and self.end_gap_m <= self.tolerance_m:
            return None, None
        main = None
        if plan.shape != "landing" and plan.length_m > self.tolerance_m:
            main = find_pass(plan, samples)
            is_level = main is not None and abs(main.level_m) <= self.tolerance_m
            is_right = main and is_level and began_right(plan, samples, main)
            if not is_right and (outline := locator.of_other_outline()):
                return None, outline
            if displaced := displaced_pass(plan, self.motion, main):
                return self._centred(displaced, locator.of_pass(displaced))
            main = main if main and not plan.has_goal and was_reached(plan, main) else None
        if main and abs(main.share) >= WHOLE:
            return main, None
        if plan.shape == "loop" and (lapped := self._lapped(main)):
            return lapped
        is_unswept = plan.is_sweep and (main is None or main.share < 0.1)
        if is_unswept and (swept := locator.of_other_sweep()):
            return None, swept
        if main or (self.is_on_its_way_in and not self.has_stopped and not plan.has_goal):
            return main, None
        found = locator.of_ending(self.has_stopped)
        if found is None and not self.is_on_its_way_in:
            found = locator.of_course()
        return None, found

    def _lapped(self, main: MainPass | None) -> _Located | None:
        """Return an untidy lap of another size or at another place, if that is what was flown."""
        plan, samples = self.plan, self.samples
        if main and began_right(plan, samples, main):
            return None
        lap = untidy_lap(plan, self.motion)
        if plan.kind == "inspection-b" and (main is None or abs(main.share) < 0.05):
            lap = closed_loop(plan, samples) or lap
        if lap is None or (
            main and abs(lap.swept_rad) < 1.5 * math.tau * abs(main.share * plan.laps)
        ):
            return None
        site = StagePlacement(lap.centre_m - plan.centre_m, lap.radius_m / plan.radius_m)
        found = None
        near_m = max(0.3 * lap.radius_m, 1.3 * (lap.radius_m - plan.radius_m))
        if abs(site.shift_m) > max(ELSEWHERE * self.tolerance_m, near_m):
            found = self.locator.of_lap(lap)
            if main and not found.place and not replaces(plan, samples, lap, main):
                return None
        elif abs(lap.radius_m - plan.radius_m) <= self.tolerance_m:
            return None
        return self._centred(find_pass(plan, samples, site), found)

    def _centred(self, main: MainPass | None, found: Destination | None) -> _Located:
        """Return a lap as measured about the target, unless it went round another place."""
        if main is None or found is not None:
            return main, found
        centred = find_pass(self.plan, self.samples, StagePlacement(scale=main.site.scale))
        return centred if centred and abs(centred.share) > 0.6 * abs(main.share) else main, None


def read_flight(
    episode: Episode, route: Route, flown: Trajectory, tolerance_m: float, places: Places
) -> FlightReading:
    """Return a flight in the terms of the task that its route describes."""
    plan = plan_of(route, episode.task.kind, tolerance_m)
    return FlightReading(episode, plan, samples_of(episode, flown, tolerance_m), places)
