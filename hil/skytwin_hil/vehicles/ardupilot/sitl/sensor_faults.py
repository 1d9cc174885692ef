"""Faults of the sensors that ArduCopter simulates for itself, through its SIM_* parameters."""

import math

import numpy as np

from skytwin_core.geometry.local_frame import SceneFromLocal
from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.vehicles.ardupilot.autopilot import EARTH_RADIUS_M
from skytwin_hil.vehicles.ardupilot.sitl.lockstep import CopterWorld
from skytwin_hil.vehicles.faults.schedule import FaultSchedule, grown_delay_s
from skytwin_hil.vehicles.faults.sensors import FaultyGps, height_bias_m, yaw_bias_rad
from skytwin_hil.vehicles.faults.settings import Outage, VehicleFaults

_USUAL_LAG_S, _LONGEST_GPS_DELAY_S = 0.1, 3.5
"""Its simulated receiver remembers 20 fixes, of 5 a second."""
_COMPASSES = (1, 2, 3)
_CUSTOM_ROTATION, _FROZEN = 101, 2
_EMPTY_V, _FULL_V = 10.0, 12.6
"""Three cells. By default, it finds them low at a fifth of their charge."""


def check_faults(faults: VehicleFaults, where: object) -> None:
    if faults.gps.delay_s > _LONGEST_GPS_DELAY_S:
        raise SkyTwinError(
            f"{where}: ArduCopter cannot delay its GPS by more than {_LONGEST_GPS_DELAY_S:g} s. "
            "Lower `gps.delay_s`."
        )


class SensorFaults:
    """Turns a flight's faults into the values that ArduCopter's parameters should have."""

    def __init__(self, faults: FaultSchedule, world: CopterWorld) -> None:
        self._faults, self._gps, self._home = faults, FaultyGps(faults), world.home
        self._to_enu = SceneFromLocal.on_earth(world.home, world.georeference).inverse
        tables = {
            "gps": self._of_gps,
            "barometer": self._of_barometer,
            "magnetometer": self._of_magnetometer,
            "battery": self._of_battery,
        }
        self._tables = [values for name, values in tables.items() if faults.has(name)]

    def at_boot(self) -> dict[str, float]:
        """Return the parameters that it must start with."""
        parameters, faults = self.now(), self._faults
        if faults.has("barometer"):
            parameters["SIM_BARO_COUNT"] = 1
        if faults.has("battery"):
            parameters["BATT_MONITOR"] = 4
        if bias_deg := faults.settings.magnetometer.bias_deg:
            parameters |= {"CUST_ROT_ENABLE": 1, "CUST_ROT1_YAW": bias_deg}
        return parameters

    def now(self) -> dict[str, float]:
        """Return the present value of each parameter that changes in flight."""
        return {name: value for values in self._tables for name, value in values().items()}

    def _of_gps(self) -> dict[str, float]:
        settings, still = self._faults.settings.gps, np.zeros(3)
        fix = self._gps.fix(still, still)
        east_m, north_m, up_m = self._to_enu.vector(fix[0] if fix else still).tolist()
        parallel_m = EARTH_RADIUS_M * math.cos(math.radians(self._home.origin[0]))
        delay_s = grown_delay_s(settings.delay_s, self._faults.time_s() - settings.from_s)
        return {
            "SIM_GPS_DISABLE": float(fix is None),
            "SIM_GPS_GLITCH_X": math.degrees(north_m / EARTH_RADIUS_M),
            "SIM_GPS_GLITCH_Y": math.degrees(east_m / parallel_m),
            "SIM_GPS_GLITCH_Z": up_m,
            "SIM_GPS_LAG_MS": round(1000 * (_USUAL_LAG_S + delay_s)),
        }

    def _of_barometer(self) -> dict[str, float]:
        is_frozen = self._is_in(self._faults.settings.barometer.frozen)
        return {"SIM_BARO_GLITCH": height_bias_m(self._faults), "SIM_BARO_FREEZE": float(is_frozen)}

    def _of_magnetometer(self) -> dict[str, float]:
        values = {
            "ORIENT": _CUSTOM_ROTATION if yaw_bias_rad(self._faults) else 0,
            "FAIL": _FROZEN if self._is_in(self._faults.settings.magnetometer.frozen) else 0,
        }
        return {f"SIM_MAG{n}_{name}": value for n in _COMPASSES for name, value in values.items()}

    def _of_battery(self) -> dict[str, float]:
        charge = self._faults.settings.battery.charge(self._faults.time_s())
        return {"SIM_BATT_VOLTAGE": round(_EMPTY_V + charge * (_FULL_V - _EMPTY_V), 2)}

    def _is_in(self, outage: Outage | None) -> bool:
        return bool(outage and outage.covers(self._faults.time_s()))
