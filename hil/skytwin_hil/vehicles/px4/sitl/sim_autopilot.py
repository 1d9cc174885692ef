"""PX4 SITL under `skytwin sim`. Its links to UDP 14540 and 14550 are left to the user.

SkyTwin listens on the link that PX4 opens for a camera.
"""

import logging
import os
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from skytwin_core.geometry.local_frame import SceneFromLocal
from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.vehicles.airframe import load_airframe
from skytwin_hil.vehicles.base import VehicleContext
from skytwin_hil.vehicles.errors import LinkLostError
from skytwin_hil.vehicles.faults.schedule import FaultSchedule
from skytwin_hil.vehicles.mavlink.connection import MavlinkConnection
from skytwin_hil.vehicles.mavlink.sim.autopilot import SimAutopilot, SimLaunch
from skytwin_hil.vehicles.mavlink.sim.relay import Relay
from skytwin_hil.vehicles.mavlink.transport import LOOPBACK, UdpPort
from skytwin_hil.vehicles.offboard.aircraft import Telemetry
from skytwin_hil.vehicles.px4.geometry import geometry_parameters
from skytwin_hil.vehicles.px4.lockstep import Lockstep, PacedPort
from skytwin_hil.vehicles.px4.parameters import OUR_DEFAULTS, apply_parameters
from skytwin_hil.vehicles.px4.sim_sensors import SimulatedAircraft
from skytwin_hil.vehicles.px4.sitl import aircraft as sitl
from skytwin_hil.vehicles.px4.sitl import battery, instances
from skytwin_hil.vehicles.px4.sitl.launch import Px4Process, command_for, takes_any_instance
from skytwin_hil.vehicles.px4.sitl.observed import ObservedPx4
from skytwin_hil.vehicles.px4.sitl.vehicle import Settings, failsafe_pause_s
from skytwin_hil.vehicles.sim.dynamics import State
from skytwin_replay.episode.episode import Event
from skytwin_replay.episode.mission import Mission

log = logging.getLogger("skytwin")

_CAMERA_LINK, _PROGRAM, _GROUND_STATION = 14030, 14540, 14550
_PX4_TO_PROGRAM, _PX4_TO_GROUND_STATION = 14580, 18570
_OURS = {"SDLOG_PROFILE": OUR_DEFAULTS["SDLOG_PROFILE"], "MAV_HB_FORW_EN": 0.0}
"""With heartbeats forwarded, a program that waits for PX4's could take SkyTwin's for it."""
_TIMEOUTS_S = {"COM_OF_LOSS_T": 1.0, "COM_DL_LOSS_T": 10.0, "COM_RC_LOSS_T": 1.0}
"""A program keeps the wall clock's pace, so these grow with the speed, as in PX4's simulators."""


class Px4Sim(SimAutopilot):
    name = "PX4"

    def __init__(self, settings: Settings, context: VehicleContext, launch: SimLaunch) -> None:
        super().__init__(FaultSchedule(settings, context.seed))
        assert isinstance(settings.parameters, dict), "see `stored`"
        self._settings, self._launch, self._own = settings, launch, settings.parameters
        airframe = load_airframe(settings.airframe)
        self._world = SimulatedAircraft(context, airframe, self.faults, settings.ground_z_m)
        self.parameters = _OURS | geometry_parameters(airframe)
        if self.faults.has("battery"):
            self.parameters |= battery.OWN_BATTERY_OFF
        if launch.speed > 1:
            self.parameters |= {name: round(s * launch.speed, 2) for name, s in _TIMEOUTS_S.items()}
            self.parameters["COM_DL_LOSS_T"] = round(self.parameters["COM_DL_LOSS_T"])
        self.failsafe_pause_s = failsafe_pause_s(self.parameters | self._own)
        self._closing = ExitStack()
        self._process: Px4Process | None = None
        self._lockstep: Lockstep | None = None
        self._px4: ObservedPx4
        self._relays: dict[int, Relay] = {}
        self._is_running = False
        self._origin: tuple[int, ...] | None = None
        self._scene_from_local = SceneFromLocal(np.eye(3), self._world.pose.position_m)

    def launch(self) -> None:
        settings, closing = self._settings, self._closing
        px4 = settings.px4 or os.environ.get("SKYTWIN_PX4")
        command = command_for(px4) if px4 else []
        is_free = takes_any_instance(command) and not self._launch.needs_usual_port
        numbers: tuple[int, ...] = (settings.instance or 0,)
        if is_free and settings.instance is None:
            numbers = tuple(range(10))
        instance = instances.claim_first(numbers, bool(command), closing, _CAMERA_LINK)
        self.port = _PROGRAM + instance.number
        if command:
            log.info("Starting PX4.")
            self._process = Px4Process(command, instance.number, self.parameters | self._own)
        simulator = sitl.accept(instance, self._process, settings.wait_s)
        closing.callback(simulator.close)
        self.clock.lockstep = self._lockstep = Lockstep(simulator, self._world)
        paced = PacedPort(instance.offboard, pings=False)
        if self.faults.has("battery"):
            self._world.send_battery = battery.SmartBattery(paced, instance.number + 1).send
        if self.faults.has("link"):
            self._relay(_PX4_TO_PROGRAM + instance.number, self.port)
            self._relay(_PX4_TO_GROUND_STATION + instance.number, _GROUND_STATION)
        link = MavlinkConnection(paced, f"udp://{LOOPBACK}:{_CAMERA_LINK + instance.number}")
        self._px4 = ObservedPx4(link, paced, self._lockstep, self._world, self.faults)
        self.client = self._px4.client
        self.client.clock = self.clock

    def wait_until_ready(self) -> dict[str, Any]:
        assert self._lockstep
        self._lockstep.boot()
        self._px4.find()
        if self.faults.has("battery"):
            battery.check_own_battery_is_off(self.client)
        parameters = apply_parameters(self.client, self.parameters | self._own)
        facts = self._px4.connect()
        self._px4.wait_until_ready()
        if port := next((port for port, each in self._relays.items() if not each.has_heard), None):
            raise SkyTwinError(
                f"`link` faults cannot be injected, because a program on UDP port {port} answered "
                "PX4 before SkyTwin did. Start that program once the simulation is ready."
            )
        self._lockstep.tolerates_silence = self._is_running = True
        return facts | {"parameters": parameters}

    @property
    def state(self) -> State:
        return self._world.state

    @property
    def telemetry(self) -> Telemetry:
        return self._px4.telemetry

    def scene_from_local(self) -> SceneFromLocal:
        """Return where PX4's frame lies. Without GPS, its origin is where the aircraft started."""
        said = self.client.latest.get("GPS_GLOBAL_ORIGIN")
        origin = said and (said.latitude, said.longitude, said.altitude)
        if origin != self._origin and self._px4.uses_gps:
            frame = self._px4.local_frame()
            self._scene_from_local = SceneFromLocal.on_earth(frame, self._world.georeference)
            said = self.client.latest["GPS_GLOBAL_ORIGIN"]
            self._origin = said.latitude, said.longitude, said.altitude
        return self._scene_from_local

    def run(self, duration_s: float) -> list[Event]:
        try:
            return self._px4.run(duration_s)
        except LinkLostError as error:
            self._is_running = False
            died = self._process and self._process.exit_description()
            raise LinkLostError(died or str(error)) from None

    def fly_mission(self, mission: Mission) -> None:
        self._px4.fly_mission(mission)

    def close(self, episode: Path | None) -> None:
        with self._closing:
            process, self._process = self._process, None
            if process:
                log_path = episode and episode.with_suffix(".ulg")
                self._closing.callback(sitl.shut_down, process, self._lockstep, log_path)
            if process and episode and self._is_running:
                self._px4.end_log()

    def _relay(self, px4_port: int, port: int) -> None:
        """Take over one of PX4's links. It talks to whoever speaks to it first."""
        to_px4 = UdpPort((LOOPBACK, px4_port), listens=False)
        self._relays[port] = relay = Relay(to_px4, port, self.faults)
        self._closing.callback(relay.close)

        def pump() -> None:
            if not relay.has_heard:
                to_px4.write(b"\0")
            relay.pump()

        self.clock.listeners.append(pump)
