"""The connections to a PX4 SITL whose world is the twin."""

import logging
import select
import time

from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.vehicles.mavlink.client import MavlinkClient
from skytwin_hil.vehicles.mavlink.connection import MavlinkConnection
from skytwin_hil.vehicles.mavlink.transport import StreamPort
from skytwin_hil.vehicles.px4.autopilot import Px4
from skytwin_hil.vehicles.px4.lockstep import PacedPort, Px4Lockstep
from skytwin_hil.vehicles.px4.sitl.instances import Instance
from skytwin_hil.vehicles.px4.sitl.launch import AIRFRAME
from skytwin_hil.vehicles.sitl.process import AutopilotProcess
from skytwin_replay.episode.episode import Event

log = logging.getLogger("skytwin")

_CONNECT_S = 30.0
"""A limit in simulated time."""


class SitlAircraft(Px4):
    def __init__(self, link: MavlinkConnection, paced: PacedPort, lockstep: Px4Lockstep) -> None:
        super().__init__(MavlinkClient(link, lockstep, [self.dialect]), _CONNECT_S)
        self._paced = paced

    def run(self, duration_s: float) -> list[Event]:
        events = super().run(duration_s)
        self._paced.let_px4_catch_up(self.now_s)
        return events


def accept(instance: Instance, process: AutopilotProcess | None, wait_s: float) -> StreamPort:
    """Wait for PX4 to connect to the simulator, and return the connection."""
    if process is None:
        log.info("%s", _how_to_start(instance.number))
    end_s = time.monotonic() + wait_s
    while time.monotonic() < end_s:
        if select.select([instance.listener], [], [], 0.05)[0]:
            return StreamPort(instance.listener.accept()[0])
        if instance.offboard.read().startswith((b"\xfd", b"\xfe")):
            # A PX4 that needs us says nothing until it has had a sensor sample.
            raise SkyTwinError(
                f"The PX4 at {instance.url} is running a simulator of its own, such as SIH or "
                f"Gazebo. Fly it with --vehicle mavlink --connect {instance.url}, or start it "
                f"with PX4_SYS_AUTOSTART={AIRFRAME} so that the twin is its world."
            )
        if process and not process.is_running:
            raise SkyTwinError(f"PX4 did not start. {process.exit_description()}")
    remedy = "A container needs `--network host`." if process else "Start it, or pass --px4."
    raise SkyTwinError(f"No PX4 called the twin within {wait_s:g} s. {remedy}")


def _how_to_start(instance: int) -> str:
    return (
        "Waiting for PX4. Pass --px4 to have it started for you, or run this in its checkout:\n"
        f"  PX4_SYS_AUTOSTART={AIRFRAME} build/px4_sitl_default/bin/px4 -i {instance}\n"
        "PX4 never reconnects, so start it anew for each flight."
    )
