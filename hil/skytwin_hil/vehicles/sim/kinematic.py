"""The benchmarks' vehicle: it is wherever it was told to be."""

from collections.abc import Sequence
from typing import Any

from skytwin_core.geometry.transforms import Pose
from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.validation import validated
from skytwin_hil.vehicles.base import Vehicle, VehicleContext, VehicleKind
from skytwin_hil.vehicles.faults.settings import CameraFaults
from skytwin_hil.vehicles.types import Setpoint, VehicleState


class Settings(CameraFaults):
    """The kinematic vehicle has no settings but its cameras' faults."""


def stored(settings: dict[str, Any], where: object) -> dict[str, Any]:
    if others := [key for key in settings if key not in Settings.model_fields]:
        raise SkyTwinError(
            f"The kinematic vehicle teleports, so it has no `{others[0]}`. "
            "Leave that out, or use --vehicle quadrotor."
        )
    validated(Settings, settings, where)
    return settings


def make(settings: Settings, context: VehicleContext) -> Vehicle:
    return Kinematic()


class Kinematic(Vehicle):
    teleports = True
    _latest: VehicleState

    def __init__(self) -> None:
        self.facts = {}

    def start(self, pose: Pose, t_s: float) -> Sequence[VehicleState]:
        self._latest = VehicleState(t_s, pose, sent=pose)
        return [self._latest]

    def follow(self, setpoint: Setpoint) -> Sequence[VehicleState]:
        pose, before = setpoint.pose, self._latest
        velocity_m_s = (pose.position_m - before.actual.position_m) / setpoint.duration_s
        t_s = round(before.t_s + setpoint.duration_s, 9)
        self._latest = VehicleState(t_s, pose, velocity_m_s=velocity_m_s, sent=pose)
        return [self._latest]


KIND = VehicleKind(real=False, make=make, settings=Settings, stored=stored)
