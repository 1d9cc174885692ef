"""What is particular to ArduCopter in its control over MAVLink."""

import re
from collections.abc import Callable
from dataclasses import replace
from types import MappingProxyType

from pymavlink.dialects.v20 import ardupilotmega as mavlink

from skytwin_hil.vehicles.mavlink.arming_checks import recent_texts
from skytwin_hil.vehicles.mavlink.client import MavlinkClient
from skytwin_hil.vehicles.mavlink.control import MavlinkControl
from skytwin_hil.vehicles.mavlink.messages import send_setpoint
from skytwin_hil.vehicles.offboard.aircraft import Telemetry
from skytwin_hil.vehicles.offboard.transit import LIFT_M
from skytwin_hil.vehicles.setpoint_generator import TrajectorySetpoint
from skytwin_replay.episode.episode import Event, Layer
from skytwin_replay.readers.logs.autopilots.mavlink import mode_namer

_NO_ACCELERATION = 0x1C0
_CHECKS_S = 1.2
"""Its arming checks depend on the mode, and run once a second."""
_REPEAT_S, _LIFT_OFF_S, _TAKE_OFF_S = 1.0, 8.0, 20.0
"""By 10 s on the ground, it would have disarmed itself."""
_EXPLAINING_S, _RECENT_S = 0.25, 2.0
_TROUBLE = re.compile(r"failsafe|^crash|^battery .* is (low|critical)", re.IGNORECASE)
_NO_POSITION = re.compile(r"^EKF (failsafe:|variance)", re.IGNORECASE)

copter_mode_name = mode_namer("ArduPilot", mavlink.MAV_TYPE_QUADROTOR)


class ArduCopterControl(MavlinkControl):
    name = "ArduCopter"
    # Loiter follows the throttle stick, and so sinks if that is down or there is no radio.
    offboard_mode, hold_mode = "Guided", "Brake"
    modes = MappingProxyType({"Guided": (4,), "Brake": (17,), "Land": (9,)})
    after_silence = "by when it has stopped following setpoints"

    def __init__(self, client: MavlinkClient, telemetry: Callable[[], Telemetry]) -> None:
        self._lifting_since_s: float | None = None
        self._lift_asked_s = 0.0
        self._unexplained: Event | None = None
        self.arming_tries = 1
        """A refusal can pass by itself. Only a simulation may be asked again."""
        super().__init__(client, telemetry)

    @property
    def is_taking_off(self) -> bool:
        return self._lifting_since_s is not None and self._sent_s is not None

    @property
    def is_beyond_fence(self) -> bool:
        status = self._client.latest["SYS_STATUS"]
        failing = status.onboard_control_sensors_enabled & ~status.onboard_control_sensors_health
        return bool(failing & mavlink.MAV_SYS_STATUS_GEOFENCE)

    def engage(self, check_wanted: Callable[[], None]) -> None:
        """Arm, and begin to take off. Setpoints alone would not lift it."""
        super().engage(check_wanted)
        if self._our_modes:
            self._lifting_since_s = self._now_s()
            self._ask_to_lift()

    def send(self, setpoint: TrajectorySetpoint) -> None:
        if not self.is_taking_off:  # A setpoint would cancel the take-off.
            super().send(setpoint)

    def hold(self) -> None:
        """Stop in Guided, and then enter Brake, which alone takes 5 m to stop from 3 m/s."""
        if not self.is_taking_off:
            return super().hold()
        try:
            self._hand_to(self.hold_mode)
        finally:
            self._sent_s = None

    def check_link(self) -> None:
        super().check_link()
        if self.is_taking_off:
            self._watch_take_off()
        if ending := self._unexplained:
            self._unexplained = None
            self._client.run_for(_EXPLAINING_S)
            self.events.append(self._explained(ending))

    def reasons(self, since_s: float) -> str:
        said = recent_texts(self._client, since_s)
        complaints = [text for text in said if "Arm:" in text]
        return "; ".join(complaints or said) or "it gives no reason"

    def trouble(self) -> tuple[str, Layer] | None:
        """Return why it has just acted by itself, and the layer at fault; or None if it has not."""
        client, now_s = self._client, self._now_s()
        said = [each.text for each in client.texts[-20:] if now_s - each.t_s < _RECENT_S]
        if self._lost_position() or any(map(_NO_POSITION.search, said)):
            return "it had lost its position", "estimator"
        if self.is_beyond_fence:
            return "it had left its own fence", "vehicle"
        text = next(filter(_TROUBLE.search, said), None)
        return (f'it said "{text}"', "vehicle") if text else None

    def _mode_name(self, custom_mode: int) -> str:
        return copter_mode_name(custom_mode)

    def _transmit(self, setpoint: TrajectorySetpoint) -> None:
        """Send a position and a velocity, even one of zero: a new mask restarts its controllers.

        It would go on accelerating after a last setpoint that held an acceleration.
        """
        send_setpoint(self._client, setpoint, _NO_ACCELERATION)

    def _lead_in(self) -> None:
        """Return no setpoint, since it needs no stream before Guided."""

    def _leave_offboard(self) -> None:
        """Leave it in Guided, which is harmless on the ground."""

    def _arm(self, check_wanted: Callable[[], None]) -> bool:
        for _ in range(self.arming_tries):
            self._await(lambda: False, _CHECKS_S)
            if super()._arm(check_wanted):
                return True
        return False

    def _check_control(self) -> None:
        """Stop at once, but hold the ending back: its reason comes in other messages.

        Its fence and its crash check change the mode or disarm just as a pilot does.
        """
        before = len(self.events)
        super()._check_control()
        if len(self.events) > before:
            self._unexplained = self.events.pop()

    def _explained(self, ending: Event) -> Event:
        if (trouble := self.trouble()) is None:
            return ending
        how = f", in {self.mode}" if self.armed else ", and disarmed it"
        text = f"{self.name}'s failsafe took over{'' if self._is_offboard() else how}"
        return replace(ending, kind="safety_stop", text=f"{text}: {trouble[0]}.", layer=trouble[1])

    def _ask_to_lift(self) -> None:
        self._lift_asked_s = self._now_s()
        self._client.command(mavlink.MAV_CMD_NAV_TAKEOFF, 0, 0, 0, 0, 0, 0, LIFT_M)

    def _watch_take_off(self) -> None:
        assert self._lifting_since_s is not None
        self._sent_s = now_s = self._now_s()
        took_s = now_s - self._lifting_since_s
        state = self._client.latest["EXTENDED_SYS_STATE"].landed_state
        is_down = state == mavlink.MAV_LANDED_STATE_ON_GROUND
        is_unheard = not self._client.results[mavlink.MAV_CMD_NAV_TAKEOFF]
        if state == mavlink.MAV_LANDED_STATE_IN_AIR or took_s > _TAKE_OFF_S:
            self._lifting_since_s = None
        elif is_down and took_s > _LIFT_OFF_S:
            self.lose("safety_stop", "Commands were not followed: it did not take off.", "vehicle")
            self._switch(self.hold_mode)  # Or it could still lift off, with nobody in control.
        elif is_down and is_unheard and now_s - self._lift_asked_s > _REPEAT_S:
            self._ask_to_lift()
