"""The geometry of a flight and its route, worked out without the code under test."""

import re

import numpy as np
from scipy.optimize import least_squares

STEP = r"step (\d+)"
SPAN = rf"from {STEP} to {STEP}"


def nearest_on(line, points):
    """For each point: how far it is from a polyline, and the fractional row of its foot."""
    legs = np.diff(line, axis=0, append=line[-1:])
    offsets = points[:, None] - line
    shares = ((offsets * legs).sum(2) / np.maximum((legs**2).sum(1), 1e-12)).clip(0, 1)
    gaps = np.linalg.norm(offsets - shares[..., None] * legs, axis=2)
    rows = gaps.argmin(1)
    return gaps.min(1), rows + shares[np.arange(len(points)), rows]


def along(line):
    return np.append(0, np.linalg.norm(np.diff(line, axis=0), axis=1).cumsum())


def complex_of(points):
    return points[..., 0] + 1j * points[..., 1]


def circle_centre(points):
    def misses(values):
        return np.abs(complex_of(points) - complex(*values[:2])) - np.linspace(
            *values[2:], len(points)
        )

    return complex(*least_squares(misses, [*points[:, :2].mean(0), 20, 20]).x[:2])


class Tracks:
    """An episode with a pose for each step, and what was said of it."""

    def __init__(self, episode, diagnosis):
        self.route, self.kind, self.diagnosis = episode.task.route, episode.task.kind, diagnosis
        self.planned, self.whole = self.route.positions_m, episode.flown.positions_m
        last = diagnosis.contact_step
        self.flown = self.whole if last is None else self.whole[: last + 1]
        self.yaw = episode.flown.yaw_rad[: len(self.flown)]
        self.off_route = nearest_on(self.planned, self.flown)[0]
        main = next(stage for stage in self.route.stages if stage.main)
        self.main, self.first = (
            self.planned[max(main.first - 1, 0) : main.last + 1],
            max(main.first - 1, 0),
        )
        self.main_line = diagnosis.story[self.route.stages.index(main)]
        self.has_goal = self.kind in ("landing", "traversal")
        self.is_round = self.kind in ("orbit-h", "orbit-r", "spiral-down")
        self.stage = None

    @property
    def target(self):
        if self.has_goal:
            return complex_of(self.planned[-1])
        if self.is_round:
            return circle_centre(self.main)
        return np.average(
            complex_of(self.main[1:] + self.main[:-1]) / 2, weights=np.diff(along(self.main))
        )

    @property
    def gaps(self):
        """Seen from above, to the goal or to the main stage."""
        if self.has_goal:
            return np.abs(complex_of(self.flown) - self.target)
        return nearest_on(self.main[:, :2], self.flown[:, :2])[0]

    @property
    def on_main(self):
        """The poses between the steps that the story gives for the main stage."""
        first, last = map(int, re.search(SPAN, self.main_line).groups())
        return self.flown[first : last + 1]

    @property
    def is_at_target(self):
        """Whether the main stage was flown in its right place, and at its right size."""
        kinds = {self.diagnosis.cause, *(finding.kind for finding in self.diagnosis.findings)}
        said = " ".join(self.diagnosis.story)
        return not (
            kinds & {"wrong_target", "wrong_radius"} or re.search("instead|another|times its", said)
        )

    @property
    def centre(self):
        """Of the lap as it was flown. A building's is known only by what is said of it."""
        if "instead" not in " ".join(self.diagnosis.story):
            return self.target
        if self.is_round and self.kind != "spiral-down":
            return circle_centre(self.on_main)
        return None

    def reached_row(self):
        """The reference's rows that lie about as near to the flight's end as any does."""
        gaps = np.linalg.norm(self.planned - self.flown[-1], axis=1)
        from_above = np.abs(complex_of(self.main - self.flown[-1])).argmin() + self.first
        return np.append(
            np.flatnonzero(gaps <= gaps.min() + (2 if gaps.min() <= 3 else 4)), from_above
        )
