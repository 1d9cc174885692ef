"""An ArduCopter SITL that somebody else commands, as SkyTwin sees it on a link of its own."""

import math
from dataclasses import replace

from pymavlink.dialects.v20 import common as mavlink

from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.vehicles.ardupilot.autopilot import ArduCopter
from skytwin_hil.vehicles.mavlink.client import MavlinkClient
from skytwin_hil.vehicles.mavlink.missions import upload_mission
from skytwin_replay.episode.episode import Event
from skytwin_replay.episode.mission import Mission, MissionItem

_STARTING_S = 10.0
_EXPLAINED_S = 0.25
"""By then it has said why it acted."""
_IN_AIR = mavlink.MAV_LANDED_STATE_IN_AIR
_TARGET = "POSITION_TARGET_LOCAL_NED"


class ObservedCopter(ArduCopter):
    rates_hz = ArduCopter.rates_hz | {_TARGET: 10, "HEARTBEAT": 5}

    def __init__(self, client: MavlinkClient, connect_s: float, simulator: bool = False) -> None:
        super().__init__(client, connect_s, simulator)
        # It would pass our heartbeats on to the user's program.
        client.beats = client.link.skips_unused = False
        self._was_in_trouble = False
        self._trouble_s = math.inf

    def run(self, duration_s: float) -> list[Event]:
        events = super().run(duration_s)
        self._blank_unused_target()
        return events + self._failsafes()

    def fly_mission(self, mission: Mission) -> None:
        """Arm in Guided, and start the mission by command. Auto would wait for a throttle stick."""
        client, control, began_s = self.client, self.control, self.now_s
        upload_mission(client, mission_items(mission))

        def start() -> None:
            if control.armed:
                client.command(mavlink.MAV_CMD_MISSION_START)
            elif control.mode == control.offboard_mode:
                client.command(mavlink.MAV_CMD_COMPONENT_ARM_DISARM, 1)
            else:
                client.command(mavlink.MAV_CMD_DO_SET_MODE, 1, *control.modes["Guided"])

        if not client.until(lambda: control.mode == "Auto", _STARTING_S, start, 0.5):
            raise SkyTwinError(
                f"ArduCopter would not start the mission: {control.reasons(began_s)}."
            )

    def _blank_unused_target(self) -> None:
        """Mark the parts of its target that do not count with NaN, as PX4 does. It sends zeros."""
        if target := self.client.latest.get(_TARGET):
            is_guided = self.control.mode == self.control.offboard_mode
            is_up = self.client.latest["EXTENDED_SYS_STATE"].landed_state == _IN_AIR
            if target.type_mask & mavlink.POSITION_TARGET_TYPEMASK_X_IGNORE or not (
                is_guided and is_up
            ):
                target.x = math.nan
            target.yaw = math.nan

    def _failsafes(self) -> list[Event]:
        """Return an event for a failsafe, or a breach of its own fence, that has just begun."""
        control = self.control
        is_in_trouble = control.armed and (control.in_failsafe or control.is_beyond_fence)
        if is_in_trouble and not self._was_in_trouble and self.telemetry.airborne:
            self._trouble_s = self.now_s
        self._was_in_trouble = is_in_trouble
        if self.now_s - self._trouble_s < _EXPLAINED_S:
            return []
        self._trouble_s = math.inf
        if trouble := control.trouble():
            return [
                Event(
                    self.now_s, "failsafe", f"{trouble[0][0].upper()}{trouble[0][1:]}.", trouble[1]
                )
            ]
        return [Event(self.now_s, "failsafe")]


def mission_items(mission: Mission) -> list[MissionItem]:
    """Return the items after one for home, which ArduPilot counts as item 0."""
    assert mission.home
    home = MissionItem(
        mavlink.MAV_CMD_NAV_WAYPOINT, mavlink.MAV_FRAME_GLOBAL, (0, 0, 0, 0), *mission.home
    )
    return [home, *map(_for_ardupilot, mission.items)]


def _for_ardupilot(item: MissionItem) -> MissionItem:
    """Return an item with zero for each value that is not set, and with its jump renumbered."""
    first, second, third, fourth, latitude, longitude, altitude_m = (
        0.0 if math.isnan(value) else value
        for value in (*item.params, item.latitude_deg, item.longitude_deg, item.altitude_m)
    )
    return replace(
        item,
        params=(first + (item.command == mavlink.MAV_CMD_DO_JUMP), second, third, fourth),
        latitude_deg=latitude,
        longitude_deg=longitude,
        altitude_m=altitude_m,
    )
