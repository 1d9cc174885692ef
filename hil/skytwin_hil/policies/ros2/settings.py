"""The settings of `--policy ros2`. configs/policies/ros2.toml explains them."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

_Positive = Annotated[float, Field(gt=0)]


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    mode: Literal["free", "step"] = "free"
    namespace: Annotated[str, Field(pattern=r"^/?([A-Za-z_][A-Za-z0-9_]*(/|$))*$")] = "skytwin"
    remap: dict[str, str] = {}
    frame_prefix: Annotated[str, Field(pattern=r"^([A-Za-z][A-Za-z0-9_/]*)?$")] = ""
    repeat_s: Annotated[float, Field(ge=0.01)] = 1.0
    linger_s: Annotated[float, Field(ge=0)] = 2.0
    real_time_factor: Annotated[float, Field(ge=0.001)] = 1.0
    velocity_lasts_s: Annotated[float, Field(gt=0, le=5)] = 0.5
    speed_m_s: _Positive = 5.0
    yaw_rate_deg_s: _Positive = 90.0
