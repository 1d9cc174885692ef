"""How a flight answered its setpoints: how late, and how far past them it went."""

from dataclasses import dataclass

import numpy as np

from skytwin_core.geometry.polyline import distances_to_m, norms_m, runs_of
from skytwin_replay.analysis.gap.distance import LONGEST_LAG_S, lag_behind_s
from skytwin_replay.episode.trajectory import Trajectory

_STILL_M_S, _STOP_S = 0.1, 1.0
_APPROACH_M = 1.0
"""A stop is approached from the last setpoint that was this far away."""
_WATCHED_S = 10.0

NO_POSITIONS = "The setpoints hold no position."
NO_LAG = f"The setpoints hardly move, or it is over {LONGEST_LAG_S:g} s behind them."
NO_STOP = f"The setpoints never stop for {_STOP_S:g} s after a move."


@dataclass(frozen=True)
class StepResponse:
    """One flight against its setpoints. `why_unknown` has the reason for each None, by its name."""

    lag_s: float | None
    overshoot_m: float | None
    """The furthest that it went past a point where the setpoints stopped."""
    why_unknown: dict[str, str]


def response_of(setpoints: Trajectory | None, flown: Trajectory) -> StepResponse:
    """Return how a track followed setpoints on the same clock."""
    if setpoints is None or setpoints.valid.sum() < 2:
        return StepResponse(None, None, dict.fromkeys(("lag_s", "overshoot_m"), NO_POSITIONS))
    lag_s, overshoot_m = lag_behind_s(setpoints, flown), _overshoot_m(setpoints, flown)
    reasons = {"lag_s": (lag_s, NO_LAG), "overshoot_m": (overshoot_m, NO_STOP)}
    unknown = {name: why for name, (value, why) in reasons.items() if value is None}
    return StepResponse(lag_s, overshoot_m, unknown)


def _overshoot_m(setpoints: Trajectory, flown: Trajectory) -> float | None:
    asked = setpoints.valid_part()
    t_s, asked_m = asked.t_s, asked.positions_m
    is_still = (norms_m(np.diff(asked_m, axis=0)) <= _STILL_M_S * np.diff(t_s)) & ~asked.resets[1:]
    past_m = []
    for first, last in runs_of(is_still):
        if t_s[last] - t_s[first] < _STOP_S - 1e-6:
            continue
        stop_m = asked_m[(first + last) // 2]
        earlier = np.flatnonzero(distances_to_m(asked_m[: first + 1], stop_m) >= _APPROACH_M)
        until_s = min(t_s[last], t_s[first] + _WATCHED_S)
        watched = flown.valid & (flown.t_s >= t_s[first]) & (flown.t_s <= until_s)
        if len(earlier) and watched.any():
            way = stop_m - asked_m[earlier[-1]]
            beyond_m = (flown.positions_m[watched] - stop_m) @ way / np.linalg.norm(way)
            past_m.append(max(float(beyond_m.max()), 0.0))
    return max(past_m, default=None)
