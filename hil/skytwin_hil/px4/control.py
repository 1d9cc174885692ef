"""Taking control of PX4, noticing when it is gone, and giving it back.

An ack can say "accepted" of a change that is then refused, so only a heartbeat confirms a step.
"""

import math
from collections.abc import Callable

import numpy as np
from pymavlink.dialects.v20 import common as mavlink

from skytwin_hil.piloting.aircraft import Telemetry
from skytwin_hil.px4.client import Client
from skytwin_hil.px4.link import Message
from skytwin_hil.px4.messages import send_setpoint
from skytwin_hil.px4.refusals import FAILSAFE_ENTERED, NO_OFFBOARD_SIGNAL, its_reasons
from skytwin_hil.vehicles.pacing import TICK_S, Guidance
from skytwin_replay.episode import Event, Layer
from skytwin_replay.px4_modes import mode_name
from skytwin_scene.arrays import vec3
from skytwin_scene.errors import SkyTwinError

_MODES = {"Offboard": (6, 0), "Hold": (4, 3), "Land": (4, 6)}
_FAILSAFES = (
    mavlink.MAV_STATE_CRITICAL,
    mavlink.MAV_STATE_EMERGENCY,
    mavlink.MAV_STATE_FLIGHT_TERMINATION,
)
_LEAD_IN_S = 1.2
"""PX4's guide asks for a second of setpoints before Offboard."""
_CONFIRM_S = 4.0
_READY_S = 10.0
_BRAKE_S, _BRAKED_M_S = 2.0, 0.5
_POLL_S = 0.2
"""Unasked, PX4 shows a takeover up to a second late."""


class Control:
    def __init__(self, client: Client, telemetry: Callable[[], Telemetry]) -> None:
        self._client, self._telemetry = client, telemetry
        client.on_heartbeat = self._watch
        self.news: list[Event] = []
        self.loss_s = 1.0
        """How long PX4 waits for a setpoint before its failsafe."""
        self.mode, self.armed = "", False
        self._ours: set[str] = set()
        """The modes that we have asked for. Any other means that control has gone."""
        self._sent_s: float | None = None
        self._engaged_s = self._polled_s = 0.0

    @property
    def is_ready(self) -> bool:
        health = self._client.latest["SYS_STATUS"].onboard_control_sensors_health
        return bool(health & mavlink.MAV_SYS_STATUS_PREARM_CHECK)

    def engage(self, check_wanted: Callable[[], None]) -> None:
        began_s, here = self._client.clock.now_s, self._here()

        def stream() -> None:
            send_setpoint(self._client, here)

        self._client.run_for(_LEAD_IN_S, stream)
        try:
            if not self._switch("Offboard", stream):
                raise SkyTwinError(f"PX4 refused to enter Offboard: {self._reasons(began_s)}.")
            self._await(lambda: self.is_ready or self.mode != "Offboard", _READY_S, stream)
            if not self._arm(stream, check_wanted):
                raise SkyTwinError(f"PX4 refused to arm: {self._reasons(began_s)}.")
        except SkyTwinError:
            self._back_out()
            raise
        self._ours = {"Offboard"}
        self._engaged_s = self._sent_s = self._client.clock.now_s

    def send(self, guidance: Guidance) -> None:
        """PX4 re-enters Offboard by itself when setpoints resume, so after a failsafe none may."""
        now_s = self._client.clock.now_s
        if self._sent_s is not None and now_s - self._sent_s > self.loss_s:
            self.lose("link_lost", f"No setpoint left for {now_s - self._sent_s:.1f} s.", "link")
        if self._sent_s is not None:
            self._sent_s = now_s
            send_setpoint(self._client, guidance)

    def check_link(self) -> None:
        """A short failsafe can fall between two heartbeats, so its other signs count too."""
        client = self._client
        deaf_s = client.clock.now_s - max(client.heard_s.get("COMMAND_ACK", 0), self._engaged_s)
        if self._sent_s is not None and deaf_s > self.loss_s:
            text = f"PX4 did not answer for {deaf_s:.1f} s, which is when its failsafe starts."
            self.lose("link_lost", text, "link")
        if self._ours and client.event_heard_s.get(FAILSAFE_ENTERED, 0) > self._engaged_s:
            self._failsafe()
        if self._ours:
            self._poll(urgently=deaf_s > 1.5 * _POLL_S)

    def hold(self) -> None:
        """It brakes first, in Offboard, since Hold takes twice the distance to stop."""
        here, valid = self._here(), self._telemetry().valid

        def is_slow() -> bool:
            return float(np.linalg.norm(self._telemetry().velocity_m_s)) < _BRAKED_M_S

        def stream() -> None:
            if valid:
                self.send(here)

        self._await(lambda: not (valid and self._ours) or is_slow(), _BRAKE_S, stream)
        try:
            self._hand_to("Hold", stream)
        finally:
            self._sent_s = None

    def land(self) -> None:
        self._hand_to("Land", lambda: None)

    def lose(self, ending: str, text: str, layer: Layer | None = None) -> None:
        if self._ours:
            self.news.append(Event(self._client.clock.now_s, ending, text, layer))
        self._ours, self._sent_s = set(), None

    def _hand_to(self, mode: str, stream: Callable[[], None]) -> None:
        # The pilot may have taken over since the last heartbeat, and must not be overruled.
        began_s = self._client.clock.now_s
        if not (self._hear_anew(stream) and self._ours):
            raise SkyTwinError(f"{mode} was not commanded, since PX4 is no longer ours to command.")
        self._ours.add(mode)
        if not self._switch(mode, stream):
            self._sent_s = None
            raise SkyTwinError(f"PX4 did not enter {mode}: {self._reasons(began_s)}.")
        self._ours &= {mode}

    def _switch(self, mode: str, stream: Callable[[], None]) -> bool:
        was_ours = bool(self._ours)

        def settled() -> bool:
            return self.mode == mode or (was_ours and not self._ours)

        for _ in range(round(_CONFIRM_S)):
            self._client.command(mavlink.MAV_CMD_DO_SET_MODE, 1, *_MODES[mode])
            if self._await(settled, 1.0, stream):
                break
        return self.mode == mode

    def _arm(self, stream: Callable[[], None], check_wanted: Callable[[], None]) -> bool:
        """It is asked again only if the request was lost, never after a refusal."""
        arm, results = mavlink.MAV_CMD_COMPONENT_ARM_DISARM, self._client.results
        for _ in range(round(_CONFIRM_S)):
            if not self._hear_anew(stream) or self.mode != "Offboard":
                raise SkyTwinError(f"Arming was given up: PX4 is silent, or in {self.mode}.")
            check_wanted()
            self._client.command(arm, 1)
            if self._await(lambda: results[arm] or self.armed, 1.0, stream):
                break
        if any(results[arm]):
            return False
        if not self._await(lambda: self.armed, _CONFIRM_S, stream):
            raise SkyTwinError("PX4 did not confirm arming. It MAY BE ARMED, so keep clear of it.")
        return True

    def _hear_anew(self, stream: Callable[[], None]) -> bool:
        old = self._client.latest["HEARTBEAT"]
        return self._await(lambda: self._client.latest["HEARTBEAT"] is not old, 1.5, stream)

    def _reasons(self, since_s: float) -> str:
        return its_reasons(self._client, since_s)

    def _back_out(self) -> None:
        """Left in Offboard with no stream, it could not be armed, and SITL would stop answering."""
        if self.mode == "Offboard":
            self._switch("Hold", lambda: None)

    def _await(
        self, done: Callable[[], object], timeout_s: float, stream: Callable[[], None]
    ) -> bool:
        def each_tick() -> None:
            stream()
            self._poll()

        return self._client.until(done, timeout_s, each_tick, TICK_S / 2)

    def _poll(self, urgently: bool = False) -> None:
        if urgently or self._client.clock.now_s - self._polled_s >= _POLL_S - 1e-3:
            self._polled_s = self._client.clock.now_s
            self._client.ask_for("HEARTBEAT")

    def _here(self) -> Guidance:
        pose = self._telemetry().pose
        return Guidance(vec3(pose.position_m), pose.yaw_rad)

    def _watch(self, heartbeat: Message) -> None:
        now_s, mode = self._client.clock.now_s, mode_name(heartbeat.custom_mode)
        armed = bool(heartbeat.base_mode & mavlink.MAV_MODE_FLAG_SAFETY_ARMED)
        if mode != self.mode:
            self.news.append(Event(now_s, "mode", mode))
        if armed != self.armed:
            self.news.append(Event(now_s, "armed" if armed else "disarmed"))
        self.mode, self.armed = mode, armed
        if not self._ours:
            return
        if heartbeat.system_status in _FAILSAFES:
            self._failsafe()
        elif not armed and "Land" in self._ours:
            self._ours = set()
        elif not armed:
            self.lose("takeover", "PX4 was disarmed.")
        elif mode not in self._ours:
            self.lose("takeover", f"PX4 was switched to {mode}.")

    def _failsafe(self) -> None:
        now_s = self._client.clock.now_s
        missed_s = self._client.event_heard_s.get(NO_OFFBOARD_SIGNAL, -math.inf)
        text = "PX4's failsafe took over" + ("" if self.mode in self._ours else f", in {self.mode}")
        if not self._telemetry().valid:
            self.lose("safety_stop", f"{text}: it had lost its position.", "estimator")
        elif self._sent_s is not None and now_s - missed_s < 2:
            self.lose("link_lost", f"{text}: setpoints were not reaching it.", "link")
        else:
            self.lose("safety_stop", f"{text}.", "vehicle")
