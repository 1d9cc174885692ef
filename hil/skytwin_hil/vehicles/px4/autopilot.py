"""PX4 as an `Aircraft`, on any link and either clock."""

from functools import partial

from pymavlink.dialects.v20 import common as mavlink

from skytwin_core.geometry.local_frame import LocalFrame
from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.vehicles.errors import LinkLostError
from skytwin_hil.vehicles.mavlink.client import MavlinkClient, message_id
from skytwin_hil.vehicles.mavlink.connection import Message
from skytwin_hil.vehicles.mavlink.messages import NEEDED, RATES_HZ, telemetry_of
from skytwin_hil.vehicles.offboard.aircraft import Telemetry
from skytwin_hil.vehicles.offboard.failsafes import Failsafes
from skytwin_hil.vehicles.px4.arming_checks import charge_of, px4_reasons, skytwin_refusals
from skytwin_hil.vehicles.px4.control import Px4Control
from skytwin_hil.vehicles.px4.failsafes import PARAMETERS, STICK_PARAMETERS, briefing, failsafes_of
from skytwin_replay.episode.episode import Event

_STAGES = {0: "dev", 64: "alpha", 128: "beta", 192: "rc", 255: ""}


class Px4:
    shares_clock = False
    """Whether PX4's clock is ours, as it is in lockstep."""

    def __init__(self, client: MavlinkClient, connect_s: float, simulator: bool = False) -> None:
        self.client, self._connect_s, self._simulator = client, connect_s, simulator
        self.failsafes = Failsafes()
        self.control = Px4Control(client, lambda: self.telemetry)
        self._texts_reported = 0

    @property
    def now_s(self) -> float:
        return self.client.clock.now_s

    @property
    def telemetry(self) -> Telemetry:
        return telemetry_of(self.client, self.shares_clock)

    @property
    def charge(self) -> float | None:
        return charge_of(self.client)

    def connect(self) -> dict[str, object]:
        self.find()
        client = self.client
        self._ask_for_rates()
        if not client.until(lambda: not self._missing(), self._connect_s, self._ask_for_rates, 2):
            raise SkyTwinError(
                f"PX4 at {client.link.url} sends no {' or '.join(self._missing())}: "
                f"{px4_reasons(client, 0)}."
            )
        self._wait_for_estimate()
        parameters = self._read_failsafes() | client.parameters(*STICK_PARAMETERS, spare=1)
        return {
            "autopilot": "PX4",
            "version": _version(client.fetch("AUTOPILOT_VERSION")),
            "system_id": client.ids and client.ids[0],
            **briefing(parameters),
        }

    def find(self) -> None:
        """Wait for PX4's first heartbeat."""
        client = self.client
        if client.until(lambda: client.ids, self._connect_s):
            return
        remedy = "Check that it is running, and the address."
        if noise := client.link.noise_bytes:
            remedy = f"{noise:,} bytes came that are not MAVLink: check the baud rate and cable."
        raise SkyTwinError(
            f"No autopilot was heard at {client.link.url} within {self._connect_s:g} s. {remedy}"
        )

    def _read_failsafes(self) -> dict[str, float]:
        parameters = self.client.parameters(*PARAMETERS)
        self.failsafes = failsafes_of(parameters)
        self.control.loss_s = parameters.get("COM_OF_LOSS_T", self.control.loss_s)
        return parameters

    def local_frame(self) -> LocalFrame:
        origin = self.client.fetch("GPS_GLOBAL_ORIGIN")
        if origin is None or not (origin.latitude or origin.longitude):
            raise SkyTwinError("PX4 does not know where on Earth it is. Wait for a GPS fix.")
        geodetic = (origin.latitude / 1e7, origin.longitude / 1e7, origin.altitude / 1e3)
        return LocalFrame(geodetic, on_sphere=True)

    def refusals(self) -> list[str]:
        return skytwin_refusals(self.client, self._read_failsafes(), self._simulator)

    def run(self, duration_s: float) -> list[Event]:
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

    def _wait_for_estimate(self) -> None:
        """Wait for a home position and a valid estimate.

        A position comes before it is usable, and so can home, which raw GPS may set.
        """
        client = self.client

        def is_usable() -> bool:
            return "HOME_POSITION" in client.latest and self.telemetry.valid

        if "ESTIMATOR_STATUS" not in client.latest:
            client.fetch("ESTIMATOR_STATUS")
        client.until(is_usable, self._connect_s, partial(client.ask_for, "HOME_POSITION"))

    def _missing(self) -> list[str]:
        return [name for name in NEEDED if name not in self.client.latest]

    def _ask_for_rates(self) -> None:
        for name, rate_hz in RATES_HZ.items():
            interval_us = 1e6 / rate_hz
            self.client.command(mavlink.MAV_CMD_SET_MESSAGE_INTERVAL, message_id(name), interval_us)
            self.client.run(0.02)  # PX4 takes one such change at a time.


def _version(message: Message | None) -> str | None:
    if message is None:
        return None
    major, minor, patch, stage = message.flight_sw_version.to_bytes(4, "big")
    commit = bytes(reversed(message.flight_custom_version)).hex()[:10]
    words = [f"{major}.{minor}.{patch}", _STAGES.get(stage, ""), f"({commit})"]
    return " ".join(filter(None, words))
