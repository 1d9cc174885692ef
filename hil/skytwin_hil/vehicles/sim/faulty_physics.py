"""The physics with the faults that act on the body: wind, motors, battery and payload."""

from collections.abc import Sequence

import numpy as np

from skytwin_core.utils.arrays import Floats, Vec3
from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.vehicles.airframe import Airframe
from skytwin_hil.vehicles.faults.schedule import FaultSchedule
from skytwin_hil.vehicles.faults.settings import VehicleFaults
from skytwin_hil.vehicles.sim.dynamics import State
from skytwin_hil.vehicles.sim.physics import Physics
from skytwin_hil.vehicles.sim.vectors import ZERO
from skytwin_hil.vehicles.sim.wind import Wind
from skytwin_scene.mesh.collision import Mesh


class FaultyPhysics(Physics):
    def __init__(
        self,
        airframe: Airframe,
        faults: FaultSchedule,
        mesh: Mesh | None = None,
        ground_z_m: float | None = None,
    ) -> None:
        check_motors(faults.settings, airframe)
        super().__init__(airframe, Wind(faults.settings.wind, faults.seed), mesh, ground_z_m)
        self._faults = faults
        self._is_impaired = faults.has("motor", "battery", "payload")
        self._full_effects = self._effects

    def step(self, commands: Sequence[float] | Floats, dt_s: float) -> State:
        if self._is_impaired:
            payload, t_s = self._faults.settings.payload, self._faults.time_s()
            carried_kg = payload.mass_kg if t_s >= payload.from_s else 0.0
            self._body = self._body._replace(mass_kg=self._airframe.mass_kg + carried_kg)
            self._effects = self._full_effects * self._thrust_shares(t_s)
        return super().step(commands, dt_s)

    def _wind_m_s(self, elapsed_s: float) -> Vec3:
        from_s = self._faults.settings.wind.from_s
        return ZERO if from_s and self._faults.time_s() < from_s else super()._wind_m_s(elapsed_s)

    def _thrust_shares(self, t_s: float) -> Floats:
        """Return the share of its thrust that each motor still has."""
        motor, battery = self._faults.settings.motor, self._faults.settings.battery
        shares = np.ones(len(self._airframe.rotors))
        if t_s >= motor.from_s:
            shares[np.array(motor.rotors) - 1] = 1 - motor.loss
        if t_s >= battery.from_s:
            shares *= 1 - battery.sag if battery.charge(t_s) else 0.0
        return shares


def check_motors(faults: VehicleFaults, airframe: Airframe, where: object = "The vehicle") -> None:
    """Raise if a fault names a motor that the airframe does not have."""
    if (number := max(faults.motor.rotors)) > len(airframe.rotors):
        raise SkyTwinError(
            f"{where}: `motor.rotors` names motor {number}, and the airframe's motors are 1 to "
            f"{len(airframe.rotors)}."
        )
