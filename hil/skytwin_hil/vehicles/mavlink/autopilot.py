"""A MAVLink autopilot as an `Aircraft`, on any link and either clock."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import partial
from typing import Protocol

from pymavlink.dialects.v20 import common as mavlink

from skytwin_core.geometry.local_frame import LocalFrame
from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.vehicles.errors import LinkLostError
from skytwin_hil.vehicles.mavlink.arming_checks import charge_of, skytwin_refusals
from skytwin_hil.vehicles.mavlink.client import Dialect, MavlinkClient, message_id
from skytwin_hil.vehicles.mavlink.control import MavlinkControl
from skytwin_hil.vehicles.mavlink.messages import NEEDED, telemetry_of
from skytwin_hil.vehicles.offboard.aircraft import Telemetry
from skytwin_hil.vehicles.offboard.failsafes import Failsafes
from skytwin_replay.episode.episode import Event

_STAGES = {0: "dev", 64: "alpha", 128: "beta", 192: "rc", 255: ""}


class Truth(Protocol):
    """What the twin knows of an aircraft that it simulates."""

    def with_truth(self, telemetry: Telemetry) -> Telemetry: ...

    def forget_touch(self) -> None: ...


class MavlinkAutopilot(ABC):
    """What PX4 and ArduCopter share. A subclass adds its control and its parameters."""

    dialect: Dialect
    control_type: type[MavlinkControl]
    rates_hz: Mapping[str, float]
    estimator_message: str
    earth_radius_m: float
    """The radius of the sphere that it takes the Earth for."""
    shares_clock = False
    """Whether its clock is ours, as it is in lockstep."""
    truth: Truth | None = None

    def __init__(self, client: MavlinkClient, connect_s: float, simulator: bool = False) -> None:
        self.client, self._connect_s, self._simulator = client, connect_s, simulator
        self.name = self.dialect.name
        self.failsafes = Failsafes()
        self.control = self.control_type(client, lambda: self.telemetry)
        self._texts_reported = 0

    @property
    def now_s(self) -> float:
        return self.client.clock.now_s

    @property
    def telemetry(self) -> Telemetry:
        reported = self._reported_telemetry()
        return self.truth.with_truth(reported) if self.truth else reported

    @property
    def charge(self) -> float | None:
        return charge_of(self.client)

    def connect(self) -> dict[str, object]:
        self.find()
        client = self.client
        self._ask_for_rates()
        if not client.until(lambda: not self._missing(), self._connect_s, self._ask_for_rates, 2):
            raise SkyTwinError(
                f"{self.name} at {client.link.url} sends no {' or '.join(self._missing())}: "
                f"{self.control.reasons(0)}."
            )
        self._wait_for_estimate()
        briefing = self._briefing()
        return {
            "autopilot": self.name,
            "version": self._version(),
            "system_id": client.ids and client.ids[0],
            **briefing,
        }

    def find(self) -> None:
        """Wait for its first heartbeat."""
        self.client.find(self._connect_s)

    def wait_until_ready(self) -> None:
        """Wait until its own checks would let it arm."""
        if not self.client.until(self._is_ready, self._connect_s):
            raise SkyTwinError(
                f"{self.name} did not become ready to arm: {self.control.reasons(0)}."
            )

    def local_frame(self) -> LocalFrame:
        origin = self.client.fetch("GPS_GLOBAL_ORIGIN")
        if origin is None or not (origin.latitude or origin.longitude):
            raise SkyTwinError(
                f"{self.name} does not know where on Earth it is. Wait for a GPS fix."
            )
        geodetic = (origin.latitude / 1e7, origin.longitude / 1e7, origin.altitude / 1e3)
        return LocalFrame(geodetic, on_sphere=True, radius_m=self.earth_radius_m)

    def refusals(self) -> list[str]:
        return skytwin_refusals(self.client, self._parameter_refusals(), self._simulator)

    def run(self, duration_s: float) -> list[Event]:
        if self.truth:
            self.truth.forget_touch()
        try:
            self.client.run(duration_s)
            self.control.check_link()
        except LinkLostError as error:
            self.control.lose("link_lost", str(error), "link")
            raise
        events = self.control.events + self.client.texts[self._texts_reported :]
        self.control.events, self._texts_reported = [], len(self.client.texts)
        return sorted(events, key=lambda event: event.t_s)

    def close(self) -> None:
        self.client.link.close()

    @abstractmethod
    def _briefing(self) -> dict[str, object]:
        """Read its failsafes, and return the facts that the operator sees before arming."""

    @abstractmethod
    def _parameter_refusals(self) -> list[str | None]:
        """Read its failsafes again, and return each reason why they are not safe."""

    @abstractmethod
    def _commit(self, custom_version: bytes) -> str:
        """Return the commit that it was built from, given that field of AUTOPILOT_VERSION."""

    def _reported_telemetry(self) -> Telemetry:
        return telemetry_of(self.client, self.estimator_message, self.shares_clock)

    def _is_ready(self) -> bool:
        return self.control.is_ready and self.telemetry.valid

    def _wait_for_estimate(self) -> None:
        """Wait for a home position and a valid estimate.

        A position comes before it is usable, and so can home, which raw GPS may set.
        """
        client = self.client

        def is_usable() -> bool:
            return "HOME_POSITION" in client.latest and self.telemetry.valid

        if self.estimator_message not in client.latest:
            client.fetch(self.estimator_message)
        client.until(is_usable, self._connect_s, partial(client.ask_for, "HOME_POSITION"))

    def _missing(self) -> list[str]:
        return [name for name in NEEDED if name not in self.client.latest]

    def _ask_for_rates(self) -> None:
        for name, rate_hz in self.rates_hz.items():
            interval_us = 1e6 / rate_hz
            self.client.command(mavlink.MAV_CMD_SET_MESSAGE_INTERVAL, message_id(name), interval_us)
            self.client.run(0.02)  # PX4 takes one such change at a time.

    def _version(self) -> str | None:
        if (message := self.client.fetch("AUTOPILOT_VERSION")) is None:
            return None
        major, minor, patch, stage = message.flight_sw_version.to_bytes(4, "big")
        commit = self._commit(bytes(message.flight_custom_version))
        words = [f"{major}.{minor}.{patch}", _STAGES.get(stage, ""), commit and f"({commit})"]
        return " ".join(filter(None, words))
