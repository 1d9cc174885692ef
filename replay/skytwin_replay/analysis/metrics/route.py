"""The HUGE-Bench paper's measures of a flown path against its route."""

import math

import numpy as np

from skytwin_core.geometry.polyline import distances_m, distances_to_m, length_m, resample
from skytwin_core.utils.arrays import Bools, Floats
from skytwin_replay.analysis.metrics.dtw import dtw
from skytwin_replay.episode.scoring_config import ScoringConfig
from skytwin_replay.episode.task import Route

MAX_DTW_CELLS = 2e9
"""About two seconds' work: a 2 km route against a runaway flight of 1,000 km."""


def coverage(route: Route, flown_m: Floats, rules: ScoringConfig) -> dict[float, float]:
    """Return TCR by threshold: the share of the route's rows that the flown path comes near."""
    gaps_m = distances_m(route.positions_m, flown_m, within_m=max(rules.tcr_thresholds_m))
    return {near_m: share(gaps_m <= near_m) for near_m in rules.tcr_thresholds_m}


def ndtw(route: Route, flown_m: Floats, rules: ScoringConfig) -> float | None:
    """Return the normalised DTW of a flight and its route, or None if too long to resample."""
    spacing_m = rules.ndtw_spacing_m
    flight_m = length_m(flown_m)
    if max(route.length_m / spacing_m, 200) * flight_m / spacing_m > MAX_DTW_CELLS:
        return None
    reference_m = resample(route.positions_m, spacing_m)
    # The points on the way to a runaway's farthest are enough to make the exponential underflow.
    beyond_m = max(distances_to_m(flown_m, reference_m[0]).max() - route.length_m - spacing_m, 0)
    least_m = (min(beyond_m, flight_m / 2) // spacing_m) * beyond_m / 2
    if least_m > 750 * rules.ndtw_scale_m * len(reference_m):
        return 0.0
    distance_m = dtw(reference_m, resample(flown_m, spacing_m))
    return math.exp(-distance_m / (rules.ndtw_scale_m * len(reference_m)))


def share(flags: Bools) -> float:
    """Return the share of the flags that are true."""
    return int(np.count_nonzero(flags)) / len(flags)


def efficiency(shortest_m: float, flown_m: float) -> float:
    """Return the length term of SPL and CSPL: 1 for a flight no longer than the shortest way."""
    longest_m = max(shortest_m, flown_m)
    return shortest_m / longest_m if longest_m > 0 else 1.0
