"""The settings of the `dji` vehicle."""

from typing import Annotated, Literal

from pydantic import Field, field_validator

from skytwin_hil.vehicles import airframe
from skytwin_hil.vehicles.offboard.settings import Safety
from skytwin_hil.vehicles.ros2.settings import Namespace, RosAircraftSettings

Model = Literal["M300", "M350", "M400"]


class LostSetpoints(airframe.Settings):
    """What the aircraft did on the bench when its setpoints stopped. DJI does not say."""

    reaction: Literal["hover", "land", "return", "flies on"]
    after_s: Annotated[float, Field(ge=0, le=3600)]
    return_height_m: Annotated[float, Field(gt=0, le=1500)] | None = None
    """The height of its return, as it is set on the remote."""


class MatriceSafety(Safety):
    braking_m_s2: Annotated[float, Field(ge=0.5, le=10)] = 1.5
    """A Matrice is heavy, and its position is known late. With more, a model of one hits walls."""


class Settings(RosAircraftSettings):
    connect: Namespace = "/wrapper/psdk_ros2"
    model: Model
    safety: MatriceSafety = MatriceSafety()
    position: Literal["rtk", "gps"] = "rtk"
    bench: bool = False
    """DJI's simulator flies it, with the propellers off. No topic tells that from real flight."""
    lost_setpoints: LostSetpoints | None = None
    gimbal: bool | None = None
    """Whether to point it as the interface's camera points. By default, if `camera` is set."""

    @field_validator("simulator")
    @classmethod
    def _needs_its_remote(cls, simulator: bool) -> bool:
        if simulator:
            raise ValueError("DJI's simulator needs the remote too. Set `bench = true` instead")
        return simulator
