"""A gimbal's motion. As in MAVLink, pitch is positive upward and yaw is positive to the right."""

import math
from dataclasses import replace

from skytwin_core.geometry.camera import Mount
from skytwin_core.geometry.transforms import wrap
from skytwin_hil.vehicles.sim.vectors import clip

MOST_PITCH_RAD = math.pi / 2
_SLEW_RAD_S = math.radians(120)
_RATE_LASTS_S = 2.0
"""A rate stops after this long, unless it is commanded again."""


class SimulatedGimbal:
    """Holds a camera level in roll, and turns it in pitch and yaw at a limited rate."""

    def __init__(self, mount: Mount) -> None:
        self._mount = mount
        self.pitch_rad, self.yaw_rad = math.radians(mount.pitch_deg), -math.radians(mount.yaw_deg)
        """Where it points now. The yaw is from the nose."""
        self.is_locked = False
        """Whether it holds a bearing, where otherwise it turns with the aircraft."""
        self.bearing_rad = 0.0
        """The bearing of the aircraft's nose."""
        self._neutral_rad = self._target_rad = self.pitch_rad, self.yaw_rad
        self._rates_rad_s, self._rates_left_s = (0.0, 0.0), 0.0

    @property
    def mount(self) -> Mount:
        pitch_deg, yaw_deg = math.degrees(self.pitch_rad), -math.degrees(self.yaw_rad)
        return replace(self._mount, pitch_deg=pitch_deg, yaw_deg=yaw_deg)

    def command(
        self,
        angles_rad: tuple[float, float],
        rates_rad_s: tuple[float, float] = (math.nan, math.nan),
        is_locked: bool = False,
    ) -> None:
        """Aim at a pitch and a yaw, and turn on from there. NaN leaves a value out.

        A locked yaw is a bearing.
        """
        pitch_rad, yaw_rad = self._target_rad
        yaw_rad += (is_locked - self.is_locked) * self.bearing_rad
        self._target_rad = _given(angles_rad[0], pitch_rad), _given(angles_rad[1], yaw_rad)
        self._rates_rad_s = _given(rates_rad_s[0], 0.0), _given(rates_rad_s[1], 0.0)
        self._rates_left_s, self.is_locked = _RATE_LASTS_S, is_locked

    def go_neutral(self) -> None:
        """Go back to where the vehicle's file points it."""
        self.command(self._neutral_rad)

    def advance(self, duration_s: float, bearing_rad: float) -> None:
        """Move on, while the aircraft's nose turns to this bearing."""
        turning_s = min(duration_s, self._rates_left_s)
        self._rates_left_s -= turning_s
        pitch_rad, yaw_rad = (
            angle_rad + clip(rate_rad_s, -_SLEW_RAD_S, _SLEW_RAD_S) * turning_s
            for angle_rad, rate_rad_s in zip(self._target_rad, self._rates_rad_s, strict=True)
        )
        pitch_rad = clip(pitch_rad, -MOST_PITCH_RAD, MOST_PITCH_RAD)
        self._target_rad = pitch_rad, yaw_rad
        if self.is_locked:
            self.yaw_rad -= bearing_rad - self.bearing_rad
            yaw_rad -= bearing_rad
        self.bearing_rad, most_rad = bearing_rad, _SLEW_RAD_S * duration_s
        self.pitch_rad += clip(pitch_rad - self.pitch_rad, -most_rad, most_rad)
        self.yaw_rad = wrap(self.yaw_rad + clip(wrap(yaw_rad - self.yaw_rad), -most_rad, most_rad))


def _given(value: float, otherwise: float) -> float:
    return value if math.isfinite(value) else otherwise
