"""Matching an airframe's rotors to one of ArduCopter's frames, and its outputs to their thrust."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.vehicles.airframe import Airframe

_CW, _CCW = "cw", "ccw"
_FRAMES: dict[tuple[int, int], list[tuple[float, str]]] = {
    (1, 1): [(45, _CCW), (-135, _CCW), (-45, _CW), (135, _CW)],
    (1, 3): [(45, _CW), (-135, _CW), (-45, _CCW), (135, _CCW)],
    (1, 0): [(90, _CCW), (-90, _CCW), (0, _CW), (180, _CW)],
    (1, 6): [(90, _CW), (-90, _CW), (0, _CCW), (180, _CCW)],
    (2, 1): [(90, _CW), (-90, _CCW), (-30, _CW), (150, _CCW), (30, _CCW), (-150, _CW)],
    (2, 0): [(0, _CW), (180, _CCW), (-120, _CW), (60, _CCW), (-60, _CCW), (120, _CW)],
    (3, 1): [
        *[(22.5, _CW), (-157.5, _CW), (67.5, _CCW), (157.5, _CCW)],
        *[(-22.5, _CCW), (-112.5, _CCW), (-67.5, _CW), (112.5, _CW)],
    ],
    (3, 0): [
        *[(0, _CW), (180, _CW), (45, _CCW), (135, _CCW)],
        *[(-45, _CCW), (-135, _CCW), (-90, _CW), (90, _CW)],
    ],
}
"""For each FRAME_CLASS and FRAME_TYPE: each output's bearing from the nose, and its spin."""
_CURVE = {
    "MOT_PWM_MIN": 1000.0,
    "MOT_PWM_MAX": 2000.0,
    "MOT_SPIN_MIN": 0.15,
    "MOT_SPIN_MAX": 0.95,
    "MOT_THST_EXPO": 0.65,
}


class CopterFrame(NamedTuple):
    parameters: dict[str, float]
    outputs: list[int]
    """For each of the airframe's rotors, the index of the output that drives it."""


def copter_frame(airframe: Airframe, where: object = "The vehicle") -> CopterFrame:
    """Return the frame that has a motor with the right spin near each rotor."""
    count = len(airframe.rotors)
    for (frame_class, frame_type), motors in _FRAMES.items():
        outputs = [
            index
            for rotor in airframe.rotors
            for index, (bearing_deg, spin) in enumerate(motors)
            if spin == rotor.spin
            and _degrees_off(rotor.forward_m, -rotor.left_m, bearing_deg) < 90 / count
        ]
        if len(motors) == count and sorted(outputs) == list(range(count)):
            return CopterFrame({"FRAME_CLASS": frame_class, "FRAME_TYPE": frame_type}, outputs)
    raise SkyTwinError(
        f"{where}: the airframe's {count} `rotors` match none of the frames that SkyTwin gives "
        "ArduCopter: a quad, a hexa or an octa, in an X or a plus, with ArduCopter's spins."
    )


class ThrustCurve:
    """Motors that answer their pulses just as ArduCopter's parameters say that they do."""

    def __init__(self, parameters: Mapping[str, float]) -> None:
        low_us, high_us, least, most, self._expo = (
            parameters.get(name, usual) for name, usual in _CURVE.items()
        )
        self._idle_us = low_us + least * (high_us - low_us)
        self._span_us = (most - least) * (high_us - low_us)
        if self._span_us <= 0:
            raise SkyTwinError(f"{', '.join(list(_CURVE)[:4])} leave the motors no range.")

    def share(self, pulse_us: int) -> float:
        """Return the share of its full thrust that a motor gives."""
        drive = min(max((pulse_us - self._idle_us) / self._span_us, 0.0), 1.0)
        return drive * (1 - self._expo + self._expo * drive)


def _degrees_off(forward_m: float, right_m: float, bearing_deg: float) -> float:
    return abs(math.remainder(math.degrees(math.atan2(right_m, forward_m)) - bearing_deg, 360))
