"""Finding the main stage in a flight, whatever came before it, at any site."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skytwin_replay.alignment import align, at_rows, poses
from skytwin_replay.polyline import Points, arc_lengths_m, from_above, length_m, median, runs_of
from skytwin_replay.task_reading.plan import Plan
from skytwin_replay.task_reading.samples import Samples
from skytwin_scene.arrays import Bools, Floats, Ints
from skytwin_scene.jit import jit

WHOLE = 0.9
"""A main stage counts as flown once this share of it has been."""

_LATER_GAIN = 0.1
"""A later stay in the corridor is the main one only if it flies this much more of the stage."""
_EVENLY = np.linspace(0.025, 0.975, 20)
_FLAT = np.array([1.0, 1.0, 0.0])


@dataclass(frozen=True)
class Site:
    """The main stage, moved sideways and scaled about its centre."""

    shift_m: complex = 0j
    scale: float = 1.0


AT_TARGET = Site()


@dataclass(frozen=True, eq=False)
class MainPass:
    """The longest stretch of a flight that goes along the main stage, seen from above."""

    site: Site
    arrived: int
    """The first sample in the stage's corridor."""
    entered: int
    left: int
    """The samples between which it advanced along the stage."""
    stays: bool
    """Whether the flight ends where it got to, still on the stage."""
    shares: Floats
    """How far along the stage each sample is."""
    feet_m: Points
    """Each sample's place on the stage, at this site."""
    misses_m: Points
    up_m: Floats
    """From that place to the sample: across, and in height."""

    @property
    def span(self) -> slice:
        return slice(self.entered, self.left + 1)

    @property
    def share(self) -> float:
        """How much of the stage was flown. It is negative for a loop flown the other way round."""
        return float(self.shares[self.left] - self.shares[self.entered])

    @cached_property
    def level_m(self) -> float:
        """The median height above the planned one."""
        return median(self.up_m[self.span])

    @cached_property
    def misfit_m(self) -> float:
        """The distance to the side within which it flew four fifths of the way."""
        across_m = np.sort(np.abs(self.misses_m[self.span]))
        return float(across_m[len(across_m) * 4 // 5])


def find_pass(plan: Plan, samples: Samples, site: Site = AT_TARGET) -> MainPass | None:
    """Return None if the flight never comes into the main stage's corridor at that site."""
    points_m = plan.centre_m + (samples.points_m - plan.centre_m - site.shift_m) / site.scale
    follow = _around if plan.shape == "loop" else _along
    if (found := follow(plan, samples, points_m, site.scale)) is None:
        return None
    (arrived, entered, furthest, end), shares, feet_m, planned_z_m = found
    misses_m, up_m = (points_m - feet_m) * site.scale, samples.z_m - planned_z_m
    span = slice(entered, furthest + 1)
    gone = np.maximum.accumulate(np.abs(shares[span] - shares[entered]))
    strayed_m = np.abs(up_m - median(up_m[span][gone.searchsorted(gone[-1] * _EVENLY)]))
    fell_back_m = abs(shares[furthest] - shares[-1]) * plan.length_m
    stays = end == samples.last and max(fell_back_m, strayed_m[-1]) <= 3 * plan.tolerance_m
    first, last = _core(plan, shares[span], np.abs(misses_m[span]), strayed_m[span], bool(stays))
    samples_on = arrived, entered + first, entered + last
    return MainPass(
        site, *samples_on, bool(stays), shares, samples.points_m - misses_m, misses_m, up_m
    )


def _core(
    plan: Plan, shares: Floats, across_m: Floats, strayed_m: Floats, stays: bool
) -> tuple[int, int]:
    """Return where a pass joins the stage and where it leaves, well inside the corridor's edges.

    `strayed_m` is the distance from the height at which most of it was flown.
    """
    gone = np.maximum.accumulate(np.abs(shares - shares[0]))
    near = across_m <= min(plan.tolerance_m + median(across_m), plan.near_m)
    level = strayed_m <= plan.tolerance_m
    joined, remains = near & level, near & level
    if gone[-1] >= WHOLE:  # Then a change of height takes nothing from the stage itself.
        beyond = max(gone[-1] - 1, 0.0) + 0.02
        joined = (near | (across_m <= 2 * plan.tolerance_m)) & (level | (gone > beyond))
        remains = (near | (plan.shape != "loop")) & (level | (gone < min(gone[-1], 1.0) - 0.01))
    last = len(shares) - 1 if stays else int(remains.nonzero()[0].max(initial=0))
    return min(int(joined.argmax()), last) if plan.shape == "loop" else 0, last


_Span = tuple[int, int, int, int]
"""The samples at which a flight comes into the corridor, sets off, gets furthest and leaves it."""
_Followed = tuple[_Span, Floats, Points, Floats] | None
"""A span, and for each sample its share of the stage, its place on it and the height there."""


def _around(plan: Plan, samples: Samples, points_m: Points, scale: float) -> _Followed:
    """Follow a loop by the angle about its centre, from wherever it is entered, either way."""
    line_m, spokes_m = from_above(plan.line_m) - plan.centre_m, points_m - plan.centre_m
    shares, planned = (_turns(each_m) / plan.laps for each_m in (spokes_m, line_m))
    radii_m, planned_radii_m = np.abs(spokes_m), np.abs(line_m)
    is_closed = abs(line_m[-1] - line_m[0]) <= plan.tolerance_m
    if is_closed:
        feet_m = _nearest(spokes_m, line_m)
        across_m = np.abs(spokes_m - feet_m)
    else:  # A spiral, whose radius at a place depends on where it was entered.
        across_m = np.abs(radii_m - radii_m.clip(planned_radii_m.min(), planned_radii_m.max()))
    inside = (across_m * scale <= plan.corridor_m) & (radii_m > 0.5 * planned_radii_m.min())
    if (span := _best_span(plan, shares, inside, samples.jumps)) is None:
        return None
    shares -= shares[span[1]]
    gone = shares if shares[span[2]] >= 0 else -shares
    if not is_closed:
        feet_m = spokes_m * (np.interp(gone, planned, planned_radii_m) / np.maximum(radii_m, 1e-9))
    return span, shares, feet_m + plan.centre_m, np.interp(gone, planned, plan.line_m[:, 2])


def _along(plan: Plan, samples: Samples, points_m: Points, _scale: float) -> _Followed:
    """Follow a line in order, from wherever it is joined."""
    # Seen from above, a line that mostly goes up or down has no order.
    is_level = length_m(plan.line_m * _FLAT) >= 0.8 * plan.length_m
    flat_m = plan.line_m * _FLAT if is_level else plan.line_m
    along_m = arc_lengths_m(flat_m)
    flown = np.zeros((len(points_m), 4))
    flown[:, 0], flown[:, 1] = points_m.real, points_m.imag
    flown[:, 2] = 0.0 if is_level else samples.z_m
    # A way in that runs beside the line is no part of it, if the flight then goes to its start.
    begin = int((np.abs(points_m - complex(*flat_m[0, :2])) <= plan.tolerance_m).argmax())
    begin = begin if begin < samples.last / 2 else 0
    rows, stride_m = np.zeros(len(flown)), plan.near_m * 2 / 3
    rows[begin:] = align(
        poses(flat_m), along_m[-1], flown[begin:], samples.jumps[begin:], stride_m, 0.0
    )
    places_m, reached_m = at_rows(plan.line_m, rows), at_rows(along_m, rows)
    feet_m, shares = from_above(places_m), reached_m / max(along_m[-1], 1e-9)
    skips = samples.jumps.copy()
    skips[1:] |= np.diff(reached_m) > 2 * np.diff(arc_lengths_m(flown)) + 4 * plan.near_m
    inside = np.abs(points_m - feet_m) <= plan.corridor_m
    span = _best_span(plan, shares, inside, skips)
    return None if span is None else (span, shares, feet_m, places_m[:, 2])


def _best_span(plan: Plan, shares: Floats, inside: Bools, skips: Bools) -> _Span | None:
    """Return the stay in the corridor that gains the most. A near tie goes to the first."""
    slack = plan.tolerance_m / 3 / max(plan.length_m, 1e-9)
    span = _greatest_gain(shares, runs_of(inside & ~skips), slack, plan.shape == "loop")
    return span if span[0] >= 0 else None


@jit()
def _greatest_gain(shares: Floats, stays: Ints, slack: float, either_way: bool) -> _Span:
    """Waiting at either end of a gain, within `slack` of it, is no part of it."""
    best, most = (-1, -1, -1, -1), -np.inf
    for k in range(len(stays)):
        first, end = stays[k, 0], stays[k, 1]
        for sense in (1.0, -1.0 if either_way else 1.0):
            gains, least, top = np.empty(end - first), np.inf, 0.0
            for i in range(end - first):
                least = min(least, sense * shares[first + i])
                gains[i] = sense * shares[first + i] - least
                top = max(top, gains[i])
            if top > most + (0.0 if best[0] == first else _LATER_GAIN):
                entered = furthest = 0
                while gains[furthest] < top - slack:
                    furthest += 1
                    entered = furthest if gains[furthest] <= slack else entered
                best, most = (first, first + entered, first + furthest, end - 1), top
    return best


@jit()
def _turns(spokes_m: Points) -> Floats:
    """Return the turns made about the origin up to each point, counter-clockwise."""
    turns = np.zeros(len(spokes_m))
    for i in range(1, len(spokes_m)):
        between = spokes_m[i] * spokes_m[i - 1].conjugate()
        turns[i] = turns[i - 1] + math.atan2(between.imag, between.real) / (2 * math.pi)
    return turns


@jit(fastmath=True)
def _nearest(points_m: Points, line_m: Points) -> Points:
    """Return the nearest place on a line of close, evenly spaced points, to each point."""
    feet_m = np.empty_like(points_m)
    for i, point_m in enumerate(points_m):
        least_m2, row = 1e300, 0
        for j in range(len(line_m) - 1):
            gap_m = 2 * point_m - line_m[j] - line_m[j + 1]
            gap_m2 = gap_m.real**2 + gap_m.imag**2
            if gap_m2 < least_m2:
                least_m2, row = gap_m2, j
        leg_m = line_m[row + 1] - line_m[row]
        share = ((point_m - line_m[row]) * leg_m.conjugate()).real / max(abs(leg_m) ** 2, 1e-18)
        feet_m[i] = line_m[row] + min(max(share, 0.0), 1.0) * leg_m
    return feet_m
