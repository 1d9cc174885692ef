"""Timing a suite's policies once, so that its results depend on neither workers nor load."""

from statistics import fmean
from typing import Any

from skytwin_eval.suites.variants import Variant
from skytwin_hil.flight.flight import Flight
from skytwin_hil.flight.timing.latency import measured_latency_s
from skytwin_hil.sim.settings import PROGRAM

_WARMING_UP = 2
"""The first answers, which may include loading or compiling."""
_LEAST_ANSWERS, _MOST_ANSWERS, _ENOUGH_S = 5, 22, 10.0
_STATING_THEIR_OWN = ("expert", "recorded", PROGRAM)
"""The expert takes no time, recorded actions take what they took, and a program is not asked."""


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
        is_enough = len(self.took_s) >= _LEAST_ANSWERS and sum(self.took_s) >= _ENOUGH_S
        if is_enough or len(self.took_s) >= _MOST_ANSWERS:
            self.abort("stop", "The policy has been timed.")
        return observation

    @property
    def latency_s(self) -> float | None:
        """The mean time. A median would miss a model that runs only at every few steps."""
        counted_s = self.took_s[_WARMING_UP:] or self.took_s[-1:]
        return measured_latency_s(fmean(counted_s)) if counted_s else None
