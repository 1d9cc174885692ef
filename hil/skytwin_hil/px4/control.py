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
from skytwin_hil.px4.refusals import NO_OFFBOARD_SIGNAL, its_reasons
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
        self._polled_s = 0.0

    @property
    def is_ready(self) -> bool:
        health = self._client.latest["SYS_STATUS"].onboard_control_sensors_health
        return bool(health & mavlink.MAV_SYS_STATUS_PREARM_CHECK)

    def engage(self) -> None:
        began_s, here = self._client.clock.now_s, self._here()

        def stream() -> None:
            send_setpoint(self._client, here)

        self._await(lambda: False, _LEAD_IN_S, stream)
        refused = "enter Offboard"
        if self._switch("Offboard", stream):
            self._await(lambda: self.is_ready, _READY_S, stream)
            refused = "" if self._arm(stream) else "arm"
        if refused:
            self._back_out()
            raise SkyTwinError(f"PX4 refused to {refused}: {its_reasons(self._client, began_s)}.")
        self._ours, self._sent_s = {"Offboard"}, self._client.clock.now_s

    def send(self, guidance: Guidance) -> None:
        """PX4 re-enters Offboard by itself when setpoints resume, so after a failsafe none may."""
        now_s = self._client.clock.now_s
        if self._sent_s is not None and now_s - self._sent_s > self.loss_s:
            self.lose("link_lost", f"No setpoint left for {now_s - self._sent_s:.1f} s.", "link")
        if self._sent_s is not None:
            self._sent_s = now_s
            send_setpoint(self._client, guidance)

    def check_link(self) -> None:
        silence_s = self._client.clock.now_s - max(self._client.heard_s.values())
        if self._sent_s is not None and silence_s > self.loss_s:
            text = f"PX4 was silent for {silence_s:.1f} s, which is when its failsafe starts."
            self.lose("link_lost", text, "link")
        if self._ours:
            self._poll()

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
        began_s, old = self._client.clock.now_s, self._client.latest["HEARTBEAT"]
        heard = self._await(lambda: self._client.latest["HEARTBEAT"] is not old, 1.5, stream)
        if not (heard and self._ours):
            raise SkyTwinError(f"{mode} was not commanded, since PX4 is no longer ours to command.")
        self._ours.add(mode)
        if not self._switch(mode, stream):
            self._sent_s = None
            raise SkyTwinError(f"PX4 did not enter {mode}: {its_reasons(self._client, began_s)}.")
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

    def _arm(self, stream: Callable[[], None]) -> bool:
        """It is asked again only if the request was lost, never after a refusal."""
        arm = mavlink.MAV_CMD_COMPONENT_ARM_DISARM
        for _ in range(round(_CONFIRM_S)):
            self._client.command(arm, 1)
            if self._await(lambda: self._client.results[arm], 1.0, stream):
                break
        refused = any(self._client.results[arm])
        return not refused and self._await(lambda: self.armed, _CONFIRM_S, stream)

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

    def _poll(self) -> None:
        if self._client.clock.now_s - self._polled_s >= _POLL_S - 1e-3:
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
        text = f"PX4's failsafe took over, in {self.mode}"
        if not self._telemetry().valid:
            self.lose("safety_stop", f"{text}: it had lost its position.", "estimator")
        elif self._sent_s is not None and now_s - missed_s < 2:
            self.lose("link_lost", f"{text}: setpoints were not reaching it.", "link")
        else:
            self.lose("safety_stop", f"{text}.", "vehicle")
