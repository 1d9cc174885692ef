"""Control of an autopilot over MAVLink. Heartbeats, which we ask for often, confirm each step."""

from abc import abstractmethod
from collections.abc import Callable, Mapping

from pymavlink.dialects.v20 import common as mavlink

from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.vehicles.mavlink.client import MavlinkClient
from skytwin_hil.vehicles.mavlink.connection import Message
from skytwin_hil.vehicles.mavlink.offboard import OffboardControl
from skytwin_hil.vehicles.offboard.aircraft import Telemetry
from skytwin_hil.vehicles.setpoint_generator import TICK_S

_TRIES, _TRY_S = 4, 1.0
_READY_S = 10.0
_POLL_S = 0.2
"""How often to ask for a heartbeat. Otherwise a takeover shows up to a second late."""


class MavlinkControl(OffboardControl):
    modes: Mapping[str, tuple[int, ...]]
    """The numbers that ask for each mode which SkyTwin commands."""
    after_silence: str
    """A clause on what the autopilot does after `loss_s`."""

    def __init__(self, client: MavlinkClient, telemetry: Callable[[], Telemetry]) -> None:
        super().__init__(lambda: client.clock.now_s, telemetry)
        self._client, self._polled_s = client, 0.0
        client.on_heartbeat = self._on_heartbeat
        if heartbeat := client.latest.get("HEARTBEAT"):
            self._on_heartbeat(heartbeat)

    @property
    def is_ready(self) -> bool:
        health = self._client.latest["SYS_STATUS"].onboard_control_sensors_health
        return bool(health & mavlink.MAV_SYS_STATUS_PREARM_CHECK)

    def check_link(self) -> None:
        """End the flight if the autopilot has stopped answering."""
        client = self._client
        unanswered_s = self._now_s() - max(client.heard_s.get("COMMAND_ACK", 0), self._engaged_s)
        if self._sent_s is not None and unanswered_s > self.loss_s:
            text = f"{self.name} did not answer for {unanswered_s:.1f} s, {self.after_silence}."
            self.lose("link_lost", text, "link")
        if self._our_modes:
            self._poll(urgently=unanswered_s > 1.5 * _POLL_S)

    @abstractmethod
    def _mode_name(self, custom_mode: int) -> str: ...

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
            self._client.command(mavlink.MAV_CMD_DO_SET_MODE, 1, *self.modes[mode])
            if self._await(settled, _TRY_S):
                return

    def _arm(self, check_wanted: Callable[[], None]) -> bool:
        """Ask it to arm. The request is repeated only if it was lost, never after a refusal."""
        arm, results = mavlink.MAV_CMD_COMPONENT_ARM_DISARM, self._client.results
        self._await(lambda: self.is_ready or not self._is_offboard(), _READY_S)
        for tried in range(_TRIES):
            if not self._await_report() or not self._is_offboard():
                given_up = f"Arming was given up: {self.name} is silent, or in {self.mode}."
                raise self._unconfirmed_arming() if tried else SkyTwinError(given_up)
            check_wanted()
            self._client.command(arm, 1)
            if self._await(lambda: results[arm] or self.armed, _TRY_S):
                break
        if any(results[arm]):
            return False
        if not self._await(lambda: self.armed, _TRIES * _TRY_S):
            raise self._unconfirmed_arming()
        return True

    def _poll(self, urgently: bool = False) -> None:
        if urgently or self._now_s() - self._polled_s >= _POLL_S - 1e-3:
            self._polled_s = self._now_s()
            self._client.ask_for("HEARTBEAT")

    def _on_heartbeat(self, heartbeat: Message) -> None:
        armed = bool(heartbeat.base_mode & mavlink.MAV_MODE_FLAG_SAFETY_ARMED)
        self._on_report(self._mode_name(heartbeat.custom_mode), armed, heartbeat.system_status)
