"""The settings that every real aircraft has."""

from typing import Annotated, Literal

from pydantic import Field, model_validator
from typing_extensions import Self

from skytwin_hil.vehicles.airframe import Limits, Settings
from skytwin_hil.vehicles.setpoint_generator import AnswerLimit, PacingSettings

_Metres = Annotated[float, Field(gt=0, le=10_000)]
_Seconds = Annotated[float, Field(ge=0.1, le=120)]


class Fence(Settings):
    """An upright cylinder, measured from the take-off point."""

    radius_m: _Metres
    floor_m: Annotated[float, Field(ge=-10_000, le=10_000)]
    ceiling_m: _Metres

    @model_validator(mode="after")
    def _has_room(self) -> Self:
        if self.ceiling_m < self.floor_m + 2:
            raise ValueError("the ceiling must be at least 2 m above the floor")
        return self


class Safety(AnswerLimit):
    """The limits and thresholds of the safety checks."""

    speed_m_s: Annotated[float, Field(gt=0, le=15)] = 3.0
    climb_m_s: Annotated[float, Field(gt=0, le=5)] = 2.0
    descent_m_s: Annotated[float, Field(gt=0, le=3)] = 1.0
    yaw_rate_deg_s: Annotated[float, Field(gt=0, le=150)] = 60.0
    step_m: _Metres = 10.0
    margin_m: Annotated[float, Field(ge=0.1, le=50)] = 0.5
    """The gap to keep between the body and the mesh, and between a target and the fence."""
    late_s: _Seconds = AnswerLimit().late_s
    stale_s: Annotated[float, Field(ge=0.1, le=2)] = 0.3
    lost_s: Annotated[float, Field(ge=0.5, le=10)] = 3.0
    jump_m: Annotated[float, Field(ge=0.3, le=10)] = 1.0
    least_battery: Annotated[float, Field(ge=0, le=1)] = 0.3
    reserve_battery: Annotated[float, Field(ge=0, le=1)] = 0.2
    """The flight ends below this, or below `least_battery` if that is lower."""
    braking_m_s2: Annotated[float, Field(ge=0.5, le=10)] = 5.0

    @property
    def limits(self) -> Limits:
        return Limits(
            speed_m_s=self.speed_m_s,
            climb_m_s=self.climb_m_s,
            descent_m_s=self.descent_m_s,
            yaw_rate_deg_s=self.yaw_rate_deg_s,
            tilt_deg=35.0,
        )


class AircraftSettings(PacingSettings):
    pacing: Literal["settle", "stream"] = "stream"
    connect_s: _Seconds = 15.0
    placement: Literal["site", "virtual"]
    fence: Fence | None = None
    """Only a dry run may have no fence."""
    floor_below_take_off: bool = False
    """Whether the fence's floor is meant to be negative, as in a flight from a roof."""
    simulator: bool = False
    """Whether the autopilot flies a simulation, and so needs no pilot's radio."""
    safety: Safety = Safety()

    site_tolerance_m: _Metres = 5.0
    site_height_m: Annotated[float, Field(ge=-10_000, le=10_000)] = 0.0
    """An offset for its GPS height, where the scene's heights have another datum."""
    twin_point_m: tuple[float, float, float] | None = None
    """Under `virtual`, the scene's take-off point. By default, the ground by the start."""
    twin_yaw_deg: float | None = None
    """Under `virtual`, its yaw in the scene at take-off. By default, +y is north."""
