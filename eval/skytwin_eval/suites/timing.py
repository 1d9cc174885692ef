"""Timing a suite's policies once, so that its results depend on neither workers nor load."""

from statistics import median
from typing import Any

from skytwin_eval.suites.variants import Variant
from skytwin_hil.flight.flight import Flight
from skytwin_hil.flight.timing.latency import measured_latency_s

_ANSWERS = 8
_STATING_THEIR_OWN = ("expert", "recorded")
"""The expert takes no time, and recorded actions take the time that each took before."""


def needs_timing(variant: Variant) -> bool:
    """Return whether a variant flies with its policy's measured latency."""
    has_physics = variant.vehicle.part.kind != "kinematic"
    is_timed = variant.policy.part.kind not in _STATING_THEIR_OWN
    return has_physics and is_timed and variant.latency_s == "measured"


class TimingFlight(Flight):
    """A flight that ends after a few answers, and keeps how long each took."""

    took_s: tuple[float, ...] = ()

    def step(self, action: Any, reply: str | None = None, took_s: float = 0.0) -> Any:
        self.took_s += (took_s,)
        observation = super().step(action, reply, took_s)
        if len(self.took_s) >= _ANSWERS:
            self.abort("stop", "The policy has been timed.")
        return observation

    @property
    def latency_s(self) -> float | None:
        """The median time, without the first answer's, which may include a warm-up."""
        return measured_latency_s(median(self.took_s[1:] or self.took_s)) if self.took_s else None
