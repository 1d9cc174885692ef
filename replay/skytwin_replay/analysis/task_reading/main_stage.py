"""Finding the main stage in a flight, whatever came before it, at any site."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skytwin_core.geometry.polyline import Points, from_above, length_m, median, runs_of
from skytwin_core.utils.arrays import Bools, Floats
from skytwin_replay.analysis.alignment import at_rows
from skytwin_replay.analysis.task_reading.line_tracking import (
    greatest_gain,
    nearest_on,
    track_along,
    turns_of,
)
from skytwin_replay.analysis.task_reading.motion.samples import FlightSamples
from skytwin_replay.analysis.task_reading.plan import TaskPlan

WHOLE = 0.9
"""A main stage counts as flown once this share of it has been."""

_EVENLY = np.linspace(0.025, 0.975, 20)


@dataclass(frozen=True)
class StagePlacement:
    """The main stage, moved sideways and scaled about its centre."""

    shift_m: complex = 0j
    scale: float = 1.0


AT_TARGET = StagePlacement()


@dataclass(frozen=True, eq=False)
class MainPass:
    """The longest stretch of a flight that goes along the main stage, seen from above."""

    site: StagePlacement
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


def find_pass(
    plan: TaskPlan, samples: FlightSamples, site: StagePlacement = AT_TARGET
) -> MainPass | None:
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
    plan: TaskPlan, shares: Floats, across_m: Floats, strayed_m: Floats, stays: bool
) -> tuple[int, int]:
    """Return where a pass joins the stage and where it leaves, well inside the corridor's edges.

    `strayed_m` is the distance from the height at which most of it was flown.
    """
    gone = np.maximum.accumulate(np.abs(shares - shares[0]))
    near = across_m <= min(plan.tolerance_m + median(across_m), plan.near_m)
    level = strayed_m <= plan.tolerance_m
    joined = near & level
    remains = joined & (across_m <= plan.tolerance_m / 2 + 3 * median(across_m))
    if gone[-1] >= WHOLE:  # Then a change of height takes nothing from the stage itself.
        beyond = max(gone[-1] - 1, 0.0) + 0.02
        is_needed = (gone > beyond) & (across_m <= 2 * plan.tolerance_m)
        joined = is_needed | (joined & (across_m <= plan.tolerance_m / 2 + 3 * median(across_m)))
        remains = (near | (plan.shape != "loop")) & (level | (gone < min(gone[-1], 1.0) - 0.01))
    last = len(shares) - 1 if stays else int(remains.nonzero()[0].max(initial=0))
    return min(int(joined.argmax()), last) if plan.shape == "loop" else 0, last


_Span = tuple[int, int, int, int]
"""The samples at which a flight comes into the corridor, sets off, gets furthest and leaves it."""
_Followed = tuple[_Span, Floats, Points, Floats] | None
"""A span, and for each sample its share of the stage, its place on it and the height there."""


def _around(plan: TaskPlan, samples: FlightSamples, points_m: Points, scale: float) -> _Followed:
    """Follow a loop by the angle about its centre, from wherever it is entered, either way."""
    line_m, spokes_m = from_above(plan.line_m) - plan.centre_m, points_m - plan.centre_m
    shares, planned = (turns_of(each_m) / plan.laps for each_m in (spokes_m, line_m))
    radii_m, planned_radii_m = np.abs(spokes_m), np.abs(line_m)
    is_closed = abs(line_m[-1] - line_m[0]) <= plan.tolerance_m
    if is_closed:
        feet_m = nearest_on(spokes_m, line_m)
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


def _along(plan: TaskPlan, samples: FlightSamples, points_m: Points, _scale: float) -> _Followed:
    """Follow a line from wherever it is joined, onwards or back."""
    # Seen from above, a line that mostly goes up or down has no order.
    upward = float(length_m(plan.line_m[:, :2]) < 0.8 * plan.length_m)
    flown_m = np.column_stack([points_m.real, points_m.imag, upward * samples.z_m])
    rows, skips = track_along(flown_m, plan.line_m * (1.0, 1.0, upward), plan.near_m)
    places_m = at_rows(plan.line_m, rows)
    feet_m, shares = from_above(places_m), rows / (len(plan.line_m) - 1)
    inside = np.abs(points_m - feet_m) <= plan.corridor_m
    span = _best_span(plan, shares, inside, skips | samples.jumps)
    return None if span is None else (span, shares, feet_m, places_m[:, 2])


def _best_span(plan: TaskPlan, shares: Floats, inside: Bools, skips: Bools) -> _Span | None:
    """Return the stay in the corridor that gains the most. A near tie goes to the first."""
    slack = plan.tolerance_m / 3 / max(plan.length_m, 1e-9)
    span = greatest_gain(shares, runs_of(inside & ~skips), slack, plan.shape == "loop")
    return span if span[0] >= 0 else None
