"""The twin's battery, in the place of the one that PX4 simulates for itself."""

from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.vehicles.mavlink.client import MavlinkClient
from skytwin_hil.vehicles.mavlink.connection import codec
from skytwin_hil.vehicles.mavlink.transport import Port

OWN_BATTERY_OFF = {"SIM_BAT_ENABLE": 0.0}

_COMPONENT = 180
_CELLS, _EMPTY_MV, _FULL_MV, _NO_CELL = 4, 3600, 4050, 65535


def check_own_battery_is_off(client: MavlinkClient) -> None:
    """Raise if PX4 booted with its own battery, whose reports would alternate with the twin's."""
    if client.parameters(*OWN_BATTERY_OFF) != OWN_BATTERY_OFF:
        raise SkyTwinError(
            "`battery` faults need a PX4 that boots with SIM_BAT_ENABLE at 0, and this one did "
            "not. Start it with PX4_PARAM_SIM_BAT_ENABLE=0 in its environment."
        )


class SmartBattery:
    """A battery that reports over MAVLink. PX4 hears it only as a part of its own system."""

    def __init__(self, port: Port, system_id: int) -> None:
        self._mav = codec(port, (system_id, _COMPONENT))

    def send(self, charge: float) -> None:
        cell_mv = round(_EMPTY_MV + charge * (_FULL_MV - _EMPTY_MV))
        cells_mv = [cell_mv] * _CELLS + [_NO_CELL] * (10 - _CELLS)
        self._mav.battery_status_send(0, 0, 0, 20, cells_mv, -1, -1, -1, round(100 * charge))
