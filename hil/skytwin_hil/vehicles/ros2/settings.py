"""The settings that aircraft reached through ROS 2 have in common."""

import re
from collections.abc import Sequence
from typing import Annotated

from pydantic import AfterValidator, Field

from skytwin_core.geometry.camera import Mount
from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.vehicles.airframe import Settings
from skytwin_hil.vehicles.offboard.settings import AircraftSettings

_NAME = r"/?[A-Za-z_][A-Za-z0-9_]*(/[A-Za-z_][A-Za-z0-9_]*)*"


def _namespace(text: str) -> str:
    if text != "/" and not re.fullmatch(f"{_NAME}/?", text):
        raise ValueError("it is a ROS 2 namespace here, such as /mavros or /wrapper/psdk_ros2")
    return f"/{text.strip('/')}"


def _topic(text: str) -> str:
    if not re.fullmatch(_NAME, text):
        raise ValueError("it is a ROS 2 topic, such as /camera/image_raw")
    return text


Namespace = Annotated[str, AfterValidator(_namespace)]


class RealCameraSettings(Settings):
    topic: Annotated[str, AfterValidator(_topic)]
    """The camera's topic. A relative name lies in the aircraft's namespace."""
    fov_deg: Annotated[float, Field(ge=1, le=170)] | None = None
    """The horizontal field of view. By default, it is read from `camera_info`."""
    replaces: str | None = None
    """Which of the interface's cameras it is. By default, the first."""
    pad: bool = False
    """Where it sees less than the interface's camera, fill in with black."""
    stale_s: Annotated[float, Field(ge=0.05, le=2)] = 0.3


class RosAircraftSettings(AircraftSettings):
    connect: Namespace
    connect_s: Annotated[float, Field(ge=0.1, le=120)] = 8.0
    camera: RealCameraSettings | None = None


def replaced_mount(camera: RealCameraSettings | None, mounts: Sequence[Mount]) -> Mount:
    """Return the interface's camera that the real one replaces."""
    name = camera.replaces if camera else None
    for mount in mounts:
        if name in (None, mount.name):
            return mount
    names = ", ".join(mount.name for mount in mounts) or "none"
    raise SkyTwinError(f"`[camera]` replaces no camera of the interface, which has: {names}.")
