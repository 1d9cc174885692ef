"""The parameters that make each autopilot use the sensors, and what it cannot use."""

from collections.abc import Callable

from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.vehicles.sitl.sensor_settings import SensorSettings

_NEED_PARAMETERS = ("gps", "gimbal", "rangefinder", "obstacles", "flow", "odometry")


def sensor_parameters(autopilot: str, sensors: SensorSettings) -> dict[str, float]:
    """Return an autopilot's parameters for these sensors. Raise if it cannot use one of them."""
    if autopilot in _AUTOPILOTS:
        return _AUTOPILOTS[autopilot](sensors)
    usual = SensorSettings()
    if name := next(
        (n for n in _NEED_PARAMETERS if getattr(sensors, n) != getattr(usual, n)), None
    ):
        given = {"gps": "`sensors.gps = false`", "gimbal": "A camera's `gimbal`"}
        raise SkyTwinError(
            f"{given.get(name, f'`sensors.{name}`')} is not supported on {autopilot}. Leave it out."
        )
    return {}


def _px4(sensors: SensorSettings) -> dict[str, float]:
    parameters: dict[str, float] = {}
    if sensors.obstacles:
        parameters |= {"CP_DIST": sensors.obstacles.keep_m}
    if sensors.flow:
        # The flow has no delay here, and without a height limit PX4 would climb out of its range.
        parameters |= {"EKF2_OF_DELAY": 0, "SENS_FLOW_MAXHGT": min(sensors.flow.max_m, 100)}
    if sensors.odometry:
        # The bits are position, height, velocity and heading. Beside GPS, the compass leads.
        parameters |= {"EKF2_EV_CTRL": 0b0111 if sensors.gps else 0b1111}
    if not sensors.gps:
        barometer, vision = 0, 3
        parameters |= {"SYS_HAS_GPS": 0, "EKF2_GPS_CTRL": 0}
        parameters |= {"EKF2_HGT_REF": vision if sensors.odometry else barometer}
    if sensors.gimbal:
        # PX4's gimbal manager takes MAVLink's gimbal protocol v2, and speaks it to the gimbal.
        parameters |= {"MNT_MODE_IN": 4, "MNT_MODE_OUT": 2}
    return parameters


def _arducopter(sensors: SensorSettings) -> dict[str, float]:
    parameters = _arducopter_sources(sensors)
    if rangefinder := sensors.downward_range:
        over_mavlink, down = 10, 25
        parameters |= {"RNGFND1_TYPE": over_mavlink, "RNGFND1_ORIENT": down}
        # Later versions have these in metres. A name that a version lacks is skipped.
        for end, metres in ("MIN", rangefinder.min_m), ("MAX", min(rangefinder.max_m, 327)):
            parameters |= {f"RNGFND1_{end}_CM": round(100 * metres), f"RNGFND1_{end}": metres}
    if sensors.obstacles:
        over_mavlink = 2
        parameters |= {"PRX1_TYPE": over_mavlink, "AVOID_MARGIN": sensors.obstacles.keep_m}
    if camera := sensors.gimbal:
        gimbal_protocol_v2, neutral = 6, 1
        parameters |= {"MNT1_TYPE": gimbal_protocol_v2, "MNT1_DEFLT_MODE": neutral}
        parameters |= {"MNT1_NEUTRAL_Y": camera.pitch_deg, "MNT1_NEUTRAL_Z": -camera.yaw_deg}
        parameters |= {"MNT1_PITCH_MAX": 90}
    return parameters


def _arducopter_sources(sensors: SensorSettings) -> dict[str, float]:
    """Return a set of its estimator's sources for flow and odometry each. GPS comes first."""
    barometer, compass, flow, vision = 1, 1, 5, 6
    parameters: dict[str, float] = {} if sensors.gps else {"GPS_TYPE": 0, "GPS1_TYPE": 0}
    sets = []
    if sensors.odometry:
        parameters |= {"VISO_TYPE": 1, "VISO_DELAY_MS": 0}
        sets.append((vision,) * 5)
    if sensors.flow:
        parameters |= {"FLOW_TYPE": 5}
        sets.append((0, flow, barometer, 0, compass))
    for number, sources in enumerate(sets, start=2 if sensors.gps else 1):
        names = (f"EK3_SRC{number}_{part}" for part in ("POSXY", "VELXY", "POSZ", "VELZ", "YAW"))
        parameters |= zip(names, sources, strict=True)
    return parameters


_AUTOPILOTS: dict[str, Callable[[SensorSettings], dict[str, float]]] = {
    "PX4": _px4,
    "ArduCopter": _arducopter,
}
