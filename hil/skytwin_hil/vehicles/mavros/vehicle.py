"""The `mavros` vehicle: a PX4 that a running mavros is connected to."""

from typing import Any

from skytwin_core.utils.validation import validated
from skytwin_hil.vehicles.base import VehicleContext, VehicleKind
from skytwin_hil.vehicles.mavros.aircraft import Mavros
from skytwin_hil.vehicles.offboard.aircraft import Aircraft
from skytwin_hil.vehicles.ros2.settings import Namespace, RosAircraftSettings
from skytwin_hil.vehicles.ros2.subscriptions import open_bus


class Settings(RosAircraftSettings):
    connect: Namespace = "/mavros"


def stored(settings: dict[str, Any], where: object) -> dict[str, Any]:
    return settings | {"connect": validated(Settings, settings, where).connect}


def make(settings: Settings, context: VehicleContext) -> Aircraft:
    return Mavros(open_bus(settings.connect), settings)


KIND = VehicleKind(real=True, make=make, settings=Settings, stored=stored)
