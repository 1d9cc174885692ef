"""The parameters that give a simulated PX4 an airframe's rotors."""

from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.vehicles.airframe import GRAVITY_M_S2, Airframe, load_airframe

_MOST_ROTORS = 12
_FIRST_MOTOR_FUNCTION = 101
_MAV_TYPES = {6: 13, 8: 14}
"""PX4 flies any other number of rotors under a quadrotor's type."""


def geometry_parameters(airframe: Airframe, where: object = "The vehicle") -> dict[str, float]:
    """Return the parameters that turn PX4's Iris, which it starts as, into this airframe."""
    count = len(airframe.rotors)
    if count > _MOST_ROTORS:
        raise SkyTwinError(
            f"{where}: the airframe has {count} `rotors`, and PX4 drives at most {_MOST_ROTORS}."
        )
    if airframe.rotors == load_airframe("iris").rotors:
        return {}
    hover = airframe.mass_kg * GRAVITY_M_S2 / (count * airframe.max_thrust_n)
    parameters = {
        "MAV_TYPE": _MAV_TYPES.get(count, 2),
        "CA_ROTOR_COUNT": count,
        "MPC_THR_HOVER": round(hover, 3),
    }
    for index, rotor in enumerate(airframe.rotors):
        twist_m = airframe.torque_per_thrust_m
        parameters |= {
            f"CA_ROTOR{index}_PX": rotor.forward_m,
            f"CA_ROTOR{index}_PY": 0.0 - rotor.left_m,
            f"CA_ROTOR{index}_KM": twist_m if rotor.spin == "ccw" else -twist_m,
            f"PWM_MAIN_FUNC{index + 1}": _FIRST_MOTOR_FUNCTION + index,
        }
    return parameters
