"""PX4 as an `Aircraft`, on any link and either clock."""

from pymavlink.dialects.v20 import common as mavlink

from skytwin_core.geometry.local_frame import PX4_EARTH_RADIUS_M
from skytwin_hil.vehicles.mavlink.autopilot import MavlinkAutopilot
from skytwin_hil.vehicles.mavlink.client import Dialect
from skytwin_hil.vehicles.mavlink.messages import RATES_HZ
from skytwin_hil.vehicles.px4.control import Px4Control
from skytwin_hil.vehicles.px4.failsafes import (
    PARAMETERS,
    STICK_PARAMETERS,
    briefing,
    failsafes_of,
    loss_action_refusal,
)


class Px4(MavlinkAutopilot):
    dialect = Dialect("PX4", mavlink.MAV_AUTOPILOT_PX4, packs_integers=True, text_ends=("\t",))
    control_type = Px4Control
    estimator_message = "ESTIMATOR_STATUS"
    rates_hz = RATES_HZ | {"ODOMETRY": 10, estimator_message: 5}
    earth_radius_m = PX4_EARTH_RADIUS_M

    def _briefing(self) -> dict[str, object]:
        return briefing(self._read_failsafes() | self.client.parameters(*STICK_PARAMETERS, spare=1))

    def _parameter_refusals(self) -> list[str | None]:
        return [loss_action_refusal(self._read_failsafes())]

    def _commit(self, custom_version: bytes) -> str:
        return custom_version[::-1].hex()[:10]

    def _read_failsafes(self) -> dict[str, float]:
        parameters = self.client.parameters(*PARAMETERS)
        self.failsafes = failsafes_of(parameters)
        self.control.loss_s = parameters.get("COM_OF_LOSS_T", self.control.loss_s)
        return parameters
