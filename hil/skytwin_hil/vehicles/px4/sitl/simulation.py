"""The `px4` vehicle: PX4 SITL flies the twin's physics, in lockstep."""

import logging
import time
from collections.abc import Mapping
from contextlib import suppress
from types import MappingProxyType
from typing import Annotated, Any

from pydantic import Field

from skytwin_core.utils.validation import validated
from skytwin_hil.vehicles.airframe import load_airframe
from skytwin_hil.vehicles.base import SimulatedAutopilot, Vehicle, VehicleContext, VehicleKind
from skytwin_hil.vehicles.errors import LinkLostError
from skytwin_hil.vehicles.mavlink.sim.autopilot import SimAutopilot, SimLaunch
from skytwin_hil.vehicles.px4.geometry import geometry_parameters
from skytwin_hil.vehicles.px4.lockstep import PacedPort, Px4Lockstep
from skytwin_hil.vehicles.px4.sim_sensors import Px4World
from skytwin_hil.vehicles.px4.sitl import instances
from skytwin_hil.vehicles.px4.sitl.aircraft import SitlAircraft, accept
from skytwin_hil.vehicles.px4.sitl.battery import (
    OWN_BATTERY_OFF,
    SmartBattery,
    check_own_battery_is_off,
)
from skytwin_hil.vehicles.px4.sitl.launch import (
    Px4Process,
    build_files,
    command_for,
    takes_any_instance,
)
from skytwin_hil.vehicles.sitl.process import AutopilotProcess
from skytwin_hil.vehicles.sitl.simulation import Sitl, SitlSettings, stored_settings
from skytwin_hil.vehicles.sitl.vehicle import SitlVehicle

log = logging.getLogger("skytwin")

OUR_DEFAULTS = {"COM_OBL_RC_ACT": 5.0, "SDLOG_PROFILE": 1.0}
"""Hold when setpoints stop, and leave the estimator's replay data out of the log."""

_PAUSES = {"COM_FAIL_ACT_T": 5.0, "COM_OF_LOSS_T": 1.0, "RTL_LAND_DELAY": 0.0}
"""The parameters that make PX4 hover during a failsafe, with their defaults in seconds."""
_STOP_S = 2.0
"""A limit on the wall clock."""


class Settings(SitlSettings):
    px4: str | None = None
    """What --px4 takes. A file may not set it, since it names a program to run."""
    instance: Annotated[int, Field(ge=0, le=9)] | None = None


class Px4Sitl(Sitl):
    settings: Settings
    world: Px4World
    world_type = Px4World
    limit_parameters = MappingProxyType(
        {
            "speed_m_s": ("MPC_XY_VEL_MAX", 1),
            "climb_m_s": ("MPC_Z_VEL_MAX_UP", 1),
            "descent_m_s": ("MPC_Z_VEL_MAX_DN", 1),
            "tilt_deg": ("MPC_TILTMAX_AIR", 1),
        }
    )
    logging_s = 0.5

    lockstep: Px4Lockstep | None = None
    _pings = True

    @property
    def failsafe_pause_s(self) -> float:
        return sum(max(self.parameters.get(name, usual), 0.0) for name, usual in _PAUSES.items())

    def fall_if_terminated(self) -> bool:
        """Return whether it has terminated: unlike one that hung, it still reports a position."""
        assert self.lockstep
        is_terminated = self._paced.still_reports(self.world.now_s) and self.lockstep.is_silent
        if is_terminated:
            self.lockstep.terminate()
        return is_terminated

    def _own_parameters(self) -> dict[str, float]:
        battery = OWN_BATTERY_OFF if self.faults.has("battery") else {}
        return OUR_DEFAULTS | geometry_parameters(self.airframe) | battery

    def _launch(self) -> SitlAircraft:
        settings, closing = self.settings, self.closing
        px4 = AUTOPILOT.path(settings.px4)
        command = command_for(px4) if px4 else []
        self.instance = instance = self._claim(command)
        if command:
            log.info("Starting PX4.")
            self._process = Px4Process(command, instance.number, self.parameters)
        simulator = accept(instance, self._process, settings.wait_s)
        closing.callback(simulator.close)
        self.lockstep = Px4Lockstep(simulator, self.world)
        self._paced = PacedPort(instance.offboard, self._pings)
        if self.faults.has("battery"):
            self.world.send_battery = SmartBattery(self._paced, instance.number + 1).send
        return self._aircraft_on(self._paced, self.lockstep)

    def _claim(self, command: list[str]) -> instances.Instance:
        wanted = self.settings.instance
        if wanted is None and not takes_any_instance(command):
            wanted = 0
        return instances.claim(wanted, bool(command), self.closing)

    def _aircraft_on(self, paced: PacedPort, lockstep: Px4Lockstep) -> SitlAircraft:
        return SitlAircraft(self._link(paced, self.instance.url), paced, lockstep)

    def _boot(self) -> None:
        assert self.lockstep
        self.lockstep.boot()
        super()._boot()
        if self.faults.has("battery"):
            check_own_battery_is_off(self.aircraft.client)

    def _stop(self, process: AutopilotProcess) -> None:
        """Ask PX4 to stop, and keep its clock running meanwhile, so that it can close its log."""
        process.ask_to_stop()
        end_s = time.monotonic() + _STOP_S
        with suppress(LinkLostError):
            while self.lockstep and process.is_running and time.monotonic() < end_s:
                self.lockstep.step()
        while process.is_running and time.monotonic() < end_s:
            time.sleep(0.02)


def stored(settings: dict[str, Any], where: object) -> dict[str, Any]:
    checked = validated(Settings, settings, where)
    geometry_parameters(load_airframe(checked.airframe, where), where)
    return stored_settings(AUTOPILOT, checked, settings, where)


def make(settings: Settings, context: VehicleContext) -> Vehicle:
    return SitlVehicle(Px4Sitl(settings, context))


def _for_sim(settings: Settings, context: VehicleContext, launch: SimLaunch) -> SimAutopilot:
    from skytwin_hil.vehicles.px4.sitl.sim_autopilot import Px4Sim

    return Px4Sim(settings, context, launch)


def _most_at_once(settings: Mapping[str, Any]) -> int:
    is_movable = "instance" not in settings and takes_any_instance(command_for(settings["px4"]))
    return len(instances.INSTANCES) if is_movable else 1


AUTOPILOT = SimulatedAutopilot(
    name="PX4",
    setting="px4",
    build_files=lambda px4: build_files(command_for(px4)),
    most_at_once=_most_at_once,
    reserved_parameters=r"SYS_AUTOSTART|SYS_HITL|MAV_SYS_ID|IMU_INTEG_RATE|CAL_\w+_ID",
    limit_parameters=Px4Sitl.limit_parameters,
    tuning_parameters=r"MPC_(?!THR_|USE_HTE)\w+|MC_(ROLL|PITCH|YAW)(_P|RATE_MAX)|MC_YAW_WEIGHT",
)
KIND = VehicleKind(
    real=False, make=make, settings=Settings, stored=stored, autopilot=AUTOPILOT, sim=_for_sim
)
