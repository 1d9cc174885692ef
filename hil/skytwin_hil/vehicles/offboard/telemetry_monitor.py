"""Telemetry as samples in the scene, with its gaps and jumps as events."""

import numpy as np

from skytwin_core.geometry.local_frame import SceneFromLocal
from skytwin_core.geometry.transforms import Pose
from skytwin_hil.vehicles.offboard.aircraft import Telemetry
from skytwin_hil.vehicles.types import VehicleState
from skytwin_replay.episode.episode import Event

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
        self.jump_m = 0.0
        """How far the latest sample is from where its motion should have led."""

    def sample(self, now_s: float, telemetry: Telemetry, sent: Pose | None) -> VehicleState:
        age_s = max(now_s - telemetry.heard_s, 0.0)
        self.jump_m = self._jump_m(telemetry)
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
