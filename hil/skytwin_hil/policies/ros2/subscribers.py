"""Receiving a node's pose and velocity commands, and reading them as native actions."""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from skytwin_core.geometry.transforms import Pose, yaw_from_wxyz
from skytwin_core.utils.arrays import Floats
from skytwin_hil.interfaces.native import Observation, Velocity, Waypoint
from skytwin_hil.interfaces.validate import flyable
from skytwin_hil.ros2.node import Node, Subscription
from skytwin_hil.vehicles.errors import PolicyError
from skytwin_hil.vehicles.types import Move

_TOPICS = {
    "cmd_pose": "geometry_msgs/msg/PoseStamped",
    "cmd_vel": "geometry_msgs/msg/Twist",
    "cmd_vel_stamped": "geometry_msgs/msg/TwistStamped",
}
_MOST_WAITING = 1000


@dataclass(frozen=True, eq=False)
class ReceivedCommand:
    topic: str
    message: Any
    heard_s: float
    """When it arrived, on `time.monotonic`."""

    @property
    def stamp_ns(self) -> int:
        header = getattr(self.message, "header", None)
        return header.stamp.sec * 10**9 + header.stamp.nanosec if header else 0


class CommandQueue:
    """Queues the node's commands. It calls `wake`, on the node's thread, after each."""

    def __init__(self, node: Node, frame_prefix: str, wake: Callable[[], None]) -> None:
        self._node, self._prefix, self._wake = node, frame_prefix, wake
        self._waiting: deque[ReceivedCommand] = deque(maxlen=_MOST_WAITING)
        self._expired_ns: set[int] = set()
        self._topics: dict[str, Subscription] = {
            name: node.subscribe(name, type_name, partial(self._on_command, name), depth=100)
            for name, type_name in _TOPICS.items()
        }

    def expire(self, stamps_ns: set[int]) -> None:
        """Drop every command with one of these stamps, since it answers an old observation."""
        self._expired_ns |= stamps_ns

    def clear(self) -> None:
        self._waiting.clear()

    def peek(self) -> ReceivedCommand | None:
        while self._waiting and self._waiting[0].stamp_ns in self._expired_ns:
            self._waiting.popleft()
        return self._waiting[0] if self._waiting else None

    def take(self) -> ReceivedCommand | None:
        return self._waiting.popleft() if self.peek() else None

    def action(self, command: ReceivedCommand, seen: Observation) -> Waypoint | Velocity:
        """Return a command as an action. Raise PolicyError if it cannot be flown."""
        where, message = f"The command on {self._topics[command.topic].name}", command.message
        if command.topic == "cmd_vel":
            return _velocity(message, True, where)
        frame = message.header.frame_id
        known = [self._prefix + name for name in ("map", "odom", "base_link")]
        if frame and frame not in known:
            raise PolicyError(
                f"{where} is in the frame `{frame}`. Give it in one of: {', '.join(known)}."
            )
        if command.topic == "cmd_pose":
            return _waypoint(message.pose, seen if frame == known[-1] else None, where)
        return _velocity(message.twist, frame in ("", known[-1]), where)

    def why_silent(self, silent_s: float) -> str:
        """Explain why no command came, for the topic that has a publisher if any has."""
        topics = list(self._topics.values())
        used = [topic for topic in topics if self._node.raw.count_publishers(topic.name)]
        names = ", ".join(topic.name for topic in topics)
        why = self._node.why_silent(used[0] if used else self._topics["cmd_vel"], silent_s)
        return f"No new command came on any of {names}. {why}"

    def _on_command(self, topic: str, message: Any) -> None:
        self._waiting.append(ReceivedCommand(topic, message, time.monotonic()))
        self._wake()


def _velocity(twist: Any, in_body: bool, where: str) -> Velocity:
    linear_m_s, angular_rad_s = _numbers(twist.linear, where), _numbers(twist.angular, where)
    return Velocity(linear_m_s, float(angular_rad_s[2]), "body" if in_body else "scene")


def _waypoint(pose: Any, origin: Observation | None, where: str) -> Waypoint:
    position_m, wxyz = _numbers(pose.position, where), _numbers(pose.orientation, where, "wxyz")
    if not (length := np.linalg.norm(wxyz)):
        raise PolicyError(f"{where} has a quaternion of zeros. For a yaw of 0, set its w to 1.")
    yaw_rad = float(yaw_from_wxyz(wxyz / length))
    if origin is None:
        return Waypoint(position_m, yaw_rad)
    # From the heading alone: a tilted body must not turn "ahead" into a dive.
    level = Pose.level(origin.position_m, origin.yaw_rad)
    target = Move(position_m, yaw_rad, "body_offset").target(level)
    return Waypoint(target.position_m, target.yaw_rad)


def _numbers(message: Any, where: str, fields: str = "xyz") -> Floats:
    return flyable([getattr(message, field) for field in fields], where)
