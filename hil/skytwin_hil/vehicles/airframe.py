"""An aircraft's figures, from a TOML file. The body frame is forward, left, up."""

from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from skytwin_core.files.access import expanded, read_toml
from skytwin_core.utils.arrays import Floats
from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.validation import validated

GRAVITY_M_S2 = 9.80665

_SHIPPED = Path(__file__).parent / "airframes"
_MOST_HOVER_COMMAND = 0.8
"""Above this there is too little thrust left to steer with."""

_Positive = Annotated[float, Field(gt=0, le=1e4)]
_NotNegative = Annotated[float, Field(ge=0, le=1e4)]
_Arm = Annotated[float, Field(ge=-10, le=10)]


class Settings(BaseModel):
    """A table of a TOML file, in which an unknown key is a mistake."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Limits(Settings):
    """The limits that the autopilot keeps to. The physics does not enforce them."""

    speed_m_s: _Positive
    climb_m_s: _Positive
    descent_m_s: _Positive
    tilt_deg: Annotated[float, Field(gt=0, le=60)]
    yaw_rate_deg_s: _Positive


class Rotor(Settings):
    forward_m: _Arm
    left_m: _Arm
    spin: Literal["cw", "ccw"]
    """The direction seen from above. The body is turned the other way."""


class Airframe(Settings):
    mass_kg: _Positive
    inertia_kg_m2: tuple[_Positive, _Positive, _Positive]
    contact_radius_m: Annotated[float, Field(ge=0.05, le=10)]
    max_thrust_n: _Positive
    """The full thrust of one motor. Thrust is in proportion to the command."""
    motor_lag_s: Annotated[float, Field(gt=0, le=0.5)]
    torque_per_thrust_m: _Positive
    drag_n_s_m: _NotNegative
    drag_n_s2_m2: _NotNegative
    yaw_damping_n_m_s: _NotNegative
    rotors: Annotated[tuple[Rotor, ...], Field(min_length=1, max_length=64)]
    limits: Limits

    @property
    def effects(self) -> Floats:
        """The (4, n) matrix from the rotors' thrusts to their sum and the x, y and z torques."""
        twist_m = {"cw": self.torque_per_thrust_m, "ccw": -self.torque_per_thrust_m}
        return np.array([(1, r.left_m, -r.forward_m, twist_m[r.spin]) for r in self.rotors]).T

    @property
    def mixer(self) -> Floats:
        """The (n, 4) inverse of `effects`. Spare rotors share the work as evenly as they can."""
        return np.linalg.pinv(self.effects)

    def balanced_thrusts_n(self, total_n: float) -> Floats:
        """Return each rotor's share of a total thrust that does not turn the body."""
        return self.mixer[:, 0] * total_n


def load_airframe(source: str | dict[str, Any], where: object = "The vehicle") -> Airframe:
    """Return an airframe from a built-in one's name, a TOML file's path, or its table."""
    if isinstance(source, dict):
        return _checked(source, f"{where}, in `airframe`")
    shipped = {path.stem: path for path in sorted(_SHIPPED.glob("*.toml"))}
    if source not in shipped and not source.lower().endswith(".toml"):
        raise SkyTwinError(
            f"{where}: there is no airframe `{source}`. Choose from: {', '.join(shipped)}; or "
            "give a .toml file."
        )
    path = shipped.get(source) or expanded(source)
    return _checked(read_toml(path, "airframe"), path)


def with_airframe_read(
    settings: dict[str, Any], source: str | dict[str, Any], where: object
) -> dict[str, Any]:
    """Return the settings with the airframe's file read in, so that an episode stores it."""
    airframe = load_airframe(source, where)
    is_file = isinstance(source, str) and source.lower().endswith(".toml")
    return settings | {"airframe": airframe.model_dump(mode="json")} if is_file else settings


def _checked(table: dict[str, Any], where: object) -> Airframe:
    airframe = validated(Airframe, table, where)
    weight_n = airframe.mass_kg * GRAVITY_M_S2
    steerable = np.linalg.matrix_rank(airframe.effects) == 4
    if not steerable or airframe.balanced_thrusts_n(weight_n).min() <= 0:
        raise SkyTwinError(
            f"{where}: these `rotors` cannot hold it level and turn it. Put four or more around "
            "the centre of mass, with neighbours spinning opposite ways."
        )
    command = airframe.balanced_thrusts_n(weight_n).max() / airframe.max_thrust_n
    if command > _MOST_HOVER_COMMAND:
        raise SkyTwinError(
            f"{where}: hovering takes {command:.0%} of a motor's thrust, and the limit is "
            f"{_MOST_HOVER_COMMAND:.0%}. Raise `max_thrust_n`, or lower `mass_kg`."
        )
    return airframe
