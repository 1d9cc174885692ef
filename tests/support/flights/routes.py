"""Seeded routes for HUGE-Bench's eight tasks, with its spacing and varied shapes."""

import math
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from skytwin_replay.episode.task import Route, Stage

KINDS = (
    "landing",
    "orbit-h",
    "orbit-r",
    "spiral-down",
    "inspection-b",
    "inspection-r",
    "mapping",
    "traversal",
)
ORBITS = KINDS[1:4]
LOOPS = KINDS[1:5]


@dataclass(frozen=True, eq=False)
class Plan:
    """What a route is made from. A policy that misunderstands its task flies another plan."""

    kind: str
    start_m: np.ndarray
    yaw_rad: float
    target_m: np.ndarray
    """The landmark, or the origin of `shape_m`, at the level of the main stage."""
    shape_m: np.ndarray | None = None
    radius_m: float = 20.0
    laps: int = 1
    clockwise: bool = True

    def moved(self, offset_m):
        return replace(self, target_m=self.target_m + offset_m)


class Pen:
    """Draws rows of (x, y, z, yaw): a metre a step in a line, and five degrees in a turn."""

    def __init__(self, kind, start_m, yaw_rad):
        self.kind, self.rows, self.stages = kind, [np.append(start_m, yaw_rad)], []

    def line(self, to_m, step_m=1.0):
        start = self.rows[-1]
        leg = np.append(to_m - start[:3], 0)
        length_m = np.linalg.norm(leg)
        for gone_m in np.arange(step_m, length_m + step_m - 1e-9, step_m):
            self.rows.append(start + leg * min(gone_m / length_m, 1))
        return self

    def face(self, direction):
        start = self.rows[-1]
        turn = math.remainder(math.atan2(direction[1], direction[0]) - start[3], math.tau)
        steps = max(1, int(abs(turn) / math.radians(5)))
        self.rows += [start + np.array([0, 0, 0, turn * k / steps]) for k in range(1, steps + 1)]
        return self

    def follow(self, points_m, pausing=False):
        """Nose along the path. With `pausing`, a change of heading takes a step of its own."""
        for point_m, tangent in zip(points_m[1:], np.gradient(points_m, axis=0)[1:], strict=True):
            before = self.rows[-1]
            turn = math.remainder(math.atan2(tangent[1], tangent[0]) - before[3], math.tau)
            if pausing and abs(turn) > 0.004:
                self.rows.append(np.append(before[:3], before[3] + turn))
            self.rows.append(np.append(point_m, before[3] + turn))
        return self

    def end_stage(self):
        first = self.stages[-1].last + 1 if self.stages else 0
        if first == len(self.rows):
            self.rows.append(self.rows[-1])
        self.stages.append(Stage.of(self.kind, len(self.stages), first, len(self.rows) - 1))

    def route(self):
        rows = np.array(self.rows)
        return Route(rows[:, :3], (rows[:, 3] + np.pi) % math.tau - np.pi, tuple(self.stages))


def route_of(plan):
    pen = Pen(plan.kind, plan.start_m, plan.yaw_rad)
    if plan.kind == "landing":
        _landing(pen, plan)
    elif plan.kind in ORBITS:
        _orbit(pen, plan)
    elif plan.kind == "mapping":
        _mapping(pen, plan)
    elif plan.kind == "traversal":
        points_m = plan.target_m + plan.shape_m
        pen.face(points_m[1] - points_m[0]).end_stage()
        pen.follow(points_m).end_stage()
    else:
        _inspection(pen, plan)
    return pen.route()


def _landing(pen, plan):
    pen.face(plan.target_m - plan.start_m).end_stage()
    pen.line(np.append(plan.target_m[:2], plan.start_m[2])).end_stage()
    pen.line(plan.target_m).end_stage()


def _orbit(pen, plan):
    spiral = plan.kind == "spiral-down"
    shares = np.linspace(
        0, 1, plan.laps * math.ceil(math.tau * plan.radius_m / (1 + spiral / 2)) + 1
    )
    away_m = plan.start_m - plan.target_m
    turns = math.tau * plan.laps * shares * (-1 if plan.clockwise else 1)
    angles = math.atan2(away_m[1], away_m[0]) + turns
    radii_m = plan.radius_m * (1 - spiral * shares * 2 / 3)
    ring_m = np.column_stack(
        [radii_m * np.cos(angles), radii_m * np.sin(angles), -20 * spiral * shares]
    )
    ring_m += plan.target_m
    pen.face(-away_m).end_stage()
    pen.line(ring_m[0]).end_stage()
    pen.face(ring_m[1] - ring_m[0]).end_stage()
    pen.follow(ring_m).end_stage()
    pen.face(plan.start_m - ring_m[-1]).end_stage()
    pen.line(plan.start_m).end_stage()


def _inspection(pen, plan):
    points_m = plan.target_m + (plan.shape_m if plan.clockwise else plan.shape_m[::-1])
    pen.line(np.append(points_m[0, :2], plan.start_m[2])).end_stage()
    pen.line(points_m[0]).end_stage()
    pen.face(points_m[1] - points_m[0]).end_stage()
    pen.follow(points_m, pausing=True).end_stage()
    pen.line(np.append(points_m[-1, :2], plan.start_m[2])).end_stage()
    if plan.kind == "inspection-b":
        pen.line(plan.start_m).end_stage()


def _mapping(pen, plan):
    corners_m = plan.target_m + plan.shape_m
    pen.line(corners_m[0]).end_stage()
    pen.face(corners_m[1] - corners_m[0]).end_stage()
    pen.line(corners_m[1])
    for before_m, corner_m in pairwise(corners_m[1:]):
        pen.face(corner_m - before_m).line(corner_m)
    pen.end_stage()
    pen.line(np.append(corners_m[-1, :2], plan.start_m[2])).end_stage()


def random_plan(kind, rng):
    start_m = np.array([*rng.uniform(-300, 300, 2), rng.uniform(60, 90)])
    down_m = np.array([0, 0, -rng.uniform(20, 60)])
    plan = Plan(kind, start_m, rng.uniform(-np.pi, np.pi), start_m + down_m)
    if kind == "landing":
        return plan.moved(level_offset(rng, rng.uniform(12, 60)))
    if kind in ORBITS:
        radius_m = {"orbit-h": 20.0, "spiral-down": 30.0}.get(kind) or rng.choice(
            [10.0, 20.0, 30.0]
        )
        plan = replace(plan, radius_m=radius_m, laps=3 if kind == "spiral-down" else 1)
        return plan.moved(level_offset(rng, rng.uniform(radius_m + 1, 60)))
    if kind == "inspection-b":
        plan, ring_m = plan.moved(level_offset(rng, rng.uniform(5, 60))), _ring(rng)
        nearest = np.linalg.norm(plan.target_m + ring_m - start_m, axis=1).argmin()
        ring_m = np.roll(ring_m, -nearest, axis=0)
        return replace(plan, shape_m=np.vstack([ring_m, ring_m[0]]))
    if kind == "inspection-r":
        plan = replace(plan, target_m=start_m - [0, 0, rng.uniform(10, 20)], shape_m=_road(rng))
        return plan.moved(level_offset(rng, rng.uniform(0.5, 5)))
    if kind == "mapping":
        return replace(plan, shape_m=_sweep(rng))
    shape_m = _weave(rng)
    yaw_rad = math.atan2(shape_m[1, 1], shape_m[1, 0]) + rng.uniform(-0.8, 0.8)
    return replace(plan, yaw_rad=yaw_rad, target_m=start_m, shape_m=shape_m)


def random_route(kind, seed):
    return route_of(random_plan(kind, np.random.default_rng(seed)))


def level_offset(rng, length_m):
    angle = rng.uniform(0, math.tau)
    return length_m * np.array([math.cos(angle), math.sin(angle), 0])


def _ring(rng):
    """Clockwise round a building: from nearly square to long, some with a waist."""
    angles = np.linspace(math.tau, 0, 400)
    half_m = rng.uniform(14, 60), rng.uniform(14, 35)
    power = rng.uniform(2.5, 5)
    radii_m = (
        abs(np.cos(angles) / half_m[0]) ** power + abs(np.sin(angles) / half_m[1]) ** power
    ) ** (-1 / power)
    radii_m *= 1 + rng.uniform(0, 0.15) * np.sin(3 * angles + rng.uniform(0, math.tau))
    return _spaced(_turned(radii_m * np.exp(1j * angles), rng), 1.0)[:-1]


def _road(rng):
    along_m = np.arange(rng.uniform(90, 450))
    bends = sum(
        rng.uniform(0, 0.6) * np.sin(along_m / rng.uniform(25, 120) + rng.uniform(0, math.tau))
        for _ in range(3)
    )
    plan_m = np.cumsum(np.exp(1j * bends))
    return _turned(plan_m - plan_m[0], rng)


def _sweep(rng):
    passes, length_m = rng.integers(3, 7), rng.uniform(120, 260)
    ends_m = rng.uniform(-15, 15, (passes, 2)) + np.array([0, length_m])
    ends_m[1::2] = ends_m[1::2, ::-1]
    plan_m = (ends_m + 32j * np.arange(passes)[:, None]).ravel()
    return _turned(plan_m - plan_m[0], rng)


def _weave(rng):
    """A few legs round obstacles, with their corners cut."""
    legs = rng.integers(2, 5)
    ahead_m = np.linspace(0, rng.uniform(60, 220), legs + 1)
    points_m = _turned(ahead_m + 1j * rng.uniform(-16, 16, legs + 1), rng)
    points_m[:, 2] = rng.uniform(-4, 4, legs + 1)
    points_m = _spaced(points_m, 6.0)
    for _ in range(3):
        cut_m = (
            np.stack([3 * points_m[:-1] + points_m[1:], points_m[:-1] + 3 * points_m[1:]], 1) / 4
        )
        points_m = np.vstack([points_m[0], cut_m.reshape(-1, 3), points_m[-1]])
    return _spaced(points_m - points_m[0], 0.3)


def _turned(plan_m, rng):
    plan_m = plan_m * np.exp(1j * rng.uniform(0, math.tau))
    return np.column_stack([plan_m.real, plan_m.imag, np.zeros(len(plan_m))])


def _spaced(points_m, step_m):
    along_m = np.append(0, np.cumsum(np.linalg.norm(np.diff(points_m, axis=0), axis=1)))
    at_m = np.linspace(0, along_m[-1], math.ceil(along_m[-1] / step_m) + 1)
    return np.column_stack([np.interp(at_m, along_m, column) for column in points_m.T])
