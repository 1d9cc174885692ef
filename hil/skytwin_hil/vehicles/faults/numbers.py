"""Each number of a fault, by its key in a vehicle's file: its words, and how to set it."""

import math
from collections.abc import Mapping
from typing import Any

from skytwin_hil.vehicles.faults.settings import FOG_RANGE_M, VehicleFaults
from skytwin_replay.episode.faults import FaultNumber

SIZES = {
    "wind.speed_m_s": FaultNumber("wind", "m/s"),
    "wind.gust_m_s": FaultNumber("gusts", "m/s"),
    "motor.loss": FaultNumber("motor thrust lost", "%"),
    "battery.used": FaultNumber("the battery used", "%"),
    "battery.drain_per_s": FaultNumber("battery drain", "% a second"),
    "battery.sag": FaultNumber("thrust lost to battery sag", "%"),
    "payload.mass_kg": FaultNumber("payload", "kg"),
    "link.delay_s": FaultNumber("link delay", "s"),
    "link.loss": FaultNumber("packets lost", "%"),
    "gps.wander_m": FaultNumber("GPS wander", "m"),
    "gps.drift_m_s": FaultNumber("GPS drift", "m/s"),
    "gps.delay_s": FaultNumber("GPS delay", "s"),
    "barometer.bias_m": FaultNumber("barometer bias", "m"),
    "barometer.drift_m_s": FaultNumber("barometer drift", "m/s"),
    "magnetometer.bias_deg": FaultNumber("magnetometer bias", "°"),
    "imu.accel_bias_m_s2": FaultNumber("accelerometer bias", "m/s²"),
    "imu.gyro_bias_deg_s": FaultNumber("gyro bias", "°/s"),
    "camera.darken_stops": FaultNumber("underexposure", "EV"),
    "camera.brighten_stops": FaultNumber("overexposure", "EV"),
    "camera.fog": FaultNumber(f"contrast lost to fog at {FOG_RANGE_M:g} m", "%"),
    "camera.blur_px": FaultNumber("blur", "px"),
    "camera.noise": FaultNumber("image noise", "%"),
    "camera.covered": FaultNumber("the lens covered", "%"),
    "camera.tilt_deg": FaultNumber("camera tilt", "°"),
    "camera.dropped": FaultNumber("frames dropped", "%"),
}
"""The numbers that say how bad a fault is. Each is harmless at 0."""

OUTAGES = {
    "link.cut": ("link cut", "The link is cut.", "The link is back."),
    "gps.lost": ("GPS loss", "GPS is lost.", "GPS is back."),
    "barometer.frozen": ("frozen barometer", "The barometer freezes.", "The barometer is back."),
    "magnetometer.frozen": (
        "frozen magnetometer",
        "The magnetometer freezes.",
        "The magnetometer is back.",
    ),
    "imu.frozen": ("frozen IMU", "The IMU freezes.", "The IMU is back."),
}
"""Each outage's label, and the sentences for its beginning and its end."""

_FROM = "{label} from {amount}"
NUMBERS = {
    **SIZES,
    **{f"{key}.for_s": FaultNumber(words[0], "s") for key, words in OUTAGES.items()},
    **{f"{key}.from_s": FaultNumber(f"a {words[0]}", "s", _FROM) for key, words in OUTAGES.items()},
    **{
        f"{table}.from_s": FaultNumber(f"the {table} faults", "s", _FROM)
        for table in VehicleFaults.model_fields
    },
    "wind.from_s": FaultNumber("wind", "s", _FROM),
    "wind.from_deg": FaultNumber("wind", "°", _FROM),
    "wind.gust_time_s": FaultNumber("gust time", "s"),
}
"""Every number that a fault table has."""


def with_number(settings: Mapping[str, Any], key: str, value: float) -> dict[str, Any]:
    """Return a vehicle's settings with one of `NUMBERS` set. They are still to be checked.

    A vector gets this length, in the direction that it had, or else along x. An outage that had no
    time begins at the first step.
    """
    name, field, *inner = key.split(".")
    table = dict(settings.get(name) or {})
    if inner:
        table[field] = {"from_s": 0.0} | (table.get(field) or {}) | {inner[0]: value}
    elif isinstance(getattr(getattr(VehicleFaults(), name), field), tuple):
        direction = table[field] if any(table.get(field, ())) else (1.0, 0.0, 0.0)
        table[field] = [value * part / math.hypot(*direction) for part in direction]
    else:
        table[field] = value
    return {**settings, name: table}
