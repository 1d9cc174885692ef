"""What the pilot needs of an aircraft. All of it is in the aircraft's own east, north, up frame."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from skytwin_core.geometry.local_frame import LocalFrame
from skytwin_core.geometry.transforms import Pose
from skytwin_core.utils.arrays import Floats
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
    """By itself. Until that is over, it follows no guidance."""
    true: Pose | None = None
    """Where the twin is its world: its true pose, in the scene frame."""
    touching: bool = False
    """And whether it struck a surface there."""


class Control(Protocol):
    """All that commands an aircraft. After an ending it commands nothing, whatever it is asked."""

    def engage(self, check_wanted: Callable[[], None]) -> None:
        """Arm and take control, holding its place. One that takes off by itself begins to.

        It calls `check_wanted`, which may raise, just before it starts the motors.
        """

    def send(self, guidance: TrajectorySetpoint) -> None:
        """Follow this. The pilot calls it 20 times a second; with no new call it must expire."""

    def hold(self) -> None:
        """Leave it hovering with no further setpoints, and confirm that."""

    def land(self) -> None:
        """Begin to land where it is, also after `hold`. `Telemetry.airborne` tells the end."""


class Aircraft(Protocol):
    """A call that waits does so for a bounded time, and raises SkyTwinError with the reason."""

    @property
    def control(self) -> Control: ...

    @property
    def now_s(self) -> float:
        """Seconds since it was made, simulated or on the wall clock."""

    @property
    def telemetry(self) -> Telemetry:
        """The latest, once `connect` has returned."""

    @property
    def charge(self) -> float | None:
        """Of its battery, from 0 to 1."""

    def connect(self) -> dict[str, object]:
        """Wait for telemetry, and return plain facts for the episode, such as a version.

        The operator is shown `on_loss`, what it does when setpoints stop, and `takeover`.
        """

    def local_frame(self) -> LocalFrame:
        """Where its frame lies on the Earth. It raises if there is no fix to tell by."""

    def refusals(self) -> list[str]:
        """Each reason not to fly, in a sentence with its remedy."""

    def run(self, duration_s: float) -> list[Event]:
        """Let time pass, and report what has happened since the last call.

        Events are `mode`, `message`, `armed` and `disarmed`; and, once engaged, the endings:
        `takeover`, `link_lost`, or `safety_stop` for the autopilot's own failsafe. A link that
        closes raises LinkLostError.
        """

    def close(self) -> None:
        """Let go of the link. It commands nothing."""
