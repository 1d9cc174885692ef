"""Control of PX4 over MAVLink. Its heartbeats, which we ask for often, confirm each step."""

import math
from collections.abc import Callable

from pymavlink.dialects.v20 import common as mavlink

from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.vehicles.mavlink.client import MavlinkClient
from skytwin_hil.vehicles.mavlink.connection import Message
from skytwin_hil.vehicles.mavlink.messages import send_setpoint
from skytwin_hil.vehicles.offboard.aircraft import Telemetry
from skytwin_hil.vehicles.px4.arming_checks import (
    FAILSAFE_ENTERED,
    NO_OFFBOARD_SIGNAL,
    NO_POSITION,
    px4_reasons,
)
from skytwin_hil.vehicles.px4.offboard import UNCONFIRMED_ARMING, OffboardControl
from skytwin_hil.vehicles.setpoint_generator import TICK_S, TrajectorySetpoint
from skytwin_replay.episode.flight_modes import px4_mode_name

_MODES = {"Offboard": (6, 0), "Hold": (4, 3), "Land": (4, 6)}
_TRIES, _TRY_S = 4, 1.0
_READY_S = 10.0
_POLL_S = 0.2
"""How often to ask for a heartbeat. Otherwise PX4 shows a takeover up to a second late."""


class Px4Control(OffboardControl):
    def __init__(self, client: MavlinkClient, telemetry: Callable[[], Telemetry]) -> None:
        super().__init__(lambda: client.clock.now_s, telemetry)
        self._client, self._polled_s = client, 0.0
        client.on_heartbeat = self._on_heartbeat

    @property
    def is_ready(self) -> bool:
        health = self._client.latest["SYS_STATUS"].onboard_control_sensors_health
        return bool(health & mavlink.MAV_SYS_STATUS_PREARM_CHECK)

    def check_link(self) -> None:
        """End the flight if PX4 has stopped answering, or has entered a failsafe.

        A short failsafe can fall between two heartbeats, so its other signs count too.
        """
        client = self._client
        unanswered_s = self._now_s() - max(client.heard_s.get("COMMAND_ACK", 0), self._engaged_s)
        if self._sent_s is not None and unanswered_s > self.loss_s:
            text = (
                f"PX4 did not answer for {unanswered_s:.1f} s, which is when its failsafe starts."
            )
            self.lose("link_lost", text, "link")
        if client.event_heard_s.get(FAILSAFE_ENTERED, 0) > self._engaged_s:
            self._failsafe()
        if self._our_modes:
            self._poll(urgently=unanswered_s > 1.5 * _POLL_S)

    def _transmit(self, setpoint: TrajectorySetpoint) -> None:
        send_setpoint(self._client, setpoint)

    def _await(self, done: Callable[[], object], timeout_s: float) -> bool:
        def each_tick() -> None:
            self._repeat()
            self._poll()

        return self._client.until(done, timeout_s, each_tick, TICK_S / 2)

    def _await_report(self) -> bool:
        old = self._client.latest["HEARTBEAT"]
        return self._await(lambda: self._client.latest["HEARTBEAT"] is not old, 1.5)

    def _ask_for(self, mode: str, settled: Callable[[], bool]) -> None:
        for _ in range(_TRIES):
            self._client.command(mavlink.MAV_CMD_DO_SET_MODE, 1, *_MODES[mode])
            if self._await(settled, _TRY_S):
                return

    def _arm(self, check_wanted: Callable[[], None]) -> bool:
        """Ask PX4 to arm. The request is repeated only if it was lost, never after a refusal."""
        arm, results = mavlink.MAV_CMD_COMPONENT_ARM_DISARM, self._client.results
        self._await(lambda: self.is_ready or self.mode != "Offboard", _READY_S)
        for tried in range(_TRIES):
            if not self._await_report() or self.mode != "Offboard":
                given_up = f"Arming was given up: PX4 is silent, or in {self.mode}."
                raise SkyTwinError(UNCONFIRMED_ARMING if tried else given_up)
            check_wanted()
            self._client.command(arm, 1)
            if self._await(lambda: results[arm] or self.armed, _TRY_S):
                break
        if any(results[arm]):
            return False
        if not self._await(lambda: self.armed, _TRIES * _TRY_S):
            raise SkyTwinError(UNCONFIRMED_ARMING)
        return True

    def _reasons(self, since_s: float) -> str:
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

    def _poll(self, urgently: bool = False) -> None:
        if urgently or self._now_s() - self._polled_s >= _POLL_S - 1e-3:
            self._polled_s = self._now_s()
            self._client.ask_for("HEARTBEAT")

    def _on_heartbeat(self, heartbeat: Message) -> None:
        armed = bool(heartbeat.base_mode & mavlink.MAV_MODE_FLAG_SAFETY_ARMED)
        self._on_report(px4_mode_name(heartbeat.custom_mode), armed, heartbeat.system_status)
