"""What passes between an interface, the flight and a vehicle. All of it is in the scene frame."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from skytwin_core.geometry.transforms import Pose, matrix_from_wxyz, wrap
from skytwin_core.utils.arrays import Floats, Vec3
from skytwin_replay.episode.episode import NOMINAL_STEP_S, ORDINARY_ENDINGS, Ending, Event

ENDINGS: dict[str, Ending] = {ending: ending for ending in get_args(Ending)}
WITHOUT_BRAKING = (*ORDINARY_ENDINGS, "policy_stall")
"""By the time of these endings, a real aircraft has slowed to a hover at its last target."""


@dataclass(frozen=True, eq=False)
class Move:
    """One step's change of target."""

    position_m: Floats
    yaw_rad: float
    kind: Literal["absolute", "scene_offset", "body_offset"]
    """An offset, in position and in yaw, is from the previous target."""
    duration_s: float = NOMINAL_STEP_S

    def target(self, previous: Pose) -> Pose:
        """Return the target that this move leads to from the previous one."""
        if self.kind == "absolute":
            return Pose.level(self.position_m, self.yaw_rad)
        offset_m = self.position_m
        if self.kind == "body_offset":
            offset_m = matrix_from_wxyz(previous.wxyz) @ offset_m
        return Pose.level(previous.position_m + offset_m, wrap(previous.yaw_rad + self.yaw_rad))


@dataclass(frozen=True, eq=False)
class Command:
    """What one action means."""

    moves: tuple[Move, ...]
    """The steps to fly before the policy is asked again. No steps at all means stop."""
    record: Any
    """The action as plain JSON data, from which the interface can make it again."""
    plan: tuple[Move, ...] = ()
    """The whole chunk, where an action looks further ahead than is flown."""
    extras: dict[str, Any] = field(default_factory=dict)
    """What came beside the action, as JSON data. It is recorded, and not flown."""


class FeedForward(NamedTuple):
    velocity_m_s: Vec3
    acceleration_m_s2: Vec3
    yaw_rate_rad_s: float


@dataclass(frozen=True, eq=False)
class Setpoint:
    """The target of one step."""

    pose: Pose
    duration_s: float
    """How long the step should take. A physical vehicle may need longer."""
    feed_forward: FeedForward | None = None
    """With this, the step is one tick, and goes to the controller as it is, with no pacing."""


@dataclass(frozen=True, eq=False)
class VehicleState:
    """A vehicle's report at one instant."""

    t_s: float
    true: Pose | None
    """The true pose. It is None on a real aircraft."""
    estimated: Pose | None = None
    """The autopilot's estimate. It is None where the vehicle knows its true pose."""
    velocity_m_s: Floats = field(default_factory=lambda: np.zeros(3))
    sent: Pose | None = None
    """The setpoint that its controller was following."""
    events: tuple[Event, ...] = ()
    """An event whose kind is an `Ending` ends the flight."""
    age_s: float = 0.0
    """The age of the estimate. `valid` and `reset` describe the estimate too."""
    valid: bool = True
    reset: bool = False
    throttle: float | None = None
    """The mean of its motors' commands since the last report, from 0 to 1."""

    @property
    def ends(self) -> bool:
        return any(event.kind in ENDINGS for event in self.events)

    def with_events(self, events: Iterable[Event]) -> "VehicleState":
        return replace(self, events=tuple(events))

    @property
    def observed(self) -> Pose:
        """The pose that a policy is given."""
        pose = self.estimated or self.true
        assert pose is not None
        return pose

    @property
    def actual(self) -> Pose:
        """The pose that the twin's cameras and the contact check use."""
        return self.true or self.observed


def leashed(target: Pose, position_m: Floats, leash_m: float) -> Pose:
    """Return the target, moved if necessary to within `leash_m` of the vehicle."""
    lag_m = target.position_m - position_m
    distance_m = float(np.linalg.norm(lag_m))
    if distance_m <= leash_m:
        return target
    return Pose(position_m + lag_m * leash_m / distance_m, target.wxyz)
