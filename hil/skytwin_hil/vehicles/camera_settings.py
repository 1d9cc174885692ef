"""A simulated camera, as a user's file describes it."""

from typing import Annotated

from pydantic import Field

from skytwin_core.geometry.camera import Intrinsics, Mount
from skytwin_core.utils.arrays import Vec3
from skytwin_hil.vehicles.airframe import Settings

Pixels = Annotated[int, Field(ge=1, le=4096)]


class CameraSettings(Settings):
    name: Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_]*$")]
    width: Pixels = 343
    height: Pixels = 257
    fov_deg: Annotated[float, Field(ge=1, le=170)] = 74.0
    pitch_deg: float = 0.0
    yaw_deg: float = 0.0
    offset_body_m: Vec3 = (0.0, 0.0, 0.0)
    stabilised: bool = True

    def mount(self) -> Mount:
        lens = Intrinsics.from_fov(self.width, self.height, self.fov_deg)
        return Mount(
            self.name, lens, self.pitch_deg, self.yaw_deg, self.offset_body_m, self.stabilised
        )
