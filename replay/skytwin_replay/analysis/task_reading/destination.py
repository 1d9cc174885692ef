"""The place that a flight went to, when that was not its target."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from skytwin_core.geometry.polyline import FLAT, distances_m, from_above, median
from skytwin_core.utils.arrays import Floats, Vec3
from skytwin_replay.analysis.places import Places, nearest_place
from skytwin_replay.analysis.task_reading.main_stage import MainPass
from skytwin_replay.analysis.task_reading.motion.manoeuvre import Manoeuvre
from skytwin_replay.analysis.task_reading.motion.motion import Motion
from skytwin_replay.analysis.task_reading.motion.samples import FlightSamples
from skytwin_replay.analysis.task_reading.other_outline import flown_outline
from skytwin_replay.analysis.task_reading.plan import TaskPlan
from skytwin_replay.analysis.task_reading.siting import ELSEWHERE
from skytwin_scene.annotations import Landmark

_PARALLEL_RAD = math.radians(8)
_BESIDE_TRAVERSAL = 8.0
"""In tolerances. A way round an obstacle passes within this of it."""


@dataclass(frozen=True)
class Destination:
    """A place that a flight went to instead of its target, and what it did there."""

    action: Literal["flew", "descended", "stopped", "headed"]
    """It flew the main stage there, came down there, came to rest there, or was on its way."""
    first: int
    last: int
    """The samples that show it."""
    point_m: Vec3
    """The middle of what it flew there, or the point where it ended."""
    place: Landmark | None = None


@dataclass(frozen=True, eq=False)
class DestinationFinder:
    """Relates a flight to the target of its plan, and to the scene's other places."""

    plan: TaskPlan
    motion: Motion
    places: Places

    @property
    def samples(self) -> FlightSamples:
        return self.motion.samples

    @cached_property
    def target(self) -> Landmark | None:
        """A traversal's goal is a point in the air, with no name."""
        plan = self.plan
        return None if plan.shape == "traversal" else self._named(plan.centre_m, plan.tolerance_m)

    def of_pass(self, main: MainPass) -> Destination | None:
        """Return the site at which the main stage was flown, if that is not the target."""
        grown_m = abs(main.site.scale - 1) * self.plan.radius_m
        if abs(main.site.shift_m) < max(ELSEWHERE * self.plan.tolerance_m, grown_m):
            return None
        return self._flown_at(self.plan.centre_m + main.site.shift_m, main.entered, main.left)

    def of_lap(self, lap: Manoeuvre) -> Destination:
        """Return the place that a lap went round."""
        return self._flown_at(lap.centre_m, lap.first, lap.last)

    def of_other_outline(self) -> Destination | None:
        """Return another road or region of the scene, if that is the one that was flown."""
        plan, kind = self.plan, self.plan.outline
        if kind not in ("road", "region"):
            return None
        flown = flown_outline(plan, self.samples, self.places, kind)
        if flown is None or self._is_target(flown.place):
            return None
        if median(self.gaps_m[flown.samples_on]) <= ELSEWHERE * plan.tolerance_m:
            return None  # The task's own way lies on that outline too.
        first, last = flown.samples_on.nonzero()[0][[0, -1]].tolist()
        x_m, y_m, z_m = self.samples.positions_m[flown.samples_on].mean(axis=0).tolist()
        return Destination("flew", first, last, (x_m, y_m, z_m), flown.place)

    def of_other_sweep(self) -> Destination | None:
        """Return the middle of passes that were flown back and forth, away from the region."""
        plan, points_m, tolerance_m = self.plan, self.samples.points_m, self.plan.tolerance_m
        is_level = np.abs(self.samples.z_m - plan.line_m[0, 2]) <= 5 * tolerance_m
        legs = [m for m in self.motion.moves if m.kind == "leg" and is_level[m.last]]
        starts_m, ends_m = points_m[[m.first for m in legs]], points_m[[m.last for m in legs]]
        ways_m, middles_m = ends_m - starts_m, (starts_m + ends_m) / 2
        paired = np.abs(np.angle(-ways_m * ways_m.conj()[:, None])) < _PARALLEL_RAD
        paired &= np.abs(middles_m - middles_m[:, None]) <= 3 * plan.near_m
        paired &= np.minimum.outer(np.abs(ways_m), np.abs(ways_m)) >= 4 * plan.near_m
        passes = [leg for leg, partners in zip(legs, paired, strict=True) if partners.any()]
        if len(passes) < 2:
            return None
        centre_m = complex(np.mean([points_m[[each.first, each.last]] for each in passes]))
        if abs(centre_m - plan.centre_m) < max(plan.radius_m / 2, 2 * plan.near_m):
            return None
        return self._flown_at(centre_m, passes[0].first, passes[-1].last)

    def of_ending(self, at_rest: bool) -> Destination | None:
        """Return where a flight that never took up its main stage came down, or came to rest."""
        plan, samples, tolerance_m = self.plan, self.samples, self.plan.tolerance_m
        gaps_m, down = self.gaps_m, self._came_down()
        there = samples.last if down is None else down
        if gaps_m[there] < ELSEWHERE * tolerance_m or (down is None and not at_rest):
            return None
        # A loop is joined a radius short of its place. A place by the start was not gone to.
        reach_m = 3 * tolerance_m + (plan.radius_m if down and plan.shape == "loop" else 0.0)
        there_m = complex(samples.points_m[there])
        place = self._other(there_m, min(reach_m, abs(there_m - samples.points_m[0])))
        if down is None:
            # A traversal's own obstacle stands beside its route, and a stop before it is no visit.
            near_m = tolerance_m * (_BESIDE_TRAVERSAL if plan.shape == "traversal" else 1)
            is_on_route = distances_m(samples.positions_m[-1:], plan.route.positions_m)[0] <= near_m
            stopped = Destination("stopped", there, there, self._point_m(there), place)
            return stopped if place and not is_on_route else None
        nearest_m = gaps_m.min() if plan.has_goal else gaps_m[there]
        is_far = nearest_m > max(5 * tolerance_m, 0.4 * gaps_m[0])
        if place or is_far or self.landing_misfit_m <= 0.3 * tolerance_m:
            return Destination("descended", there, there, self._point_m(there), place)
        return None

    def of_course(self) -> Destination | None:
        """Return what a flight was making for, if it ended in a long straight line."""
        tolerance_m, points_m = self.plan.tolerance_m, self.samples.points_m
        first = self._straight_since()
        leg_m = points_m[-1] - points_m[first]
        flown_m = np.abs(np.diff(from_above(self.motion.strides))).sum()
        if abs(leg_m) < max(7 * tolerance_m, flown_m / 4):
            return None
        place, end = self._ahead(leg_m, abs(points_m[-1] - points_m[0])), self.samples.last
        if place is not None:
            return Destination("headed", first, end, self._point_m(end), place)
        gaps_m, target_m = self.gaps_m, (self.plan.centre_m - points_m[-1]) * abs(leg_m) / leg_m
        misses_m = abs(target_m.imag) if target_m.real > 0 else gaps_m.min()
        wide = misses_m > max(0.4 * gaps_m[0], 4 * tolerance_m) and self.plan.shape != "line"
        if wide and abs(leg_m) >= flown_m / 2 and not self.ends_much_further():
            return Destination("headed", first, end, self._point_m(end))
        return None

    @cached_property
    def gaps_m(self) -> Floats:
        """Each sample's distance, seen from above, to the goal or to the main stage."""
        if self.plan.has_goal:
            return np.abs(self.samples.points_m - self.plan.centre_m)
        return distances_m(self.samples.positions_m * FLAT, self.plan.positions_m * FLAT)

    def ends_much_further(self) -> bool:
        """Return whether the flight ended much further from its target than it began."""
        gaps_m = self.gaps_m
        is_clear = self.plan.has_goal or gaps_m[-1] > self.plan.corridor_m
        return bool(is_clear and gaps_m[-1] >= 1.2 * gaps_m[0] + 3 * self.plan.tolerance_m)

    def _flown_at(self, centre_m: complex, first: int, last: int) -> Destination:
        point_m = centre_m.real, centre_m.imag, median(self.samples.z_m[first : last + 1])
        place = self._other(centre_m, 3 * self.plan.tolerance_m)
        return Destination("flew", first, last, point_m, place)

    def _point_m(self, sample: int) -> Vec3:
        x_m, y_m, z_m = self.samples.positions_m[sample].tolist()
        return x_m, y_m, z_m

    def _candidates(self) -> list[Sequence[Landmark]]:
        """Return the groups of places that this kind of task can be about, the likeliest first."""
        places, kind = self.places, self.plan.outline
        if kind is None:
            return [] if self.plan.shape == "line" else [places.landmarks, places.objects]
        outlined = [place for place in places.outlined if place.category == kind]
        return [outlined, places.landmarks] if kind == "building" else [outlined]

    def _named(self, point_m: complex, within_m: float) -> Landmark | None:
        if self.plan.outline:  # The middle of an outline is only roughly a route's.
            within_m = max(within_m, min(self.plan.radius_m / 3, 8 * self.plan.tolerance_m))
        xy_m = point_m.real, point_m.imag
        found = (nearest_place(group, xy_m, within_m) for group in self._candidates())
        return next(filter(None, found), None)

    def _other(self, point_m: complex, within_m: float) -> Landmark | None:
        """Return a place that is near a point, and clearly nearer than the target."""
        place = self._named(point_m, within_m)
        if place is None or self._is_target(place):
            return None
        nearer = abs(_xy_m(place) - point_m) < abs(self.plan.centre_m - point_m) / 2
        return place if nearer else None

    def _is_target(self, place: Landmark) -> bool:
        target, apart_m = self.target, abs(_xy_m(place) - self.plan.centre_m)
        return apart_m <= self.plan.tolerance_m or (
            target is not None and target.name == place.name
        )

    def _ahead(self, leg_m: complex, come_m: float) -> Landmark | None:
        """Return the first place in a narrow cone ahead, if the flight is half-way there."""
        end_m, tolerance_m = complex(self.samples.points_m[-1]), self.plan.tolerance_m
        found = []
        if self.plan.shape == "traversal":  # It is told to go beyond a place, and not to one.
            return None
        for place in next(filter(None, self._candidates()), ()):
            spoke_m = (_xy_m(place) - end_m) * abs(leg_m) / leg_m
            in_cone = abs(spoke_m.imag) <= tolerance_m + 0.08 * abs(spoke_m.real)
            if in_cone and -tolerance_m <= spoke_m.real <= come_m:
                found.append((spoke_m.real, place))
        first = min(found, key=lambda pair: pair[0])[1] if found else None
        return None if first is None or self._is_target(first) else first

    def _straight_since(self) -> int:
        """Return the sample from which the flight keeps near one straight line to its end."""
        spokes_m = self.samples.points_m[::-1] - self.samples.points_m[-1]
        every = len(spokes_m) // 60 + 1
        spokes_m = spokes_m[::every]
        lengths_m = np.maximum(np.abs(spokes_m), 1e-9)
        bulges_m = np.tril(np.abs((spokes_m * (spokes_m / lengths_m).conj()[:, None]).imag)).max(1)
        straight = np.logical_and.accumulate(bulges_m <= self.plan.tolerance_m + 0.03 * lengths_m)
        return self.samples.last - every * int((lengths_m * straight).argmax())

    def _came_down(self) -> int | None:
        """Return the sample at which it was at about the planned level, or sinking steeply."""
        plan, z_m = self.plan, self.samples.z_m
        level_m = plan.route.positions_m[-1 if plan.has_goal else plan.first, 2]
        if plan.shape in ("traversal", "line") or z_m[0] - level_m < 2 * plan.tolerance_m:
            return None
        if plan.shape == "loop":
            gaps_m = np.abs(z_m - level_m)
            is_level = gaps_m <= min(gaps_m.min() + plan.tolerance_m / 3, 2 * plan.tolerance_m)
            return int(is_level.argmax()) if is_level.any() else None
        moves = self.motion.moves
        sinks = bool(moves) and moves[-1].kind == "climb"
        sinks = sinks and z_m[moves[-1].first] - z_m[-1] > 1.5 * plan.tolerance_m
        is_down = z_m[0] - z_m[-1] >= 0.75 * (z_m[0] - level_m)
        return self.samples.last if sinks or is_down else None

    @cached_property
    def landing_misfit_m(self) -> float:
        """The root-mean-square distance from a level, straight leg and then a vertical descent."""
        positions_m = self.samples.positions_m
        below = positions_m[:, 2] < positions_m[0, 2] - self.plan.tolerance_m
        if self.plan.shape != "landing" or not below.any():
            return math.inf
        corner_m = np.append(positions_m[below, :2].mean(axis=0), positions_m[0, 2])
        way_m = np.stack([positions_m[0], corner_m, corner_m + np.array([0, 0, -1e4])])
        return math.sqrt(np.mean(distances_m(positions_m, way_m) ** 2))


def _xy_m(place: Landmark) -> complex:
    return complex(*place.position_m[:2])
