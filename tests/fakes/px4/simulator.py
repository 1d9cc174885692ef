"""A minimal simulator and client, with which the stand-in itself is tested."""

import math
import random

from pygeomag import GeoMag

from skytwin_core.geometry.transforms import Pose
from skytwin_hil.vehicles.airframe import load_airframe
from skytwin_hil.vehicles.sim.physics import Physics
from skytwin_hil.vehicles.sim.wind import Wind, WindSettings
from tests.fakes.px4 import geometry as geo
from tests.fakes.px4.wire import Outbox, Reader

STEP_S = 0.004
SITE = (37.8, -122.4, 20.0)
"""The compass points 13 degrees east of north here."""


class Simulator:
    """The product's Iris, with the scene's x to the east and y to the north."""

    def __init__(self, heading_deg=0.0, spoil=None, wind_m_s=0.0):
        """`spoil` may change each message before it is sent."""
        wind = Wind(WindSettings(speed_m_s=wind_m_s, from_deg=70), seed=0)
        self._physics = Physics(load_airframe("iris"), wind, ground_z_m=-0.3)
        self._physics.rest(Pose.level([0.0, 0.0, 1.0], math.radians(90 - heading_deg)))
        field = GeoMag().calculate(*SITE[:2], 0, 2026.0)
        self._field_gauss = geo.scaled((field.y, field.x, -field.z), 1e-5)
        self._outbox, self._spoil = Outbox(1, 51), spoil or (lambda message: None)
        self._noise = random.Random(0).gauss
        self.steps, self.motors = 0, (0.0,) * 4

    @property
    def position_ned_m(self):
        return _ned(self._physics.state.position_m)

    @property
    def heading_deg(self):
        north, east, _ = _ned(geo.to_world(self._physics.state.wxyz, (1, 0, 0)))
        return math.degrees(math.atan2(east, north))

    def step(self):
        """The bytes of the next sample."""
        state = self._physics.step(self.motors, STEP_S)
        self.steps += 1
        for message in [self._gps(state)] * (self.steps % 25 == 0) + [self._sample(state)]:
            self._spoil(message)
            self._outbox.mav.send(message)
        return b"".join(self._outbox.take())

    def _gps(self, state):
        north_m, east_m, down_m = self.position_ned_m
        latitude = SITE[0] + math.degrees(north_m / 6_371_000)
        longitude = SITE[1] + math.degrees(east_m / 6_371_000 / math.cos(math.radians(SITE[0])))
        place = round(latitude * 1e7), round(longitude * 1e7), round((SITE[2] - down_m) * 1e3)
        velocity = [round(100 * (v + self._noise(0, 0.05))) for v in _ned(state.velocity_m_s)]
        return self._outbox.mav.hil_gps_encode(0, 3, *place, 30, 40, 0, *velocity, 65535, 14)

    def _sample(self, state):
        height_m = SITE[2] + state.position_m[2]
        pressure_hpa = 1013.25 * (1 - 2.25577e-5 * height_m) ** 5.25588 + self._noise(0, 0.02)
        return self._outbox.mav.hil_sensor_encode(
            self.steps * 4000,
            *self._measured(state.specific_force_body_m_s2, 0.05),
            *self._measured(state.rates_body_rad_s, 0.003),
            *self._measured(geo.to_body(state.wxyz, self._field_gauss), 0.002),
            *(pressure_hpa, 0, 0, 15),
            0x003F if self.steps % 5 else 0x1BFF,
        )

    def _measured(self, forward_left_up, noise):
        forward, left, up = forward_left_up
        return [value + self._noise(0, noise) for value in (forward, -left, -up)]


class Client:
    """It keeps all that it hears, and leaves the carrying of bytes to its user."""

    def __init__(self, kind=6):
        self._outbox, self._reader, self._kind = Outbox(255, 190), Reader(), kind
        self.mav, self.heard = self._outbox.mav, []

    def hear(self, data):
        self.heard += self._reader.messages(data)

    def take(self):
        return b"".join(self._outbox.take())

    def all(self, kind):
        return [message for message in self.heard if message.get_type() == kind]

    def last(self, kind):
        return next((m for m in reversed(self.heard) if m.get_type() == kind), None)

    @property
    def text(self):
        return "".join(message.text for message in self.all("STATUSTEXT"))

    def heartbeat(self):
        self.mav.heartbeat_send(self._kind, 8, 0, 0, 4)

    def command(self, number, *parameters):
        self.mav.command_long_send(0, 1, number, 0, *[*parameters, *[0] * 7][:7])

    def setpoint(self, position=geo.ZERO, velocity=geo.ZERO, yaw=0.0, mask=0x9F8, frame=1):
        motion = *position, *velocity, 0, 0, 0, yaw, 0
        self.mav.set_position_target_local_ned_send(0, 0, 1, frame, mask, *motion)

    def engage(self):
        self.command(176, 1, 6)
        self.command(400, 1)


def _ned(east_north_up):
    east, north, up = east_north_up
    return north, east, -up
