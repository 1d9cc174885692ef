"""The vehicles. A new one is one file here, and one line in `SIMULATED` or `REAL`.

Each module has `Settings` and `make(settings, sortie)`, and loads only when it is used. It may
have `stored(settings, where)`, which reads in the files that the settings name.
"""

import importlib
from types import ModuleType
from typing import Any

from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.validation import validated
from skytwin_hil.vehicles.base import Vehicle, VehicleContext
from skytwin_hil.vehicles.offboard.operator import Operator, Terminal
from skytwin_replay.episode.config import ComponentConfig, pick

SIMULATED = {"kinematic": "sim.kinematic", "quadrotor": "sim.quadrotor", "px4": "px4.sitl.vehicle"}
"""Their `make` gives a `Vehicle`."""
REAL = {
    "hitl": "px4.hitl",
    "mavlink": "px4.external",
    "mavros": "mavros.vehicle",
    "dji": "dji.vehicle",
}
"""They count as real on every address. Their `make` gives an `Aircraft`, in the pilot's process."""
VEHICLES = SIMULATED | REAL


def module_of(kind: str) -> ModuleType:
    return importlib.import_module(f"{__name__}.{pick(VEHICLES, kind, 'vehicle')}")


def settings_of(part: ComponentConfig, where: object = "The vehicle's settings") -> Any:
    return validated(module_of(part.kind).Settings, part.settings, where)


def make_vehicle(
    part: ComponentConfig, sortie: VehicleContext, operator: Operator | None = None
) -> Vehicle:
    if part.kind not in REAL:
        vehicle: Vehicle = module_of(part.kind).make(settings_of(part), sortie)
        return vehicle
    if operator is None:
        raise not_from_here(part.kind)
    from skytwin_hil.vehicles.offboard.process.proxy import AircraftProxy

    return AircraftProxy(part, sortie, operator)


def operator_for(kind: str, arm: bool, dry_run: bool) -> Operator | None:
    if kind not in REAL and (arm or dry_run):
        raise SkyTwinError(f"--arm and --dry-run are for real aircraft, and {kind} is simulated.")
    if kind in REAL and arm == dry_run:
        raise SkyTwinError(
            f"The {kind} vehicle counts as a real aircraft. Give either --dry-run, which commands "
            "nothing, or --arm."
        )
    return Terminal(dry_run) if kind in REAL else None


def not_from_here(kind: str) -> SkyTwinError:
    return SkyTwinError(
        f"The {kind} vehicle counts as a real aircraft. Only `skytwin fly` and `skytwin.fly` "
        "command one, for one episode, with --arm; or they watch it, with --dry-run."
    )
