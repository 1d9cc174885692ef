"""Collisions and near misses."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from skytwin_replay.diagnosis.fault import when
from skytwin_replay.diagnosis.system import end_s
from skytwin_replay.episode import NOMINAL_STEP_S, Episode, Layer, SearchOutcome
from skytwin_replay.polyline import arc_lengths_m
from skytwin_replay.rules import Rules
from skytwin_replay.track import Track
from skytwin_replay.verdict import Finding
from skytwin_scene.sweep import Sweep

_MOST_NEAR_MISSES = 5
_RIPPLE_M = 0.5
"""Clearance may rise by this much on the way to a contact, and still be falling."""
_LEAST_SLOPE = 0.05
"""Clearance that shrinks by less than this for each metre flown is level."""
_SPEED_OVER_S = 0.2


@dataclass(frozen=True)
class Collision:
    text: str
    t_s: float | None
    closing_s: float | None = None
    """When clearance began to fall."""
    layer: Layer | None = None
    """Where the recorder knew."""


def collision_of(episode: Episode, sweep: Sweep | None) -> Collision | None:
    """By the mesh, or else by what the flight itself reported."""
    flown = episode.flown
    event = next((event for event in episode.events if event.kind == "contact"), None)
    layer = event.layer if event else None
    if sweep and sweep.contact and flown:
        t_s, point_m = sweep.contact.t_s, sweep.contact.point_m
        text = f"Hit {_surface(sweep.contact.normal[2])} at {_place(point_m)}"
        text += f" at {when(episode, t_s)}{_speed(episode, flown, t_s)}"
        row = _closing_row(flown, sweep, t_s)
        if row is None:
            return Collision(f"{text}.", t_s, None, layer)
        closing_s = float(flown.t_s[row + 1])
        falling = f"falling from {sweep.clearances_m[row]:.1f} m since {when(episode, closing_s)}"
        return Collision(f"{text}; clearance had been {falling}.", t_s, closing_s, layer)

    reported = isinstance(episode.reported, SearchOutcome) and episode.reported.collision
    if not (event or reported or episode.ending == "contact"):
        return None
    at_s = event.t_s if event else end_s(episode)
    text = "Reported a collision" + ("" if at_s is None else f" at {when(episode, at_s)}")
    if flown and at_s is not None:
        text += f", at {_place(flown.pose_at(at_s).position_m.tolist())}"
        text += _speed(episode, flown, at_s)
    return Collision(f"{text}.", at_s, None, layer)


def near_misses(episode: Episode, sweep: Sweep | None, rules: Rules) -> tuple[Finding, ...]:
    """The closest passes before any contact, in order of time."""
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
    passes = np.flatnonzero(np.diff(close, prepend=False, append=False)).reshape(-1, 2)
    rows = sorted(
        (a + clearances_m[a:b].argmin() for a, b in passes), key=lambda r: clearances_m[r]
    )
    findings = []
    for row in sorted(r for r in rows[:_MOST_NEAR_MISSES] if clearances_m[r] < rules.near_miss_m):
        t_s = float(flown.t_s[row])
        text = f"Came within {clearances_m[row]:.1f} m of the scene at {when(episode, t_s)}."
        findings.append(Finding("near_miss", text, episode.step_at(t_s), t_s))
    return tuple(findings)


def _closing_row(flown: Track, sweep: Sweep, contact_s: float) -> int | None:
    """The last row before the clearance began its final fall."""
    rows = min(int(np.searchsorted(flown.t_s, contact_s)), len(flown) - 1)
    if rows == 0:
        return None
    # Going back from the contact, this rises for as long as the clearance was falling.
    back_m = arc_lengths_m(flown.positions_m[:rows][::-1])
    gained_m = sweep.clearances_m[:rows][::-1] - _LEAST_SLOPE * back_m
    dips = np.flatnonzero(np.maximum.accumulate(gained_m) - gained_m > _RIPPLE_M)
    return rows - 1 - int(gained_m[: dips[0] if len(dips) else None].argmax())


def _speed(episode: Episode, flown: Track, t_s: float) -> str:
    """Over the move that ended in contact. A source with no clock has only metres a step."""
    row = min(int(np.searchsorted(flown.t_s, t_s - 1e-9)), len(flown) - 1)
    start_s = max(min(flown.t_s[max(row - 1, 0)], flown.t_s[row] - _SPEED_OVER_S), flown.t_s[0])
    if flown.t_s[row] <= start_s:
        return ""
    moved_m = np.linalg.norm(flown.positions_m[row] - flown.pose_at(start_s).position_m)
    speed_m_s = moved_m / (flown.t_s[row] - start_s)
    if episode.nominal_clock:
        return f", moving {speed_m_s * NOMINAL_STEP_S:.1f} m a step"
    return f", moving at {speed_m_s:.1f} m/s"


def _surface(normal_z: float) -> str:
    if abs(normal_z) < 0.7:
        return "the side of something"
    return "the ground or a roof" if normal_z > 0 else "the underside of something"


def _place(point_m: Sequence[float]) -> str:
    return "({:.1f}, {:.1f}, {:.1f})".format(*point_m)
