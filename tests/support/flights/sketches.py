"""Flights sketched stroke by stroke, as a policy flies them, in a town of two places."""

import math

import numpy as np

from skytwin_replay.analysis.analyse import analyse
from skytwin_replay.analysis.places import Places
from skytwin_replay.episode.scoring_config import ScoringConfig
from skytwin_scene.annotations import Landmark
from tests.support.flights.cases import episode_of, held
from tests.support.flights.faults import rows_of
from tests.support.flights.routes import Pen, Plan, route_of

START_M = np.array([0.0, -50.0, 80.0])
TOWER_M, FOUNTAIN_M = np.array([0.0, 0.0, 40.0]), np.array([70.0, -20.0, 40.0])
TOWN = Places((Landmark("tower", (0, 0, 30)), Landmark("fountain", (70, -20, 4))))

LANDING = route_of(Plan("landing", START_M, 0.0, TOWER_M))
ORBIT = route_of(Plan("orbit-h", START_M, 0.0, TOWER_M))
ROAD = route_of(
    Plan("inspection-r", START_M, 0.0, START_M - [0, 0, 20], np.arange(201.0)[:, None] * [1, 0, 0])
)
KINDS = {LANDING: "landing", ORBIT: "orbit-h", ROAD: "inspection-r"}


class Sketch(Pen):
    """A flight that follows a route up to the end of a stage, and then its own strokes."""

    def __init__(self, route, stages=0, rows_more=0):
        last = (route.stages[stages - 1].last if stages else 0) + rows_more
        self.reference, self.rows = route, list(rows_of(route)[: last + 1])

    def to(self, *point_m, step_m=1.0):
        """Turn towards a point, and fly to it."""
        leg_m = np.array(point_m, float) - self.rows[-1][:3]
        if math.hypot(*leg_m[:2]) > 1:
            self.face(leg_m)
        return self.line(np.array(point_m, float), step_m)

    def round(self, centre_m, degrees, wobble_m=0.0):
        """Go clockwise round a point, from where it is."""
        spoke_m = complex(*(self.rows[-1][:2] - centre_m[:2]))
        turns = np.linspace(0, math.radians(degrees), int(abs(spoke_m * degrees) / 57.3) + 1)
        points_m = (spoke_m + spoke_m / abs(spoke_m) * wobble_m * np.sin(5 * turns)) / np.exp(
            1j * turns
        )
        ring_m = np.column_stack([points_m.real, points_m.imag, 0 * turns]) + np.append(
            centre_m[:2], self.rows[-1][2]
        )
        return self.face(ring_m[1] - ring_m[0]).follow(ring_m)

    def wait(self, steps):
        self.rows += [self.rows[-1]] * steps
        return self

    def swing(self, *by_m, times):
        here_m = self.rows[-1][:3]
        for _ in range(times):
            self.line(here_m + by_m).line(here_m)
        return self

    def episode(self, steps=None, kind=None):
        """The flight is cut, or waits, to have so many steps: by default, the reference's."""
        rows = held(np.array(self.rows), (steps or len(self.reference) - 1) + 1)
        return episode_of(self.reference, rows, kind or KINDS[self.reference])

    def judged(self, steps=None, places=TOWN):
        return analyse(self.episode(steps), None, ScoringConfig(), places)
