"""The ROS 2 topics of a simulation's time and motion. ROS time is the autopilot's own."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack

import numpy as np

from skytwin_core.geometry.camera import Mount
from skytwin_core.geometry.transforms import Pose
from skytwin_hil.policies.ros2 import messages
from skytwin_hil.policies.ros2.publishers import mean_turn_rad_s
from skytwin_hil.policies.ros2.topics import Topics
from skytwin_hil.ros2.node import Node
from skytwin_hil.sim.sensor import Sensor
from skytwin_hil.vehicles.mavlink.sim.clock import SimClock
from skytwin_hil.vehicles.sitl.sensor_settings import LIDAR, LidarSettings, TopicSettings
from skytwin_hil.vehicles.types import VehicleState


def open_topics(name: str, settings: TopicSettings, closing: ExitStack) -> Topics:
    """Return the topics of a new node, which lasts until the stack is closed."""
    node = closing.enter_context(Node(f"skytwin_{name}", settings.namespace, settings.remap))
    return Topics(node, settings.frame_prefix)


def stamp_ns(t_s: float) -> int:
    return round(t_s * 1e6) * 1000


class MotionTopics(Sensor):
    """Publishes `/clock`, the autopilot's estimate, and where each sensor sits on the body."""

    def __init__(
        self,
        clock: SimClock,
        settings: TopicSettings,
        mounts: Callable[[], Sequence[Mount]],
        lidar: LidarSettings | None,
    ) -> None:
        self._clock, self._settings, self._mounts, self._lidar = clock, settings, mounts, lidar
        self._closing = ExitStack()
        self._last: VehicleState | None = None

    def start(self) -> None:
        self._topics = topics = open_topics("sim", self._settings, self._closing)
        level = Pose.level(np.zeros(3), 0.0)
        fixed = {(topics.frame("map"), topics.frame("odom")): level}
        fixed |= topics.camera_frames(self._mounts(), level, stabilised=False)
        if self._lidar:
            link = topics.frame("base_link"), topics.frame(LIDAR)
            fixed[link] = Pose.level(np.array(self._lidar.offset_body_m), 0.0)
        topics.send("/tf_static", messages.transforms(0, fixed))

    def tick(self) -> None:
        self._topics.send("/clock", messages.clock(stamp_ns(self._clock.now_s)))

    def observe(self, sample: VehicleState) -> None:
        topics = self._topics
        if turning := topics.camera_frames(self._mounts(), sample.actual, stabilised=True):
            topics.send("/tf", messages.transforms(stamp_ns(sample.t_s), turning))
        # An estimate has its own time, so that a scan is not placed with a pose that came late.
        now = VehicleState(sample.t_s - sample.age_s, None, sample.observed, sample.velocity_m_s)
        if self._last and now.t_s < self._last.t_s + 1e-4:
            return
        link, when_ns = (topics.frame("odom"), topics.frame("base_link")), stamp_ns(now.t_s)
        turn, self._last = mean_turn_rad_s(self._last or now, now), now
        topics.send("/tf", messages.transforms(when_ns, {link: now.observed}))
        topics.send("odom", messages.odometry(when_ns, *link, now, turn))

    def close(self) -> None:
        self._closing.close()
