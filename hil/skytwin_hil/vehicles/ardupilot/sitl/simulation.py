"""The `ardupilot` vehicle: ArduCopter SITL flies the twin's physics, in lockstep."""

import logging
from collections.abc import Sequence
from types import MappingProxyType
from typing import Any

from pymavlink.dialects.v20 import common as mavlink

from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.validation import validated
from skytwin_hil.vehicles.airframe import GRAVITY_M_S2, load_airframe
from skytwin_hil.vehicles.ardupilot.autopilot import ArduCopter
from skytwin_hil.vehicles.ardupilot.failsafes import LONGEST_TIMEOUT_S
from skytwin_hil.vehicles.ardupilot.sitl.frames import ThrustCurve, copter_frame
from skytwin_hil.vehicles.ardupilot.sitl.launch import CopterProcess, binary_for, local_socket
from skytwin_hil.vehicles.ardupilot.sitl.lockstep import CopterWorld, JsonLockstep
from skytwin_hil.vehicles.ardupilot.sitl.sensor_faults import SensorFaults, check_faults
from skytwin_hil.vehicles.base import SimulatedAutopilot, Vehicle, VehicleContext, VehicleKind
from skytwin_hil.vehicles.mavlink.client import MavlinkClient
from skytwin_hil.vehicles.mavlink.connection import codec
from skytwin_hil.vehicles.mavlink.sim.autopilot import SimAutopilot, SimLaunch
from skytwin_hil.vehicles.mavlink.transport import LOOPBACK, UdpPort
from skytwin_hil.vehicles.sitl.simulation import Sitl, SitlSettings, stored_settings
from skytwin_hil.vehicles.sitl.vehicle import SitlVehicle

log = logging.getLogger("skytwin")

_OUR_DEFAULTS = {"GUID_TIMEOUT": LONGEST_TIMEOUT_S, "LOG_FILE_RATEMAX": 20.0}
"""Stop as soon as a real aircraft must, and keep the log from holding every step."""
_READY_S, _START_UP_S = 120.0, 5.0
"""In simulated time. It is armable after some 45 s, and forgets what it is told in the first 2."""
_FAULTS_EVERY_STEPS = 40
_LANDING_PAUSE_S = 4.0
_CREEPING_S = 5.0
"""It stops and starts so gently that each pause looks this much longer."""
_ARMING_TRIES = 5


class Settings(SitlSettings):
    ardupilot: str | None = None
    """What --ardupilot takes. A file may not set it, since it names a program to run."""


class CopterSitl(Sitl):
    settings: Settings
    world: CopterWorld
    world_type = CopterWorld
    aircraft_type = ArduCopter
    limit_parameters = MappingProxyType(
        {
            "speed_m_s": ("WPNAV_SPEED", 0.01),
            "climb_m_s": ("WPNAV_SPEED_UP", 0.01),
            "descent_m_s": ("WPNAV_SPEED_DN", 0.01),
            "tilt_deg": ("ANGLE_MAX", 0.01),
            "yaw_rate_deg_s": ("ATC_SLEW_YAW", 0.01),
        }
    )
    logging_s = 2.5

    def __init__(self, settings: Settings, context: VehicleContext) -> None:
        super().__init__(settings, context)
        self._sensor_faults = SensorFaults(self.faults, self.world)
        self._injected = self._sensor_faults.now()
        self.own_parameters |= self._sensor_faults.at_boot()
        self.other_link_ports: Sequence[int] = ()
        """The UDP ports to which it is to open more MAVLink links."""

    @property
    def failsafe_pause_s(self) -> float:
        held = self.parameters
        station_s = held.get("FS_GCS_TIMEOUT", 5.0) if held.get("FS_GCS_ENABLE") else 0.0
        loiter_s = held.get("RTL_LOIT_TIME", 5000.0) / 1000
        waits_s = max(held.get("GUID_TIMEOUT", 3.0), station_s) + max(loiter_s, _LANDING_PAUSE_S)
        return waits_s + _CREEPING_S

    def _own_parameters(self) -> dict[str, float]:
        airframe = self.airframe
        hover = airframe.mass_kg * GRAVITY_M_S2 / (len(airframe.rotors) * airframe.max_thrust_n)
        # Its simulated air is the standard atmosphere, but it would take its warm sensor's
        # temperature for the air's, and read heights 5 % high. Zero means just that.
        air_deg_c = round(15 - 0.0065 * self.world.home.origin[2], 2) or 0.01
        ours = {"MOT_THST_HOVER": round(hover, 3), "BARO_GND_TEMP": air_deg_c}
        return _OUR_DEFAULTS | copter_frame(airframe).parameters | ours

    def _launch(self) -> ArduCopter:
        if not (path := AUTOPILOT.path(self.settings.ardupilot)):
            raise SkyTwinError(
                "The ardupilot vehicle starts your ArduCopter SITL. Give --ardupilot, or "
                f"{AUTOPILOT.variable}."
            )
        binary, curve = binary_for(path), ThrustCurve(self.parameters)
        physics, port = local_socket(self.closing), UdpPort((LOOPBACK, 0), listens=True)
        link = self._link(port, f"udp://{LOOPBACK}:{port.number}")
        ports = physics.getsockname()[1], [port.number, *self.other_link_ports]
        log.info("Starting ArduCopter.")
        self._process = CopterProcess(binary, self.world.home.origin, self.parameters, *ports)
        lockstep = JsonLockstep(physics, self.world, curve, self._process)
        lockstep.accept(self.settings.wait_s)
        if self._injected:
            self._fault_mav, lockstep.before_step = codec(port), self._inject_faults
        client = MavlinkClient(link, lockstep, [ArduCopter.dialect])
        aircraft = self.aircraft_type(client, _READY_S)
        aircraft.control.arming_tries = _ARMING_TRIES
        return aircraft

    def _boot(self) -> None:
        super()._boot()
        client = self.aircraft.client
        client.run_for(_START_UP_S)
        if self.settings.sensors and not self.settings.sensors.gps:
            client.until(lambda: "GPS_GLOBAL_ORIGIN" in client.latest, _READY_S, self._set_origin)
        needed = self._sensor_faults.at_boot()
        if lacking := needed.keys() - client.parameters(*needed).keys():
            raise SkyTwinError(
                f"This ArduCopter has no parameter {', '.join(sorted(lacking))}, so its sensors "
                "cannot be given these faults. SkyTwin knows the names from ArduCopter 4.5."
            )

    def _set_origin(self) -> None:
        """Tell it where it stands. With no GPS it has no home otherwise, and cannot be armed."""
        client, (latitude, longitude, height_m) = self.aircraft.client, self.world.home.origin
        assert client.ids
        origin = round(latitude * 1e7), round(longitude * 1e7), round(height_m * 1e3)
        client.link.mav.set_gps_global_origin_send(client.ids[0], *origin)
        client.ask_for("GPS_GLOBAL_ORIGIN")

    def _inject_faults(self) -> None:
        """Set the parameters that have changed, past any fault of the link."""
        if self.world.steps % _FAULTS_EVERY_STEPS or not (ids := self.aircraft.client.ids):
            return
        before, self._injected = self._injected, self._sensor_faults.now()
        for name, value in self._injected.items():
            if value != before[name]:
                kind = mavlink.MAV_PARAM_TYPE_REAL32
                self._fault_mav.param_set_send(*ids, name.encode(), value, kind)


def stored(settings: dict[str, Any], where: object) -> dict[str, Any]:
    checked = validated(Settings, settings, where)
    copter_frame(load_airframe(checked.airframe, where), where)
    check_faults(checked, where)
    return stored_settings(AUTOPILOT, checked, settings, where)


def make(settings: Settings, context: VehicleContext) -> Vehicle:
    return SitlVehicle(CopterSitl(settings, context))


def _for_sim(settings: Settings, context: VehicleContext, launch: SimLaunch) -> SimAutopilot:
    from skytwin_hil.vehicles.ardupilot.sitl.sim_autopilot import CopterSim

    return CopterSim(settings, context, launch)


AUTOPILOT = SimulatedAutopilot(
    name="ArduCopter",
    setting="ardupilot",
    build_files=lambda ardupilot: [binary_for(ardupilot)],
    reserved_parameters=(
        r"FRAME_(CLASS|TYPE)|SERVO\d+_FUNCTION|SERIAL[03]_PROTOCOL|SYSID_ENFORCE|AHRS_ORIENTATION"
        r"|INS\d?_(ACC|GYR)\d?(_ID|OFFS_.|SCAL_.)|COMPASS_(DEV_ID\d?|PRIO\d_ID|OFS\d?_.)"
        r"|BARO\d_DEVID|NET_\w+|CAN_P\d_DRIVER|DDS_\w+"
    ),
    limit_parameters=CopterSitl.limit_parameters,
    tuning_parameters=(
        r"(WPNAV|PSC_JERK|PSC_POS|PSC_VEL|PSC_ANGLE|ATC_SLEW|ATC_RATE_._MAX|LAND_SPEED)\w*"
        r"|ANGLE_MAX|ATC_INPUT_TC"
    ),
)
KIND = VehicleKind(
    real=False, make=make, settings=Settings, stored=stored, autopilot=AUTOPILOT, sim=_for_sim
)
