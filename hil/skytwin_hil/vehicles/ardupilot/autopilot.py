"""ArduCopter as an `Aircraft`, on any link and either clock."""

from dataclasses import replace

from pymavlink.dialects.v20 import ardupilotmega as mavlink

from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.vehicles.ardupilot.control import ArduCopterControl
from skytwin_hil.vehicles.ardupilot.failsafes import (
    LONGEST_TIMEOUT_S,
    PARAMETERS,
    accelerations_m_s2,
    briefing,
    failsafes_of,
    loss_refusals,
    radio_failsafe_refusal,
)
from skytwin_hil.vehicles.mavlink.arming_checks import frame_refusal
from skytwin_hil.vehicles.mavlink.autopilot import MavlinkAutopilot
from skytwin_hil.vehicles.mavlink.client import Dialect
from skytwin_hil.vehicles.mavlink.messages import RATES_HZ
from skytwin_hil.vehicles.offboard.aircraft import Telemetry

EARTH_RADIUS_M = 6_378_100.0

_STAMPED = ("LOCAL_POSITION_NED", "ATTITUDE_QUATERNION")
_NO_POSITION_S = 0.15
"""By how much its attitude may be newer than its position, before that counts as withheld."""


class ArduCopter(MavlinkAutopilot):
    dialect = Dialect("ArduCopter", mavlink.MAV_AUTOPILOT_ARDUPILOTMEGA)
    control_type = ArduCopterControl
    control: ArduCopterControl
    estimator_message = "EKF_STATUS_REPORT"
    rates_hz = RATES_HZ | {estimator_message: 5}
    earth_radius_m = EARTH_RADIUS_M

    def find(self) -> None:
        """Wait for its first heartbeat. ArduPilot's other vehicles number their modes otherwise."""
        super().find()
        if refusal := frame_refusal(self.client.latest["HEARTBEAT"].type):
            raise SkyTwinError(f"The autopilot at {self.client.link.url} is ArduPilot. {refusal}")

    def _reported_telemetry(self) -> Telemetry:
        """Return its telemetry. With no position it sends none: the link is not to blame."""
        told, client = super()._reported_telemetry(), self.client
        status = client.latest.get(self.estimator_message)
        if status and told.valid and not status.flags & mavlink.EKF_CONST_POS_MODE:
            return replace(told, taking_off=self.control.is_taking_off)
        position, attitude = (client.latest[name] for name in _STAMPED)
        if (newer_s := (attitude.time_boot_ms - position.time_boot_ms) / 1000) > _NO_POSITION_S:
            told = replace(told, heard_s=told.heard_s + newer_s, clock_s=None)
        return replace(told, valid=False, taking_off=self.control.is_taking_off)

    def _briefing(self) -> dict[str, object]:
        return briefing(self._read_failsafes())

    def _parameter_refusals(self) -> list[str | None]:
        parameters = self._read_failsafes()
        return [
            *loss_refusals(parameters),
            None if self._simulator else radio_failsafe_refusal(parameters),
        ]

    def _commit(self, custom_version: bytes) -> str:
        return custom_version.strip(b"\0").decode("ascii", "replace")

    def _read_failsafes(self) -> dict[str, float]:
        parameters = self.client.parameters(*PARAMETERS)
        self.failsafes = failsafes_of(parameters)
        self.accelerations_m_s2 = accelerations_m_s2(parameters)
        self.control.loss_s = max(parameters.get("GUID_TIMEOUT", 0), LONGEST_TIMEOUT_S)
        return parameters
