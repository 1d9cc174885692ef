"""A downward optical flow sensor. Its reading comes from the motion, and not from pictures."""

import numpy as np
from pymavlink.dialects.v20 import common as mavlink

from skytwin_core.geometry.ned import swap_body
from skytwin_core.geometry.transforms import matrix_from_wxyz
from skytwin_core.utils.arrays import Floats
from skytwin_hil.sim.sensors.companion import SensorModel
from skytwin_hil.sim.sensors.sampling import noise_of
from skytwin_hil.sim.sensors.surfaces import Surfaces
from skytwin_hil.vehicles.mavlink.connection import Message
from skytwin_hil.vehicles.sim.dynamics import State
from skytwin_hil.vehicles.sitl.sensor_settings import FlowSettings

_NEAREST_M = 0.05
_BEST_QUALITY = 255
_UNKNOWN_DISTANCE_M = -1.0
_MOST_COUNTS = 32_767


class OpticalFlow(SensorModel):
    """The angle through which the surface below has moved since the last OPTICAL_FLOW_RAD.

    A turn about an axis counts as positive flow about that axis. So does moving left, about x,
    and moving forward, about y.
    """

    def __init__(self, settings: FlowSettings, surfaces: Surfaces, seed: int) -> None:
        self._settings, self._surfaces, self.rate_hz = settings, surfaces, settings.rate_hz
        self._random = noise_of("flow", seed)
        self._last: tuple[float, State] | None = None

    def message(self, now_s: float, state: State) -> Message | None:
        last, self._last = self._last, (now_s, state)
        if last is None:
            return None
        took_s, before = now_s - last[0], last[1]
        rotation = matrix_from_wxyz(np.array(state.wxyz))
        turn = matrix_from_wxyz(np.array(before.wxyz)).T @ rotation
        # For the small turn between two samples, the skew part is the rotation vector.
        turn_frd_rad = swap_body((turn - turn.T)[[2, 0, 1], [1, 2, 0]] / 2)
        forward_m, left_m, _ = rotation.T @ np.subtract(state.position_m, before.position_m)
        range_m = max(self._surfaces.below_m(state.position_m, rotation), _NEAREST_M)
        flow_rad = turn_frd_rad[:2] + np.array([left_m, forward_m]) / range_m
        flow_rad += self._random.normal(0, self._settings.noise_rad_s * took_s, 2)
        is_seen = range_m <= self._settings.max_m
        return mavlink.MAVLink_optical_flow_rad_message(
            round(now_s * 1e6),
            0,
            round(took_s * 1e6),
            *(flow_rad * is_seen),
            *turn_frd_rad,
            temperature=2000,
            quality=_BEST_QUALITY * is_seen,
            time_delta_distance_us=0,
            distance=_UNKNOWN_DISTANCE_M,
        )


class CountedFlow(OpticalFlow):
    """Optical flow as OPTICAL_FLOW, which is the only such message that ArduCopter reads.

    It multiplies that message's whole numbers by the time between two, and takes that for rad/s.
    """

    _left_over: Floats = np.zeros(2)

    def message(self, now_s: float, state: State) -> Message | None:
        if (flow := super().message(now_s, state)) is None:
            return None
        took_s = flow.integration_time_us / 1e6
        exact = np.array([flow.integrated_x, flow.integrated_y]) / took_s**2 + self._left_over
        counts = np.rint(exact)
        self._left_over = exact - counts
        x, y = map(int, counts.clip(-_MOST_COUNTS, _MOST_COUNTS))
        return mavlink.MAVLink_optical_flow_message(
            flow.time_usec, 0, x, y, 0, 0, flow.quality, _UNKNOWN_DISTANCE_M
        )
