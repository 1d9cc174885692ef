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
from skytwin_hil.ros2.node import Node
from skytwin_hil.vehicles.types import VehicleState
from skytwin_replay.episode.episode import Event

_BACKLOG = 40
"""Samples that are worth sending late: two seconds' worth, not a whole transit."""
_LATCHED = None
_TOPICS = {
    "camera_info": (messages.CAMERA_INFO, 10),
    "clock": (messages.CLOCK, 10),
    "contact": (messages.POINT, 10),
    "episode": (messages.TEXT, _LATCHED),
    "events": (messages.TEXT, 100),
    "goal_picture": (messages.IMAGE, _LATCHED),
    "image": (messages.IMAGE, 10),
    "image_raw": (messages.IMAGE, 10),
    "instruction": (messages.TEXT, _LATCHED),
    "odom": (messages.ODOMETRY, 100),
    "tf": (messages.TRANSFORMS, 100),
    "tf_static": (messages.TRANSFORMS, _LATCHED),
}
"""The type and the queue's depth, by the last word of the name."""


class Publishers:
    """Publishes flights, one episode after another. One thread at a time may use it.

    Without `every_sample`, motion is published only along with each observation.
    """

    def __init__(self, node: Node, frame_prefix: str, is_real: bool, every_sample: bool) -> None:
        self._node, self._prefix, self._is_real = node, frame_prefix, is_real
        self._time = WallTime() if is_real else SimulatedTime()
        self._unsent: deque[tuple[VehicleState, Floats]] = deque(maxlen=_BACKLOG)
        self._every_sample = every_sample
        self._publishers: dict[str, Any] = {}
        self._stamp_ns = 0
        self._stamps_ns: set[int] = set()
        # These seldom speak, and must have been discovered by the time that they do.
        self._publisher("contact")
        self._publisher("events")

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
        self._send("/tf_static", messages.transforms(0, fixed | self._cameras(level, False)))
        if observation.goal_picture is not None:
            self._send("goal_picture", messages.image(0, "", observation.goal_picture))

    def add(self, sample: VehicleState) -> None:
        self._unsent.append((sample, _turn_rad_s(self._now, sample)))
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
        for name in self._publishers.keys() & {"contact", "episode", "events"}:
            self._node.wait_for_receipt(self._publishers[name], timeout_s=1.0)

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
        moving = {(odom, body): sample.observed} | self._cameras(sample.actual, True)
        self._send("/tf", messages.transforms(stamp_ns, moving))
        self._send("odom", messages.odometry(stamp_ns, odom, body, sample, turn_rad_s))

    def _cameras(self, body: Pose, stabilised: bool) -> dict[tuple[str, str], Pose]:
        parent = self._frame("base_link")
        return {
            (parent, self._frame(f"{mount.name}_optical")): messages.optical_in_body(mount, body)
            for mount in self._mounts
            if mount.stabilised == stabilised
        }

    def _camera(self, mount: Mount, observation: Observation) -> None:
        name, frame = mount.name, self._frame(f"{mount.name}_optical")
        info = messages.camera_info(self._stamp_ns, frame, mount.intrinsics)
        for folder, topic, pictures in (
            (name, "image_raw", observation.images),
            (f"{name}/depth", "image", observation.depths_m),
        ):
            if name in list(pictures):  # Asking the mapping itself would render.
                self._send(f"{folder}/camera_info", info)
                publisher = self._publisher(f"{folder}/{topic}")
                if publisher.get_subscription_count():
                    publisher.publish(messages.image(self._stamp_ns, frame, pictures[name]))

    def _frame(self, name: str) -> str:
        return self._prefix + name

    def _send(self, name: str, message: Any) -> None:
        self._publisher(name).publish(message)

    def _publisher(self, name: str) -> Any:
        if name not in self._publishers:
            type_name, depth = _TOPICS[name.rpartition("/")[2]]
            self._publishers[name] = self._node.publisher(
                name, type_name, depth=depth or 1, latched=depth is _LATCHED
            )
        return self._publishers[name]


def _sample_of(observation: Observation) -> VehicleState:
    pose = Pose.level(observation.position_m, observation.yaw_rad)
    return VehicleState(observation.t_s, None, pose, observation.velocity_m_s)


def _turn_rad_s(before: VehicleState, after: VehicleState) -> Floats:
    """Return the body's mean rate of turn between two samples, about its own axes."""
    if after.t_s <= before.t_s:
        return np.zeros(3)
    first, second = Rotation.from_quat(
        [before.observed.wxyz, after.observed.wxyz], scalar_first=True
    )
    return np.asarray((first.inv() * second).as_rotvec() / (after.t_s - before.t_s))
