"""A real camera's topic, in place of one of the twin's cameras."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from skytwin_core.geometry.camera import Intrinsics, Mount
from skytwin_core.utils.arrays import Floats, Image
from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.flight.cameras.twin import Capture, TwinCameras
from skytwin_hil.ros2.images import covers, decoded, field_of_view, fitted, lens_of
from skytwin_hil.ros2.node import Node, Subscription, wait_until
from skytwin_hil.vehicles import settings_of
from skytwin_hil.vehicles.ros2.settings import (
    RealCameraSettings,
    RosAircraftSettings,
    replaced_mount,
)
from skytwin_hil.vehicles.types import VehicleState
from skytwin_replay.episode.config import ComponentConfig

_COMPRESSED = "/compressed"


def real_camera(
    vehicle: ComponentConfig, twin: TwinCameras, mounts: Sequence[Mount]
) -> "RealCamera | None":
    """Return the real camera that the vehicle's settings name, if they name one."""
    settings = settings_of(vehicle) if "camera" in vehicle.settings else None
    if isinstance(settings, RosAircraftSettings) and settings.camera:
        return RealCamera(settings, settings.camera, twin, mounts)
    return None


class RealCamera:
    """A ROS 2 camera that replaces one mount. Depth and other mounts come from the twin.

    Call `take` before each `capture`.
    """

    def __init__(
        self,
        aircraft: RosAircraftSettings,
        settings: RealCameraSettings,
        twin: TwinCameras,
        mounts: Sequence[Mount],
    ) -> None:
        self._aircraft, self._settings, self._twin = aircraft, settings, twin
        self._mount = replaced_mount(settings, mounts)
        if self._mount.yaw_as_bearing:
            raise SkyTwinError(
                "This task's camera does not turn with the nose, so no real one can stand for it. "
                "Leave `[camera]` out."
            )
        self.name = twin.name
        self._stream: _Stream | None = None
        self._image: Image | None = None

    def take(self) -> None:
        """Wait for a fresh picture, or raise with the reason that there is none."""
        aircraft, settings = self._aircraft, self._settings
        patience_s = aircraft.safety.lost_s if self._stream else aircraft.connect_s
        self._image = None
        stream = self._stream = self._stream or _Stream(aircraft.connect, settings)
        picture = decoded(stream.fresh_image(patience_s), stream.name)
        real, wanted = stream.lens(picture.size, patience_s), self._mount.intrinsics
        if not (settings.pad or covers(real, wanted)):
            raise SkyTwinError(
                f"{stream.name} sees {field_of_view(real)}, and the interface's camera "
                f"`{self._mount.name}` sees {field_of_view(wanted)}. Use a wider lens, narrow the "
                "interface's, or set `pad = true` in `[camera]` to fill in with black."
            )
        self._image = self._mount.deliver(fitted(picture, real, wanted))

    def capture(self, mounts: Sequence[Mount], now: VehicleState) -> list[Capture]:
        assert self._image is not None
        ours = self._mount.name
        others = self._twin.capture([mount for mount in mounts if mount.name != ours], now)
        by_name = {c.camera: c for c in [Capture(now.t_s, ours, self._image), *others]}
        return [by_name[mount.name] for mount in mounts]

    def twin_view(self, now: VehicleState) -> list[Capture]:
        """Render the same view in the twin. It is for the episode, never for the policy."""
        captures = self._twin.capture([self._mount], now) if self.name != "none" else []
        return [replace(capture, camera=f"{capture.camera}_twin") for capture in captures]

    def depths_m(self, mounts: Sequence[Mount], now: VehicleState) -> dict[str, Floats]:
        return self._twin.depths_m(mounts, now)

    def close(self) -> None:
        if self._stream:
            self._stream.close()


class _Stream:
    """A subscription to a camera that notices when it freezes.

    A stalled driver may go on repeating its last picture, with old stamps or new.
    """

    def __init__(self, namespace: str, settings: RealCameraSettings) -> None:
        self._settings = settings
        self._last: Any = None
        self._newest: tuple[float, Any] = (-math.inf, None)
        self._node = node = Node("skytwin_camera", namespace)
        kind = "CompressedImage" if settings.topic.endswith(_COMPRESSED) else "Image"
        self._pictures = node.subscribe(
            settings.topic, f"sensor_msgs/msg/{kind}", self._on_image, depth=1
        )
        self.name = self._pictures.name
        self._info: Subscription | None = None
        if settings.fov_deg is None:
            folder = self.name.removesuffix(_COMPRESSED).rpartition("/")[0]
            self._info = node.subscribe(f"{folder}/camera_info", "sensor_msgs/msg/CameraInfo")

    def fresh_image(self, patience_s: float) -> Any:
        def is_fresh() -> bool:
            return time.monotonic() - self._newest[0] <= self._settings.stale_s

        if wait_until(is_fresh, patience_s):
            return self._newest[1]
        if time.monotonic() - self._pictures.heard_s < patience_s:
            raise SkyTwinError(
                f"The camera is frozen: {self.name} has repeated one picture for {patience_s:g} s."
            )
        raise SkyTwinError(self._node.why_silent(self._pictures, patience_s))

    def lens(self, size: tuple[int, int], patience_s: float) -> Intrinsics:
        info = self._info
        if info is None:
            assert self._settings.fov_deg
            return Intrinsics.from_fov(*size, self._settings.fov_deg)
        if not wait_until(lambda: info.count, patience_s):
            why = self._node.why_silent(info, patience_s)
            raise SkyTwinError(f"{why} If the camera has none, set `fov_deg` in `[camera]`.")
        return lens_of(info.latest, size, info.name)

    def close(self) -> None:
        self._node.close()

    def _on_image(self, message: Any) -> None:
        """Keep a picture if it differs from the last: only a change shows a live camera."""
        last, self._last = self._last, message
        stamp = message.header.stamp
        is_stamped = stamp.sec or stamp.nanosec
        if last and message.data != last.data and not (is_stamped and stamp == last.header.stamp):
            self._newest = (time.monotonic(), message)
