"""What is particular to PX4 in its control over MAVLink."""

import math
from types import MappingProxyType

from skytwin_hil.vehicles.mavlink.control import MavlinkControl
from skytwin_hil.vehicles.mavlink.messages import send_setpoint
from skytwin_hil.vehicles.px4.arming_checks import (
    FAILSAFE_ENTERED,
    NO_OFFBOARD_SIGNAL,
    NO_POSITION,
    px4_reasons,
)
from skytwin_hil.vehicles.setpoint_generator import TrajectorySetpoint
from skytwin_replay.episode.flight_modes import px4_mode_name

_POSITION_AND_YAW = 0x9F8
_EVERYTHING = 0


class Px4Control(MavlinkControl):
    modes = MappingProxyType({"Offboard": (6, 0), "Hold": (4, 3), "Land": (4, 6)})
    after_silence = "which is when its failsafe starts"

    def check_link(self) -> None:
        """Also end the flight after a short failsafe, which can fall between two heartbeats."""
        super().check_link()
        if self._client.event_heard_s.get(FAILSAFE_ENTERED, 0) > self._engaged_s:
            self._failsafe()

    def _mode_name(self, custom_mode: int) -> str:
        return px4_mode_name(custom_mode)

    def _transmit(self, setpoint: TrajectorySetpoint) -> None:
        """Send a setpoint. Its velocity and acceleration count only if some rate is not zero."""
        rates = (*setpoint.velocity_m_s, *setpoint.acceleration_m_s2, setpoint.yaw_rate_rad_s)
        send_setpoint(self._client, setpoint, _EVERYTHING if any(rates) else _POSITION_AND_YAW)

    def reasons(self, since_s: float) -> str:
        return px4_reasons(self._client, since_s)

    def _lost_position(self) -> bool:
        """Return whether PX4 has lost its position, by its estimator or by its own report.

        Its failsafe can come before the estimator's status, and it then reports no signal too.
        """
        return super()._lost_position() or self._just_reported(NO_POSITION)

    def _missed_setpoints(self) -> bool:
        return self._just_reported(NO_OFFBOARD_SIGNAL)

    def _just_reported(self, event_id: int) -> bool:
        return self._now_s() - self._client.event_heard_s.get(event_id, -math.inf) < 2
