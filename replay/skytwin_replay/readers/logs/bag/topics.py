"""A bag's decoded topics, the poses in them, and the clock that they are timed by."""

from collections.abc import Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

import numpy as np

from skytwin_core.geometry.ned import swap_attitude, swap_world
from skytwin_core.utils.arrays import Floats
from skytwin_replay.episode.trajectory import Trajectory
from skytwin_replay.readers.logs import clocks, tracks
from skytwin_replay.readers.logs.log import clock_at

POSES = {
    "nav_msgs/msg/Odometry": "pose.pose.position pose.pose.orientation",
    "geometry_msgs/msg/PoseWithCovarianceStamped": "pose.pose.position pose.pose.orientation",
    "geometry_msgs/msg/PoseStamped": "pose.position pose.orientation",
    "geometry_msgs/msg/TransformStamped": "transform.translation transform.rotation",
}
"""The fields of the position and the attitude, in each type that holds a pose."""
_CLOCK_JUMP_S = 1e5


@dataclass(frozen=True, eq=False)
class Topic:
    """The decoded messages of one topic, in the order of their arrival."""

    name: str
    kind: str
    received_s: Floats
    messages: list[Any]

    def column(self, *paths: str) -> Floats:
        """Return one field of every message, or rows of several fields."""
        with np.errstate(invalid="ignore"):
            return np.array(list(map(attrgetter(*paths), self.messages)), dtype=np.float64)

    def vectors(self, path: str, axes: str = "xyz") -> Floats:
        return self.column(*(f"{path}.{axis}" for axis in axes))

    def stamps_s(self) -> Floats:
        return self.column("header.stamp.sec", "header.stamp.nanosec") @ [1, 1e-9]


@dataclass(frozen=True, eq=False)
class StampedPoses:
    """The poses of one topic, or of one frame of `/tf`, as east, north and up."""

    name: str
    received_s: Floats
    stamps_s: Floats
    positions_m: Floats
    wxyz: Floats

    @staticmethod
    def of(topic: Topic) -> "StampedPoses":
        positions_m, wxyz = pose_columns(topic)
        if is_ned(topic.messages[0].header.frame_id):
            positions_m, wxyz = swap_world(positions_m), swap_attitude(wxyz)
        return StampedPoses(topic.name, topic.received_s, topic.stamps_s(), positions_m, wxyz)

    def track(self, clock: "Clock") -> Trajectory:
        return tracks.track_of(clock.at(self.received_s), self.positions_m, self.wxyz)

    def clock(self) -> "Clock":
        return Clock.of(self.received_s, self.stamps_s, self.positions_m)


@dataclass(frozen=True, eq=False)
class Clock:
    """The clock of the position topic, onto which the times of other topics are mapped.

    Other nodes may stamp by another clock, or not at all.
    """

    received_s: Floats
    t_s: Floats
    steps: Sequence[clocks.ClockStep]
    recorder_steps: Sequence[clocks.ClockStep]

    @staticmethod
    def of(received_s: Floats, stamps_s: Floats, positions_m: Floats) -> "Clock":
        steps = clocks.steps_in(stamps_s, positions_m, received_s)
        t_s = clocks.without_steps(stamps_s, steps)
        if tracks.in_order(t_s).mean() > 0.9 and np.ptp(t_s) < _CLOCK_JUMP_S:
            return Clock(received_s, t_s, steps, clocks.steps_in(received_s))
        steps = clocks.steps_in(received_s, positions_m)
        return Clock(received_s, clocks.without_steps(received_s, steps), steps, steps)

    def at(self, received_s: Floats) -> Floats:
        """Return the times of a topic's messages, from when the recorder received them."""
        if received_s is self.received_s:
            return self.t_s
        theirs_s = clocks.without_steps(received_s, self.recorder_steps)
        own_s = clocks.without_steps(self.received_s, self.recorder_steps)
        return clock_at(theirs_s, own_s, self.t_s)


def pose_columns(topic: Topic) -> tuple[Floats, Floats]:
    """Return a topic's positions and attitudes, in its own frame."""
    position, attitude = POSES[topic.kind].split()
    wxyz = topic.vectors(attitude, "wxyz")
    # A node that does not care for the attitude may leave all four numbers at zero.
    wxyz[~wxyz.any(axis=1), 0] = 1
    return topic.vectors(position), wxyz


def is_ned(frame: str) -> bool:
    return frame.lower().strip("/").rpartition("_")[2] == "ned"
