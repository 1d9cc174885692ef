"""The `px4` vehicle: PX4 SITL flies the twin's physics, in lockstep."""

import logging
import os
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from skytwin_core.files.access import expanded
from skytwin_core.geometry.local_frame import SceneFromLocal
from skytwin_core.geometry.transforms import Pose
from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.validation import validated
from skytwin_hil.vehicles.airframe import Limits, load_airframe, with_airframe_read
from skytwin_hil.vehicles.base import Vehicle, VehicleContext, VehicleKind
from skytwin_hil.vehicles.errors import LinkLostError
from skytwin_hil.vehicles.faults.schedule import FaultSchedule
from skytwin_hil.vehicles.mavlink.connection import MavlinkConnection
from skytwin_hil.vehicles.mavlink.faulty_port import FaultyPort
from skytwin_hil.vehicles.mavlink.sim.autopilot import SimAutopilot, SimLaunch
from skytwin_hil.vehicles.offboard.supervisor import OffboardSupervisor
from skytwin_hil.vehicles.px4.geometry import geometry_parameters
from skytwin_hil.vehicles.px4.lockstep import Lockstep, PacedPort
from skytwin_hil.vehicles.px4.parameters import (
    OUR_DEFAULTS,
    apply_parameters,
    check_parameters,
    read_parameters,
)
from skytwin_hil.vehicles.px4.sim_sensors import STEP_S, SimulatedAircraft
from skytwin_hil.vehicles.px4.sitl import aircraft as sitl
from skytwin_hil.vehicles.px4.sitl import instances
from skytwin_hil.vehicles.px4.sitl.battery import (
    OWN_BATTERY_OFF,
    SmartBattery,
    check_own_battery_is_off,
)
from skytwin_hil.vehicles.px4.sitl.launch import Px4Process, command_for, takes_any_instance
from skytwin_hil.vehicles.sim import quadrotor
from skytwin_hil.vehicles.sim.faulty_physics import check_motors
from skytwin_hil.vehicles.types import ENDINGS, Setpoint, VehicleState
from skytwin_replay.episode.episode import Event

log = logging.getLogger("skytwin")

_IMPACT_S = 0.5
_PAUSES = {"COM_FAIL_ACT_T": 5.0, "COM_OF_LOSS_T": 1.0, "RTL_LAND_DELAY": 0.0}
"""The parameters that make PX4 hover during a failsafe, with their defaults in seconds."""
_LIMITS = {
    "speed_m_s": "MPC_XY_VEL_MAX",
    "climb_m_s": "MPC_Z_VEL_MAX_UP",
    "descent_m_s": "MPC_Z_VEL_MAX_DN",
    "tilt_deg": "MPC_TILTMAX_AIR",
}


class Settings(quadrotor.Settings):
    px4: str | None = None
    """What --px4 takes. A file may not set it, since it names a program to run."""
    parameters: str | dict[str, float] = Field(default_factory=dict)
    instance: Annotated[int, Field(ge=0, le=9)] | None = None
    wait_s: Annotated[float, Field(gt=0, le=3600)] = 120.0
    relay: str | None = None
    land: bool = False


def stored(settings: dict[str, Any], where: object) -> dict[str, Any]:
    """Return the settings with the files that they name read in, for the episode to store."""
    checked = validated(Settings, settings, where)
    airframe = load_airframe(checked.airframe, where)
    check_motors(checked, airframe, where)
    geometry_parameters(airframe, where)
    parameters = checked.parameters
    if isinstance(parameters, str):
        where, parameters = parameters, read_parameters(expanded(parameters))
    parameters = {name.upper(): value for name, value in parameters.items()}
    check_parameters(parameters, where)
    if px4 := checked.px4 or os.environ.get("SKYTWIN_PX4"):
        command_for(px4)
    given = {"parameters": parameters} if parameters else {}
    return with_airframe_read(settings, checked.airframe, where) | given


def make(settings: Settings, context: VehicleContext) -> Vehicle:
    return Px4Sitl(settings, context)


def make_for_sim(settings: Settings, context: VehicleContext, launch: SimLaunch) -> SimAutopilot:
    from skytwin_hil.vehicles.px4.sitl.sim_autopilot import Px4Sim

    return Px4Sim(settings, context, launch)


def failsafe_pause_s(parameters: dict[str, float]) -> float:
    """Return how long a PX4 with these parameters may hover before a failsafe goes on."""
    return sum(max(parameters.get(name, usual_s), 0.0) for name, usual_s in _PAUSES.items())


class Px4Sitl(Vehicle):
    def __init__(self, settings: Settings, context: VehicleContext) -> None:
        self._settings = settings
        self._airframe = load_airframe(settings.airframe)
        assert isinstance(settings.parameters, dict), "see `stored`"
        self._faults = faults = FaultSchedule(settings, context.seed)
        battery = OWN_BATTERY_OFF if faults.has("battery") else {}
        ours = OUR_DEFAULTS | geometry_parameters(self._airframe) | battery
        self._parameters = ours | settings.parameters
        self._world = SimulatedAircraft(context, self._airframe, faults, settings.ground_z_m)
        self._samples: list[VehicleState] = []
        self._closing = ExitStack()
        self._process: Px4Process | None = None
        self._lockstep: Lockstep | None = None
        self._supervisor: OffboardSupervisor | None = None
        self.facts = {"deterministic": False}
        self.failsafe_pause_s = failsafe_pause_s(self._parameters)

    def start(self, pose: Pose, t_s: float) -> Sequence[VehicleState]:
        self._aircraft = self._connect()
        try:
            self._supervisor = supervisor = self._prepare(self._aircraft)
            supervisor.take_off(self._world.way_m, pose.yaw_rad)
        except LinkLostError as error:
            now_s = self._aircraft.now_s
            lost = Event(now_s, "link_lost", str(error), "link")
            self._report(VehicleState(now_s, self._world.pose, events=(lost,)))
        self._faults.begin(lambda: self._world.steps * STEP_S)
        if t_s:
            self._go_on_from(t_s)
        return self._reported()

    def follow(self, setpoint: Setpoint) -> Sequence[VehicleState]:
        assert self._supervisor
        self._supervisor.follow(setpoint)
        return self._reported()

    def come_to_rest(self) -> Sequence[VehicleState]:
        assert self._supervisor
        self._supervisor.come_to_rest()
        return self._reported()

    def idle(self, target: Pose) -> Sequence[VehicleState]:
        supervisor = self._supervisor
        if supervisor and supervisor.link_is_dead and self._aircraft.fall_if_terminated():
            supervisor.link_is_dead = False
        if supervisor and not supervisor.link_is_dead:
            supervisor.idle()
        return self._reported()

    def wind_down(self, ending: Event) -> Sequence[VehicleState]:
        if self._supervisor is None or self._supervisor.link_is_dead:
            return ()
        if ending.kind == "contact":
            self._log_the_impact()
        else:
            self._supervisor.wind_down(ending.kind, self._settings.land)
        return self._reported()

    def close(self, episode: Path | None = None) -> None:
        with self._closing:
            process, self._process = self._process, None
            if process:
                log_path = episode and episode.with_suffix(".ulg")
                self._closing.callback(sitl.shut_down, process, self._lockstep, log_path)
            if process and episode and self._supervisor and not self._supervisor.link_is_dead:
                self._aircraft.end_log()

    def _log_the_impact(self) -> None:
        """Run on briefly, so that PX4's log includes the impact."""
        assert self._lockstep
        with suppress(LinkLostError):
            self._lockstep.advance(_IMPACT_S, lambda: None)

    def _go_on_from(self, t_s: float) -> None:
        """Continue a parent's clock in a branch, and drop the branch's own take-off."""
        events = [event for sample in self._reported() for event in sample.events]
        if ending := next((event for event in events if event.kind in ENDINGS), None):
            raise SkyTwinError(f"PX4 did not reach the step to branch from. {ending.text}")
        assert self._supervisor
        self._supervisor.offset_s = t_s - self._aircraft.now_s
        self._supervisor.idle()

    def _connect(self) -> sitl.SitlAircraft:
        settings, closing = self._settings, self._closing
        px4 = settings.px4 or os.environ.get("SKYTWIN_PX4")
        command = command_for(px4) if px4 else []
        is_movable = takes_any_instance(command)
        wanted = 0 if settings.instance is None and not is_movable else settings.instance
        instance = instances.claim(wanted, bool(command), closing)
        if command:
            log.info("Starting PX4, and taking off.")
            self._process = Px4Process(command, instance.number, self._parameters)
        simulator = sitl.accept(instance, self._process, settings.wait_s)
        closing.callback(simulator.close)
        self._lockstep = Lockstep(simulator, self._world)
        paced = PacedPort(instance.offboard)
        if self._faults.has("battery"):
            self._world.send_battery = SmartBattery(paced, instance.number + 1).send
        port = FaultyPort(paced, self._faults) if self._faults.has("link") else paced
        link = MavlinkConnection(port, instance.url, settings.relay)
        closing.callback(link.close)
        return sitl.SitlAircraft(link, paced, self._lockstep, self._world)

    def _prepare(self, aircraft: sitl.SitlAircraft) -> OffboardSupervisor:
        assert self._lockstep
        self._lockstep.boot()
        aircraft.find()
        if self._faults.has("battery"):
            check_own_battery_is_off(aircraft.client)
        parameters = apply_parameters(aircraft.client, self._parameters)
        facts = aircraft.connect()
        aircraft.wait_until_ready()
        theirs = aircraft.client.parameters(*_LIMITS.values())
        self.facts["aircraft"] = facts | {"parameters": theirs | parameters}
        scene_from_local = SceneFromLocal.on_earth(aircraft.local_frame(), self._world.georeference)
        limits = _within(self._airframe.limits, theirs)
        return OffboardSupervisor(aircraft, scene_from_local, self._settings, limits, self._report)

    def _report(self, sample: VehicleState) -> None:
        events = self._faults.events(sample.t_s)
        for event in sample.events:
            died = event.kind == "link_lost" and self._process and self._process.exit_description()
            events.append(Event(event.t_s, event.kind, died, event.layer) if died else event)
        self._samples.append(sample.with_events(events) if events else sample)

    def _reported(self) -> list[VehicleState]:
        samples, self._samples = self._samples, []
        return samples


def _within(limits: Limits, parameters: dict[str, float]) -> Limits:
    lowest = {
        field: min(getattr(limits, field), parameters[name])
        for field, name in _LIMITS.items()
        if parameters.get(name, 0) > 0
    }
    return limits.model_copy(update=lowest)


KIND = VehicleKind(real=False, make=make, settings=Settings, stored=stored, sim=make_for_sim)
