"""Flights that compare a rehearsal on a real PX4 with its own log, and with a flight on SIH."""

import time
from contextlib import ExitStack

import numpy as np

import skytwin
from skytwin import Stop, Velocity
from skytwin_scene.scene_file import SceneFile
from tests.hil.vehicles.aircraft import FENCE, SITE, Obliging, fly_on, on_earth
from tests.hil.vehicles.px4.real import sih
from tests.support.scenes.yard import Scripted, route_task, write_yard

_IRIS_DRAG = {"SIH_KDV": 0.2}
"""For each kilogram, at 2.5 m/s. With SIH's own 1.0 it is another aircraft, which lags 1 m more."""


def towards_the_wall(settings, folder):
    """Fly at the wall at 5 m/s, and stop short. Return the episode's result, and the log's."""

    def answer(observation):
        is_there = observation.position_m[0] > 13 or observation.t_s > first_s(observation) + 12
        return Stop() if is_there else Velocity((5, 0, 0))

    def first_s(observation):
        return times_s.setdefault("first", observation.t_s)

    times_s, yard = {}, on_earth(write_yard(folder / "yard"))
    task = route_task([(0.25 * x - 5, 0, 7) for x in range(89)], kind="traversal")
    vehicle, path = {"kind": "px4"} | settings, folder / "flight.mcap"
    _, result = fly_on(vehicle, yard, task, path, Scripted(answer), frames="none")
    SceneFile(name="site", mesh="mesh.ply", georeference=SITE).write(folder / "yard/scene.toml")
    return result, skytwin.score(folder / "flight.ulg", scene=folder / "yard")[0]


def slow_policy(kind, think_s, folder):
    """Return the path and the duration of a slow policy's flight round a corner, in closed loop."""

    def answer(observation):
        time.sleep(think_s)
        while corners_m and np.linalg.norm(corners_m[0] - observation.position_m[:2]) < 0.8:
            corners_m.pop(0)
        if not corners_m:
            return Stop()
        way_m = corners_m[0] - observation.position_m[:2]
        return Velocity((*(2.5 * way_m / np.linalg.norm(way_m)), 0))

    corners_m = [np.array([0.0, 0.0]), np.array([0.0, -10.0])]
    task = route_task([(0.25 * x - 10, 0, 3) for x in range(41)])
    with ExitStack() as stack:
        # SIH's estimate wanders by 0.5 m, so within the usual 0.3 m it may never come to rest.
        vehicle, operator = {"kind": kind, "settle_m": 0.7}, None
        if kind == "mavlink":
            url = sih(folder, stack, **_IRIS_DRAG)
            vehicle |= {"connect": url, "placement": "virtual", "fence": FENCE}
            vehicle, operator = vehicle | {"simulator": True}, Obliging("arm")
        flight = task, folder / f"{kind}.mcap", Scripted(answer), operator
        episode, result = fly_on(vehicle, write_yard(folder / kind), *flight, frames="none")
    assert episode.ending == "stop", result.diagnosis
    return episode.flown.t_s - episode.flown.t_s[0], episode.flown.positions_m, result
