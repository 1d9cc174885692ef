"""What the supervisor needs of an aircraft, all in the aircraft's own east, north, up frame."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from skytwin_core.geometry.local_frame import LocalFrame
from skytwin_core.geometry.transforms import Pose
from skytwin_core.utils.arrays import Floats
from skytwin_hil.vehicles.airframe import Limits
from skytwin_hil.vehicles.offboard.failsafes import Failsafes
from skytwin_hil.vehicles.setpoint_generator import TrajectorySetpoint
from skytwin_replay.episode.episode import Event

MAY_BE_ARMED = "It MAY BE ARMED, so keep clear of it."


@dataclass(frozen=True, eq=False)
class Telemetry:
    heard_s: float
    """When this position arrived, on the aircraft's `now_s`."""
    pose: Pose
    velocity_m_s: Floats
    airborne: bool
    valid: bool = True
    """Whether the autopilot trusts this position."""
    resets: int = 0
    """It changes when the autopilot says that its estimate has jumped."""
    taking_off: bool = False
    """Whether it is taking off by itself. Until that is over, it follows no setpoint."""
    clock_s: float | None = None
    """This position's stamp on the autopilot's own clock, if the link passes that on."""
    true: Pose | None = None
    """Its true pose in the scene frame, if the twin simulates it."""
    touching: bool = False
    """Whether it struck a surface, if the twin simulates it."""


class Control(Protocol):
    """The commands to an aircraft. After an ending it commands nothing, whatever it is asked."""

    def engage(self, check_wanted: Callable[[], None]) -> None:
        """Arm and take control, holding its place. One that takes off by itself begins to.

        It calls `check_wanted`, which may raise, just before it starts the motors.
        """

    def send(self, setpoint: TrajectorySetpoint) -> None:
        """Follow this setpoint. It is called 20 times a second; with no new call it must expire."""

    def hold(self) -> None:
        """Leave it hovering with no further setpoints, and confirm that."""

    def land(self) -> None:
        """Begin to land where it is, also after `hold`. `Telemetry.airborne` tells the end."""


class Aircraft(Protocol):
    """An aircraft with an autopilot of its own.

    A call that waits does so for a bounded time, and raises SkyTwinError with the reason.
    One that can tell what it does without SkyTwin also has `failsafes`, which is a `Failsafes`.
    One that follows only gentle changes of speed has `accelerations_m_s2`: level, and vertical.
    """

    @property
    def control(self) -> Control: ...

    @property
    def now_s(self) -> float:
        """Seconds since it was made, simulated or on the wall clock."""

    @property
    def telemetry(self) -> Telemetry:
        """The latest telemetry. It is available once `connect` has returned."""

    @property
    def charge(self) -> float | None:
        """The battery's charge from 0 to 1, or None if it is unknown."""

    def connect(self) -> dict[str, object]:
        """Wait for telemetry, and return plain facts for the episode, such as a version.

        The operator is shown `on_loss`, what it does when setpoints stop, and `takeover`.
        """

    def local_frame(self) -> LocalFrame:
        """Return where its frame lies on the Earth. Raise if there is no fix to tell by."""

    def refusals(self) -> list[str]:
        """Return each reason not to fly, as a sentence with its remedy."""

    def run(self, duration_s: float) -> list[Event]:
        """Let time pass, and report what has happened since the last call.

        Events are `mode`, `message`, `armed` and `disarmed`; and, once engaged, the endings:
        `takeover`, `link_lost`, or `safety_stop` for the autopilot's own failsafe. A link that
        closes raises LinkLostError.
        """

    def close(self) -> None:
        """Close the link, without commanding anything."""


def known_failsafes(aircraft: Aircraft) -> Failsafes:
    """Return what the aircraft does without SkyTwin, as it last read that from its autopilot."""
    return getattr(aircraft, "failsafes", Failsafes())


def ramp_s(aircraft: Aircraft, limits: Limits) -> float:
    """Return the time over which to change speed, so that the aircraft does not fall behind.

    One that has fallen behind catches up at more than the limit.
    """
    level_m_s2, vertical_m_s2 = _accelerations_m_s2(aircraft)
    vertical_m_s = max(limits.climb_m_s, limits.descent_m_s)
    return max(limits.speed_m_s / level_m_s2, vertical_m_s / vertical_m_s2)


def reached_within(aircraft: Aircraft, limits: Limits, time_s: float) -> Limits:
    """Return the limits, lowered to the speeds that the aircraft reaches in this time."""
    level_m_s2, vertical_m_s2 = _accelerations_m_s2(aircraft)
    rates = {"speed_m_s": level_m_s2, "climb_m_s": vertical_m_s2, "descent_m_s": vertical_m_s2}
    lowest = {name: min(getattr(limits, name), rate * time_s) for name, rate in rates.items()}
    return limits.model_copy(update=lowest)


def _accelerations_m_s2(aircraft: Aircraft) -> tuple[float, float]:
    return getattr(aircraft, "accelerations_m_s2", (math.inf, math.inf))
