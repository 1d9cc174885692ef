"""The fault tables of a vehicle's file. Their times count from the task's first step.

Every size is harmless at 0, and worse as it grows. `numbers.py` has the words for each.
"""

from typing import Annotated, ClassVar

from pydantic import Field

from skytwin_hil.vehicles.airframe import Settings
from skytwin_replay.episode.episode import Layer

FOG_RANGE_M = 50.0
"""The distance at which `camera.fog` is stated."""

_Seconds = Annotated[float, Field(ge=0, le=1e6)]
_Delay = Annotated[float, Field(ge=0, le=10)]
_Share = Annotated[float, Field(ge=0, le=1)]
_Stops = Annotated[float, Field(ge=0, le=16)]
_Angle = Annotated[float, Field(ge=-180, le=180)]
_Rate = Annotated[float, Field(ge=-20, le=20)]
_ZERO = (0.0, 0.0, 0.0)


class Outage(Settings):
    from_s: _Seconds
    for_s: _Seconds = 1e6

    def covers(self, t_s: float) -> bool:
        return self.from_s <= t_s < self.from_s + self.for_s


class FaultTable(Settings):
    """The faults of one part. They begin at `from_s`, except an outage, which has its own time."""

    layer: ClassVar[Layer] = "vehicle"
    from_s: _Seconds = 0.0


class WindSettings(FaultTable):
    """Steady wind and gusts. With a `from_s` of 0, it also blows during the take-off."""

    speed_m_s: Annotated[float, Field(ge=0, le=50)] = 0.0
    from_deg: float = 0.0
    """The bearing that it blows from, clockwise from +y."""
    gust_m_s: Annotated[float, Field(ge=0, le=20)] = 0.0
    """The standard deviation along each level axis. Vertically it is half of that."""
    gust_time_s: Annotated[float, Field(ge=0.1)] = 3.0
    """The gusts' correlation time."""


class MotorSettings(FaultTable):
    loss: _Share = 0.0
    """The share of its thrust that each of these motors loses. At 1 it is dead."""
    rotors: Annotated[tuple[Annotated[int, Field(ge=1)], ...], Field(min_length=1)] = (1,)
    """Their places in the airframe's list, counted from 1 as autopilots do."""


class BatterySettings(FaultTable):
    """A failing battery, which is full before `from_s`. When it is empty, the motors stop."""

    used: _Share = 0.0
    """The share of a full charge that goes at once."""
    drain_per_s: _Share = 0.0
    """The share of a full charge that goes each second."""
    sag: _Share = 0.0
    """The share of its thrust that every motor loses to a low voltage."""

    def charge(self, t_s: float) -> float:
        """Return the charge at a time, from 0 to 1."""
        if t_s < self.from_s:
            return 1.0
        return max(1 - self.used - self.drain_per_s * (t_s - self.from_s), 0.0)


class PayloadSettings(FaultTable):
    mass_kg: Annotated[float, Field(ge=0, le=1e4)] = 0.0
    """It is added at the centre of mass, and the autopilot is not told."""


class LinkSettings(FaultTable):
    layer: ClassVar[Layer] = "link"
    delay_s: _Delay = 0.0
    """The delay in each direction."""
    loss: _Share = 0.0
    """The share of packets that are dropped, each way."""
    cut: Outage | None = None


class GpsSettings(FaultTable):
    layer: ClassVar[Layer] = "estimator"
    wander_m: Annotated[float, Field(ge=0, le=100)] = 0.0
    """The standard deviation, along each axis, of an error that changes slowly."""
    drift_m_s: tuple[_Rate, _Rate, _Rate] = _ZERO
    """A steady drift of the reported position, in the scene frame."""
    delay_s: _Delay = 0.0
    lost: Outage | None = None


class BarometerSettings(FaultTable):
    layer: ClassVar[Layer] = "estimator"
    bias_m: Annotated[float, Field(ge=-1000, le=1000)] = 0.0
    """How much too high it reads."""
    drift_m_s: _Rate = 0.0
    frozen: Outage | None = None


class MagnetometerSettings(FaultTable):
    layer: ClassVar[Layer] = "estimator"
    bias_deg: _Angle = 0.0
    """How far clockwise of the true heading it reads."""
    frozen: Outage | None = None


class ImuSettings(FaultTable):
    """Faults of the IMU. Its biases are along the body's forward, left and up axes."""

    layer: ClassVar[Layer] = "estimator"
    accel_bias_m_s2: tuple[_Rate, _Rate, _Rate] = _ZERO
    gyro_bias_deg_s: tuple[_Angle, _Angle, _Angle] = _ZERO
    frozen: Outage | None = None


class CameraFaultSettings(FaultTable):
    layer: ClassVar[Layer] = "camera"
    names: tuple[str, ...] = ()
    """The cameras that have these faults. By default, all do."""
    darken_stops: _Stops = 0.0
    """Each stop halves the light."""
    brighten_stops: _Stops = 0.0
    fog: _Share = 0.0
    """The share of its contrast that a thing loses at `FOG_RANGE_M`."""
    blur_px: Annotated[float, Field(ge=0, le=200)] = 0.0
    """The standard deviation of a Gaussian blur."""
    noise: _Share = 0.0
    """The standard deviation of each pixel's noise, as a share of white."""
    covered: _Share = 0.0
    """The share of the picture that is black, from a side that the seed picks."""
    tilt_deg: _Angle = 0.0
    """How much further down it points than its mount says."""
    dropped: _Share = 0.0
    """The share of frames that are lost. The policy then gets the previous one again."""


class CameraFaults(Settings):
    """The faults of a simulated vehicle that has no physics."""

    camera: CameraFaultSettings = CameraFaultSettings()


class VehicleFaults(CameraFaults):
    """Every fault. A simulated vehicle's settings extend this."""

    wind: WindSettings = WindSettings()
    motor: MotorSettings = MotorSettings()
    battery: BatterySettings = BatterySettings()
    payload: PayloadSettings = PayloadSettings()
    link: LinkSettings = LinkSettings()
    gps: GpsSettings = GpsSettings()
    barometer: BarometerSettings = BarometerSettings()
    magnetometer: MagnetometerSettings = MagnetometerSettings()
    imu: ImuSettings = ImuSettings()
