"""One simulated autopilot and its world, from its launch to its end."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field
from pymavlink.dialects.v20 import common as mavlink

from skytwin_core.files.access import expanded
from skytwin_core.geometry.local_frame import SceneFromLocal
from skytwin_hil.vehicles.airframe import Limits, load_airframe, with_airframe_read
from skytwin_hil.vehicles.base import SimulatedAutopilot, VehicleContext
from skytwin_hil.vehicles.errors import LinkLostError
from skytwin_hil.vehicles.faults.schedule import FaultSchedule
from skytwin_hil.vehicles.mavlink.autopilot import MavlinkAutopilot
from skytwin_hil.vehicles.mavlink.connection import MavlinkConnection, codec
from skytwin_hil.vehicles.mavlink.faulty_port import FaultyPort
from skytwin_hil.vehicles.mavlink.transport import Port
from skytwin_hil.vehicles.setpoint_generator import TICK_S
from skytwin_hil.vehicles.sim import quadrotor
from skytwin_hil.vehicles.sim.faulty_physics import check_motors
from skytwin_hil.vehicles.sitl.parameters import apply_parameters, check_parameters, read_parameters
from skytwin_hil.vehicles.sitl.process import AutopilotProcess
from skytwin_hil.vehicles.sitl.sensor_settings import SensorSettings
from skytwin_hil.vehicles.sitl.world import SimulatedAircraft
from skytwin_replay.readers.logs.events import SIMULATION_STOPPED


class SitlSettings(quadrotor.Settings):
    parameters: str | dict[str, float] = Field(default_factory=dict)
    optional_parameters: dict[str, float] = Field(default_factory=dict)
    """Parameters that this version may lack, such as a log's. `parameters` overrides them."""
    wait_s: Annotated[float, Field(gt=0, le=3600)] = 120.0
    """How long to wait for the autopilot to call the twin."""
    relay: str | None = None
    land: bool = False
    sensors: SensorSettings | None = None
    """What `skytwin sim` adds to the aircraft."""


def stored_settings(
    autopilot: SimulatedAutopilot, checked: SitlSettings, settings: dict[str, Any], where: object
) -> dict[str, Any]:
    """Return the settings with the files that they name read in, for the episode to store."""
    check_motors(checked, load_airframe(checked.airframe, where), where)
    check_parameters(checked.optional_parameters, autopilot, where)
    parameters = checked.parameters
    if isinstance(parameters, str):
        where, parameters = parameters, read_parameters(expanded(parameters))
    parameters = {name.upper(): value for name, value in parameters.items()}
    check_parameters(parameters, autopilot, where)
    if path := autopilot.path(settings.get(autopilot.setting)):
        autopilot.build_files(path)
    given = {"parameters": parameters} if parameters else {}
    return with_airframe_read(settings, checked.airframe, where) | given


class Sitl(ABC):
    """A simulated autopilot whose world is the twin.

    Call `launch` and `wait_until_ready`, and in any case `close`.
    """

    world_type: type[SimulatedAircraft]
    limit_parameters: Mapping[str, tuple[str, float]]
    """For fields of `Limits`: the parameter that caps it, and that parameter's unit in ours."""
    logging_s: float
    """The simulated time in which it has read a message, and written it to its log."""
    link_has_faults = True
    """Whether `link` faults act on SkyTwin's own link. Under `sim` they act on the program's."""

    aircraft: MavlinkAutopilot
    """It is there once `launch` has returned."""

    def __init__(self, settings: SitlSettings, context: VehicleContext) -> None:
        assert isinstance(settings.parameters, dict), "see `stored_settings`"
        self.settings, self._given = settings, settings.parameters
        self.airframe = load_airframe(settings.airframe)
        self.faults = FaultSchedule(settings, context.seed)
        self.world = self.world_type(context, self.airframe, self.faults, settings.ground_z_m)
        self.own_parameters = self._own_parameters()
        self.facts: dict[str, Any] = {}
        self._process: AutopilotProcess | None = None
        self._direct_port: Port | None = None
        self.closing = ExitStack()
        """What to close after the autopilot has stopped."""

    @property
    def parameters(self) -> dict[str, float]:
        """All that it is started with: the twin's own, under the user's."""
        return self.own_parameters | self.settings.optional_parameters | self._given

    @property
    @abstractmethod
    def failsafe_pause_s(self) -> float:
        """How long it may hover before a failsafe goes on."""

    def launch(self) -> None:
        self.aircraft = self._launch()
        self.aircraft.truth, self.aircraft.shares_clock = self.world, True

    def wait_until_ready(self) -> None:
        """Give it its parameters, and run until it could be armed."""
        aircraft = self.aircraft
        self._boot()
        self._shut_out_other_computers()
        optional = self.parameters.keys() - self._given.keys()
        held = apply_parameters(aircraft.client, self.parameters, optional)
        facts = aircraft.connect()
        aircraft.wait_until_ready()
        self._shut_out_other_computers()  # It may have opened more ports since its first word.
        limits = aircraft.client.parameters(*(name for name, _ in self.limit_parameters.values()))
        self.facts = facts | {"parameters": limits | held}

    def scene_from_local(self) -> SceneFromLocal:
        return SceneFromLocal.on_earth(self.aircraft.local_frame(), self.world.georeference)

    def limits(self) -> Limits:
        """Return the airframe's limits, lowered to the autopilot's own."""
        limits, held = self.airframe.limits, self.facts["parameters"]
        lowest = {
            field: min(getattr(limits, field), held[name] * unit)
            for field, (name, unit) in self.limit_parameters.items()
            if held.get(name, 0) > 0
        }
        return limits.model_copy(update=lowest)

    def exit_description(self) -> str:
        """Return how the autopilot exited, or "" if it is still running."""
        return self._process.exit_description() if self._process else ""

    def keep_newest_log(self, episode: Path) -> None:
        if self._process:
            self._process.keep_log(episode, newest=True)

    def fall_if_terminated(self) -> bool:
        """Return whether it no longer answers since it ended the flight. If so, let it fall."""
        return False

    def close(self, episode: Path | None = None, answers: bool = True) -> None:
        """Stop the autopilot, and keep its log beside the episode."""
        with self.closing:
            process, self._process = self._process, None
            if process:
                self.closing.callback(process.close, episode)
                self.closing.callback(self._stop, process)
            if process and episode and answers and self.facts:
                self._end_log()

    @abstractmethod
    def _own_parameters(self) -> dict[str, float]:
        """Return the parameters that fit the autopilot to the twin. The user's override them."""

    @abstractmethod
    def _launch(self) -> MavlinkAutopilot:
        """Start the autopilot, and return it on a link from `_link`."""

    def _boot(self) -> None:
        """Let time pass until it can take parameters."""
        self.aircraft.find()

    def _shut_out_other_computers(self) -> None:
        if self._process:
            self._process.shut_out_other_computers()

    def _stop(self, process: AutopilotProcess) -> None:
        """Let it close its log, before it is killed."""
        return

    def _link(self, port: Port, url: str) -> MavlinkConnection:
        """Return our link to the autopilot, with the flight's link faults and relay."""
        self._direct_port = port
        if self.faults.has("link") and self.link_has_faults:
            port = FaultyPort(port, self.faults)
        link = MavlinkConnection(port, url, self.settings.relay)
        self.closing.callback(link.close)
        return link

    def _end_log(self) -> None:
        """Have it log that the simulation stops here, or its log would seem to break off.

        PX4 logs a text only from a part of its own system.
        """
        ids = self.aircraft.client.ids
        assert ids
        assert self._direct_port
        mav = codec(self._direct_port, (ids[0], mavlink.MAV_COMP_ID_ONBOARD_COMPUTER))
        with suppress(LinkLostError):
            mav.statustext_send(mavlink.MAV_SEVERITY_INFO, SIMULATION_STOPPED.encode())
            for _ in range(round(self.logging_s / TICK_S)):
                self.aircraft.run(TICK_S)
