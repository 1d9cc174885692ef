"""What the stand-ins share. Their world is east, north, up, from the ground where they stand."""

import math
from typing import NamedTuple

import numpy as np

from skytwin_core.geometry.transforms import Pose
from skytwin_hil.vehicles.airframe import load_airframe
from skytwin_hil.vehicles.setpoint_generator import TrajectorySetpoint
from skytwin_hil.vehicles.sim.controller import Controller
from skytwin_hil.vehicles.sim.physics import Physics
from skytwin_hil.vehicles.sim.wind import Wind, WindSettings

STEP_S = 0.01
PLACE = (47.397742, 8.545594, 488.0)


class Moment(NamedTuple):
    t_s: float
    position_m: np.ndarray
    yaw_rad: float
    speed_m_s: float


class Arrival(NamedTuple):
    t_s: float
    name: str
    value: object


class Record(NamedTuple):
    track: list
    arrivals: list

    def of(self, *names):
        """Messages, requests and mishaps."""
        return [arrival for arrival in self.arrivals if arrival.name in names]

    @property
    def positions_m(self):
        return np.array([moment.position_m for moment in self.track])


class Body:
    def __init__(self, airframe, yaw_deg):
        airframe = load_airframe(airframe)
        self._physics = Physics(airframe, Wind(WindSettings(), 0), ground_z_m=0.0)
        above = Pose.level(np.array([0, 0, 5.0]), math.radians(yaw_deg))
        self._physics.hover(above)
        self._controller = Controller(airframe, self._physics.state)
        self._physics.rest(above)
        self._standing_m = np.array(self._physics.state.position_m)
        self._controller.commands(self._physics.state, self._guidance(self.position_m, 0.0), 1e-9)

    @property
    def position_m(self):
        return self._physics.state.position_m - self._standing_m

    @property
    def velocity_m_s(self):
        return np.array(self._physics.state.velocity_m_s)

    @property
    def wxyz(self):
        return self._physics.state.wxyz

    @property
    def yaw_rad(self):
        w, x, y, z = self.wxyz
        return math.atan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z))

    def fly(self, *setpoint):
        """One step towards a position and yaw, and perhaps a velocity, acceleration, yaw rate."""
        physics = self._physics
        commands = self._controller.commands(physics.state, self._guidance(*setpoint), STEP_S)
        physics.step(commands, STEP_S)

    def coast(self):
        self._physics.step((0.0, 0.0, 0.0, 0.0), STEP_S)

    def _guidance(self, position_m, yaw_rad, velocity=(0, 0, 0), acceleration=(0, 0, 0), turn=0):
        vectors = np.array([position_m + self._standing_m, velocity, acceleration]).tolist()
        at_m, velocity, acceleration = map(tuple, vectors)
        return TrajectorySetpoint(at_m, float(yaw_rad), velocity, acceleration, float(turn))


class StandIn:
    """`PUBLISHES` has each topic's type, QoS and rate, and `messages()` its fields. A message or
    request to `a/b` goes to the method `on_a_b`. Any method may be called as a mishap, by `do`.
    """

    def __init__(self, body, rates_hz=(), muted=(), place=PLACE, battery=0.9):
        self.body, self.place, self.battery = body, place, battery
        self.now_s = 0.0
        self.record = Record([], [])
        self._rates_hz = {name: hz for name, (_, _, hz) in self.PUBLISHES.items()} | dict(rates_hz)
        self._muted_until_s = dict.fromkeys(muted, math.inf)
        self._steps = 0
        self.outbox = []

    def step(self):
        self._steps += 1
        self.now_s = self._steps * STEP_S
        self.behave()
        body = self.body
        if self._steps % 5 == 0:
            speed_m_s = math.hypot(*body.velocity_m_s)
            self.record.track.append(Moment(self.now_s, body.position_m, body.yaw_rad, speed_m_s))
        due = [
            name
            for name, hz in self._rates_hz.items()
            if hz and self._steps % round(1 / hz / STEP_S) == 0
            if self.now_s >= self._muted_until_s.get(name, 0)
        ]
        makers = self.messages() if due else {}
        self.outbox += [(name, makers[name]()) for name in due]

    def take(self, name, message):
        return getattr(self, f"on_{name.replace('/', '_')}")(message)

    def note(self, name, value=None):
        self.record.arrivals.append(Arrival(self.now_s, name, value))

    def do(self, mishap, **arguments):
        self.note(mishap)
        getattr(self, mishap)(**arguments)

    def mute(self, only=None, duration_s=math.inf):
        self._muted_until_s |= dict.fromkeys(only or self.PUBLISHES, self.now_s + duration_s)

    def fix(self, position_m, north_radius_m, east_radius_m):
        latitude, longitude, height_m = self.place
        east_m, north_m, up_m = position_m.tolist()
        parallel_m = east_radius_m * math.cos(math.radians(latitude))
        return {
            "latitude": latitude + math.degrees(north_m / north_radius_m),
            "longitude": longitude + math.degrees(east_m / parallel_m),
            "altitude": height_m + up_m,
        }


def named(letters, values):
    return dict(zip(letters, map(float, values), strict=True))
