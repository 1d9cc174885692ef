"""How far along its route a flight got, stage by stage. See docs/reference/diagnosis.md."""

import math
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Literal

import numpy as np

from skytwin_core.geometry.polyline import distances_to_m
from skytwin_core.geometry.transforms import wrap
from skytwin_core.utils.arrays import Floats
from skytwin_replay.analysis.alignment import ROW, align, at_rows, poses, retrace
from skytwin_replay.analysis.following import checkpoints, followed
from skytwin_replay.analysis.verdict import StageResult
from skytwin_replay.episode.scoring_config import ScoringConfig
from skytwin_replay.episode.task import Route, Stage
from skytwin_replay.episode.trajectory import Trajectory

SHARES_WITHIN_M = (5.0, 10.0)
ON_THE_SPOT_M = 0.05
"""A stage no longer than this is a turn."""

_ANY_HEADING_RAD = 4.0


@dataclass(frozen=True, eq=False)
class Progress:
    """How far along its route a flight got, and which stages it passed."""

    stages: tuple[StageResult, ...]
    """One for each of the route's stages. In a live flight, the one under way reads as failed."""
    all_passed: bool
    """With no known stages, the whole route is judged as one."""
    ntp: float | None
    """The share of stages passed before the first failure. None with no known stages."""
    shares: dict[float, float]
    """The share of the route's length that was followed in order, within each distance."""
    route_rows: Floats
    """For each flown row, the fractional row of the route that it is aligned with."""
    positions_passed: bool = False
    """Whether every stage would have passed if yaw did not count."""


@dataclass(frozen=True, eq=False)
class _Flight:
    route: Route
    route_poses: Floats
    t_s: Floats
    route_rows: Floats
    strides: Floats
    """The flight, retraced finely."""
    along_m: Floats
    """How far along the route each stride is aligned."""
    rules: ScoringConfig


@dataclass(frozen=True)
class _Outcome:
    fault: Literal["position", "heading"] | None
    reason: str
    done: int | None = None
    """The earliest stride at which the stage was over, if its positions were right."""


def stage_progress(route: Route, flown: Trajectory, rules: ScoringConfig) -> Progress:
    """Align a flight with its route, and judge each stage."""
    route_poses = poses(route.positions_m, route.yaw_rad)
    flown_poses = poses(flown.positions_m, flown.yaw_rad)
    # A turn through the tolerance is as long as a third of it.
    turn_m = rules.tolerance_m / math.radians(max(rules.tolerance_deg, 5.0)) / 3
    route_rows = align(
        route_poses, route.length_m, flown_poses, flown.resets, rules.tolerance_m, turn_m
    )
    strides = retrace(
        flown_poses,
        rules.tolerance_m / 7,
        turn_m,
        jumps=flown.resets,
        reach_m=route.length_m,
        most=50_000,
    )
    along_m = at_rows(at_rows(route.along_m, route_rows), strides[:, ROW])
    flight = _Flight(route, route_poses, flown.t_s, route_rows, strides, along_m, rules)

    outcomes = _judge(flight, route.stages or (Stage(0, "route", 0, len(route) - 1),))
    faults = [outcome.fault for outcome in outcomes]
    complete = len(outcomes) == max(len(route.stages), 1)
    passed = next((k for k, fault in enumerate(faults) if fault), len(faults))
    return Progress(
        stages=_results(flight, outcomes),
        all_passed=complete and not any(faults),
        ntp=passed / len(route.stages) if route.stages else None,
        shares=_shares(flight),
        route_rows=route_rows,
        positions_passed=complete and "position" not in faults,
    )


def is_turn(route: Route, stage: Stage) -> bool:
    """Return whether a stage is a turn on the spot."""
    return bool(route.along_m[stage.last] - route.along_m[max(stage.first - 1, 0)] <= ON_THE_SPOT_M)


def _judge(flight: _Flight, stages: tuple[Stage, ...]) -> list[_Outcome]:
    """Return the outcome of each stage that was reached.

    The search for a stage begins where the stage before it ended.
    """
    route, tolerance_m = flight.route, flight.rules.tolerance_m
    outcomes: list[_Outcome] = []
    start = 0
    for stage in stages:
        got_beyond = flight.along_m[-1] > route.along_m[max(stage.first - 1, 0)] + tolerance_m
        if outcomes and outcomes[-1].fault and not got_beyond and not _nearly_done(flight):
            break
        outcome = (_turn if is_turn(route, stage) else _move)(flight, stage, start)
        if stage is stages[-1] and outcome.fault != "position":
            outcome = _finish(flight, outcome)
        outcomes.append(outcome)
        if outcome.done is None:
            near_end = flight.along_m.searchsorted(route.along_m[stage.last] - tolerance_m)
            start = min(max(start, int(near_end)), len(flight.strides) - 1)
        else:
            start = outcome.done
    return outcomes


def _nearly_done(flight: _Flight) -> bool:
    """Return whether the flight came near the end of its route.

    No flight can get far beyond the last stages, so coming near counts as reaching them.
    """
    tolerance_m, reached_m = flight.rules.tolerance_m, float(flight.along_m[-1])
    return reached_m > tolerance_m and reached_m >= flight.route.length_m - tolerance_m


def _move(flight: _Flight, stage: Stage, start: int) -> _Outcome:
    rules, rows = flight.rules, slice(max(stage.first - 1, 0), stage.last + 1)
    line = checkpoints(flight.route_poses[rows], flight.route.along_m[rows], rules.tolerance_m / 3)
    strides = flight.strides[start:]
    to_end_m = distances_to_m(strides, flight.route.positions_m[stage.last])
    at_end = to_end_m <= rules.tolerance_m
    needed = rules.followed_share - 1e-9

    facing = np.zeros_like(to_end_m)
    if at_end.any():  # Otherwise yaw has no say.
        facing = followed(*line, strides, rules.tolerance_m, math.radians(rules.tolerance_deg))
    if (over := at_end & (facing >= needed)).any():
        return _Outcome(None, f"Followed {_percent(facing[-1])} of it.", start + int(over.argmax()))
    placed = followed(*line, strides, rules.tolerance_m, _ANY_HEADING_RAD)
    if (over := at_end & (placed >= needed)).any():
        right = f"faced within {rules.tolerance_deg:g}° for only {_percent(facing[at_end][-1])}"
        return _Outcome("heading", f"Followed it, but {right} of it.", start + int(over.argmax()))
    if placed[-1] < needed:
        share = _share_flown(flight, flight.route.along_m[rows], float(placed[-1]))
        some = f"only {_percent(share)}" if share >= 0.01 else "none"
        return _Outcome("position", f"Followed {some} of it within {rules.tolerance_m:g} m.")
    missed_m = to_end_m[placed >= needed].min()
    return _Outcome("position", f"Followed it, but missed its end by {missed_m:.1f} m.")


def _share_flown(flight: _Flight, along_m: Floats, met: float) -> float:
    """Return a stage's share of checkpoints `met`, less those ahead of the flight's end."""
    length_m = float(along_m[-1] - along_m[0])
    reached = float(flight.along_m[-1] - along_m[0]) / length_m
    is_ahead = 0 < met - reached <= (flight.rules.tolerance_m + 1) / length_m + 0.05
    return max(reached, 0.0) if is_ahead else met


def _turn(flight: _Flight, stage: Stage, start: int) -> _Outcome:
    route, tolerance_m = flight.route, flight.rules.tolerance_m
    place_m = route.along_m[stage.last]
    moved_on = max(int(flight.along_m.searchsorted(place_m + 2 * tolerance_m)), start + 1)
    strides = flight.strides[start:moved_on]
    gaps_m = distances_to_m(strides, route.positions_m[stage.last])
    (near,), nearest_m = (gaps_m <= tolerance_m).nonzero(), gaps_m.min()
    if len(near) == 0:
        return _Outcome("position", f"Came no nearer than {nearest_m:.1f} m to its place.")

    # The final heading is the one that it sets off with, or ends the flight with.
    set_off = near[gaps_m[near] <= nearest_m + tolerance_m / 4][-1]
    leaving = near[-1:] if start + near[-1] == len(flight.strides) - 1 else near[near >= set_off]
    # While it sets off, the route may already be turning again.
    beyond = route.along_m.searchsorted(place_m + tolerance_m) + 1
    onward_rad = flight.route_poses[stage.last : beyond, 3].tolist()
    spread_rad = (max(onward_rad) - min(onward_rad)) / 2
    middle_rad = min(onward_rad) + spread_rad
    leaving_rad = np.abs(wrap(strides[leaving, 3] - middle_rad)).min() - spread_rad
    errors_rad = np.abs(wrap(strides[near, 3] - onward_rad[0]))
    limit_rad = math.radians(flight.rules.tolerance_deg)
    if max(leaving_rad, errors_rad.min()) > limit_rad:
        reason = _unfinished_turn(flight, strides, gaps_m, int(leaving[0]), onward_rad[0])
        return _Outcome("heading", reason, start + int(near[0]))
    done = start + int(near[(errors_rad <= limit_rad).argmax()])
    return _Outcome(None, "Faced the right way, at the right place.", done)


def _unfinished_turn(
    flight: _Flight, strides: Floats, gaps_m: Floats, leaving: int, heading_rad: float
) -> str:
    """Say what became of a turn that was not done when the flight left its place."""
    errors_rad = np.abs(wrap(strides[leaving:, 3] - heading_rad))
    faces = errors_rad <= math.radians(flight.rules.tolerance_deg)
    if faces.any():
        away_m = gaps_m[leaving + int(faces.argmax())]
        return f"Faced the right way only once it was {away_m:.1f} m from its place."
    return f"Moved on while {math.degrees(errors_rad[0]):.0f}° off its heading."


def _finish(flight: _Flight, outcome: _Outcome) -> _Outcome:
    """Return the last stage's outcome, failed if the flight did not end at the route's end.

    Flying through the end is not enough, or landing too low would pass.
    """
    gap_m = math.dist(flight.strides[-1, :3], flight.route.positions_m[-1])
    if gap_m <= flight.rules.tolerance_m:
        return outcome
    return replace(outcome, fault="position", reason=f"Flew on, and ended {gap_m:.1f} m away.")


def _results(flight: _Flight, outcomes: list[_Outcome]) -> tuple[StageResult, ...]:
    stages, t_s = flight.route.stages, flight.t_s
    ends_s = [_end_s(flight, *pair) for pair in zip(stages, outcomes[:-1], strict=False)]
    bounds_s = list(accumulate([float(t_s[0]), *ends_s, float(t_s[-1])], max))
    results = []
    for k, stage in enumerate(stages):
        if k < len(outcomes):
            status: Literal["passed", "failed"] = "failed" if outcomes[k].fault else "passed"
            span_s = bounds_s[k], bounds_s[k + 1]
            results.append(StageResult(stage.id, stage.name, status, span_s, outcomes[k].reason))
        else:
            results.append(StageResult.not_reached(stage.id, stage.name))
    return tuple(results)


def _end_s(flight: _Flight, stage: Stage, outcome: _Outcome) -> float:
    """Return when the flight arrived at a stage's end. Any wait there belongs to the next stage."""
    arrived = int(flight.route_rows.searchsorted(stage.last - _row_slack(flight, stage)))
    if arrived == len(flight.t_s) and outcome.done is not None:
        arrived = math.ceil(flight.strides[outcome.done, ROW])
    return float(flight.t_s[min(arrived, len(flight.t_s) - 1)])


def _row_slack(flight: _Flight, stage: Stage) -> float:
    """Return how many rows short of a stage's end still counts as being there.

    That is half a row, or less where the route's rows are far apart.
    """
    along_m = flight.route.along_m
    leg_m = float(along_m[stage.last] - along_m[max(stage.last - 1, 0)])
    return 0.5 / max(leg_m, 1.0)


def _shares(flight: _Flight) -> dict[float, float]:
    route = flight.route
    points, apart_m = checkpoints(flight.route_poses, route.along_m, 2.0)
    every = max(int(12 / flight.rules.tolerance_m), 1)
    strides = np.concatenate([flight.strides[::every], flight.strides[-1:]])
    return {
        within_m: float(followed(points, apart_m, strides, within_m, _ANY_HEADING_RAD)[-1])
        for within_m in SHARES_WITHIN_M
    }


def _percent(share: float) -> str:
    """Return a share as a percentage, rounded down so that a failing one never reads as a pass."""
    return f"{math.floor(share * 100 + 1e-6)} %"
