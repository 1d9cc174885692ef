"""Matching a flight to its planned stages, whether or not it kept to their corridor."""

import cmath
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal

import numpy as np

from skytwin_core.geometry.polyline import distances_to_m
from skytwin_core.geometry.transforms import wrap
from skytwin_core.utils.arrays import Floats
from skytwin_replay.analysis.stages import is_turn
from skytwin_replay.analysis.task_reading.main_stage import WHOLE
from skytwin_replay.analysis.task_reading.reading import FlightReading
from skytwin_replay.analysis.verdict import StageResult
from skytwin_replay.episode.task import Stage

Role = Literal["turn", "way in", "change of level", "main", "way out", "leg"]

_TURN_REACH = 5.0
"""In tolerances. A turn that is not made within this of where it is due has been left out."""


@dataclass(frozen=True)
class StageAttempt:
    """The part of a flight that was meant as one stage."""

    stage: Stage
    role: Role
    first: int
    last: int
    """Its samples, both inclusive."""
    made: bool
    """Whether it got to the stage's end, so that the next could begin."""


def match_stages(reading: FlightReading, tolerance_deg: float) -> list[StageAttempt]:
    """Return an attempt for each stage in turn, as far as the flight got."""
    attempts: list[StageAttempt] = []
    plan, first = reading.plan, 0
    main = None if plan.has_goal or reading.swept_another_way else reading.main
    for stage in plan.stages:
        role = _role(reading, stage)
        if main and (role == "main" or (role == "turn" and stage.last == plan.first)):
            first = min(first, main.entered)  # It may have set off before it was down.
        if role == "turn":
            last = _turned(reading, stage, first, math.radians(tolerance_deg))
        elif role == "change of level":
            last = _levelled(reading, stage, first)
        elif role == "way in":
            last = _arrived(reading, stage, first)
        elif role == "main":
            last = _left(reading, first)
        else:
            last = _came_home(reading, first)
        if last is None and role not in ("turn", "change of level"):
            return [*attempts, StageAttempt(stage, role, first, reading.samples.last, False)]
        attempts.append(StageAttempt(stage, role, first, max(last or 0, first), last is not None))
        first = attempts[-1].last
    return attempts


def match_legs(reading: FlightReading, judged: Sequence[StageResult]) -> list[StageAttempt]:
    """Return an attempt for each leg of a mission that was begun, as its stages were judged."""
    attempts, samples = [], reading.samples
    for stage, result in zip(reading.plan.stages, judged, strict=True):
        if result.span_s:
            first, last = samples.t_s.searchsorted(result.span_s).clip(max=samples.last).tolist()
            attempts.append(StageAttempt(stage, "leg", first, last, result.status == "passed"))
    return attempts


def _role(reading: FlightReading, stage: Stage) -> Role:
    plan, route = reading.plan, reading.plan.route
    is_leg = stage.name in ("approach", "return") or stage.main
    if is_turn(route, stage) and not is_leg:
        return "turn"
    if stage.main and not plan.has_goal:
        return "main"
    start_m, end_m = route.positions_m[[max(stage.first - 1, 0), stage.last]].tolist()
    is_steep = math.dist(start_m[:2], end_m[:2]) < 0.1 * abs(end_m[2] - start_m[2])
    if is_steep and not is_leg:
        return "change of level"
    return "way out" if stage.first > plan.last else "way in"


def _turned(reading: FlightReading, stage: Stage, first: int, within_rad: float) -> int | None:
    """Return the sample by which it faced the right way for where it was."""
    plan, samples, main = reading.plan, reading.samples, reading.main
    heading_rad, here_m = float(plan.route.yaw_rad[stage.last]), samples.points_m[first]
    planned_m = complex(*plan.route.positions_m[stage.last, :2])
    if main and plan.shape == "loop" and stage.last == plan.first:
        spoke_m = here_m - plan.centre_m - main.site.shift_m
        heading_rad += cmath.phase(spoke_m * (planned_m - plan.centre_m).conjugate())
    elif stage.first > plan.last:
        home_m = complex(*plan.route.positions_m[-1, :2])
        if min(abs(home_m - here_m), abs(home_m - planned_m)) > 2 * plan.tolerance_m:
            heading_rad += cmath.phase((home_m - here_m) * (home_m - planned_m).conjugate())
    moved_m = distances_to_m(samples.positions_m[first:], samples.positions_m[first])
    near = moved_m <= _TURN_REACH * plan.tolerance_m
    errors_rad = np.abs(wrap(samples.yaw_rad[first:][: near.argmin() or None] - heading_rad))
    if errors_rad.min() > within_rad:
        return None
    return first + int((errors_rad <= max(errors_rad.min(), within_rad / 2)).argmax())


def _levelled(reading: FlightReading, stage: Stage, first: int) -> int | None:
    """Return the sample by which it was at the stage's level, or as near to it as it got."""
    plan, main, z_m = reading.plan, reading.main, reading.samples.z_m
    level_m, end = float(plan.route.positions_m[stage.last, 2]), None
    if main and stage.last <= plan.first:
        level_m, end = level_m + main.level_m, max(main.left, first) + 1
    gaps_m = np.abs(z_m[first:end] - level_m)
    if gaps_m.min() > plan.tolerance_m and gaps_m[0] - gaps_m.min() < plan.tolerance_m:
        return None
    return first + _first_near(gaps_m, plan.tolerance_m)


def _arrived(reading: FlightReading, stage: Stage, first: int) -> int | None:
    """Return the sample by which it was at the end of a way in, wherever it took that to be."""
    plan, main, elsewhere = reading.plan, reading.main, reading.destination
    samples, end_m = reading.samples, plan.route.positions_m[stage.last]
    if main and not plan.has_goal:
        span = slice(min(max(first, main.arrived), main.entered), main.entered + 1)
        across_m = samples.points_m[span] - complex(*end_m[:2]) - main.site.shift_m
        across_m = main.misses_m[span] if plan.shape == "loop" else across_m
        up_m = samples.z_m[span] - end_m[2] - (main.level_m if stage.last == plan.first else 0.0)
        return int(span.start) + _first_near(np.hypot(np.abs(across_m), up_m), plan.tolerance_m)
    if elsewhere and elsewhere.action == "flew" and not plan.has_goal:
        return elsewhere.first
    landed_elsewhere = elsewhere and elsewhere.action == "descended" and plan.shape == "landing"
    if elsewhere and not landed_elsewhere:
        return None
    over_m = samples.points_m[-1] if landed_elsewhere else complex(*end_m[:2])
    gaps_m = np.abs(samples.points_m[first:] - over_m)
    if (
        stage.last == plan.first
    ):  # The main stage was not taken up, so flying over it is not enough.
        gaps_m = np.hypot(gaps_m, samples.z_m[first:] - end_m[2])
    is_there = gaps_m.min() <= 2 * plan.tolerance_m
    return first + _first_near(gaps_m, plan.tolerance_m) if is_there else None


def _first_near(gaps_m: Floats, tolerance_m: float) -> int:
    """Return the first of some gaps that is as good as closed, or about as small as they get."""
    return int((gaps_m <= max(gaps_m.min() + tolerance_m / 10, tolerance_m / 4)).argmax())


def _left(reading: FlightReading, first: int) -> int | None:
    """Return the sample at which it left the main stage, if it went on to the way out."""
    main, elsewhere = reading.main, reading.destination
    if reading.swept_another_way:
        low = reading.samples.z_m <= reading.plan.line_m[0, 2] + reading.tolerance_m
        return int(low.nonzero()[0].max(initial=first))
    if main is None:
        return elsewhere.last if elsewhere and elsewhere.action == "flew" else None
    if main.stays:
        return main.left if abs(abs(main.share) - 1) <= 0.05 else None
    z_m = reading.samples.z_m[main.left :]
    has_climbed = z_m.max() - z_m[0] > 2 * reading.tolerance_m and not reading.plan.goes_home
    return main.left if abs(main.share) >= WHOLE or reading.turned_for_home or has_climbed else None


def _came_home(reading: FlightReading, first: int) -> int | None:
    if reading.end_gap_m > reading.tolerance_m:
        return None
    gaps_m = distances_to_m(reading.samples.positions_m[first:], reading.plan.route.positions_m[-1])
    return first + _first_near(gaps_m, reading.tolerance_m)


def retimed_stages(
    reading: FlightReading, attempts: Sequence[StageAttempt], judged: Sequence[StageResult]
) -> tuple[StageResult, ...]:
    """Give the stages from the first failure on the times at which they were attempted.

    Off its route, a flight's nearest place on the route says little of what it was doing.
    """
    if any(stage.status == "passed" for stage in judged[len(attempts) :]):
        return tuple(judged)
    t_s, stages, kept = reading.samples.t_s, [], True
    ends_s = [t_s[min(a.last, b.first)] for a, b in pairwise(attempts)] + [t_s[-1]]
    start_s, unlike = float(t_s[0]), f"Not flown within {reading.tolerance_m:g} m of the reference."
    for k, (stage, end_s) in enumerate(zip(judged, ends_s, strict=False)):
        kept = kept and stage.status == "passed" and k < len(attempts) - 1
        span_s = stage.span_s if kept and stage.span_s else (start_s, max(float(end_s), start_s))
        if stage.status == "not_reached":
            stage = replace(stage, status="failed", reason=unlike)
        stages.append(replace(stage, span_s=span_s))
        start_s = span_s[1]
    return (*stages, *(StageResult.not_reached(s.id, s.name) for s in judged[len(attempts) :]))
