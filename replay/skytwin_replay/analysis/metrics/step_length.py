"""Measures how long a policy's steps are beside those of the reference."""

import numpy as np

from skytwin_core.utils.arrays import Floats
from skytwin_replay.episode.episode import Episode, RolloutRows

_LEAST_WAY_M = 5.0
"""A path shorter than this has no usual step."""


def step_ratio(episode: Episode) -> float | None:
    """Return the usual step that the policy asked for, over the usual step of the reference.

    It is None unless one row of the reference stands for one step, as it does in HUGE-Bench.
    """
    route, commanded = episode.task.route, episode.commanded
    if route is None or commanded is None or not _rows_are_steps(episode):
        return None
    between_valid_rows = commanded.valid[1:] & commanded.valid[:-1]
    with np.errstate(invalid="ignore", over="ignore"):
        moves_m = np.diff(commanded.positions_m, axis=0)
        lengths_m = np.sqrt(np.einsum("ij,ij->i", moves_m, moves_m))
    asked_m = _usual_step_m(lengths_m[between_valid_rows])
    reference_m = _usual_step_m(np.diff(route.along_m))
    return asked_m / reference_m if asked_m and reference_m else None


def _rows_are_steps(episode: Episode) -> bool:
    interface = episode.metadata.flown.interface
    if interface and interface.kind == "huge-bench":
        return True
    return isinstance(episode.reported, RolloutRows)


def _usual_step_m(lengths_m: Floats) -> float | None:
    """Return the median by distance: half of the way is flown in steps no longer than this.

    Pauses and turns on the spot cover no distance, so they have no weight.
    """
    lengths_m = np.sort(lengths_m)
    way_m = lengths_m.cumsum()
    if len(way_m) == 0 or way_m[-1] < _LEAST_WAY_M:
        return None
    return float(lengths_m[way_m.searchsorted(way_m[-1] / 2)])
