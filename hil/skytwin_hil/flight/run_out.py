"""The run-out: what a vehicle does after its flight has ended, until it is still or down.

This only decides how long to record. The analysis says how it ended up, and what it touched.
"""

import logging
import math
from collections import deque
from collections.abc import Iterator
from dataclasses import replace

from skytwin_core.geometry.transforms import Pose
from skytwin_hil.vehicles.base import Vehicle
from skytwin_hil.vehicles.types import VehicleState
from skytwin_replay.episode.episode import AT_REST, ORDINARY_ENDINGS, TOUCHED, Event

log = logging.getLogger("skytwin")

_HANDED_OVER = ("link_lost", "safety_stop", "takeover")
"""After these endings the autopilot may act by itself."""
_STILL_S = 1.0
_STILL_M, _STILL_M_S = 0.15, 0.1
"""A vehicle is still while it stays within this distance, which grows with the time watched."""
_AFTER_TOUCH_S = 2.0
_LONGEST_HOLD_S, _LONGEST_FAILSAFE_S = 10.0, 300.0
_STALE_S, _UNPLACED_S = 0.5, 3.0
"""The age at which an estimate is unusable, and how long the watch goes on without one."""


class RunOutWatch:
    """Follows a vehicle from its ending until it is still, has touched something, or time is up."""

    def __init__(self, vehicle: Vehicle, ending: Event, is_real: bool) -> None:
        self._vehicle, self._ending, self._is_real = vehicle, ending, is_real
        self._may_pause = ending.kind in _HANDED_OVER
        is_ordinary = ending.kind in ORDINARY_ENDINGS
        self._until_s = ending.t_s + (_LONGEST_HOLD_S if is_ordinary else _LONGEST_FAILSAFE_S)
        self._recent: deque[VehicleState] = deque()
        self._has_touched, self._placed_s = False, ending.t_s
        self._is_over = ending.kind == "contact" or (is_real and ending.kind == "takeover")

    def samples(self, target: Pose) -> Iterator[VehicleState]:
        """Yield what the vehicle reports, with events for its first touch and its rest."""
        # A landing that was asked for may take longer than the watch would have waited.
        yield from map(self._marked, self._vehicle.wind_down(self._ending))
        if self._is_real and self._is_watching() and self._ending.kind in _HANDED_OVER:
            log.info("Recording until it holds or lands. Ctrl-C ends the recording.")
        while self._is_watching() and (samples := self._vehicle.idle(target)):
            yield from map(self._marked, samples)

    def _is_watching(self) -> bool:
        if self._is_over or not self._recent:
            return not self._is_over
        latest = self._recent[-1]
        return latest.t_s < min(self._until_s, self._placed_s + _UNPLACED_S)

    def _marked(self, sample: VehicleState) -> VehicleState:
        if self._is_over:
            return sample
        events = [event for event in sample.events if event.kind not in ("contact", TOUCHED)]
        if len(events) < len(sample.events) and not self._has_touched:
            self._has_touched, self._until_s = True, sample.t_s + _AFTER_TOUCH_S
            events.append(Event(sample.t_s, TOUCHED, "The airframe touched a surface."))
        if not self._has_touched and any(event.kind in _HANDED_OVER for event in events):
            # A failsafe can also begin while it brakes or holds.
            self._may_pause, self._until_s = True, self._ending.t_s + _LONGEST_FAILSAFE_S
        self._may_pause &= not any(event.kind in (TOUCHED, "disarmed") for event in events)
        if self._is_still(sample):
            self._is_over = True
            events.append(Event(sample.t_s, AT_REST, "It has come to rest."))
        self._is_over |= self._is_real and any(event.kind == "takeover" for event in events)
        return replace(sample, events=tuple(events))

    def _is_still(self, sample: VehicleState) -> bool:
        recent = self._recent
        if sample.true is None and (not sample.valid or sample.age_s > _STALE_S):
            recent.clear()
        else:
            self._placed_s = sample.t_s
        recent.append(sample)
        still_s = _STILL_S + (self._vehicle.failsafe_pause_s if self._may_pause else 0.0)
        since_s = sample.t_s - still_s + 1e-6
        while len(recent) > 1 and recent[1].t_s <= since_s:
            recent.popleft()
        here_m, within_m = sample.actual.position_m, _STILL_M + _STILL_M_S * still_s
        return recent[0].t_s <= since_s and all(
            math.dist(each.actual.position_m, here_m) <= within_m for each in recent
        )
