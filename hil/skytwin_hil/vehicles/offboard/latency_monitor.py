"""Timing a policy's answers and the rendering, since a real aircraft does not wait for them."""

import time

from skytwin_replay.episode.episode import NOMINAL_STEP_S, Event

_MOST_IN_A_ROW = 3


class LatencyMonitor:
    def __init__(self, late_s: float) -> None:
        self._late_s = late_s
        self._observed_s = 0.0
        self._in_a_row = self._dropped_frames = 0

    def observed(self) -> None:
        self._observed_s = time.monotonic()

    def rendered(self, took_s: float) -> None:
        self._dropped_frames += int(took_s / NOMINAL_STEP_S)

    def if_late(self, t_s: float, simulated_s: float | None = None) -> Event | None:
        """Return the event to record in place of flying an answer that came late, or None.

        On a simulated vehicle the answer took `simulated_s`, whatever the wall clock says.
        """
        took_s = time.monotonic() - self._observed_s if simulated_s is None else simulated_s
        self._in_a_row = self._in_a_row + 1 if took_s > self._late_s else 0
        if self._in_a_row >= _MOST_IN_A_ROW:
            text = (
                f"{self._in_a_row} answers in a row came after more than {self._late_s:g} s. "
                "If the policy is meant to be this slow, raise `late_s` under `[safety]` in the "
                "vehicle's file."
            )
            return Event(t_s, "policy_stall", text, "policy")
        if self._in_a_row:
            text = (
                f"The policy stalled for {took_s:.1f} s. The vehicle held; its answer was dropped."
            )
            return Event(t_s, "policy_late", text, "policy")
        return None

    def tally(self, t_s: float) -> list[Event]:
        """Return an event that counts the dropped frames, if there were any."""
        text = (
            f"{self._dropped_frames} frames were dropped, since drawing one took longer than a "
            f"step of {NOMINAL_STEP_S:g} s."
        )
        return [Event(t_s, "frames_dropped", text)] if self._dropped_frames else []
