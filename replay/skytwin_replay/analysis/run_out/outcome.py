"""The run-out: how an aircraft ended up after its flight had ended, and what it touched.

It is no part of the task, so it counts only for collisions, and for the metrics of its own.
"""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from skytwin_core.geometry.polyline import distances_to_m
from skytwin_replay.analysis.collisions import ground, reasons
from skytwin_replay.analysis.collisions.check import MeshCheck, check_flight
from skytwin_replay.episode.episode import AT_REST, ORDINARY_ENDINGS, TOUCHED, Episode, Event
from skytwin_replay.episode.trajectory import Trajectory
from skytwin_scene.mesh.collision import Mesh
from skytwin_scene.mesh.swept_sphere import Contact, Sweep

Outcome = Literal["holds", "landed", "crashed", "still_moving"]

_LANDING_MODES = ("Land", "Precision land", "Forced landing", "Descend")
_BOUNCE_M = 0.5
"""An aircraft that ends this much higher than where it touched has flown on."""


@dataclass(frozen=True, eq=False)
class RunOut:
    """What an aircraft did after its ending."""

    outcome: Outcome | None
    """None if its position was lost before that showed."""
    distance_m: float | None = None
    """The furthest that it went from where it was at the ending. None unless it stopped."""
    took_s: float = 0.0
    """The time from the ending until it crashed or landed, or until the record ends."""
    crash_s: float | None = None
    speed_m_s: float = 0.0
    """Its speed when it crashed or landed, or when the record ends."""
    contact: Contact | None = None
    """Its crash, if the mesh shows it."""
    least_m: float = np.inf
    """Its least distance to the mesh, but for the ground that it landed on."""
    why_unchecked: str | None = None


def run_out_of(episode: Episode, mesh: Mesh | None, radius_m: float) -> RunOut | None:
    """Return an episode's run-out, or None if it has none to judge.

    What a pilot does with a real aircraft after a takeover is not judged.
    """
    ending, flown = episode.ending, episode.flown
    if not episode.metadata.run_out or ending is None or flown is None:
        return None
    if ending == "contact":
        return RunOut("crashed")
    if ending == "takeover" and episode.true is None:
        return None
    events = _events_after(episode)
    last_s = events[-1].t_s if events and events[-1].kind in (AT_REST, "takeover") else np.inf
    after = replace(episode, scored_span_s=(_first_s(episode, flown), last_s))
    assert after.flown is not None, "it begins with a valid row"
    check = check_flight(after, after.flown, mesh, radius_m) if mesh else MeshCheck(None)
    run_out = _judged(episode, after.flown, events, check.sweep, radius_m)
    if run_out.outcome in (None, "still_moving") and ending not in ORDINARY_ENDINGS:
        return replace(run_out, why_unchecked=reasons.STILL_MOVING)
    return replace(run_out, why_unchecked=check.why_unchecked)


def _first_s(episode: Episode, flown: Trajectory) -> float:
    """Return the time of the last scored row, or of the first row after a jump that ended it."""
    last_s, track = float(flown.t_s[-1]), episode.best_track
    assert track is not None
    later = track[track.t_s > last_s]
    if len(later) and later.resets[0] and later.valid.any():
        return float(later.t_s[later.valid.argmax()])
    return last_s


def _events_after(episode: Episode) -> list[Event]:
    """Return the events from the ending until the aircraft was at rest, or a pilot had it."""
    lasts = (AT_REST,) if episode.true is not None else (AT_REST, "takeover")
    events = []
    for event in episode.events:
        if event.t_s > episode.scored_span_s[1] and event.kind != episode.ending:
            events.append(event)
            if event.kind in lasts:
                break
    return events


def _judged(
    episode: Episode, track: Trajectory, events: list[Event], swept: Sweep | None, radius_m: float
) -> RunOut:
    kinds, contact = {event.kind for event in events}, swept.contact if swept else None
    touches_s = [e.t_s for e in events if e.kind == TOUCHED] + ([contact.t_s] if contact else [])
    end_s = min(touches_s, default=float(track.t_s[-1]))
    whole = _until(episode, float(track.t_s[-1]))
    # The row that touches has slowed already.
    row = max(int(whole.t_s.searchsorted(end_s)) - 1, 0) if touches_s else len(whole) - 1
    speed_m_s = ground.speed_m_s(whole, row)
    ended = RunOut(
        None,
        _distance_m(episode, whole, float(track.t_s[0]), end_s),
        max(end_s - episode.scored_span_s[1], 0.0),
        speed_m_s=speed_m_s,
        least_m=swept.least_m if swept else np.inf,
    )
    if touches_s and _came_down(events) and _is_landing(whole, row, swept, radius_m):
        return replace(ended, outcome="landed", least_m=_least_aloft_m(track, swept))
    if touches_s:
        return replace(ended, outcome="crashed", crash_s=end_s, contact=contact)
    if AT_REST in kinds:
        return replace(ended, outcome="landed" if _came_down(events) else "holds")
    is_moving = episode.true is not None and len(track) > 1 and episode.finished
    return replace(ended, outcome="still_moving" if is_moving else None, distance_m=None)


def _until(episode: Episode, t_s: float) -> Trajectory:
    """Return the scored part of the flown path, and on to a later time."""
    track = replace(episode, scored_span_s=(episode.scored_span_s[0], t_s)).flown
    assert track is not None
    return track


def _distance_m(episode: Episode, track: Trajectory, from_s: float, until_s: float) -> float:
    """Return the furthest distance from the ending.

    After a policy's last step, the braking is still scored. It counts here too.
    """
    if episode.ending in ORDINARY_ENDINGS and episode.step_t_s is not None:
        from_s = float(episode.step_t_s[-1])
    times_s = np.append(track.t_s[(track.t_s > from_s) & (track.t_s < until_s)], until_s)
    return float(
        distances_to_m(track.positions_at(times_s), track.pose_at(from_s).position_m).max()
    )


def _came_down(events: list[Event]) -> bool:
    """Return whether the airframe itself touched, or the autopilot says that it was landing."""
    modes = [event.text for event in events if event.kind == "mode"]
    is_down = any(event.kind in (TOUCHED, "disarmed") for event in events)
    return is_down or (bool(modes) and modes[-1] in _LANDING_MODES)


def _is_landing(track: Trajectory, row: int, swept: Sweep | None, radius_m: float) -> bool:
    """Return whether the touch after a row was gentle, from above, and the end of the flight."""
    is_gentle = ground.speed_m_s(track, row) <= ground.HARDEST_LANDING_M_S
    stays_down = track.positions_m[-1, 2] <= track.positions_m[row, 2] + _BOUNCE_M
    if not (is_gentle and stays_down):
        return False
    if swept is None or swept.contact is None:
        return True
    is_floor = swept.contact.normal[2] >= ground.WALL_NORMAL_Z
    return is_floor and ground.comes_down_clear(track, row, swept.mesh, radius_m)


def _least_aloft_m(track: Trajectory, swept: Sweep | None) -> float:
    """Return the least clearance of the rows that were nearer to something else than the ground."""
    if swept is None:
        return np.inf
    heights_m = track.positions_m[:, 2] - track.positions_m[-1, 2]
    return float(swept.clearances_m[swept.clearances_m < heights_m].min(initial=np.inf))


def with_run_out(swept: Sweep | None, run_out: RunOut | None) -> Sweep | None:
    """Return the sweep of the scored part, with the run-out's least clearance and its crash."""
    if swept is None or swept.contact or run_out is None:
        return swept
    return replace(swept, contact=run_out.contact, least_m=min(swept.least_m, run_out.least_m))
