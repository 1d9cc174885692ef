"""The least that a HUGE-Bench policy can be. It flies the way that it faces, and never looks.

skytwin fly --scene demo --task inspection-r --policy examples/straight_ahead.py:Ahead --out runs
"""

import numpy as np


class Ahead:
    def __init__(self, step_m: float = 1.0) -> None:
        self.step_m = step_m

    def infer(self, observation: dict) -> dict:
        bearing_rad = observation["observation/state"][3]  # Clockwise from +y, but for traversal.
        east, north = np.sin(bearing_rad), np.cos(bearing_rad)
        return {"actions": np.tile([self.step_m * east, self.step_m * north, 0, 0], (20, 1))}
