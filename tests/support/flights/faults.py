"""Seeded synthetic faults. Each makes a flight of rows (x, y, z, yaw) and says what it did.

Faults that change the shape come in more than one style: some bend the reference row for row, and
some fly a misunderstood plan, at their own pace or at the reference's.
None uses the code under test.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.spatial import KDTree

from tests.support.flights.routes import KINDS, LOOPS, ORBITS, level_offset, route_of

PLAINLY_OFF_M = 4.0
"""A clean fault that takes the flight no further than this from the reference is drawn again."""


@dataclass(frozen=True, eq=False)
class Flight:
    rows: np.ndarray
    causes: tuple[str, ...]
    """The labels that would be true of it."""
    start_step: int | None = None


class Reference:
    """A route, and the plan behind it if it has one."""

    def __init__(self, kind, route, plan=None):
        self.kind, self.route, self.plan = kind, route, plan
        self.rows = rows_of(route)
        self.main = next(stage for stage in route.stages if stage.main)
        self.first, self.last = max(self.main.first - 1, 0), self.main.last
        self.steps = np.arange(len(route))

    def in_main(self, rng, low=0.15, high=0.75):
        ends_m = self.route.along_m[[self.first, self.last]]
        at_m = np.interp(rng.uniform(low, high), [0, 1], ends_m)
        return int(np.searchsorted(self.route.along_m, at_m))

    def envelope(self, axes):
        """0 at the start, 1 over the main stage, and back to 0 on the way home."""
        gone = np.append(0, np.cumsum(np.linalg.norm(np.diff(self.rows[:, axes], axis=0), axis=1)))
        if self.kind == "landing":
            return gone / gone[-1]
        if self.kind == "traversal":
            return np.clip((self.steps - self.first) / (0.15 * len(self.steps)), 0, 1)
        if gone[self.first] < 1e-3:
            gone = self.route.along_m
        back = (gone[-1] - gone) / (gone[-1] - gone[self.last] + 1e-9)
        returns = axes == [2] or self.kind in LOOPS
        return np.clip(np.minimum(gone / gone[self.first], back if returns else 1), 0, 1)

    def bent(self, offsets_m, *causes):
        rows = self.rows.copy()
        rows[:, :3] += offsets_m
        return Flight(rows, causes, int(np.argmax(np.abs(offsets_m).max(axis=1) > 1e-6)))

    def replanned(self, plan, *causes, retimed=False):
        route = route_of(plan)
        rows = rows_of(route)
        if retimed:
            ends = [[0, *(stage.last for stage in each.stages)] for each in (self.route, route)]
            rows = at_steps(rows, np.interp(self.steps, *ends))
        shared = min(len(rows), len(self.rows))
        differs = np.abs(rows[:shared] - self.rows[:shared]).max(axis=1) > 1e-6
        step = int(np.argmax(differs)) if differs.any() else shared
        if causes != ("wrong_direction",):
            # It begins with the leg that leads to the fault, though both plans share part of that.
            step = max(stage.first for stage in self.route.stages if stage.first < step)
        return Flight(rows, causes, step)


def rows_of(route):
    return np.column_stack([route.positions_m, np.unwrap(route.yaw_rad)])


def at_steps(rows, steps):
    return np.column_stack([np.interp(steps, np.arange(len(rows)), column) for column in rows.T])


def faithful(ref, rng):
    return Flight(ref.rows, ("none",))


def fast(ref, rng):
    return Flight(at_steps(ref.rows, ref.steps * rng.uniform(1.05, 1.6)), ("none",))


def hover(ref, rng):
    return Flight(ref.rows[np.zeros_like(ref.steps)], ("never_moved",), 1)


def early_stop(ref, rng):
    step = ref.in_main(rng, 0.4 if ref.kind == "landing" else 0.1, 0.85)
    if ref.kind == "landing" and rng.random() < 0.3:
        step = int(rng.integers(ref.last, len(ref.rows) - 8))
    return Flight(ref.rows[: step + 1], ("early_stop",), step + 1)


def skipped_return(ref, rng):
    return Flight(ref.rows[: ref.last + 1], ("skipped_return",), ref.last + 1)


def shortcut(ref, rng):
    step = ref.in_main(rng, 0.1, 0.6)
    here, leg_m = ref.rows[step], ref.rows[-1, :3] - ref.rows[step, :3]
    pace_m = np.diff(ref.route.along_m).max()
    way = here + np.linspace(0, 1, math.ceil(np.linalg.norm(leg_m) / pace_m) + 1)[1:, None] * [
        *leg_m,
        0,
    ]
    if rng.random() < 0.5:
        way[:, 3] = math.atan2(leg_m[1], leg_m[0])
    if KDTree(ref.rows[:, :3]).query(way[:, :3])[0].max() < PLAINLY_OFF_M + 1:
        return None
    return Flight(np.vstack([ref.rows[: step + 1], way]), ("shortcut",), step + 1)


def wrong_direction(ref, rng):
    if ref.plan:
        return ref.replanned(replace(ref.plan, clockwise=False), "wrong_direction")
    if ref.kind == "spiral-down":
        return None
    rows = ref.rows.copy()
    rows[ref.first : ref.last + 1] = rows[ref.first : ref.last + 1][::-1] + np.array(
        [0, 0, 0, np.pi]
    )
    return Flight(rows, ("wrong_direction",), ref.first)


def wrong_altitude(ref, rng):
    lift_m = np.array([0, 0, rng.uniform(4, 15) * rng.choice([-1, 1])])
    if ref.kind == "landing":
        # Too high is the same descent cut short, and too low runs out of steps on the way.
        return ref.bent(ref.envelope([2])[:, None] * -abs(lift_m), "wrong_altitude")
    if ref.plan and ref.kind != "traversal" and rng.random() < 0.5:
        return ref.replanned(ref.plan.moved(lift_m), "wrong_altitude")
    return ref.bent(ref.envelope([2])[:, None] * lift_m, "wrong_altitude")


def wrong_radius(ref, rng):
    lap_m = ref.rows[ref.first : ref.last + 1, :3]
    centre_m = ref.plan.target_m if ref.plan else (lap_m.min(axis=0) + lap_m.max(axis=0)) / 2
    if ref.kind == "spiral-down" and not ref.plan:
        centre_m = lap_m.mean(axis=0)
    radius_m = np.linalg.norm((lap_m - centre_m)[:, :2], axis=1).mean()
    factor = rng.choice([rng.uniform(0.4, 0.85), rng.uniform(1.15, 2)])
    if abs(factor - 1) * radius_m < PLAINLY_OFF_M:
        return None
    if ref.plan and ref.kind in ORBITS and rng.random() < 0.5:
        return ref.replanned(replace(ref.plan, radius_m=ref.plan.radius_m * factor), "wrong_radius")
    spokes_m = (ref.rows[np.clip(ref.steps, ref.first, ref.last), :3] - centre_m) * [1, 1, 0]
    return ref.bent(ref.envelope([0, 1, 2])[:, None] * spokes_m * (factor - 1), "wrong_radius")


def wrong_target(ref, rng):
    offset_m = level_offset(rng, rng.uniform(5, 60))
    if ref.plan and ref.kind != "traversal" and rng.random() < 0.7:
        plan = ref.plan.moved(offset_m)
        if rng.random() < 0.5:
            return ref.replanned(plan, "wrong_target", retimed=True)
        flight = ref.replanned(plan, "wrong_target")
        # Within the reference's steps, it must at least begin on the other target.
        begins = next(
            s.first for s in route_of(plan).stages if s.id == ref.main.id + (ref.kind == "landing")
        )
        return flight if begins + (10 if ref.kind == "landing" else 70) < len(ref.rows) else None
    if ref.kind == "traversal":
        offset_m *= min(1, 0.1 * ref.route.length_m / np.linalg.norm(offset_m))
    return ref.bent(ref.envelope([0, 1])[:, None] * offset_m, "wrong_target")


def drift(ref, rng):
    step = ref.in_main(rng, 0, 0.6)
    left_m = ref.route.length_m - ref.route.along_m[step]
    offset_m = level_offset(rng, min(rng.uniform(5, 30), 0.3 * left_m))
    if ref.kind != "landing" and rng.random() < 0.2:
        offset_m[2] = rng.uniform(-0.7, 0.7) * np.linalg.norm(offset_m)
    clock = ref.steps if rng.random() < 0.7 else ref.route.along_m
    grown = np.clip((clock - clock[step]) / (clock[-1] - clock[step]), 0, 1)
    return ref.bent(grown[:, None] ** rng.choice([1, 1, 1.5]) * offset_m, "drift")


def wrong_yaw(ref, rng):
    step = 1 if rng.random() < 0.5 else ref.in_main(rng, 0, 0.6)
    rows, turn = ref.rows.copy(), math.radians(rng.uniform(30, 180)) * rng.choice([-1, 1])
    rows[:, 3] += turn * np.clip((ref.steps - step + 1) / rng.integers(1, 8), 0, 1)
    return Flight(rows, ("wrong_heading",), step)


def slow(ref, rng):
    steps = np.arange(0, len(ref.rows), rng.uniform(0.8, 0.95))
    return Flight(at_steps(ref.rows, steps)[: len(ref.rows)], ("budget_exhausted",))


def short_steps(ref, rng):
    offsets_m = -0.1 * (ref.rows[:, :3] - ref.rows[0, :3])
    # A landing with a short approach never leaves its route, and only falls short of the end.
    return ref.bent(
        offsets_m,
        "drift",
        *("budget_exhausted", "early_stop") * (ref.kind in ("landing", "traversal")),
    )


def heading_bias(ref, rng):
    turn = math.radians(3) * rng.choice([-1, 1])
    plan_m = (ref.rows[:, :2] - ref.rows[0, :2]) @ [1, 1j] * (np.exp(1j * turn) - 1)
    flight = ref.bent(np.column_stack([plan_m.real, plan_m.imag, 0 * plan_m.real]), "drift")
    flight.rows[:, 3] += turn * rng.integers(2)
    return flight


def random_walk(ref, rng):
    steps_m = rng.normal(0, rng.uniform(3, 10) / math.sqrt(len(ref.rows)), (len(ref.rows), 3))
    offsets_m = np.cumsum(steps_m * [1, 1, 0.5], axis=0)
    return replace(ref.bent(offsets_m - offsets_m[0], "drift"), start_step=None)


def dithering(ref, rng):
    """Back and forth along the route: stuck at one place, or while creeping on."""
    step, stuck = ref.in_main(rng, 0.3, 0.7), rng.random() < 0.5
    after = np.maximum(ref.steps - step, 0)
    swing = rng.uniform(1, 3) * np.sin(after * math.tau / rng.uniform(4, 20))
    steps = np.minimum(ref.steps, step) + swing + (0 if stuck else rng.uniform(0.45, 0.7)) * after
    causes = "oscillation", "early_stop" if stuck else "budget_exhausted"
    return Flight(at_steps(ref.rows, steps), causes, step + 1 if stuck else None)


def wandering(ref, rng):
    """Leaves the route for good, and flies where it likes."""
    step = ref.in_main(rng, 0, 0.7)
    yaw = ref.rows[step, 3] + rng.uniform(0.8, 2.5) * rng.choice([-1, 1])
    yaw += np.cumsum(gaussian_filter1d(rng.normal(0, 0.25, len(ref.rows) - step - 1), 3))
    moves_m = (
        np.column_stack([np.cos(yaw), np.sin(yaw), 0 * yaw]) * np.diff(ref.route.along_m).max()
    )
    away = np.column_stack([ref.rows[step, :3] + np.cumsum(moves_m, axis=0), yaw])
    left = "missed_goal" if ref.kind in ("landing", "traversal") else "main_stage_cut"
    return Flight(np.vstack([ref.rows[: step + 1], away]), (left, "flew_away"), step + 1)


def two_faults(ref, rng):
    """One fault of shape, with another of shape, timing or yaw on top."""
    shapes = [
        f for f in (wrong_altitude, wrong_radius, wrong_target, drift) if ref.kind in CLEAN[f]
    ]
    first, second = rng.choice([*shapes, slow, early_stop, wrong_yaw], 2, replace=False)
    if first not in shapes:
        first, second = second, first
    plain = Reference(ref.kind, ref.route)
    one, other = first(plain, rng), second(plain, rng)
    if first not in shapes or one is None or other is None:
        return None
    if second is slow:
        rows = at_steps(one.rows, ref.steps * rng.uniform(0.8, 0.95))
    elif second is early_stop:
        rows = one.rows[: len(other.rows)]
    else:
        rows = one.rows + other.rows - ref.rows
    return Flight(rows, one.causes + other.causes)


CLEAN = {
    faithful: KINDS,
    fast: KINDS,
    hover: KINDS,
    early_stop: KINDS,
    skipped_return: KINDS[1:7],
    shortcut: KINDS,
    wrong_direction: LOOPS,
    wrong_altitude: KINDS,
    wrong_radius: LOOPS,
    wrong_target: KINDS,
    drift: KINDS,
    wrong_yaw: KINDS,
}
UNTIDY = dict.fromkeys(
    (slow, short_steps, heading_bias, random_walk, dithering, wandering, two_faults), KINDS
)
FAULTS = CLEAN | UNTIDY
