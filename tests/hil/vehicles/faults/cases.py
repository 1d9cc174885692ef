"""The flights and the faults that the quadrotor and a real PX4 are both tried with."""

from skytwin import Stop, Velocity
from tests.hil.vehicles.aircraft import fly_on, following
from tests.support.scenes.yard import Scripted, route_task

LINE = route_task([(x, 20, 15) for x in range(-60, 10)])
WALL_AHEAD = route_task([(x, 0, 5) for x in range(-30, 27)], kind="traversal")
LATER = {"from_s": 3.0}

HARMLESS = {
    "motor": {"loss": 0.1},
    "battery": {"used": 0.2, "drain_per_s": 0.001, "sag": 0.05},
    "payload": {"mass_kg": 0.1},
    "link": {"delay_s": 0.1, "loss": 0.05},
    "gps": {"delay_s": 0.02, "wander_m": 0.1},
    "barometer": {"bias_m": 0.3},
    "magnetometer": {"bias_deg": 2.0},
    "camera": {"noise": 0.01},
}


def veering():
    """A policy that leaves `LINE` of its own accord, 2 s after `LATER`."""
    return following(route_task([(x, 20 + max(x + 35, 0) / 3, 15) for x in range(-60, 10)]))


def stopping_at(x_m):
    """A policy that flies along +x until it sees that it has got this far."""
    return Scripted(lambda seen: Velocity((5, 0, 0)) if seen.position_m[0] < x_m else Stop())


def diagnosed(vehicle, scene, task, folder, policy=None):
    settings = {"pacing": "stream"} | vehicle
    episode, result = fly_on(settings, scene, task, folder / "flight.mcap", policy, frames="none")
    return episode, result.diagnosis
