"""What tests of real aircraft share: an operator, settings, and short flights in the yard."""

import dataclasses

import numpy as np

from skytwin import Stop, Waypoint
from skytwin_core.geometry.georeference import Georeference
from skytwin_hil.flight.flight import Flight
from skytwin_hil.flight.options import vehicle_config
from skytwin_hil.flight.runner import result_of, run_episode
from skytwin_replay.episode.config import FlightSpec
from skytwin_replay.episode.mcap.reader import read_recording
from tests.support.scenes.yard import TINY, Scripted, route_task

FENCE = {"radius_m": 40, "floor_m": 1, "ceiling_m": 15}
SITE = Georeference("EPSG:32650", (200_000.0, 2_500_000.0, 40.0))
"""Far from its zone's middle, where grid north is 1.1° from true north."""


class Obliging:
    """An operator who gives the answers that they were made with."""

    def __init__(self, *answers, dry_run=False, before_arming=lambda: None):
        self.dry_run, self._answers, self._before_arming = dry_run, answers, before_arming
        self.told, self.asked = [], []

    def tell(self, text):
        self.told.append(text)

    def agrees(self, question, word):
        self.asked.append(word)
        if word == "arm":
            self._before_arming()
        return word in self._answers


def on_earth(scene):
    return dataclasses.replace(scene, georeference=SITE)


def corner_task(z_m=3.0, side_m=4):
    """Along +x, and then along +y, turning to face it."""
    legs = [(x, 0, z_m) for x in range(side_m + 1)]
    legs += [(side_m, y, z_m) for y in range(1, side_m + 1)]
    turn = np.clip(np.arange(len(legs)) - side_m, 0, 3) * np.pi / 12
    return route_task(legs, turn)


def by_the_wall_task():
    return route_task([(x, 0, 3) for x in range(14, 27)], kind="traversal")


def following(task):
    """A policy that knows its route, and asks for the next point of it."""

    def answer(observation):
        row = observation.step + 1
        if row >= len(task.route):
            return Stop()
        return Waypoint(task.route.positions_m[row], task.route.yaw_rad[row])

    return Scripted(answer)


def fly_on(vehicle, scene, task, path, policy=None, operator=None, **spec):
    """The episode and its result."""
    spec = FlightSpec(
        scene.source, task.kind, interface=TINY, vehicle=vehicle_config(vehicle), **spec
    )
    flight = Flight(spec, path, scene=scene, task=task, operator=operator)
    run_episode(flight, policy or following(task))
    return read_recording(flight.path), result_of(flight)


def texts(episode, kind):
    return [event.text for event in episode.events if event.kind == kind]
