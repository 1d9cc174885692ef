"""Turns the rows of a text file into a log."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from skytwin_core.geometry.local_frame import LocalFrame
from skytwin_core.utils.arrays import Bools, Floats
from skytwin_core.utils.text import count
from skytwin_replay.analysis.logs.heights import AT_ZERO_M
from skytwin_replay.episode.episode import NOMINAL_STEP_S, Event
from skytwin_replay.episode.trajectory import Trajectory
from skytwin_replay.readers.logs import tracks
from skytwin_replay.readers.logs.bad_fixes import bad_fixes
from skytwin_replay.readers.logs.log import Log

_LEAST_UPDATES = 5
_SAME_HEIGHTS_M = 5.0
"""Two heights that part by more than this are not both level: one follows the terrain."""


@dataclass(frozen=True, eq=False)
class Positions:
    """A log's positions, with what its file says about where they lie."""

    local_m: Floats
    """Rows of east, north and up."""
    geodetic: Floats | None = None
    """Rows of latitude, longitude and altitude above the sea, which may be NaN."""
    ground_z_m: float | None = None


def gps_positions(
    degrees: Floats,
    altitude_m: Floats | None,
    height_m: Floats | None,
    home_deg: Floats | None = None,
) -> Positions:
    """Return positions about the home point, or else about the first fix.

    `altitude_m` is above the sea, and `height_m` above the take-off. At least one is needed.
    Many files call both an altitude, so one that begins at zero is a height.
    """
    altitude_m, height_m = _sorted_heights(tracks.on_earth(degrees), altitude_m, height_m)
    up_m = altitude_m if height_m is None else height_m
    assert up_m is not None
    local_m, _ = tracks.about_first_fix(np.column_stack([degrees, up_m]))
    if home_deg is not None and (known := np.isfinite(local_m[:, 0])).any():
        about_home = LocalFrame((home_deg[0], home_deg[1], 0.0))
        local_m[known, :2] = about_home.position_enu_m(np.c_[degrees, up_m][known])[:, :2]
    if height_m is not None:
        local_m[:, 2] = height_m
    geodetic = np.column_stack([degrees, up_m * np.nan if altitude_m is None else altitude_m])
    return Positions(local_m, geodetic, None if height_m is None else 0.0)


def log_of(
    source: str,
    t_s: Floats | None,
    positions: Positions,
    wxyz: Floats | None = None,
    valid: Bools | bool = True,
    resets: Bools | None = None,
) -> Log:
    """Return the log of some rows, which may have no times and no attitudes.

    Bad fixes become invalid. Other jumps become resets, unless the file marks its own `resets`.
    """
    local_m, is_timed, notes = positions.local_m, t_s is not None, []
    if t_s is None:
        t_s = np.arange(len(local_m)) * NOMINAL_STEP_S
    rows = _rows_of_the_track(local_m)
    wxyz_rows = tracks.wxyz_along(local_m[rows]) if wxyz is None else _held(wxyz)[rows]
    track = Trajectory.of(t_s[rows], local_m[rows], wxyz_rows)
    track = replace(track, valid=track.valid & np.broadcast_to(valid, len(t_s))[rows])
    track = track if resets is None else replace(track, resets=resets[rows])
    track = track[tracks.in_order(track.t_s)]
    if lost := int(rows.sum()) - len(track):
        notes.append(f"{lost:,} of the rows have no time of their own, and are left out.")
    if is_timed and (bad := bad_fixes(track)).any():
        track = replace(track, valid=track.valid & ~bad)
        notes.append(
            f"Left out {count(int(bad.sum()), 'position')} as bad GPS fixes: no aircraft could "
            "have flown there and back."
        )
    events: list[Event] = []
    if is_timed and resets is None:
        track, events = tracks.with_resets(track, tracks.jumps(track))
    geodetic = positions.geodetic
    return Log(
        source,
        estimated=track,
        events=events,
        fixes=tracks.fixes_of(t_s, geodetic, track) if track and geodetic is not None else None,
        ground_z_m=positions.ground_z_m,
        has_heading=wxyz is not None,
        nominal_clock=not is_timed,
        notes=tuple(notes),
    )


def labelled(logs: Sequence[tuple[str, Log]]) -> list[Log]:
    """Return the logs of several aircraft, each labelled by its name in the file."""
    labels = (re.sub(r"\W+", "-", name).strip("-")[:60] or "unnamed" for name, _ in logs)
    return [replace(log, label=label) for label, (_, log) in zip(labels, logs, strict=True)]


def _rows_of_the_track(local_m: Floats) -> Bools:
    """Return all rows, or only those with a position if these mostly stand alone.

    A table of several sensors leaves the position empty between its updates, and nothing is lost.
    """
    has_position = np.asarray(np.isfinite(local_m).all(axis=1))
    alone = np.sum(has_position[:-1] & ~has_position[1:])
    is_sparse = alone >= _LEAST_UPDATES and alone > has_position.sum() / 2
    return np.asarray(has_position | (not is_sparse))


def _held(wxyz: Floats) -> Floats:
    """Return attitudes with each empty one taken from the row before, so its position is kept."""
    known = np.isfinite(wxyz).all(axis=1)
    return wxyz[np.maximum.accumulate(np.where(known, np.arange(len(wxyz)), known.argmax()))]


def _sorted_heights(
    fixed: Bools, altitude_m: Floats | None, height_m: Floats | None
) -> tuple[Floats | None, Floats | None]:
    """Return those of the two that hold what they should."""
    if altitude_m is None or not (known := fixed & np.isfinite(altitude_m)).any():
        return (altitude_m, None) if height_m is None else (None, height_m)
    if height_m is not None and (both := known & np.isfinite(height_m)).any():
        takeoff_m = (altitude_m - height_m)[both]
        if np.quantile(np.abs(takeoff_m - np.median(takeoff_m)), 0.9) <= _SAME_HEIGHTS_M:
            return (altitude_m if takeoff_m.any() else None), height_m
    if abs(altitude_m[known][0]) <= AT_ZERO_M:
        return None, altitude_m
    return altitude_m, None
