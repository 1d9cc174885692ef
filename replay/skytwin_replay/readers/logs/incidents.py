"""Kill switches, crashes, falls and the like, found in the same way in every format of log."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from skytwin_core.geometry.polyline import runs_of
from skytwin_replay.episode.episode import Event
from skytwin_replay.episode.trajectory import Trajectory
from skytwin_replay.readers.logs.events import LATE_S, quoted
from skytwin_replay.readers.logs.log import Changes, value_at

_STOPS = ("kill_switch", "termination", "motors_off")
"""The most exact first. A heartbeat does not tell a kill switch from a termination."""
_ANNOUNCEMENTS = {
    kind: re.compile(pattern, re.IGNORECASE)
    for kind, pattern in {
        "kill_switch": r"kill([- ]?switch)? engaged|by kill|emergency stop(ped)?$|motorestop high",
        "termination": (
            r"flight terminat(ed|ion active)|terminat(e|ing) (flight|due)|parachute:? released"
        ),
        "crash": r"^(\[\w+\] )?crash\b|crash detected",
        "vehicle_failure": r"thrust loss|(motor|esc|attitude) failure",
    }.items()
}
_DISARMING = re.compile(r"disarm", re.IGNORECASE)

_HIGH_M = 3.0
"""A barometer drifts by less than this between take-off and landing, as a rule."""
_CLEAR_M = 1.0
_SUNK_M, _SINKING_S = 1.5, 2.0
_STILL_M_S, _FLYING_M_S = 0.4, 2.0
_FALLING_M_S2 = (-13.0, -5.5)
"""Gravity, less the drag and give or take the noise."""
_FALL_STRIDE_S = 0.19
_LEAST_FALL_M = 2.5
_FLEW_ON_M = 15.0


@dataclass(frozen=True, eq=False)
class Heights:
    """What a log shows of whether its aircraft was in the air."""

    track: Trajectory
    """The valid rows, which may be none."""
    airborne: Changes[bool]
    ground_z_m: float | None

    def height_m(self, t_s: float) -> float:
        """Return the height above the take-off, or else above the lowest point so far."""
        if not len(past := self.track[self.track.t_s <= t_s]):
            return math.nan
        z_m = past.positions_m[:, 2]
        return float(z_m[-1] - (z_m.min() if self.ground_z_m is None else self.ground_z_m))

    def speed_m_s(self, t_s: float) -> float:
        """Return the mean speed over the half second up to a time, or NaN."""
        past = self.track[self.track.t_s <= t_s]
        first = max(min(int(past.t_s.searchsorted(t_s - 0.5)), len(past) - 2), 0)
        if len(past) < 2 or past.resets[first + 1 :].any():
            return math.nan
        moved_m = math.dist(past.positions_m[first], past.positions_m[-1])
        return moved_m / float(past.t_s[-1] - past.t_s[first])

    def seemed_airborne(self, t_s: float) -> bool:
        """Return whether the aircraft was in the air just before a time.

        An autopilot takes seconds to notice a landing, so its word alone is not enough.
        """
        said, height_m = value_at(self.airborne, t_s - 0.05), self.height_m(t_s)
        if said is None:
            return height_m > _HIGH_M
        if self.ground_z_m is None:
            return said
        return said and (abs(height_m) > _CLEAR_M or self.speed_m_s(t_s) > _FLYING_M_S)

    def was_airborne_at_stop(self, t_s: float) -> bool:
        """Return whether the motors stopped in the air. What followed is the best evidence."""
        after = self.track[(self.track.t_s >= t_s) & (self.track.t_s <= t_s + _SINKING_S)]
        after = after[: 1 + int(np.append(after.resets[1:], True).argmax())]
        if len(after) > 1:
            moves_m = after.positions_m - after.positions_m[0]
            if moves_m[:, 2].min() < -_SUNK_M:
                return True
            has_stood = np.abs(moves_m[:, 2]).max() < _SUNK_M / 2 and np.ptp(after.t_s) > 0.8
            if has_stood and self.speed_m_s(after.t_s[-1]) < _FLYING_M_S:
                return False
        return self.seemed_airborne(t_s)

    def in_words(self, t_s: float) -> str:
        """Return how high and how fast the aircraft was, as far as that is known."""
        height_m, speed_m_s, parts = self.height_m(t_s), self.speed_m_s(t_s), []
        if self.ground_z_m is not None and abs(height_m) > 0:
            side = "above" if height_m > 0 else "below"
            parts.append(f"{abs(height_m):.1f} m {side} its take-off")
        elif height_m > _CLEAR_M:
            parts.append(f"{height_m:.1f} m above its lowest point")
        if math.isfinite(speed_m_s):
            parts.append(f"moving at {speed_m_s:.1f} m/s")
        return ", ".join(parts)


def incidents_in(
    heights: Heights,
    events: Sequence[Event],
    reports: Sequence[Event],
    armed_s: tuple[float, float],
) -> list[Event]:
    """Return an event for each incident of one flight.

    `events` are the flight's modes and messages, and `reports` what its autopilot flagged.
    """
    start_s, end_s = armed_s
    # A message can arrive after the disarming that it explains.
    reported = [
        replace(event, t_s=min(event.t_s, end_s))
        for event in sorted([*_announced(events), *reports], key=lambda event: event.t_s)
        if start_s <= event.t_s <= end_s + (LATE_S if event.kind == "crash" else 0.1)
    ]
    firsts = [_first(reported, kind) for kind in ("crash", "vehicle_failure")]
    stop = _stop_in_air(heights, reported)
    if stop is None and firsts[0] is None:
        stop = _disarm_in_air(heights, events, end_s)
    falls = list(_falls(heights.track, armed_s))
    if stop:  # A fall's own start is less exact.
        falls = [replace(f, t_s=stop.t_s) if abs(f.t_s - stop.t_s) < 1 else f for f in falls]
    if not len(heights.track):
        falls = [*filter(None, [_first(reported, "free_fall")])]
    return [*filter(None, [stop, *firsts]), *falls]


def end_in_air(heights: Heights, is_armed: bool) -> Event | None:
    """Return an event if the aircraft is in the air where its log ends."""
    if not len(heights.track):
        return None
    t_s = float(heights.track.t_s[-1])
    speed_m_s, height_m = heights.speed_m_s(t_s), heights.height_m(t_s)
    if heights.airborne:
        in_air = heights.seemed_airborne(t_s + 0.1)
    elif is_armed:
        in_air = height_m > _HIGH_M or speed_m_s > _FLYING_M_S
    else:  # What stands still may stand on a roof.
        in_air = height_m > _HIGH_M and speed_m_s > _STILL_M_S
    return Event(t_s, "ends_in_air", heights.in_words(t_s)) if in_air else None


def comes_down_disarmed(heights: Heights, events: Sequence[Event], disarmed_s: float) -> bool:
    """Return whether a flight goes on after its disarming, because its motors stopped aloft."""
    has_stopped = any(event.kind in (*_STOPS, "disarmed_in_air") for event in events)
    return has_stopped and math.isfinite(disarmed_s) and heights.was_airborne_at_stop(disarmed_s)


def _announced(events: Sequence[Event]) -> Iterator[Event]:
    for event in events:
        if event.kind == "mode" and event.text == "Termination":
            yield Event(event.t_s, "termination")
        elif event.kind == "message" and not event.text.startswith(("PreArm", "Arm:")):
            kinds = (kind for kind, words in _ANNOUNCEMENTS.items() if words.search(event.text))
            yield from (Event(event.t_s, kind, quoted(event.text)) for kind in kinds)


def _first(reported: Sequence[Event], *kinds: str) -> Event | None:
    """Return the first report of some kinds, as exact as any that came with it, and in words."""
    own = [event for event in reported if event.kind in kinds]
    near = [event for event in own if event.t_s <= own[0].t_s + LATE_S]
    best = min(near, key=lambda event: (kinds.index(event.kind), not event.text), default=None)
    return best and replace(best, t_s=own[0].t_s)


def _stop_in_air(heights: Heights, reported: Sequence[Event]) -> Event | None:
    """Return the first time that the motors were stopped in the air. On the ground it is usual."""
    stops = [event for event in reported if event.kind in _STOPS]
    while stop := _first(stops, *_STOPS):
        # A switch may be set back before the aircraft has time to sink.
        is_high = heights.height_m(stop.t_s) > _HIGH_M
        is_flying = is_high and value_at(heights.airborne, stop.t_s - 0.05)
        if is_flying or heights.was_airborne_at_stop(stop.t_s):
            return stop
        stops = [event for event in stops if event.t_s > stop.t_s + LATE_S]
    return None


def _disarm_in_air(heights: Heights, events: Sequence[Event], t_s: float) -> Event | None:
    if not math.isfinite(t_s):
        return None
    near = [e.text for e in events if e.kind == "message" and abs(e.t_s - t_s) <= LATE_S]
    words = [quoted(text) for text in near if _DISARMING.search(text)][:1]
    if not heights.was_airborne_at_stop(t_s):
        return None
    return Event(t_s, "disarmed_in_air", "; ".join(filter(None, [*words, heights.in_words(t_s)])))


def _falls(track: Trajectory, armed_s: tuple[float, float]) -> Iterator[Event]:
    """Yield a `free_fall` for a fall that ends the flight, and a `dive` for one that does not."""
    if len(track) < 4:
        return
    z_m, usual_s = track.positions_m[:, 2], float(np.median(np.diff(track.t_s)))
    stride = math.ceil(_FALL_STRIDE_S / usual_s)
    # A sudden change of speed spreads over two strides, and a fall over more.
    strides = 4 if usual_s < 0.4 else 3
    rows = np.arange(len(track) - strides * stride)[:, None] + stride * np.arange(strides + 1)
    t_s, resets = track.t_s[rows], track.resets.cumsum()
    climbs_m_s = np.diff(z_m[rows]) / np.diff(t_s)
    gains_m_s2 = 2 * np.diff(climbs_m_s) / (t_s[:, 2:] - t_s[:, :-2])
    falling = ((gains_m_s2 > _FALLING_M_S2[0]) & (gains_m_s2 < _FALLING_M_S2[1])).all(axis=1)
    falling &= z_m[rows[:, 0]] - z_m[rows[:, -1]] > _LEAST_FALL_M
    falling &= resets[rows[:, 0]] == resets[rows[:, -1]]
    falling &= (t_s[:, 0] >= armed_s[0]) & (t_s[:, 0] <= armed_s[1] + 1)
    bottom = -1
    for first, _ in runs_of(falling).tolist():
        if first <= bottom:
            continue
        last = rows[first, -1]
        sinking = z_m[last + stride :] < z_m[last:-stride] - _STILL_M_S * stride * usual_s
        bottom = last + int(np.append(sinking, False).argmin())
        bottom += int(z_m[bottom : bottom + stride + 1].argmin())
        kind = "dive" if _flies_on(track[bottom:], armed_s[1]) else "free_fall"
        text = f"{z_m[first] - z_m[bottom]:.0f} m in {track.t_s[bottom] - track.t_s[first]:.1f} s"
        yield Event(min(float(track.t_s[first]), armed_s[1]), kind, text)


def _flies_on(track: Trajectory, until_s: float) -> bool:
    """Return whether an aircraft climbs or flies away. An estimate's jumps do not count."""
    track = track[track.t_s <= until_s]
    moved_m = (np.diff(track.positions_m, axis=0) * ~track.resets[1:, None]).cumsum(axis=0)
    return bool(((moved_m[:, 2] > _HIGH_M) | (np.hypot(*moved_m[:, :2].T) > _FLEW_ON_M)).any())
