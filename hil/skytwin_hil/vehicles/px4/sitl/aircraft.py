"""A PX4 SITL whose world is the twin, from its launch to its end."""

import logging
import select
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from pymavlink.dialects.v20 import common as mavlink

from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.vehicles.errors import LinkLostError
from skytwin_hil.vehicles.mavlink.connection import MavlinkConnection, codec
from skytwin_hil.vehicles.mavlink.transport import StreamPort
from skytwin_hil.vehicles.offboard.aircraft import Telemetry
from skytwin_hil.vehicles.px4.arming_checks import px4_reasons
from skytwin_hil.vehicles.px4.autopilot import Px4
from skytwin_hil.vehicles.px4.client import Px4Client
from skytwin_hil.vehicles.px4.lockstep import Lockstep, PacedPort
from skytwin_hil.vehicles.px4.sim_sensors import SimulatedAircraft
from skytwin_hil.vehicles.px4.sitl.instances import Instance
from skytwin_hil.vehicles.px4.sitl.launch import AIRFRAME, Px4Process
from skytwin_hil.vehicles.setpoint_generator import TICK_S
from skytwin_replay.episode.episode import Event
from skytwin_replay.readers.logs.events import SIMULATION_STOPPED

log = logging.getLogger("skytwin")

_CONNECT_S = 30.0
"""A limit in simulated time."""
_LOGGING_S = 0.5
"""The simulated time in which PX4 has read a message, and written it to its log."""
_STOP_S = 2.0
"""A limit on the wall clock."""


class SitlAircraft(Px4):
    shares_clock = True

    def __init__(
        self,
        link: MavlinkConnection,
        paced: PacedPort,
        lockstep: Lockstep,
        world: SimulatedAircraft,
    ) -> None:
        super().__init__(Px4Client(link, lockstep), _CONNECT_S)
        self._paced, self._lockstep, self._world = paced, lockstep, world

    @property
    def telemetry(self) -> Telemetry:
        return self._world.with_truth(super().telemetry)

    def wait_until_ready(self) -> None:
        client = self.client
        if not client.until(lambda: self.control.is_ready and self.telemetry.valid, _CONNECT_S):
            raise SkyTwinError(f"PX4 did not become ready to arm: {px4_reasons(client, 0)}.")

    def end_log(self) -> None:
        """Have PX4 log that the simulation stops here, or its log would seem to break off.

        It logs a text only from a part of its own system.
        """
        if not self.client.ids:
            return
        mav = codec(self._paced, (self.client.ids[0], mavlink.MAV_COMP_ID_ONBOARD_COMPUTER))
        with suppress(LinkLostError):
            mav.statustext_send(mavlink.MAV_SEVERITY_INFO, SIMULATION_STOPPED.encode())
            for _ in range(round(_LOGGING_S / TICK_S)):
                self.run(TICK_S)

    def fall_if_terminated(self) -> bool:
        """Return whether a PX4 that no longer answers has ended the flight, and if so let it fall.

        Unlike one that has hung or died, it still reports its position.
        """
        if is_terminated := self._paced.still_reports(self.now_s) and self._lockstep.is_silent:
            self._lockstep.terminate()
        return is_terminated

    def run(self, duration_s: float) -> list[Event]:
        self._world.forget_touch()
        events = super().run(duration_s)
        self._paced.let_px4_catch_up(self.now_s)
        return events


def accept(instance: Instance, process: Px4Process | None, wait_s: float) -> StreamPort:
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


def shut_down(process: Px4Process, lockstep: Lockstep | None, log_path: Path | None) -> None:
    """Stop PX4, and keep its clock running meanwhile, so that it can close its log."""
    with ExitStack() as stack:
        stack.callback(process.close, log_path)
        process.ask_to_stop()
        end_s = time.monotonic() + _STOP_S
        with suppress(LinkLostError):
            while lockstep and process.is_running and time.monotonic() < end_s:
                lockstep.step()
        while process.is_running and time.monotonic() < end_s:
            time.sleep(0.02)


def _how_to_start(instance: int) -> str:
    return (
        "Waiting for PX4. Pass --px4 to have it started for you, or run this in its checkout:\n"
        f"  PX4_SYS_AUTOSTART={AIRFRAME} build/px4_sitl_default/bin/px4 -i {instance}\n"
        "PX4 never reconnects, so start it anew for each flight."
    )
