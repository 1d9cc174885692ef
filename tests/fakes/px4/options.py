"""What a test can switch on, as plain data."""

import json
from dataclasses import asdict, dataclass, field

BAD_FIX = (2, 4, 8.0)


@dataclass(frozen=True)
class Cue:
    """Call the method `do` of `Mishaps` with `arguments`, once."""

    do: str
    after_s: float = 0.0
    since: str = "boot"
    """Or the first time that it was `armed`, `airborne`, or airborne in `offboard`."""
    arguments: dict = field(default_factory=dict)


@dataclass
class Options:
    parameters: dict = field(default_factory=dict)
    """With None, it lacks that parameter."""
    cues: list = field(default_factory=list)
    quick: bool = False
    """Skip PX4's 4 s from fix to readiness, and its slow start from the ground."""

    ignore_samples: int = 16
    """How many HIL_SENSOR messages go unanswered at first."""
    silent_after: int | None = None
    """Send nothing on any link after this many answers to the simulator."""
    die_after: int | None = None
    log_folder: str | None = "log"
    """Beneath its working folder. PX4 1.18 has `fs/log`."""

    offboard_needs_s: float = 0.0
    """Refuse offboard, on the ground too, until setpoints have streamed for this long."""
    doubts_until_s: float = 0.0
    """Till then its estimator reports no position, though home is set. PX4's can do so at boot."""
    refuse_arming: str | None = None
    """Look ready, but refuse to arm in these words."""
    battery_percent: float = 100
    fix: tuple | None = None
    """Fix type, satellites and accuracy in metres, in place of what the GPS says."""
    sticks: bool = False
    """Whether a pilot's radio is on. Without it, Position mode sinks and coasts."""
    clock_pace: float = 1.0
    """The pace of its clock, and so of its flight, if it simulates itself."""
    link_bytes_s: int = 80_000
    """A board exchanges HIL messages only on a link of over 5,000."""

    autopilot_type: int = 12
    """ArduPilot is 3."""
    foreign_heartbeat: bool = False
    """A camera, 42/100, speaks before each of the autopilot's heartbeats."""
    hil_bit: bool = True
    """Whether a board's heartbeat says that it is in HIL mode."""
    noise: float = 0.0
    """The share of telemetry messages that have random bytes in front of them."""

    # The rest is for the roles that simulate themselves.
    place: tuple = (47.397742, 8.545594, 488.0)
    """Where it stands: latitude, longitude, and metres above sea level."""
    heading_deg: float = 0.0
    stands_at_m: tuple = (0.0, 0.0, 0.0)
    """The local position that it reports there."""

    def to_json(self):
        return json.dumps(asdict(self))

    @staticmethod
    def from_json(text):
        fields = json.loads(text)
        return Options(**fields | {"cues": [Cue(**cue) for cue in fields["cues"]]})
