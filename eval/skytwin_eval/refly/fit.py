"""Estimating an airframe and the wind from a flight, by the forces that its track implies.

Across the rotors' axis only drag acts, so the track and the attitude give drag and wind. Along it,
what is left is thrust, which the throttle then explains. No controller is involved.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.ndimage import gaussian_filter1d
from scipy.optimize import least_squares
from scipy.signal import correlate, lfilter
from scipy.spatial.transform import Rotation

from skytwin_core.utils.arrays import Floats
from skytwin_eval.refly.original import Span
from skytwin_hil.vehicles.airframe import GRAVITY_M_S2
from skytwin_replay.episode.trajectory import Throttle, Trajectory
from skytwin_replay.readers.logs.tracks import attitudes_at

SHORTEST_S = 5.0

_STEP_S = 0.02
_SMOOTHING_S = 0.15
_LEAST_NOISE_M_S2 = 0.01
_LEVEL_ERROR_M_S2 = 0.15
"""An estimated attitude is about a degree off, which looks like this much force."""
_LEAST_SPREAD_M_S = 0.5
"""With less change of velocity, the estimate's noise would pass for it."""
_SIGMAS = 2.0


@dataclass(frozen=True)
class Interval:
    """A value, and how far off it may be at about 95%."""

    value: float
    error: float


@dataclass(frozen=True, eq=False)
class DragFit:
    """Drag for each kilogram: a linear term in 1/s, and a quadratic one in 1/m."""

    terms: Floats
    is_split: bool
    """Whether the flight told the two terms apart. If not, they keep the ratio that they had."""
    airspeed_m_s: float
    force_m_s2: Interval
    """At that airspeed, which is the flight's RMS."""
    wind_m_s: Floats
    """The air's velocity along x and y."""
    wind_error_m_s: float


class Forces:
    """A part of a flight on an even clock. Both sides of each equation are smoothed alike."""

    def __init__(self, track: Trajectory, span_s: Span, is_estimate: bool) -> None:
        track = track[track.valid & (track.t_s > span_s[0] - 1) & (track.t_s <= span_s[1])]
        track = track[np.diff(track.t_s, prepend=-np.inf) > 1e-6]
        self.t_s = np.arange(max(span_s[0], track.t_s[0]), track.t_s[-1], _STEP_S)
        self._width = max(_SMOOTHING_S, float(np.median(np.diff(track.t_s)))) / _STEP_S
        self._level_error_m_s2 = _LEVEL_ERROR_M_S2 if is_estimate else _LEAST_NOISE_M_S2
        path = CubicSpline(track.t_s, track.positions_m)
        self._velocities_m_s = path(self.t_s, 1)
        self._felt_m_s2 = self.smoothed(path(self.t_s, 2) + np.array([0, 0, GRAVITY_M_S2]))
        wxyz = attitudes_at(self.t_s, track.t_s, track.wxyz)
        self._axes = Rotation.from_quat(wxyz, scalar_first=True).as_matrix()
        self._up = self.smoothed(self._axes[:, :, 2])

    @property
    def changes_velocity(self) -> bool:
        spread_m_s = self.smoothed(self._velocities_m_s[:, :2]).std(axis=0)
        return bool(np.linalg.norm(spread_m_s) >= _LEAST_SPREAD_M_S)

    def smoothed(self, values: Floats) -> Floats:
        """Return the values smoothed, without the ends, where the window is not whole."""
        edge = min(math.ceil(4 * self._width), len(values) // 4)
        return np.asarray(gaussian_filter1d(values, self._width, axis=0)[edge:-edge])

    def drag(self, usual_terms: Floats) -> DragFit:
        """Fit drag and wind. Both terms of the drag are free, if the flight can tell them apart."""
        both = self._drag(np.eye(2), usual_terms)
        ratio = usual_terms if usual_terms.any() else np.array([0.1, 0.0])
        return both if both.is_split else self._drag(ratio[None], np.ones(1))

    def thrust(
        self, throttle: Throttle, terms: Floats, wind_m_s: Floats
    ) -> tuple[Interval, Interval]:
        """Return the thrust-to-weight ratio, and the motors' lag in seconds."""
        commands = np.interp(self.t_s, throttle.t_s, throttle.shares)
        mean = float(commands.mean())
        lift_m_s2 = self._felt_m_s2 + self._drag_m_s2(terms, wind_m_s)

        def residuals(x: Floats) -> Floats:
            ratio, slope, lag_s = x
            # A real motor's curve is not straight, so the slope about the hover is free.
            shares = mean + slope * _lagged(commands - mean, lag_s)
            made_m_s2 = self.smoothed(self._axes[:, :, 2] * shares[:, None]) * ratio * GRAVITY_M_S2
            return np.asarray(np.sum((lift_m_s2 - made_m_s2) * self._up, axis=1, keepdims=True))

        bounds = [0.0, 0.2, 0.001], [100.0, 5.0, 0.5]
        x, covariance = self._solved(residuals, [1 / max(mean, 0.02), 1.0, 0.05], bounds)
        errors = _SIGMAS * np.sqrt(np.diag(covariance))
        # The throttle is known only at its samples, which blurs any delay.
        blur_s = float(np.median(np.diff(throttle.t_s))) / 5
        lag_error_s = math.hypot(errors[2], blur_s) if x[2] < 0.99 * bounds[1][2] else math.inf
        return Interval(float(x[0]), float(errors[0])), Interval(float(x[2]), lag_error_s)

    def _drag(self, basis: Floats, start: Floats) -> DragFit:
        """Fit drag terms that are a sum of the rows of `basis`, the wind and the level's error."""
        count = len(basis)
        across = self.smoothed(self._axes[:, :, :2])

        def residuals(x: Floats) -> Floats:
            lift_m_s2 = self._felt_m_s2 + self._drag_m_s2(x[:count] @ basis, x[count : count + 2])
            return np.asarray(np.cross(self._up, lift_m_s2 - across @ x[-2:]))

        bounds = [0.0] * count + [-50.0] * 4, [100.0] * count + [50.0] * 4
        spreads = [np.inf] * (count + 2) + [self._level_error_m_s2] * 2
        x, covariance = self._solved(residuals, [*(start + 1e-3), 0, 0, 0, 0], bounds, spreads)
        terms, wind_m_s = x[:count] @ basis, x[count : count + 2]
        airspeed_m_s = float(np.sqrt(np.mean(np.sum(self._through_air(wind_m_s) ** 2, axis=1))))
        powers = basis @ [airspeed_m_s, airspeed_m_s**2]
        force_m_s2 = float(x[:count] @ powers)
        error_m_s2 = _SIGMAS * float(np.sqrt(np.abs(powers @ covariance[:count, :count] @ powers)))
        errors = _SIGMAS * np.sqrt(np.diag(covariance))
        is_split = count == 2 and bool((errors[:2] * powers <= 0.1 * force_m_s2).all())
        wind_error_m_s = float(np.linalg.norm(errors[count : count + 2]))
        force = Interval(force_m_s2, error_m_s2)
        return DragFit(terms, is_split, airspeed_m_s, force, wind_m_s, wind_error_m_s)

    def _through_air(self, wind_m_s: Floats) -> Floats:
        return np.asarray(self._velocities_m_s - np.append(wind_m_s, 0.0))

    def _drag_m_s2(self, terms: Floats, wind_m_s: Floats) -> Floats:
        air_m_s = self._through_air(wind_m_s)
        speeds_m_s = np.linalg.norm(air_m_s, axis=1, keepdims=True)
        return self.smoothed((terms[0] + terms[1] * speeds_m_s) * air_m_s)

    def _solved(
        self,
        residuals: Callable[[Floats], Floats],
        start: Sequence[float],
        bounds: tuple[list[float], list[float]],
        spreads: Sequence[float] | float = np.inf,
    ) -> tuple[Floats, Floats]:
        """Return the least-squares values and their covariance. `spreads` are priors about 0.

        The noise is not known beforehand, so each pass takes it from the one before.
        """
        x, noise = np.array(start, dtype=float), 1.0
        for _ in range(3):
            found = least_squares(
                lambda x, noise: np.append(residuals(x).ravel() / noise, x / spreads),
                x,
                bounds=bounds,
                x_scale="jac",
                args=(noise,),
            )
            x, noise = found.x, self._noise(residuals(found.x))
        information = found.jac.T @ found.jac + 1e-9 * np.eye(len(x))
        return x, np.linalg.pinv(information, rcond=0.0, hermitian=True).clip(-1e18, 1e18)

    def _noise(self, residuals: Floats) -> float:
        """Return the size of white noise that would hide as much as these slow residuals do."""
        alike = sum(correlate(column, column)[len(column) - 1 :] for column in residuals.T)
        until = int(np.argmax(np.append(alike, 0.0) <= 0))
        rows = 2 * float(np.sum(np.asarray(alike)[:until] / np.max(alike))) if until else 0.0
        size_m_s2 = math.sqrt(float(np.mean(np.sum(residuals**2, axis=1))))
        return max(size_m_s2, _LEAST_NOISE_M_S2) * math.sqrt(max(rows, 4 * self._width))


def _lagged(values: Floats, lag_s: float) -> Floats:
    """Return a signal after a first-order lag, exactly if it is straight between its samples."""
    kept = math.exp(-_STEP_S / lag_s)
    mean_kept = (1 - kept) * lag_s / _STEP_S
    steps = lfilter([1 - mean_kept, mean_kept - kept], [1, -kept], values - values[0])
    return np.asarray(values[0] + steps)
