"""A PX4 SITL that somebody else commands, as SkyTwin sees it on a slow link of its own."""

import math
from dataclasses import replace
from functools import partial

from pymavlink.dialects.v20 import common as mavlink

from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.vehicles.errors import LinkLostError
from skytwin_hil.vehicles.faults.schedule import FaultSchedule
from skytwin_hil.vehicles.mavlink.client import message_id
from skytwin_hil.vehicles.mavlink.connection import MavlinkConnection
from skytwin_hil.vehicles.mavlink.missions import upload_mission
from skytwin_hil.vehicles.px4.arming_checks import NO_OFFBOARD_SIGNAL, NO_POSITION, px4_reasons
from skytwin_hil.vehicles.px4.lockstep import PacedPort, Px4Lockstep
from skytwin_hil.vehicles.px4.sim_sensors import Px4World
from skytwin_hil.vehicles.px4.sitl.aircraft import SitlAircraft
from skytwin_replay.episode.episode import Event
from skytwin_replay.episode.mission import Mission

_RATES_HZ = {
    "LOCAL_POSITION_NED": 20,
    "ATTITUDE_QUATERNION": 20,
    "POSITION_TARGET_LOCAL_NED": 10,
    "EXTENDED_SYS_STATE": 5,
    "ESTIMATOR_STATUS": 2,
    "SYS_STATUS": 2,
}
_UNWANTED = (
    *("ALTITUDE", "ATTITUDE", "ATTITUDE_TARGET", "DISTANCE_SENSOR", "GLOBAL_POSITION_INT"),
    *("GPS_RAW_INT", "HIGHRES_IMU", "MOUNT_ORIENTATION", "NAV_CONTROLLER_OUTPUT", "ODOMETRY"),
    *("OBSTACLE_DISTANCE", "OPTICAL_FLOW_RAD", "POSITION_TARGET_GLOBAL_INT", "RC_CHANNELS"),
    *("SERVO_OUTPUT_RAW", "TIMESYNC", "VFR_HUD", "WIND_COV"),
)
"""The link carries 4,000 bytes a second. PX4 slows all of its streams if they need more."""
_ESC_IDS = (290, 291)
_POLL_S, _SILENT_S, _RECENT_S, _READY_S, _STARTING_S = 0.2, 5.0, 2.0, 30.0, 5.0
_EXPLAINING_S = 0.2
_MISSION_MODE = (4, 4)


class ObservedPx4(SitlAircraft):
    def __init__(
        self,
        link: MavlinkConnection,
        paced: PacedPort,
        lockstep: Px4Lockstep,
        world: Px4World,
        faults: FaultSchedule,
    ) -> None:
        super().__init__(link, paced, lockstep)
        self._world = world
        link.skips_unused = False
        self.uses_gps = True
        self._has_link_faults = faults.has("link")
        self._polled_s, self._status, self._mode = 0.0, 0, ""
        self._unexplained: tuple[float, str] | None = None

    def wait_until_ready(self) -> None:
        """Wait until it can be armed. With its GPS switched off, wait only for a position."""
        client = self.client
        self.uses_gps = all(client.parameters("EKF2_GPS_CTRL", "SYS_HAS_GPS").values())

        def is_ready() -> bool:
            has_home = self.control.is_ready and "HOME_POSITION" in client.latest
            return self.telemetry.valid and (has_home or not self.uses_gps)

        if not client.until(is_ready, _READY_S, partial(client.ask_for, "HOME_POSITION")):
            raise SkyTwinError(f"PX4 did not become ready to arm: {px4_reasons(client, 0)}.")
        if self.uses_gps:
            self.local_frame()
        # A heartbeat makes PX4 send its texts, but would hide the loss of a ground station.
        client.beats = not client.parameters("NAV_DLL_ACT").get("NAV_DLL_ACT")

    def run(self, duration_s: float) -> list[Event]:
        client = self.client
        if self.now_s - self._polled_s >= _POLL_S - 1e-3:
            self._polled_s = self.now_s
            client.ask_for("HEARTBEAT")
        events = super().run(duration_s)
        if self.now_s - client.heard_s["HEARTBEAT"] > _SILENT_S:
            raise LinkLostError(f"PX4 has said nothing for {_SILENT_S:g} s: it has hung.")
        if (changed := client.latest.get("PARAM_VALUE")) and changed.param_id == "NAV_DLL_ACT":
            client.beats = not changed.param_value
        return events + self._troubles() + self._explained()

    def fly_mission(self, mission: Mission) -> None:
        client, control, began_s = self.client, self.control, self.now_s
        upload_mission(client, mission.items)

        def start() -> None:
            if control.mode != "Mission":
                client.command(mavlink.MAV_CMD_DO_SET_MODE, 1, *_MISSION_MODE)
            else:
                client.command(mavlink.MAV_CMD_COMPONENT_ARM_DISARM, 1)
            client.ask_for("HEARTBEAT")

        if not client.until(lambda: control.armed, _STARTING_S, start, 0.5):
            raise SkyTwinError(f"PX4 would not start the mission: {px4_reasons(client, began_s)}.")

    def _troubles(self) -> list[Event]:
        """Return an event if a termination has just begun, and ask about a new failsafe."""
        status, before = self.client.latest["HEARTBEAT"].system_status, self._status
        mode, self._mode, self._status = self._mode, self.control.mode, status
        if status == before or not self.control.armed:
            return []
        if status == mavlink.MAV_STATE_FLIGHT_TERMINATION:
            self._world.stop_motors()
            return [Event(self.now_s, "termination")]
        is_failsafe = status in (mavlink.MAV_STATE_CRITICAL, mavlink.MAV_STATE_EMERGENCY)
        if is_failsafe and self.telemetry.airborne and not self._unexplained:
            # Unasked, PX4 may list what it lacks only 2 s later.
            self.client.command(mavlink.MAV_CMD_RUN_PREARM_CHECKS)
            self._unexplained = self.now_s, mode
        return []

    def _explained(self) -> list[Event]:
        """Return the event of a failsafe, once PX4 has had the time to say why."""
        if not self._unexplained or self.now_s - self._unexplained[0] < _EXPLAINING_S:
            return []
        (t_s, mode_before), self._unexplained = self._unexplained, None
        return [replace(self._failsafe(mode_before), t_s=t_s)]

    def _failsafe(self, mode_before: str) -> Event:
        now_s, heard_s = self.now_s, self.client.event_heard_s
        is_lost, is_unfed = (
            now_s - heard_s.get(each, -math.inf) < _RECENT_S
            for each in (NO_POSITION, NO_OFFBOARD_SIGNAL)
        )
        if is_lost or not self.telemetry.valid:
            return Event(now_s, "failsafe", "PX4 had lost its position.", "estimator")
        if is_unfed and mode_before == "Offboard":
            text = "Setpoints had stopped reaching PX4."
            return Event(now_s, "failsafe", text, "link" if self._has_link_faults else "program")
        said = [each.text for each in self.client.texts if now_s - each.t_s < _RECENT_S]
        return Event(now_s, "failsafe", "; ".join(dict.fromkeys(said)))

    def _ask_for_rates(self) -> None:
        stopped = dict.fromkeys([*map(message_id, _UNWANTED), *_ESC_IDS], -1.0)
        wanted = {message_id(name): 1e6 / rate_hz for name, rate_hz in _RATES_HZ.items()}
        for number, interval_us in (stopped | wanted).items():
            self.client.command(mavlink.MAV_CMD_SET_MESSAGE_INTERVAL, number, interval_us)
            self.client.run(0.03)  # PX4 takes one such change at a time.

    def _wait_for_estimate(self) -> None:
        """Leave that to `wait_until_ready`, since without GPS no home position comes."""
