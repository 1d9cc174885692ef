"""Sensors that talk MAVLink to the autopilot, as a companion computer's do."""

from abc import ABC, abstractmethod
from typing import Any

from pymavlink.dialects.v20 import common as mavlink

from skytwin_hil.sim.sensor import Sensor
from skytwin_hil.sim.sensors.sampling import Period
from skytwin_hil.vehicles.mavlink.connection import Message, codec
from skytwin_hil.vehicles.mavlink.sim.autopilot import SimAutopilot
from skytwin_hil.vehicles.sim.dynamics import State


class SensorModel(ABC):
    """Turns the aircraft's true state into a MAVLink message."""

    rate_hz: float

    @abstractmethod
    def message(self, now_s: float, state: State) -> Message | None:
        """Return the reading of this moment, if there is one."""


class Companion(Sensor):
    """Sends the readings of several models, each at its own rate."""

    def __init__(self, autopilot: SimAutopilot, models: list[SensorModel]) -> None:
        self._autopilot = autopilot
        self._models = [(model, Period(model.rate_hz)) for model in models]
        self._mav: Any = None

    def tick(self) -> None:
        client, now_s = self._autopilot.client, self._autopilot.clock.now_s
        if client.ids is None:
            return
        ids = client.ids[0], mavlink.MAV_COMP_ID_VISUAL_INERTIAL_ODOMETRY
        self._mav = self._mav or codec(client.link.port, ids)
        for model, period in self._models:
            if period.is_due(now_s) and (message := model.message(now_s, self._autopilot.state)):
                self._mav.send(message)
