"""What every log format is read into: one aircraft's signals, from one boot, on one clock."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from skytwin_core.geometry.camera import Mount
from skytwin_core.utils.arrays import Floats
from skytwin_core.utils.text import without_colours
from skytwin_replay.episode.episode import Event, Frame
from skytwin_replay.episode.metadata import Origin
from skytwin_replay.episode.trajectory import LoggedSetpoints, Throttle, Trajectory

_T = TypeVar("_T")

Changes = Sequence[tuple[float, _T]]
"""The first value and each different one after it, with their times."""

CUT_OFF = "Incomplete: the log is cut off, and is read as far as it goes."
DAMAGED = "Incomplete: parts of the log are damaged, and are left out."
TAKE_A_PART = "Its first part opens by itself: use `head -c`."


@dataclass(frozen=True, eq=False)
class Fixes:
    """Points that are known both in the log's frame and on the Earth."""

    t_s: Floats
    positions_m: Floats
    geodetic: Floats
    """Rows of latitude, longitude and height. The height is NaN where it is not known."""
    on_sphere: bool = False


@dataclass(frozen=True, eq=False)
class Log:
    """One aircraft's signals. Trajectories are east, north and up from the log's own origin."""

    source: str
    label: str = ""
    """A name that tells this aircraft from the others in its file."""

    estimated: Trajectory | None = None
    commanded: Trajectory | None = None
    """A NaN attitude means that no heading was asked for."""
    setpoints: LoggedSetpoints | None = None
    """The same setpoints with their rates, and those that have no position."""
    throttle: Throttle | None = None
    true: Trajectory | None = None
    true_origin: Origin | None = None
    """A simulator has an origin of its own. None where it shares the estimate's."""
    fixes: Fixes | None = None
    ground_z_m: float | None = None
    in_scene_frame: bool = False
    has_heading: bool = True
    is_coarse: bool = False
    """True if its positions are rounded to several metres."""
    nominal_clock: bool = False
    span_s: tuple[float, float] = (-np.inf, np.inf)
    """The time that is scored, if the log has no arming."""

    armed: Changes[bool] = ()
    airborne: Changes[bool] = ()
    modes: Changes[str] = ()
    failsafe: Changes[bool] = ()
    by_heartbeat: bool = False
    """True if the four series above were sampled only once a second."""
    failsafes_t_s: Sequence[float] = ()
    """The times at which a failsafe was announced by an event, and not by a text."""
    setpoints_t_s: Floats = field(default_factory=lambda: np.empty(0))
    """When a companion computer's setpoints arrived."""
    events: Sequence[Event] = ()
    reports: Sequence[Event] = ()
    """Incidents that the autopilot flagged, such as `kill_switch`. Its messages need none."""
    unread_state: str | None = None
    """Why some of the autopilot's state, which the file holds, could not be read."""
    parameters: Mapping[str, float] = field(default_factory=dict)
    """The autopilot's parameters, as they were when the log began."""
    parameter_changes: Sequence[tuple[float, str, float]] = ()
    """The time, name and value of each that was set. A flight has those from before its start."""

    mounts: tuple[Mount, ...] = ()
    frames: Sequence[Frame] = ()
    """What the aircraft's cameras saw."""

    damage: str | None = None
    """A sentence on what is missing from the file."""
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class LogFormat:
    """A format of flight logs, whose files are known by their content."""

    description: str
    """What it reads, in the plural, as in "PX4 ULogs"."""
    matches: Callable[[Path, bytes], object]
    """Takes a file and its first 16 KiB, and returns whether the file has this format."""
    read: Callable[[Sequence[Path]], list[Log]]
    """Returns a log for each aircraft and boot. It gets one file, or the parts of a split bag."""


def changes(t_s: Floats, values: Any, meaning: Callable[[Any], _T]) -> Changes[_T]:
    """Return the first value and each different one after it, converted by `meaning`."""
    values = np.asarray(values)
    rows = np.flatnonzero(np.append(len(values) > 0, values[1:] != values[:-1]))
    return [(float(t_s[row]), meaning(values[row].item())) for row in rows]


def value_at(changed: Changes[_T], t_s: float) -> _T | None:
    """Return the value that was in force at a time. The first also holds before its own time."""
    return next((v for t, v in reversed(changed) if t <= t_s), changed[0][1] if changed else None)


def reports_of(kind: str, t_s: Floats, flagged: Any) -> list[Event]:
    """Return a report for each time that a flag comes on."""
    return [Event(at_s, kind) for at_s, on in changes(t_s, flagged, bool) if on]


def message(t_s: float, text: str) -> Event:
    """Return an event for a text that the autopilot sent."""
    return Event(float(t_s), "message", plain_text(text))


def plain_text(text: str) -> str:
    printable = "".join(c if c.isprintable() else " " for c in without_colours(text))
    return " ".join(printable.split())


def clock_at(received_s: Floats, known_received_s: Floats, known_clock_s: Floats) -> Floats:
    """Return the aircraft's clock when messages arrived, from others that carried a stamp.

    The two clocks need not run at one rate: a simulation speeds up and pauses.
    """
    known_received_s = np.maximum.accumulate(known_received_s)
    beyond_s = received_s - np.clip(received_s, known_received_s[0], known_received_s[-1])
    return np.asarray(np.interp(received_s, known_received_s, known_clock_s) + beyond_s)
