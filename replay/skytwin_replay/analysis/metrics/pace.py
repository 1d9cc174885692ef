"""How fast a vehicle with a clock was flown, beside how fast its policy asked for."""

from dataclasses import dataclass

import numpy as np

from skytwin_core.geometry.polyline import length_m, norms_m
from skytwin_replay.episode.episode import NOMINAL_STEP_S, Episode
from skytwin_replay.episode.trajectory import Trajectory

_TOP_SPEED_OVER_S = 0.5


@dataclass(frozen=True)
class Pace:
    """The pacing, the speeds and the latency of the scored part of a flight."""

    pacing: str | None
    """`stream` or `settle`. None where the episode does not say."""
    speed_m_s: float
    """The mean from the first step to the last, with every pause."""
    top_speed_m_s: float
    """The most over half a second."""
    asked_speed_m_s: float | None
    """The mean, had each step taken the time that the interface gives it."""
    latency_s: float | None
    """The mean time from an observation until its answer took effect."""


def pace_of(episode: Episode) -> Pace | None:
    """Return the pace of a flight that SkyTwin flew on a vehicle with a clock, or else None."""
    vehicle, flown = episode.metadata.flown.vehicle, episode.flown
    if vehicle is None or episode.nominal_clock or flown is None or flown.t_s[-1] <= flown.t_s[0]:
        return None
    moves_m = np.where(flown.resets[1:], 0.0, norms_m(np.diff(flown.positions_m, axis=0)))
    along_m, took_s = np.append(0.0, moves_m.cumsum()), float(flown.t_s[-1] - flown.t_s[0])
    over_s = min(_TOP_SPEED_OVER_S, took_s)
    top_m = (along_m - np.interp(flown.t_s - over_s, flown.t_s, along_m)).max()
    last_s = _last_step_s(episode, flown)
    latencies_s = [d.latency_s for d in episode.decisions if d.latency_s is not None]
    pacing = vehicle.settings.get("pacing")
    return Pace(
        pacing if isinstance(pacing, str) else None,
        float(np.interp(last_s, flown.t_s, along_m) / (last_s - flown.t_s[0])),
        float(top_m) / over_s,
        _asked_speed_m_s(episode),
        round(float(np.mean(latencies_s)), 6) if latencies_s else None,
    )


def _last_step_s(episode: Episode, flown: Trajectory) -> float:
    """Return the time of the last step, or the flight's end if it flew none."""
    steps_s = episode.step_t_s
    has_flown = steps_s is not None and len(steps_s) > 1 and steps_s[-1] > flown.t_s[0]
    return float(steps_s[-1] if steps_s is not None and has_flown else flown.t_s[-1])


def _asked_speed_m_s(episode: Episode) -> float | None:
    commanded, interface = episode.commanded, episode.metadata.flown.interface
    step_s = interface.settings.get("step_s", NOMINAL_STEP_S) if interface else None
    if commanded is None or len(commanded) < 2 or not commanded.valid.all():
        return None
    if not (isinstance(step_s, int | float) and step_s > 0):
        return None
    return length_m(commanded.positions_m) / ((len(commanded) - 1) * step_s)
