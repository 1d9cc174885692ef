"""How long a policy takes to answer, and what a simulated vehicle does meanwhile."""

import math
import time
from collections.abc import Callable, Sequence
from typing import TypeVar

from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.vehicles.base import Vehicle
from skytwin_hil.vehicles.setpoint_generator import LEAD_TICKS, TICK_S
from skytwin_hil.vehicles.types import VehicleState
from skytwin_replay.episode.config import MOST_LATENCY_S, FlightSpec

_T = TypeVar("_T")


def measured_latency_s(took_s: float) -> float:
    """Return a measured time in whole ticks.

    Less than one tick counts as none, so that a quick policy's flights repeat exactly.
    """
    return _in_whole_ticks(min(took_s, MOST_LATENCY_S)) if took_s > 0.999 * TICK_S else 0.0


class PolicyClock:
    """A wall clock that stands still while SkyTwin renders what the policy reads."""

    def __init__(self) -> None:
        self._rendered_s = 0.0

    def now_s(self) -> float:
        return time.perf_counter() - self._rendered_s

    def stopped_for(self, render: Callable[[], _T]) -> Callable[[], _T]:
        """Return the function, with its time left out of this clock."""

        def call() -> _T:
            began_s = self.now_s()
            try:
                return render()
            finally:
                self._rendered_s = time.perf_counter() - began_s

        return call


class AnswerDelay:
    """Decides when each answer takes effect.

    A real aircraft that streams shows its policy the next observation shortly before a step ends,
    so a quick answer costs it no speed. Here the end of a step is held back to the same effect.
    """

    def __init__(self, spec: FlightSpec, vehicle: Vehicle, is_real: bool) -> None:
        self._fixed_s = None if spec.latency_s == "measured" else spec.latency_s
        self._is_real, self._teleports = is_real, vehicle.teleports
        if self._fixed_s and (is_real or vehicle.teleports):
            why = "waits as long as its policy takes" if is_real else "teleports"
            raise SkyTwinError(
                f"The {spec.vehicle.kind} vehicle {why}, so it has no latency to set. "
                "Leave --latency out, or use --vehicle quadrotor."
            )
        self._streams = not is_real and spec.vehicle.settings.get("pacing") == "stream"
        self._latest_s = 0.0
        self._held: Sequence[VehicleState] = ()

    def latency_s(self, took_s: float, passed_s: float) -> float | None:
        """Return the latency of an answer, or None if the vehicle has no clock.

        The policy took `took_s` for it, and `passed_s` have passed on the vehicle's clock.
        """
        if self._teleports:
            return None
        if self._is_real:  # Its clock also counts the rendering, but is read only once a tick.
            self._latest_s = measured_latency_s(max(took_s, passed_s - TICK_S / 2))
        elif self._fixed_s is None:
            self._latest_s = measured_latency_s(took_s)
        else:
            self._latest_s = _in_whole_ticks(self._fixed_s)
        return self._latest_s

    def until_observation(self, samples: Sequence[VehicleState]) -> Sequence[VehicleState]:
        """Return a step's samples up to the next observation, and hold back the rest.

        The next answer is expected to take as long as the last one.
        """
        if not self._streams or any(sample.ends for sample in samples):
            return samples
        shown = max(len(samples) - min(round(self._latest_s / TICK_S), LEAD_TICKS), 1)
        self._held = samples[shown:]
        return samples[:shown]

    def take_held(self) -> Sequence[VehicleState]:
        """Return the samples that were held back, once."""
        held, self._held = self._held, ()
        return held


def _in_whole_ticks(time_s: float) -> float:
    """Return a time rounded up: an aircraft flies an answer from the tick after it comes."""
    return round(math.ceil(time_s / TICK_S - 1e-6) * TICK_S, 6)
