"""The table `sensors` of a vehicle's file, which `skytwin sim` reads."""

from dataclasses import replace
from typing import Annotated

from pydantic import Field, model_validator
from typing_extensions import Self

from skytwin_core.geometry.camera import Mount
from skytwin_core.utils.arrays import Vec3
from skytwin_hil.ros2.names import FramePrefix, Namespace
from skytwin_hil.vehicles.airframe import Settings
from skytwin_hil.vehicles.camera_settings import CameraSettings, Pixels

LIDAR = "lidar"
"""The name of the lidar's stream and frame, which no camera may have."""
VIDEO_PORT = 5600
"""Where QGroundControl listens. Further cameras take the even ports after it."""
_MOST_CAMERAS = 4

_Rate = Annotated[float, Field(ge=1, le=100)]
_Noise = Annotated[float, Field(ge=0, le=10)]
_Range = Annotated[float, Field(ge=0.01, le=600)]
"""MAVLink holds a distance in 16 bits, as centimetres."""
_Elevation = Annotated[float, Field(ge=-90, le=90)]


class SimCameraSettings(CameraSettings):
    name: Annotated[str, Field(pattern=r"^[A-Za-z](_?[A-Za-z0-9])*$", max_length=64)] = "front"
    width: Pixels = 640
    height: Pixels = 480
    stabilised: bool = False
    gimbal: bool = False
    """Whether MAVLink's gimbal commands turn it. If so, it is stabilised too."""
    rate_hz: Annotated[float, Field(ge=0.1, le=100)] = 15.0
    kept_hz: Annotated[float, Field(ge=0, le=100)] = 2.0
    """How many of its frames in a second the episode keeps."""
    depth: bool = False
    video: bool = True
    video_port: Annotated[int, Field(ge=1024, le=65535)] | None = None
    bitrate_kbit_s: Annotated[int, Field(ge=50, le=50_000)] = 2000

    def mount(self) -> Mount:
        return replace(super().mount(), stabilised=self.stabilised or self.gimbal)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.video and (self.width % 2 or self.height % 2):
            raise ValueError("H.264 needs an even `width` and `height`")
        if self.gimbal and abs(self.pitch_deg) > 90:
            raise ValueError("a gimbal's `pitch_deg` must be between -90 and 90")
        return self


class RangeSettings(Settings):
    rate_hz: _Rate = 10.0
    min_m: _Range = 0.2
    max_m: _Range = 20.0
    noise_m: _Noise = 0.02

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.min_m >= self.max_m:
            raise ValueError("`min_m` must be less than `max_m`")
        return self


class RangefinderSettings(RangeSettings):
    rate_hz: _Rate = 25.0
    min_m: _Range = 0.02
    max_m: _Range = 40.0
    noise_m: _Noise = 0.01


class ObstacleSettings(RangeSettings):
    fov_deg: Annotated[float, Field(ge=5, le=360)] = 360.0
    """How far round it sees, with the nose in the middle."""
    keep_m: Annotated[float, Field(ge=0.2, le=15)] = 3.0
    """The distance that the autopilot is told to keep."""


class LidarSettings(RangeSettings):
    min_m: _Range = 0.3
    max_m: _Range = 100.0
    channels: Annotated[int, Field(ge=1, le=128)] = 16
    columns: Annotated[int, Field(ge=1, le=4096)] = 360
    lowest_deg: _Elevation = -15.0
    highest_deg: _Elevation = 15.0
    offset_body_m: Vec3 = (0.0, 0.0, 0.0)


class FlowSettings(Settings):
    rate_hz: _Rate = 50.0
    max_m: _Range = 30.0
    """It sees no motion in a surface that is further away."""
    noise_rad_s: _Noise = 0.02


class OdometrySettings(Settings):
    rate_hz: _Rate = 30.0
    noise_m: _Noise = 0.02
    noise_m_s: _Noise = 0.03
    noise_deg: _Noise = 0.2
    drift: Annotated[float, Field(ge=0, le=1)] = 0.01
    """The error that it gathers, as a share of the distance flown."""
    yaw_drift_deg_s: Annotated[float, Field(ge=-10, le=10)] = 0.005


class TopicSettings(Settings):
    namespace: Namespace = "skytwin"
    remap: dict[str, str] = Field(default_factory=dict)
    frame_prefix: FramePrefix = ""


class SensorSettings(Settings):
    gps: bool = True
    cameras: Annotated[tuple[SimCameraSettings, ...], Field(max_length=_MOST_CAMERAS)] = ()
    rangefinder: RangefinderSettings | None = None
    obstacles: ObstacleSettings | None = None
    lidar: LidarSettings | None = None
    flow: FlowSettings | None = None
    odometry: OdometrySettings | None = None
    ros2: TopicSettings | None = None

    @property
    def gimbal(self) -> SimCameraSettings | None:
        """The camera that is on the gimbal."""
        return next((camera for camera in self.cameras if camera.gimbal), None)

    @property
    def downward_range(self) -> RangefinderSettings | None:
        """The rangefinder. Flow gives a speed only along with a distance, and so adds one."""
        return self.rangefinder or (RangefinderSettings() if self.flow else None)

    @property
    def topics(self) -> TopicSettings | None:
        """The settings of the ROS 2 topics. A lidar and depth need them, and so turn them on."""
        is_needed = self.lidar or any(camera.depth for camera in self.cameras)
        return self.ros2 or (TopicSettings() if is_needed else None)

    @property
    def video_ports(self) -> dict[str, int]:
        """The UDP port of each camera that sends video."""
        sending = enumerate(camera for camera in self.cameras if camera.video)
        return {each.name: each.video_port or VIDEO_PORT + 2 * place for place, each in sending}

    @model_validator(mode="after")
    def _check(self) -> Self:
        names, ports = [camera.name for camera in self.cameras], self.video_ports.values()
        if len({LIDAR, *names}) <= len(names):
            raise ValueError(f"each camera needs a `name` of its own, other than `{LIDAR}`")
        if len(set(ports)) < len(ports):
            raise ValueError("each camera needs a `video_port` of its own")
        if sum(camera.gimbal for camera in self.cameras) > 1:
            raise ValueError("only one camera can have `gimbal = true`")
        if not (self.gps or self.flow or self.odometry):
            raise ValueError("with `gps = false`, the aircraft needs `flow` or `odometry`")
        return self
