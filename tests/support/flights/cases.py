"""Episodes made from synthetic faults, with noise, and the labels that would be right for them."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.spatial import KDTree

from skytwin_replay.analysis.analyse import analyse
from skytwin_replay.episode.episode import NOMINAL_STEP_S, Episode
from skytwin_replay.episode.scoring_config import ScoringConfig
from skytwin_replay.episode.task import Task
from skytwin_replay.episode.trajectory import Trajectory
from tests.support.flights.faults import (
    FAULTS,
    PLAINLY_OFF_M,
    UNTIDY,
    Reference,
    drift,
    wrong_altitude,
    wrong_target,
)
from tests.support.flights.routes import KINDS, random_plan, route_of

MISSES = ("missed_goal", "missed_return", "overran", "main_stage_cut")
"""What an offset that builds up can come to."""


@dataclass(frozen=True, eq=False)
class Case:
    fault: str
    episode: Episode
    causes: tuple[str, ...]
    steps: range | None
    """Where the fault may be said to begin."""


def with_noise(rows, rng, sigma_m):
    """Smooth, half as large in height, and a degree in yaw."""
    noise = gaussian_filter1d(rng.normal(size=(len(rows) + 100, 4)), rng.uniform(1, 8), axis=0)
    noise = (noise / noise.std(axis=0))[50:-50] * [sigma_m, sigma_m, sigma_m / 2, math.radians(1)]
    return rows + noise * np.minimum(np.arange(len(rows)) / 5, 1)[:, None]


def episode_of(route, rows, kind=None, ending="budget", step_s=NOMINAL_STEP_S, **fields):
    t_s = np.arange(len(rows)) * step_s
    track = Trajectory.level(t_s, rows[:, :3], rows[:, 3])
    fields = {"true": track, "commanded": track, "step_t_s": t_s, "ending": ending} | fields
    return Episode(Path("synthetic"), Task(kind, route=route), **fields)


def held(rows, length):
    """Cut, or wait at the end, as HUGE-Bench does."""
    return rows[np.minimum(np.arange(length), len(rows) - 1)]


def case_of(fault, ref, rng):
    """None if the draw came out too mild to be a fault."""
    flight = fault(ref, rng)
    if flight is None:
        return None
    rows = held(flight.rows, len(ref.rows))
    off_route_m = KDTree(ref.rows[:, :3]).query(rows[:, :3])[0]
    if fault in (drift, wrong_target, wrong_altitude) and np.sort(off_route_m)[-2] < PLAINLY_OFF_M:
        return None
    steps = None
    if flight.start_step is not None:
        behind_m = np.linalg.norm(rows[:, :3] - ref.rows[:, :3], axis=1)
        shows = max(flight.start_step, np.argmax(behind_m > 2), np.argmax(off_route_m > 2))
        steps = range(flight.start_step - 5, shows + 6)
    # SkyTwin's own flights may say that they have stopped, where HUGE-Bench's wait.
    stops = len(flight.rows) < len(rows) and rng.random() < 0.3
    rows = with_noise(flight.rows if stops else rows, rng, rng.uniform(0.05, 0.5))
    episode = episode_of(ref.route, rows, ref.kind, "stop" if stops else "budget")
    return Case(fault.__name__, episode, flight.causes, steps)


def random_case(fault, kind, seed):
    rng = np.random.default_rng([seed, KINDS.index(kind), *fault.__name__.encode()])
    while True:
        plan = random_plan(kind, rng)
        if case := case_of(fault, Reference(kind, route_of(plan), plan), rng):
            return case


def all_cases(seeds, faults=FAULTS):
    """Every fault on every task that it applies to, once for each seed."""
    for seed in seeds:
        for fault, kinds in faults.items():
            yield from (random_case(fault, kind, seed) for kind in kinds)


def without_stages(episode):
    route = replace(episode.task.route, stages=())
    return replace(episode, task=Task(route=route))


def diagnosis_of(episode, mesh=None):
    return analyse(episode, mesh, ScoringConfig()).diagnosis


def right_causes(case, kind):
    """A traversal that ends at its goal has passed, by any way, if it is known for one."""
    arrives = kind == "traversal" and case.fault in ("shortcut", "wrong_yaw")
    return ("none",) if arrives else case.causes


def is_outcome(case, cause):
    """Whether a label says truly how an untidy fault ended, though it does not name the fault."""
    episode, route = case.episode, case.episode.task.route
    flown_m = episode.flown.positions_m
    ends_well = math.dist(flown_m[-1], route.positions_m[-1]) <= ScoringConfig().tolerance_m
    if case.fault not in {fault.__name__ for fault in UNTIDY}:
        return False
    if cause in ("none", "off_reference"):
        return ends_well
    is_off = KDTree(route.positions_m).query(flown_m)[0] > ScoringConfig().tolerance_m
    left_m, lately_m = route.positions_m[-1] - flown_m[-1], flown_m[-1] - flown_m[-12:][0]
    heads_there = left_m @ lately_m > 0.7 * np.linalg.norm(left_m) * np.linalg.norm(lately_m)
    main = next(stage for stage in route.stages if stage.main)
    rows = slice(main.first, min(main.last + 1, len(flown_m)))
    shift_m = (
        (flown_m[rows] - route.positions_m[rows]).mean(axis=0)
        if rows.stop > rows.start
        else 0 * left_m
    )
    fits = {
        "wrong_target": math.hypot(*shift_m[:2]) > PLAINLY_OFF_M and case.fault != "wandering",
        "budget_exhausted": heads_there or not is_off[-1],
        "wrong_altitude": abs(left_m[2]) > math.hypot(*left_m[:2]),
    }.get(cause, cause in MISSES and is_off.any())
    return bool(fits and not ends_well and ("drift" in case.causes or case.fault == "wandering"))


def is_wrong(case, cause, kind):
    """`unknown` claims nothing. `kind` is the task's, as far as the diagnosis was told."""
    return cause not in (*right_causes(case, kind), "unknown") and not is_outcome(case, cause)
