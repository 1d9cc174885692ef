"""The `mavros` vehicle: a PX4 that a running mavros is connected to."""

from typing import Any

from skytwin_hil.piloting.aircraft import Aircraft
from skytwin_hil.ros.aircraft_settings import Namespace, RosAircraftSettings
from skytwin_hil.ros.bus import open_bus
from skytwin_hil.ros.mavros.aircraft import Mavros
from skytwin_hil.vehicles.protocol import Sortie
from skytwin_scene.validation import validated


class Settings(RosAircraftSettings):
    connect: Namespace = "/mavros"


def stored(settings: dict[str, Any], where: object) -> dict[str, Any]:
    return settings | {"connect": validated(Settings, settings, where).connect}


def make(settings: Settings, sortie: Sortie) -> Aircraft:
    return Mavros(open_bus(settings.connect), settings)
