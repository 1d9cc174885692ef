"""A flight, sampled once a step, so that its reading does not depend on the recording's rate."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skytwin_core.geometry.polyline import Points, arc_lengths_m, from_above
from skytwin_core.utils.arrays import Bools, Floats
from skytwin_replay.analysis.alignment import at_rows, poses
from skytwin_replay.episode.episode import NOMINAL_STEP_S, Episode
from skytwin_replay.episode.trajectory import Trajectory

_MOST_SAMPLES = 3_000


@dataclass(frozen=True, eq=False)
class FlightSamples:
    """A flight's pose at each step."""

    t_s: Floats
    steps: Floats
    """The step of each sample. A flight with no steps is given one for every 0.2 s."""
    positions_m: Floats
    yaw_rad: Floats
    """Unwrapped."""
    jumps: Bools
    """True where the move into a sample was a jump of the estimate, and was not flown."""

    @property
    def last(self) -> int:
        return len(self.t_s) - 1

    @cached_property
    def points_m(self) -> Points:
        return from_above(self.positions_m)

    @property
    def z_m(self) -> Floats:
        return self.positions_m[:, 2]


def samples_of(episode: Episode, flown: Trajectory, tolerance_m: float) -> FlightSamples:
    """Sample a flight at its steps, and also along any step that is several tolerances long."""
    step_t_s = episode.step_t_s
    step_t_s = step_t_s if step_t_s is not None and len(step_t_s) > 1 else None
    along_m = arc_lengths_m(flown.positions_m)
    rows = _with_long_moves_split(_rows_at_steps(flown.t_s, step_t_s), along_m, tolerance_m)
    sampled, t_s = at_rows(poses(flown.positions_m, flown.yaw_rad), rows), at_rows(flown.t_s, rows)
    steps = t_s / NOMINAL_STEP_S
    if step_t_s is not None:
        steps = np.interp(t_s, step_t_s, np.arange(len(step_t_s), dtype=float))
    jumps = np.zeros(len(rows), dtype=bool)
    if flown.resets.any():
        jumps[1:] = np.diff(at_rows(flown.resets.cumsum(dtype=float), rows)) > 0
    return FlightSamples(t_s, steps, sampled[:, :3].copy(), sampled[:, 3], jumps)


def _rows_at_steps(t_s: Floats, step_t_s: Floats | None) -> Floats:
    """Return a track's first and last row, and its fractional rows at the steps in between."""
    every_row = np.arange(len(t_s), dtype=float)
    if step_t_s is None:
        count = math.ceil(min((t_s[-1] - t_s[0]) / NOMINAL_STEP_S, _MOST_SAMPLES))
        marks_s = np.linspace(t_s[0], t_s[-1], count + 1)[1:-1]
    else:
        marks_s = step_t_s[step_t_s.searchsorted(t_s[0], "right") : step_t_s.searchsorted(t_s[-1])]
        marks_s = marks_s[:: len(marks_s) // _MOST_SAMPLES + 1]
    return np.concatenate([[0.0], np.interp(marks_s, t_s, every_row), every_row[1:][-1:]])


def _with_long_moves_split(rows: Floats, along_m: Floats, tolerance_m: float) -> Floats:
    spacing_m, sampled_m = max(tolerance_m, along_m[-1] / _MOST_SAMPLES), at_rows(along_m, rows)
    is_long = sampled_m[1:] - sampled_m[:-1] > 3 * spacing_m
    if not is_long.any():
        return rows
    extra_m = np.arange(spacing_m / 2, sampled_m[-1], spacing_m)
    extra_m = extra_m[is_long[sampled_m.searchsorted(extra_m) - 1]]
    return np.union1d(rows, np.interp(extra_m, along_m, np.arange(len(along_m))))
