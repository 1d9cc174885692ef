"""Telemetry as samples in the scene, with its gaps, its jumps and the pace of its clock."""

from collections import deque

import numpy as np

from skytwin_core.geometry.local_frame import SceneFromLocal
from skytwin_core.geometry.transforms import Pose
from skytwin_hil.vehicles.offboard.aircraft import Telemetry
from skytwin_hil.vehicles.types import VehicleState
from skytwin_replay.episode.episode import Event

CLOCK_WINDOW_S = 4.5

_SLOWEST_CLOCK = 0.7
_LEAST_RESET_M = 0.25
_UNANNOUNCED_RESET_M = 1.0
_ANNOUNCED_WITHIN_S = 0.3
_MOST_M_S2 = 20.0
_REMIND_S = 2.0


class TelemetryMonitor:
    def __init__(self, scene_from_local: SceneFromLocal, stale_s: float, first: Telemetry) -> None:
        self._tie, self._stale_s = scene_from_local, stale_s
        self._before = self._usable = first
        self._announced_s = self._suspected_s = -np.inf
        self._suspect_m = 0.0
        self._told_s: float | None = None
        self._oldest_s = 0.0
        self.clock = ClockMonitor()
        self.jump_m = 0.0
        """How far the latest sample is from where its motion should have led."""

    def sample(self, now_s: float, telemetry: Telemetry, sent: Pose | None) -> VehicleState:
        age_s = max(now_s - telemetry.heard_s, 0.0)
        self.jump_m = self._jump_m(telemetry)
        self.clock.note(now_s, telemetry.clock_s)
        events = self._link_events(now_s, age_s)
        if self.jump_m:
            text = f"The position estimate jumped by {self.jump_m:.1f} m."
            events.append(Event(now_s, "reset", text, "estimator"))
        self._before = telemetry
        if np.isfinite(telemetry.pose.position_m.sum() + telemetry.pose.wxyz.sum()):
            self._usable = telemetry
        return VehicleState(
            now_s,
            telemetry.true,
            self._tie.pose(self._usable.pose),
            self._tie.vector(self._usable.velocity_m_s),
            sent,
            tuple(events),
            age_s=age_s,
            valid=telemetry.valid,
            reset=bool(self.jump_m),
        )

    def _jump_m(self, now: Telemetry) -> float:
        """Return the size of the estimate's jump since the last sample, or 0 if it made none.

        The reset counter comes in another message than the position, and may be late.
        """
        before, span_s = self._before, now.heard_s - self._before.heard_s
        if now.resets != before.resets:
            self._announced_s = now.heard_s
        if not (now.valid and before.valid):
            return 0.0
        mean_m_s = (now.velocity_m_s + before.velocity_m_s) / 2
        moved_m = now.pose.position_m - before.pose.position_m
        off_m = float(np.linalg.norm(moved_m - mean_m_s * span_s))
        # Arrival times jitter, and in a gap it may have turned.
        doubt_m = float(np.linalg.norm(mean_m_s)) * (span_s + 0.05) + _MOST_M_S2 * span_s**2 / 8
        if off_m > _UNANNOUNCED_RESET_M + doubt_m:
            return off_m
        if off_m > _LEAST_RESET_M + doubt_m:
            self._suspected_s, self._suspect_m = now.heard_s, off_m
        if now.heard_s - min(self._announced_s, self._suspected_s) > _ANNOUNCED_WITHIN_S:
            return 0.0
        self._suspected_s = -np.inf
        return self._suspect_m

    def _link_events(self, now_s: float, age_s: float) -> list[Event]:
        is_stale, told_s = age_s > self._stale_s, self._told_s
        self._oldest_s = max(self._oldest_s, age_s) if is_stale or told_s is not None else 0.0
        if is_stale and told_s is None:
            self._told_s = now_s
            return [Event(now_s, "stale_telemetry", f"Telemetry is {age_s:.1f} s old.", "link")]
        if told_s is None or (is_stale and now_s - told_s < _REMIND_S):
            return []
        self._told_s = now_s if is_stale else None
        return [Event(now_s, "link_gap", f"Telemetry was {self._oldest_s:.1f} s late.", "link")]


class ClockMonitor:
    """Notices a clock that runs slow, as a simulator's does on a busy computer.

    By its own time, such an aircraft must fly faster than the limit to keep up with its setpoints.
    """

    def __init__(self, window_s: float = CLOCK_WINDOW_S) -> None:
        self._window_s = window_s
        self._lags: deque[tuple[float, float]] = deque()
        """For each new position: when it was seen, and how far its stamp was behind."""
        self._clock_s: float | None = None
        self._is_full = False

    def note(self, now_s: float, clock_s: float | None) -> None:
        """Take the stamp of the latest position, if it has one."""
        if clock_s is None or clock_s == self._clock_s:
            return
        self._clock_s = clock_s
        self._lags.append((now_s, now_s - clock_s))
        while self._lags[0][0] < now_s - self._window_s:
            self._lags.popleft()
            self._is_full = True

    def complaint(self) -> str | None:
        """Return a sentence if the clock has been slow throughout the last window, or else None.

        A link delays some positions more than others, so the least delay in each third of the
        window is taken. One stall shows between two of the thirds, and a slow clock between all.
        """
        if not self._is_full:
            return None
        third_s, least_s = self._window_s / 3, [np.inf] * 3
        for t_s, lag_s in self._lags:
            third = min(int((t_s - self._lags[0][0]) / third_s), 2)
            least_s[third] = min(least_s[third], lag_s)
        if np.inf in least_s:
            return None
        pace = 1 - np.diff(least_s).min() / third_s
        if pace >= _SLOWEST_CLOCK:
            return None
        return (
            f"Its clock has run at {max(pace, 0):.0%} of real time, or its link is falling ever "
            "further behind, so no speed limit would hold."
        )
