"""The `dji` vehicle: a Matrice, or its bench simulator, through a running psdk_ros2."""

from typing import Any

from skytwin_core.files.bundled import bundled
from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.validation import validated
from skytwin_hil.vehicles.base import VehicleContext, VehicleKind
from skytwin_hil.vehicles.dji.aircraft import Dji
from skytwin_hil.vehicles.dji.settings import Settings
from skytwin_hil.vehicles.offboard.aircraft import Aircraft
from skytwin_hil.vehicles.ros2.subscriptions import open_bus


def stored(settings: dict[str, Any], where: object) -> dict[str, Any]:
    if "model" not in settings:
        raise SkyTwinError(
            f"{where}: a DJI aircraft's `model` must be stated, since models signal a takeover "
            'differently. Give --vehicle a TOML file with `kind = "dji"` and `model = "M350"`, '
            f'"M300" or "M400". See {bundled("docs/guides/dji.md")}.'
        )
    return settings | {"connect": validated(Settings, settings, where).connect}


def make(settings: Settings, context: VehicleContext) -> Aircraft:
    return Dji(open_bus(settings.connect), settings, context.mounts)


KIND = VehicleKind(real=True, make=make, settings=Settings, stored=stored)
