"""PX4 SITL under `skytwin sim`. Its links to UDP 14540 and 14550 are left to the user.

SkyTwin listens on the link that PX4 opens for a camera.
"""

from typing import Any

from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.vehicles.base import VehicleContext
from skytwin_hil.vehicles.mavlink.sim.autopilot import SimLaunch
from skytwin_hil.vehicles.mavlink.sim.relay import Relay
from skytwin_hil.vehicles.mavlink.transport import LOOPBACK, UdpPort
from skytwin_hil.vehicles.px4.lockstep import PacedPort, Px4Lockstep
from skytwin_hil.vehicles.px4.sitl import instances
from skytwin_hil.vehicles.px4.sitl.launch import takes_any_instance
from skytwin_hil.vehicles.px4.sitl.observed import ObservedPx4
from skytwin_hil.vehicles.px4.sitl.simulation import Px4Sitl, Settings
from skytwin_hil.vehicles.sitl.sim_autopilot import SitlSim
from skytwin_replay.episode.mission import Mission

_CAMERA_LINK, _PROGRAM, _GROUND_STATION = 14030, 14540, 14550
_PX4_TO_PROGRAM, _PX4_TO_GROUND_STATION = 14580, 18570
_OURS = {"MAV_HB_FORW_EN": 0.0}
"""With heartbeats forwarded, a program that waits for PX4's could take SkyTwin's for it."""
_TIMEOUTS_S = {"COM_OF_LOSS_T": 1.0, "COM_DL_LOSS_T": 10.0, "COM_RC_LOSS_T": 1.0}
"""A program keeps the wall clock's pace, so these grow with the speed, as in PX4's simulators.

With link faults they stay, or the speed would decide which outages PX4 notices.
"""


class _Px4ForPrograms(Px4Sitl):
    aircraft: ObservedPx4
    _pings = False

    def __init__(self, settings: Settings, context: VehicleContext, launch: SimLaunch) -> None:
        self._sim_launch = launch
        super().__init__(settings, context)

    def _own_parameters(self) -> dict[str, float]:
        parameters, speed = super()._own_parameters() | _OURS, self._sim_launch.speed
        del parameters["COM_OBL_RC_ACT"]  # A program meets PX4's own default.
        if self.settings.sensors and not self.settings.sensors.gps:
            # It cannot look this up without a fix, and would take magnetic north for true.
            parameters["EKF2_MAG_DECL"] = round(self.world.declination_deg, 2)
        if speed > 1 and not self.faults.has("link"):
            parameters |= {name: round(s * speed, 2) for name, s in _TIMEOUTS_S.items()}
            parameters["COM_DL_LOSS_T"] = round(parameters["COM_DL_LOSS_T"])
        return parameters

    def _claim(self, command: list[str]) -> instances.Instance:
        is_free = takes_any_instance(command) and not self._sim_launch.needs_usual_port
        numbers: tuple[int, ...] = (self.settings.instance or 0,)
        if is_free and self.settings.instance is None:
            numbers = instances.INSTANCES
        return instances.claim_first(numbers, bool(command), self.closing, _CAMERA_LINK)

    def _aircraft_on(self, paced: PacedPort, lockstep: Px4Lockstep) -> ObservedPx4:
        link = self._link(paced, f"udp://{LOOPBACK}:{_CAMERA_LINK + self.instance.number}")
        return ObservedPx4(link, paced, lockstep, self.world, self.faults)


class Px4Sim(SitlSim):
    name = "PX4"
    _sitl: _Px4ForPrograms

    def __init__(self, settings: Settings, context: VehicleContext, launch: SimLaunch) -> None:
        super().__init__(_Px4ForPrograms(settings, context, launch))
        self._relays: dict[int, Relay] = {}

    def launch(self) -> None:
        super().launch()
        number = self._sitl.instance.number
        self.port = _PROGRAM + number
        if self.faults.has("link"):
            self._relay(_PX4_TO_PROGRAM + number, self.port)
            self._relay(_PX4_TO_GROUND_STATION + number, _GROUND_STATION)

    def wait_until_ready(self) -> dict[str, Any]:
        facts = super().wait_until_ready()
        if port := next((port for port, each in self._relays.items() if not each.has_heard), None):
            raise SkyTwinError(
                f"`link` faults cannot be injected, because a program on UDP port {port} answered "
                "PX4 before SkyTwin did. Start that program once the simulation is ready."
            )
        assert self._sitl.lockstep
        self._sitl.lockstep.tolerates_silence = True
        return facts

    def fly_mission(self, mission: Mission) -> None:
        self._sitl.aircraft.fly_mission(mission)

    def _uses_gps(self) -> bool:
        return self._sitl.aircraft.uses_gps

    def _relay(self, px4_port: int, port: int) -> None:
        """Take over one of PX4's links. It talks to whoever speaks to it first."""
        to_px4 = UdpPort((LOOPBACK, px4_port), listens=False)
        self._relays[port] = relay = Relay(to_px4, port, self.faults)
        self._sitl.closing.callback(relay.close)

        def pump() -> None:
            if not relay.has_heard:
                to_px4.write(b"\0")
            relay.pump()

        self.clock.listeners.append(pump)
