"""SkyTwin's own metrics, and the scores that the benchmarks' own code gives.

To add a metric, declare it here and list it in `built_in_metrics`. Nothing else needs to change.
"""

import math
from dataclasses import replace
from functools import cache, partial
from typing import Any

from skytwin_core.geometry.polyline import length_m
from skytwin_replay.analysis.metrics import route, search, unless_collided
from skytwin_replay.analysis.metrics.definition import SHARE, Metric, Scope, ScoredFlight
from skytwin_replay.analysis.metrics.huge_bench_official import TCR_THRESHOLDS_M
from skytwin_replay.analysis.run_out.outcome import Outcome
from skytwin_replay.analysis.stages import SHARES_WITHIN_M

_route_share = partial(Metric, better="higher", applies_to="routes", limits=SHARE)


def _task_done(flight: ScoredFlight) -> bool | None:
    """Return whether the flight did what was asked, or None if that is not known.

    A collision undoes any task, but only a traversal needs to have been checked for one.
    """
    errors = flight.against_route
    if not flight.episode.has_ended:
        return None
    if errors.plan.shape == "traversal":
        return unless_collided(errors.is_done, flight.collision)
    return errors.is_done and not flight.collision


def _cspl(flight: ScoredFlight) -> float | None:
    # Without a collision check only failures would have a CSPL, and every mean of it would be 0.
    if flight.success is None or flight.collision is None or not flight.episode.has_ended:
        return None
    flown_m = length_m(flight.flown.positions_m)
    return flight.success * route.efficiency(flight.against_route.route.length_m, flown_m)


def _oracle_success(flight: ScoredFlight) -> bool | None:
    if flight.approach is None:
        return None
    was_near = search.came_within(flight.episode, flight.approach, flight.rules.goal_radius_m)
    return unless_collided(was_near, flight.collision)  # As in AerialDojo's evaluator.


def _ended_up(outcome: Outcome, flight: ScoredFlight) -> bool | None:
    known = flight.run_out and flight.run_out.outcome
    return known == outcome if known else None


def tcr_within(near_m: float) -> Metric:
    """Return the metric `tcr@X` for one distance."""
    return _route_share(
        f"tcr@{near_m:g}",
        f"TCR at {near_m:g} m",
        f"The share of the route that the flight came within {near_m:g} m of",
        lambda flight: flight.coverage[near_m],
        shown_in=("full",),
    )


def _progress_within(near_m: float) -> Metric:
    return _route_share(
        f"progress@{near_m:g}",
        f"Progress at {near_m:g} m",
        f"The share of the route followed in order, within {near_m:g} m",
        lambda flight: flight.against_route.progress.shares[near_m],
        shown_in=("full",),
    )


SUCCESS = Metric(
    "success",
    "Success",
    "Kept to the route, or reached the goal of a traversal or a search, with no collision",
    lambda flight: flight.success,
    better="higher",
    is_rate=True,
    is_outcome=True,
    shown_in=("summary", "full"),
)
"""A result holds this one beside its `metrics`, and a summary among them."""

TASK_DONE = _route_share(
    "task_done",
    "Task done",
    "Did what was asked, whatever its way there",
    _task_done,
    is_rate=True,
    is_outcome=True,
)
AVG_TCR = _route_share(
    "avg_tcr",
    "Avg. TCR",
    "The share of the route covered",
    lambda flight: sum(flight.coverage.values()) / len(flight.coverage),
)
NDTW = _route_share(
    "ndtw",
    "nDTW",
    "Likeness to the route, from 0 to 1",
    lambda flight: route.ndtw(flight.against_route.route, flight.flown.positions_m, flight.rules),
    shown_in=("summary", "full", "list", "flight"),
)
NTP = _route_share(
    "ntp",
    "Progress",
    "The share of stages passed (NTP)",
    lambda flight: flight.against_route.progress.ntp,
    shown_in=("summary", "full", "list", "flight"),
)
CSPL = _route_share(
    "cspl",
    "CSPL",
    "Success, weighted by path length",
    _cspl,
    needs_mesh=True,
    shown_in=("summary", "full"),
)
ORACLE_SUCCESS = Metric(
    "oracle_success",
    "Oracle success",
    "Was at the goal at some step",
    _oracle_success,
    better="higher",
    applies_to="searches",
    is_rate=True,
    is_outcome=True,
    shown_in=("summary", "full"),
)
DTS = Metric(
    "dts_m",
    "To goal",
    "The distance left at the end (DTS)",
    lambda flight: flight.approach.final_m if flight.approach else None,
    better="lower",
    unit="m",
    applies_to="searches",
    limits=(0.0, math.inf),
    shown_in=("summary", "full", "list", "flight"),
)
SPL = Metric(
    "spl",
    "SPL",
    "Success, weighted by path length",
    lambda flight: search.spl(flight.success, flight.episode.task, flight.approach),
    better="higher",
    applies_to="searches",
    limits=SHARE,
    is_outcome=True,
)
COLLISION = Metric(
    "collision",
    "Collision",
    "The body touched something",
    lambda flight: flight.collision,
    better="lower",
    is_rate=True,
    needs_mesh=True,
    shown_in=("summary", "full", "suite"),
)
MIN_CLEARANCE = Metric(
    "min_clearance_m",
    "Clearance",
    "The least distance to the mesh",
    lambda flight: flight.sweep.least_m if flight.sweep else None,
    better="higher",
    unit="m",
    limits=(0.0, math.inf),
    needs_mesh=True,
    shown_in=("flight",),  # Its mean says more about the scenes than about the policy.
)
HOLDS = Metric(
    "holds",
    "Holds",
    "After its ending, it came to a hover",
    partial(_ended_up, "holds"),
    better="higher",
    is_rate=True,
    shown_in=(),
)
LANDED = Metric(
    "landed",
    "Landed",
    "After its ending, it landed",
    partial(_ended_up, "landed"),
    better=None,
    is_rate=True,
    shown_in=(),
)
RUN_OUT = Metric(
    "run_out_m",
    "Run-out",
    "The furthest that it went from where its flight ended",
    lambda flight: flight.run_out.distance_m if flight.run_out else None,
    better="lower",
    unit="m",
    limits=(0.0, math.inf),
    shown_in=("flight",),
)
OF_RUN_OUT = (HOLDS, LANDED, RUN_OUT)


@cache
def built_in_metrics(tcr_thresholds_m: tuple[float, ...]) -> tuple[Metric, ...]:
    """Return SkyTwin's own metrics, in the order of their keys in a result."""
    return (
        TASK_DONE,
        *map(tcr_within, tcr_thresholds_m),
        *(AVG_TCR, NDTW, NTP),
        *map(_progress_within, SHARES_WITHIN_M),
        *(ORACLE_SUCCESS, DTS, SPL),
        *(COLLISION, CSPL, MIN_CLEARANCE),
        *OF_RUN_OUT,
    )


def not_computed(flight: ScoredFlight) -> None:
    """Return None, for a score that comes from elsewhere, such as a benchmark's own scorer."""


def _official(scope: Scope, ours: Metric, **changes: Any) -> tuple[str, Metric]:
    theirs = replace(ours, compute=not_computed, applies_to=scope, is_outcome=False, **changes)
    return ours.name, theirs


OFFICIAL_OF_ROUTES = dict(
    [
        *(_official("routes", tcr_within(near_m)) for near_m in TCR_THRESHOLDS_M),
        _official("routes", AVG_TCR),
        _official("routes", NDTW),
        _official("routes", NTP, name="nsp", meaning="Where the end point lies (NSP)"),
        _official("routes", SUCCESS, name="sr", meaning="Ended within 20 m of the route's end"),
        _official("routes", COLLISION, name="cr", meaning="The centre crossed the mesh"),
        _official("routes", SPL, shown_in=("full",)),
        _official("routes", CSPL),
    ]
)
"""HUGE-Bench's scores, each under the name of the metric of ours that it corresponds to."""

OFFICIAL_OF_SEARCHES = dict(
    [
        _official("searches", SUCCESS, meaning="Stopped at the goal"),
        _official("searches", ORACLE_SUCCESS),
        _official("searches", DTS),
        _official("searches", COLLISION, needs_mesh=False),
    ]
)
"""The scores that AerialDojo's evaluator reports, likewise."""
