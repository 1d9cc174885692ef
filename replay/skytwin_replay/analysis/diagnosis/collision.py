"""Collisions and near misses."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from skytwin_core.geometry.polyline import arc_lengths_m, runs_of
from skytwin_replay.analysis.collisions.ground import touchdowns
from skytwin_replay.analysis.diagnosis.events import scored_events
from skytwin_replay.analysis.diagnosis.fault import when
from skytwin_replay.analysis.diagnosis.system import end_s
from skytwin_replay.analysis.diagnosis.tracking_errors import LAG_S
from skytwin_replay.analysis.places import Places, nearest_place, the
from skytwin_replay.analysis.verdict import Finding
from skytwin_replay.episode.episode import NOMINAL_STEP_S, Episode, Event, Layer, SearchOutcome
from skytwin_replay.episode.scoring_config import ScoringConfig
from skytwin_replay.episode.trajectory import Trajectory
from skytwin_scene.mesh.collision import Mesh
from skytwin_scene.mesh.swept_sphere import Contact, Sweep, sweep

_MOST_NEAR_MISSES = 5
_RIPPLE_M = 0.5
"""Clearance may rise by this much on the way to a contact, and still be falling."""
_LEAST_SLOPE = 0.05
"""Clearance that shrinks by less than this for each metre flown is level."""
_SPEED_OVER_S = 0.2
_BY_A_PLACE_M = 10.0


@dataclass(frozen=True)
class Collision:
    """A flight's first contact, as a sentence and a time."""

    text: str
    t_s: float | None
    closing_s: float | None = None
    """When clearance began to fall."""
    layer: Layer | None = None
    """Where the recorder knew."""


def collision_of(episode: Episode, sweep: Sweep | None, places: Places) -> Collision | None:
    """Return the first collision that the mesh shows, or else that the flight reported."""
    flown = episode.flown
    event = reported_contact(episode)
    layer = event.layer if event else None
    if sweep and sweep.contact and flown:
        t_s = sweep.contact.t_s
        text = f"Hit {struck(sweep.contact, places)} at {when(episode, t_s)}"
        text += _speed(episode, flown, t_s)
        row = _closing_row(flown, sweep, t_s)
        if row is None:
            return Collision(f"{text}.", t_s, None, layer)
        closing_s = float(flown.t_s[row + 1])
        text += f"; clearance had been falling since {when(episode, closing_s)}."
        return Collision(text, t_s, closing_s, layer)

    reported = isinstance(episode.reported, SearchOutcome) and episode.reported.collision
    if not (event or reported or episode.ending == "contact"):
        return None
    at_s = event.t_s if event else end_s(episode)
    text = "Reported a collision" + ("" if at_s is None else f" at {when(episode, at_s)}")
    if flown and at_s is not None:
        text += f", at {_place(flown.pose_at(at_s).position_m.tolist())}"
        text += _speed(episode, flown, at_s)
    return Collision(f"{text}.", at_s, None, layer)


def reported_contact(episode: Episode) -> Event | None:
    """Return the first contact event within the scored part of a flight.

    Touching the ground before step 0, or after the end, is no collision.
    """
    contacts = scored_events(episode, "contact")
    if not contacts and episode.ending == "contact":
        contacts = [event for event in episode.events if event.kind == "contact"]
    return contacts[0] if contacts else None


def asked_for_contact(episode: Episode, mesh: Mesh, t_s: float, rules: ScoringConfig) -> bool:
    """Return whether the policy's own targets would also have touched the mesh near a time."""
    if episode.commanded is None:
        return True
    asked = episode.commanded[episode.commanded.valid]
    first, last = asked.t_s.searchsorted([t_s - LAG_S, t_s - 1e-6])
    if last == len(asked):
        return True  # The target that it was flying to is not known.
    asked = asked[max(first - 2, 0) : last + 1]
    return sweep(mesh, asked.t_s, asked.positions_m, rules.body_radius_m).contact is not None


def near_misses(episode: Episode, sweep: Sweep | None, rules: ScoringConfig) -> tuple[Finding, ...]:
    """Return the closest passes before any contact, in order of time.

    A pass that lands is reported as a `touchdown`.
    """
    flown = episode.flown
    if sweep is None or flown is None or sweep.least_m >= rules.near_miss_m:
        return ()
    clearances_m = sweep.clearances_m.copy()
    if sweep.contact:
        row = _closing_row(flown, sweep, sweep.contact.t_s)
        clearances_m = clearances_m[: row or 0]
    else:
        clearances_m[clearances_m.argmin()] = sweep.least_m  # It may lie between two rows.
    # One pass lasts until the drone is well clear again.
    close = clearances_m < rules.near_miss_m + _RIPPLE_M
    passes = runs_of(close)
    landed = [stay.start for stay in touchdowns(episode, sweep.mesh, rules.body_radius_m)]
    findings = [_touchdown(float(flown.t_s[row])) for row in landed]
    flown_by = [(a, b) for a, b in passes if not any(a <= row < b for row in landed)]
    rows = sorted(
        (a + clearances_m[a:b].argmin() for a, b in flown_by), key=lambda r: clearances_m[r]
    )
    for row in sorted(r for r in rows[:_MOST_NEAR_MISSES] if clearances_m[r] < rules.near_miss_m):
        t_s = float(flown.t_s[row])
        text = f"Came within {clearances_m[row]:.1f} m of the scene at {when(episode, t_s)}."
        findings.append(Finding("near_miss", text, episode.step_at(t_s), t_s))
    return tuple(sorted(findings, key=lambda finding: finding.t_s or 0.0))


def _touchdown(t_s: float) -> Finding:
    return Finding("touchdown", f"Touched down at {t_s:.1f} s, and took off again.", None, t_s)


def _closing_row(flown: Trajectory, sweep: Sweep, contact_s: float) -> int | None:
    """Return the last row before the clearance began its final fall."""
    rows = min(int(np.searchsorted(flown.t_s, contact_s)), len(flown) - 1)
    if rows == 0:
        return None
    # Going back from the contact, this rises for as long as the clearance was falling.
    back_m = arc_lengths_m(flown.positions_m[:rows][::-1])
    gained_m = sweep.clearances_m[:rows][::-1] - _LEAST_SLOPE * back_m
    dips = np.flatnonzero(np.maximum.accumulate(gained_m) - gained_m > _RIPPLE_M)
    return rows - 1 - int(gained_m[: dips[0] if len(dips) else None].argmax())


def _speed(episode: Episode, flown: Trajectory, t_s: float) -> str:
    """Return a clause that gives the speed of the move that ended in contact.

    A source with no clock has only metres a step.
    """
    row = min(int(np.searchsorted(flown.t_s, t_s - 1e-9)), len(flown) - 1)
    start_s = max(min(flown.t_s[max(row - 1, 0)], flown.t_s[row] - _SPEED_OVER_S), flown.t_s[0])
    if flown.t_s[row] <= start_s:
        return ""
    moved_m = np.linalg.norm(flown.positions_m[row] - flown.pose_at(start_s).position_m)
    speed_m_s = moved_m / (flown.t_s[row] - start_s)
    if episode.nominal_clock:
        return f", moving {speed_m_s * NOMINAL_STEP_S:.1f} m a step"
    return f", moving at {speed_m_s:.1f} m/s"


def struck(contact: Contact, places: Places) -> str:
    """Return the kind of surface that was hit, and a named place near it or its coordinates."""
    normal_z, point_m = contact.normal[2], contact.point_m
    surface = (
        "a wall" if abs(normal_z) < 0.7 else "a top surface" if normal_z > 0 else "an overhang"
    )
    if nearest := nearest_place(places.points, point_m, _BY_A_PLACE_M):
        return f"{surface} by {the(nearest.name)}"
    return f"{surface} at {_place(point_m)}"


def _place(point_m: Sequence[float]) -> str:
    return "({:.1f}, {:.1f}, {:.1f})".format(*(round(each, 1) + 0.0 for each in point_m))


def reported_clear(episode: Episode) -> bool:
    """Return whether a simulator with a check of its own watched the whole flight."""
    if isinstance(episode.reported, SearchOutcome):
        return episode.has_ended
    cleared_s = [event.t_s for event in episode.events if event.kind == "no_contact"]
    return bool(cleared_s and episode.flown and max(cleared_s) >= episode.flown.t_s[-1] - 1e-6)
