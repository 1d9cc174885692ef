"""What an autopilot does by itself if SkyTwin dies, and whether that keeps it inside the fence."""

import math
from dataclasses import dataclass
from typing import Literal

from skytwin_hil.vehicles.offboard.settings import Fence

LONGEST_LOSS_S = 5.0
"""The longest time for which an aircraft may fly on after its setpoints stop."""

_ONSET_S = 0.8
"""From the end of an autopilot's wait until it brakes fully. PX4 plans for 0.6 s of it."""


@dataclass(frozen=True)
class LossReaction:
    """What an aircraft does when its setpoints stop: it flies on, brakes, and then acts."""

    action: Literal["hold", "land", "return"]
    after_s: float
    braking_m_s2: float
    return_height_m: float | None = None
    """The height above the take-off point at which it returns, if that is known."""

    def travel_m(self, speed_m_s: float) -> float:
        """Return how far it goes from its last setpoint until it stands still."""
        return speed_m_s * (self.after_s + _ONSET_S + speed_m_s / (2 * self.braking_m_s2))

    def speed_within_m_s(self, room_m: float) -> float:
        """Return the greatest speed from which it stands still within this distance."""
        lost_m_s = self.braking_m_s2 * (self.after_s + _ONSET_S)
        return math.sqrt(lost_m_s**2 + 2 * self.braking_m_s2 * max(room_m, 0)) - lost_m_s


@dataclass(frozen=True)
class AutopilotFence:
    """The autopilot's own fence, from the take-off point. Infinite where it sets no limit."""

    radius_m: float = math.inf
    ceiling_m: float = math.inf
    action: str = ""


@dataclass(frozen=True)
class Failsafes:
    """What protects an aircraft without SkyTwin. None means that it is unknown, or is not safe."""

    on_loss: LossReaction | None = None
    fence: AutopilotFence | None = None
    hold_braking_m_s2: float = math.inf
    """How hard it brakes when it is told to hold, if that is known to be gentle."""


def radio_refusal(has_radio: bool) -> str | None:
    """Return a refusal if the autopilot hears no pilot's radio. A simulator needs none."""
    if has_radio:
        return None
    return (
        "It hears no pilot's radio, so nobody could take over. Switch the radio on. If this is a "
        "simulator, give --simulator."
    )


def return_refusal(on_loss: LossReaction | None, fence: Fence) -> str | None:
    """Return a refusal if a return after lost setpoints could climb through the ceiling."""
    if on_loss is None or on_loss.action != "return":
        return None
    remedy = "Make it hold or land instead, or have it return below the ceiling."
    if on_loss.return_height_m is None:
        return f"If SkyTwin died, it would return at a height that is not known. {remedy}"
    if on_loss.return_height_m > fence.ceiling_m:
        return (
            f"If SkyTwin died, it would climb to {on_loss.return_height_m:g} m to return, and the "
            f"fence's ceiling is {fence.ceiling_m:g} m. {remedy}"
        )
    return None


def failsafe_lines(failsafes: Failsafes, speed_m_s: float) -> list[str]:
    """Return the lines that tell the operator what happens without SkyTwin."""
    lines = ["If we die  how far it would travel is NOT KNOWN, so it could leave the fence"]
    if on_loss := failsafes.on_loss:
        lines = [
            f"If we die  it travels up to {on_loss.travel_m(speed_m_s):.1f} m from "
            f"{speed_m_s:g} m/s, whatever is in its way",
            "           Near the fence it is flown slowly enough to stop inside it.",
        ]
    return [*lines, f"Own fence  {_in_words(failsafes.fence)}"]


def _in_words(fence: AutopilotFence | None) -> str:
    if fence is None:
        return "not known: SkyTwin cannot read this autopilot's"
    limits = {"out": fence.radius_m, "up": fence.ceiling_m}
    set_ = [f"{limit_m:g} m {way}" for way, limit_m in limits.items() if math.isfinite(limit_m)]
    if not set_:
        return "none is set in the autopilot's parameters"
    return f"the autopilot enters {fence.action} beyond {' or '.join(set_)}"
