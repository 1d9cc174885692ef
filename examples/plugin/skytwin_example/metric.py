"""A metric for every flight: its top speed."""

import numpy as np

from skytwin.plugins import Metric, ScoredFlight


def top_speed_m_s(flight: ScoredFlight) -> float | None:
    """Return the highest speed from one pose to the next, or None if that cannot be known."""
    flown = flight.flown
    distances_m = np.linalg.norm(np.diff(flown.positions_m, axis=0), axis=1)
    durations_s = np.diff(flown.t_s)
    # Where the position estimate jumped, the drone did not fly that distance.
    was_flown = ~flown.resets[1:] & (durations_s > 0)
    if not was_flown.any():
        return None
    return float(np.max(distances_m[was_flown] / durations_s[was_flown]))


TOP_SPEED = Metric(
    name="top_speed_m_s",
    label="Top speed",
    meaning="The highest speed of the flight",
    unit="m/s",
    better="lower",
    compute=top_speed_m_s,
)
