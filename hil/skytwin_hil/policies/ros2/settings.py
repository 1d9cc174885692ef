"""The settings of `--policy ros2`. configs/policies/ros2.toml explains them."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from skytwin_hil.ros2.names import FramePrefix, Namespace

_Positive = Annotated[float, Field(gt=0)]


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    mode: Literal["free", "step"] = "free"
    namespace: Namespace = "skytwin"
    remap: dict[str, str] = {}
    frame_prefix: FramePrefix = ""
    repeat_s: Annotated[float, Field(ge=0.01)] = 1.0
    linger_s: Annotated[float, Field(ge=0)] = 2.0
    real_time_factor: Annotated[float, Field(ge=0.001)] = 1.0
    velocity_lasts_s: Annotated[float, Field(gt=0, le=5)] = 0.5
    speed_m_s: _Positive = 5.0
    yaw_rate_deg_s: _Positive = 90.0
