"""A recorded flight's setpoints, as one for each tick of a vehicle."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.ndimage import gaussian_filter1d, median_filter

from skytwin_core.geometry.polyline import interpolate
from skytwin_core.geometry.transforms import Pose, wrap
from skytwin_core.utils.arrays import Floats, vec3
from skytwin_eval.refly.original import Original
from skytwin_hil.vehicles.setpoint_generator import TICK_S
from skytwin_hil.vehicles.types import FeedForward, Setpoint, VehicleState
from skytwin_replay.analysis.gap.distance import lag_behind_s
from skytwin_replay.episode.trajectory import Trajectory
from skytwin_replay.readers.logs.tracks import latest

Rates = Literal["logged", "derived", "none"]

_HELD_AFTER_S = 0.5
"""Bare positions that come less often than this are waypoints, and nothing lies between them."""
_LAG_WITHOUT_RATES_S = 0.35
"""A position loop with no feed-forward trails by one over its gain, which is more than this."""
_SMOOTHING_S = 0.1
_JUMP_ROWS = 5
_RUN_UP_M_S2 = 2.0
_AT_REST_M_S = 0.3


@dataclass(frozen=True, eq=False)
class SetpointSeries:
    """A setpoint for each tick. A NaN position leaves that axis to its velocity."""

    positions_m: Floats
    velocities_m_s: Floats
    accelerations_m_s2: Floats
    yaw_rad: Floats
    yaw_rates_rad_s: Floats

    def __len__(self) -> int:
        return len(self.positions_m)

    def has_position(self, tick: int) -> bool:
        return bool(np.isfinite(self.positions_m[tick]).all())

    def at(self, tick: int, now: VehicleState) -> Setpoint:
        """Return a tick's setpoint. A free axis gets the vehicle's own position: no error."""
        given_m, velocity_m_s = self.positions_m[tick], self.velocities_m_s[tick]
        own_m = now.observed.position_m + now.velocity_m_s * (now.age_s + TICK_S / 2)
        pose = Pose.level(np.where(np.isfinite(given_m), given_m, own_m), wrap(self.yaw_rad[tick]))
        rates = vec3(velocity_m_s), vec3(self.accelerations_m_s2[tick])
        return Setpoint(pose, TICK_S, FeedForward(*rates, float(self.yaw_rates_rad_s[tick])))


def rates_of(original: Original) -> Rates:
    """Return where the feed-forward comes from.

    Where the record does not say whether there was any, the flight's own lag does.
    """
    given, episode = original.setpoints, original.episode
    if given.are_waypoints:
        return "none"
    if given.has_feed_forward:
        return "logged"
    vehicle = episode.metadata.flown.vehicle
    if episode.nominal_clock:
        return "derived"
    if vehicle and episode.sent and not episode.metadata.refly and "pacing" in vehicle.settings:
        return "derived" if vehicle.settings["pacing"] == "stream" else "none"
    asked = Trajectory.level(given.t_s, given.positions_m, np.zeros(len(given.t_s)))
    track, (start_s, end_s) = original.track, original.span_s
    lag_s = lag_behind_s(asked, track[(track.t_s >= start_s) & (track.t_s <= end_s)])
    return "derived" if lag_s is not None and lag_s < _LAG_WITHOUT_RATES_S else "none"


def series_of(original: Original, rates: Rates) -> SetpointSeries:
    """Return the setpoints that were in force in the middle of each tick of the span."""
    given, (start_s, end_s) = original.setpoints, original.span_s
    t_s = start_s + TICK_S * (np.arange(round((end_s - start_s) / TICK_S)) + 0.5)
    rows = latest(t_s, given.t_s)
    waited_s = np.diff(given.t_s, append=np.inf)[rows]
    is_led = np.nan_to_num(given.velocities_m_s[rows]).any(axis=1) | (rates == "derived")
    is_held = (waited_s > _HELD_AFTER_S) & ~is_led

    def resampled(values: Floats) -> Floats:
        between = interpolate(t_s, given.t_s, values)
        return np.where(is_held[:, None] | ~np.isfinite(between), values[rows], between)

    positions_m = resampled(given.positions_m)
    velocities_m_s = np.nan_to_num(resampled(given.velocities_m_s))
    accelerations_m_s2 = np.nan_to_num(resampled(given.accelerations_m_s2))
    if rates == "derived":
        is_exact = original.episode.sent is not None and not original.episode.nominal_clock
        derived_m_s = np.nan_to_num(resampled(_slopes(given.t_s, given.positions_m, is_exact)))
        if not is_exact:
            derived_m_s = gaussian_filter1d(derived_m_s, _SMOOTHING_S / TICK_S, axis=0)
        velocities_m_s = np.where(np.isfinite(positions_m), derived_m_s, velocities_m_s)
        accelerations_m_s2 = np.diff(derived_m_s, axis=0, prepend=derived_m_s[:1]) / TICK_S
    yaw_rad = _headings(original, t_s, np.isfinite(given.yaw_rad[rows]))
    turns_rad_s = _slopes(t_s, yaw_rad[:, None], is_exact=False)[:, 0]
    turns_rad_s = np.where(velocities_m_s.any(axis=1), turns_rad_s, 0.0)
    return SetpointSeries(positions_m, velocities_m_s, accelerations_m_s2, yaw_rad, turns_rad_s)


def run_up_to(original: Original) -> tuple[Pose, SetpointSeries]:
    """Return where to start, and setpoints that bring a vehicle to the original's first state."""
    track, start_s = original.track[original.track.valid], original.span_s[0]
    first = track.pose_at(start_s)
    velocity_m_s = (track.pose_at(start_s + 4 * TICK_S).position_m - first.position_m) / (
        4 * TICK_S
    )
    speed_m_s = float(np.linalg.norm(velocity_m_s))
    ticks = round(speed_m_s / _RUN_UP_M_S2 / TICK_S) if speed_m_s > _AT_REST_M_S else 0
    start_m: Floats = first.position_m - velocity_m_s * ticks * TICK_S / 2
    mesh = original.scene.mesh if original.scene else None
    way_m = np.linspace(start_m, first.position_m, ticks + 1)
    if mesh and (clearances_m := mesh.clearance_m(way_m)).min() < min(clearances_m[-1], 1.0):
        ticks, start_m = 0, first.position_m
    shares = ((np.arange(ticks) + 0.5) / max(ticks, 1))[:, None]
    return Pose.level(start_m, first.yaw_rad), SetpointSeries(
        start_m + shares**2 * (first.position_m - start_m),
        shares * velocity_m_s,
        np.tile(velocity_m_s / max(ticks, 1) / TICK_S, (ticks, 1)),
        np.full(ticks, first.yaw_rad),
        np.zeros(ticks),
    )


def _slopes(t_s: Floats, values: Floats, is_exact: bool) -> Floats:
    """Return the rate at each row. Unless the values are exact, a lone jump has none."""
    if len(t_s) < 2:
        return np.zeros_like(values)
    slopes = np.gradient(values, t_s, axis=0)
    if is_exact:
        return np.asarray(slopes)
    return np.asarray(median_filter(np.nan_to_num(slopes), (_JUMP_ROWS, 1), mode="nearest"))


def _headings(original: Original, t_s: Floats, is_asked: Floats) -> Floats:
    """Return the heading that was asked for, or else the one that was flown, without wrapping."""
    given, track = original.setpoints, original.track[original.track.valid]
    flown_rad = np.interp(t_s, track.t_s, np.unwrap(track.yaw_rad))
    if not (known := np.isfinite(given.yaw_rad)).any():
        return np.asarray(flown_rad)
    asked_rad = np.interp(t_s, given.t_s[known], np.unwrap(given.yaw_rad[known]))
    return np.unwrap(np.where(is_asked, asked_rad, flown_rad))
