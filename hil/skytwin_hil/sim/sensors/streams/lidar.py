"""A spinning lidar, as PointCloud2. All rays of a scan are cast at one moment."""

from contextlib import ExitStack

import numpy as np

from skytwin_core.geometry.transforms import Pose, matrix_from_wxyz
from skytwin_core.utils.arrays import Floats
from skytwin_hil.policies.ros2 import messages
from skytwin_hil.sim.sensors.sampling import noise_of
from skytwin_hil.sim.sensors.streams.stream import Stream, StreamRequest
from skytwin_hil.sim.sensors.surfaces import Surfaces
from skytwin_hil.sim.sensors.topics import open_topics, stamp_ns
from skytwin_hil.vehicles.sitl.sensor_settings import LIDAR, LidarSettings, TopicSettings
from skytwin_scene.scene import Scene


class Lidar(Stream):
    name = LIDAR

    def __init__(
        self, settings: LidarSettings, topics: TopicSettings, ground_z_m: float | None, seed: int
    ) -> None:
        self._settings, self._topic_settings, self._ground_z_m = settings, topics, ground_z_m
        self.rate_hz, self._random = settings.rate_hz, noise_of(LIDAR, seed)
        span_deg = settings.lowest_deg, settings.highest_deg
        count = settings.channels
        ups_rad = np.radians(np.linspace(*span_deg, count) if count > 1 else [np.mean(span_deg)])
        yaws_rad = np.linspace(-np.pi, np.pi, settings.columns, endpoint=False)
        yaw, up = (grid.ravel() for grid in np.meshgrid(yaws_rad, ups_rad))
        self._rays = np.column_stack(
            [np.cos(up) * np.cos(yaw), np.cos(up) * np.sin(yaw), np.sin(up)]
        )

    def points_m(self, surfaces: Surfaces, body: Pose) -> Floats:
        """Return the (n, 3) returns of one scan, in the lidar's frame: forward, left and up."""
        settings, rotation = self._settings, matrix_from_wxyz(body.wxyz)
        origin_m = body.position_m + rotation @ settings.offset_body_m
        ranges_m = surfaces.ranges_m(origin_m, self._rays @ rotation.T)
        is_seen = (ranges_m >= settings.min_m) & (ranges_m <= settings.max_m)
        ranges_m += self._random.normal(0, settings.noise_m, len(ranges_m))
        return np.asarray(self._rays[is_seen] * ranges_m[is_seen, None])

    def open(self, scene: Scene, trial: StreamRequest, closing: ExitStack) -> None:
        self._surfaces = Surfaces(scene.mesh, self._ground_z_m)
        self._topics = open_topics(LIDAR, self._topic_settings, closing)
        self.points_m(self._surfaces, trial.body)

    def send(self, request: StreamRequest) -> None:
        publisher, frame = self._topics.publisher(f"{LIDAR}/points"), self._topics.frame(LIDAR)
        if publisher.get_subscription_count():
            points_m = self.points_m(self._surfaces, request.body)
            publisher.publish(messages.point_cloud(stamp_ns(request.t_s), frame, points_m))
