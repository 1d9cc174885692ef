"""The reasons why PX4 refuses to arm, in words."""

from skytwin_hil.vehicles.mavlink.arming_checks import recent_texts
from skytwin_hil.vehicles.mavlink.client import MavlinkClient

NO_POSITION, NO_OFFBOARD_SIGNAL, FAILSAFE_ENTERED = 30612409, 19865031, 31382480
FAILSAFE_TEXT = "Failsafe activated"

# PX4 lists what every mode lacks, sticks and missions included. Only these bear on Offboard.
_REASONS = {NO_POSITION: "it has no position estimate", 26788467: "it has no GPS position"}


def px4_reasons(client: MavlinkClient, since_s: float) -> str:
    """Return PX4's own reasons: its recent texts, and the result of running its checks again."""
    asked_s = client.clock.now_s
    quoted = recent_texts(client, since_s)
    heard = [why for id_, why in _REASONS.items() if client.event_heard_s.get(id_, -1) >= asked_s]
    return "; ".join(heard + quoted) or "it gives no reason, which QGroundControl may show"
