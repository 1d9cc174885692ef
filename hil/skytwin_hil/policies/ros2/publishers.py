"""Publishing a flight: its motion, its cameras and its events."""

import json
from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from skytwin_core.geometry.camera import Mount
from skytwin_core.geometry.transforms import Pose
from skytwin_core.utils.arrays import Floats
from skytwin_core.utils.validation import plain
from skytwin_hil.interfaces.native import Observation
from skytwin_hil.policies.ros2 import messages
from skytwin_hil.policies.ros2.clock import SimulatedTime, WallTime
from skytwin_hil.policies.ros2.topics import Topics
from skytwin_hil.ros2.node import Node
from skytwin_hil.vehicles.types import VehicleState
from skytwin_replay.episode.episode import Event

_BACKLOG = 40
"""Samples that are worth sending late: two seconds' worth, not a whole transit."""


class Publishers:
    """Publishes flights, one episode after another. One thread at a time may use it.

    Without `every_sample`, motion is published only along with each observation.
    """

    def __init__(self, node: Node, frame_prefix: str, is_real: bool, every_sample: bool) -> None:
        self._topics, self._is_real = Topics(node, frame_prefix), is_real
        self._send, self._frame = self._topics.send, self._topics.frame
        self._time = WallTime() if is_real else SimulatedTime()
        self._unsent: deque[tuple[VehicleState, Floats]] = deque(maxlen=_BACKLOG)
        self._every_sample = every_sample
        self._stamp_ns = 0
        self._stamps_ns: set[int] = set()
        # These seldom speak, and must have been discovered by the time that they do.
        self._topics.publisher("contact")
        self._topics.publisher("events")

    @property
    def offset_s(self) -> float:
        """ROS time minus the episode's time."""
        return self._time.offset_s

    def begin(self, observation: Observation, mounts: Sequence[Mount]) -> None:
        self._mounts = mounts
        self._time.begin(observation.t_s)
        self._now = _sample_of(observation)
        self._unsent.clear()
        self.add(self._now)
        level = Pose.level(np.zeros(3), 0.0)
        fixed = {(self._frame("map"), self._frame("odom")): level}
        fixed |= self._topics.camera_frames(mounts, level, stabilised=False)
        self._send("/tf_static", messages.transforms(0, fixed))
        if observation.goal_picture is not None:
            self._send("goal_picture", messages.image(0, "", observation.goal_picture))

    def add(self, sample: VehicleState) -> None:
        self._unsent.append((sample, mean_turn_rad_s(self._now, sample)))
        self._now = sample
        self._time.reached(sample.t_s)

    def observation(self, observation: Observation, again: bool) -> None:
        """Publish an observation. When it is sent `again`, it keeps its stamp."""
        self._send("instruction", messages.text(observation.instruction))
        if again:
            self._motion()
        elif not self._catch_up(observation.t_s):
            self._advance(_sample_of(observation), np.zeros(3))
        for mount in self._mounts:
            self._camera(mount, observation)

    def event(self, event: Event) -> None:
        self._send("events", messages.text(json.dumps(plain(event))))

    def ending(self, event: Event) -> None:
        self._catch_up(self._now.t_s)
        self.event(event)
        if event.kind == "contact":
            centre_m = self._now.actual.position_m
            self._send("contact", messages.point(self._stamp_ns, self._frame("map"), centre_m))

    def episode(self, facts: dict[str, Any]) -> None:
        self._send("episode", messages.text(json.dumps(facts)))

    def take_stamps_ns(self) -> set[int]:
        """Return the stamps that were published since the last call."""
        stamps_ns, self._stamps_ns = self._stamps_ns, set()
        return stamps_ns

    def flush(self) -> None:
        """Wait briefly for the last messages to arrive, before the node closes."""
        self._topics.flush("contact", "episode", "events")

    def _catch_up(self, t_s: float) -> bool:
        """Publish the motion up to that time, and return whether there was any.

        A real aircraft may already be further on.
        """
        due = []
        while self._unsent and self._unsent[0][0].t_s <= t_s:
            due.append(self._unsent.popleft())
        for sample, turn_rad_s in due if self._every_sample else due[-1:]:
            self._advance(sample, turn_rad_s)
        return bool(due)

    def _advance(self, sample: VehicleState, turn_rad_s: Floats) -> None:
        self._sent = sample, turn_rad_s
        self._stamp_ns = max(round((sample.t_s + self.offset_s) * 1e9), self._stamp_ns + 1)
        self._stamps_ns.add(self._stamp_ns)
        self._motion()

    def _motion(self) -> None:
        sample, turn_rad_s = self._sent
        stamp_ns, odom, body = self._stamp_ns, self._frame("odom"), self._frame("base_link")
        if not self._is_real:
            self._send("/clock", messages.clock(stamp_ns))
        moving = {(odom, body): sample.observed}
        moving |= self._topics.camera_frames(self._mounts, sample.actual, stabilised=True)
        self._send("/tf", messages.transforms(stamp_ns, moving))
        self._send("odom", messages.odometry(stamp_ns, odom, body, sample, turn_rad_s))

    def _camera(self, mount: Mount, observation: Observation) -> None:
        name, images, depths_m = mount.name, observation.images, observation.depths_m
        if name in list(images):  # Asking the mapping itself would render.
            self._topics.picture(mount, self._stamp_ns, lambda: images[name])
        if name in list(depths_m):
            self._topics.depth(mount, self._stamp_ns, lambda: depths_m[name])


def _sample_of(observation: Observation) -> VehicleState:
    pose = Pose.level(observation.position_m, observation.yaw_rad)
    return VehicleState(observation.t_s, None, pose, observation.velocity_m_s)


def mean_turn_rad_s(before: VehicleState, after: VehicleState) -> Floats:
    """Return the body's mean rate of turn between two samples, about its own axes."""
    if after.t_s <= before.t_s:
        return np.zeros(3)
    first, second = Rotation.from_quat(
        [before.observed.wxyz, after.observed.wxyz], scalar_first=True
    )
    return np.asarray((first.inv() * second).as_rotvec() / (after.t_s - before.t_s))
