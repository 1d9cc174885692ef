"""The vehicles. A new one is a module with a `VehicleKind`, and one line in `VEHICLES`."""

from typing import Any

from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.registry import Registry
from skytwin_core.utils.validation import validated
from skytwin_hil.vehicles.airframe import Settings
from skytwin_hil.vehicles.base import SimulatedAutopilot, Vehicle, VehicleContext, VehicleKind
from skytwin_hil.vehicles.checked import CheckedVehicle
from skytwin_hil.vehicles.offboard.operator import Operator, Terminal
from skytwin_hil.vehicles.offboard.settings import AircraftSettings
from skytwin_replay.episode.config import ComponentConfig


def _check(name: str, kind: VehicleKind) -> None:
    if not isinstance(kind.real, bool):
        raise TypeError("its `real` must be True or False")
    base = AircraftSettings if kind.real else Settings
    if not (isinstance(kind.settings, type) and issubclass(kind.settings, base)):
        raise TypeError(f"its `settings` must extend skytwin.plugins.{base.__name__}")
    if not kind.real and issubclass(kind.settings, AircraftSettings):
        raise TypeError("it has the settings of a real aircraft, so it must say `real=True`")


VEHICLES = Registry(
    "vehicles",
    "vehicle",
    VehicleKind,
    {
        "kinematic": "skytwin_hil.vehicles.sim.kinematic:KIND",
        "quadrotor": "skytwin_hil.vehicles.sim.quadrotor:KIND",
        "px4": "skytwin_hil.vehicles.px4.sitl.simulation:KIND",
        "ardupilot": "skytwin_hil.vehicles.ardupilot.sitl.simulation:KIND",
        "hitl": "skytwin_hil.vehicles.px4.hitl:KIND",
        "mavlink": "skytwin_hil.vehicles.external:KIND",
        "mavros": "skytwin_hil.vehicles.mavros.vehicle:KIND",
        "dji": "skytwin_hil.vehicles.dji.vehicle:KIND",
    },
    _check,
)


def is_real(kind: str) -> bool:
    """Return whether the kind counts as a real aircraft. Its address makes no difference."""
    return VEHICLES[kind].real


def simulated_kinds() -> list[str]:
    return [name for name, kind in VEHICLES.available().items() if not kind.real]


def simulated_autopilots() -> dict[str, SimulatedAutopilot]:
    """Return the autopilot of each kind of vehicle that starts one."""
    return {name: kind.autopilot for name, kind in VEHICLES.available().items() if kind.autopilot}


def settings_of(config: ComponentConfig, where: object = "The vehicle's settings") -> Any:
    with VEHICLES.blaming(config.kind):
        return validated(VEHICLES[config.kind].settings, config.settings, where)


def make_vehicle(
    config: ComponentConfig, context: VehicleContext, operator: Operator | None = None
) -> Vehicle:
    """Return the vehicle. A real aircraft needs an operator, and is made in its own process."""
    if not is_real(config.kind):
        with VEHICLES.blaming(config.kind):
            vehicle: Vehicle = VEHICLES[config.kind].make(settings_of(config), context)
            is_plugin = VEHICLES.plugin_of(config.kind)
            return VEHICLES.guarded(config.kind, CheckedVehicle(vehicle)) if is_plugin else vehicle
    if operator is None:
        raise not_from_here(config.kind)
    from skytwin_hil.vehicles.offboard.process.proxy import AircraftProxy

    return AircraftProxy(config, context, operator)


def operator_for(kind: str, arm: bool, dry_run: bool) -> Operator | None:
    if not is_real(kind) and (arm or dry_run):
        raise SkyTwinError(f"--arm and --dry-run are for real aircraft, and {kind} is simulated.")
    if is_real(kind) and arm == dry_run:
        raise SkyTwinError(
            f"The {kind} vehicle counts as a real aircraft. Give either --dry-run, which commands "
            "nothing, or --arm."
        )
    return Terminal(dry_run) if is_real(kind) else None


def not_from_here(kind: str) -> SkyTwinError:
    return SkyTwinError(
        f"The {kind} vehicle counts as a real aircraft. Only `skytwin fly` and `skytwin.fly` "
        "command one, for one episode, with --arm; or they watch it, with --dry-run."
    )
