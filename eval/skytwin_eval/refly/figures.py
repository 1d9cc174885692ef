"""What a fit determined and what it could not, and the airframe and wind that follow from it."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from skytwin_core.utils.arrays import Floats
from skytwin_core.utils.errors import SkyTwinError
from skytwin_eval.refly.fit import DragFit, Forces
from skytwin_eval.refly.original import Original, Span
from skytwin_hil.vehicles.airframe import GRAVITY_M_S2, Airframe, load_airframe
from skytwin_hil.vehicles.faults.settings import WindSettings
from skytwin_hil.vehicles.sim.wind import Wind
from skytwin_replay.episode.trajectory import Throttle

_WITHIN = {"thrust_to_weight": 0.1, "drag_n": 0.25, "motor_lag_s": 0.5, "wind_m_s": 0.25}
"""A figure counts as determined if its error is within this share of it."""
_CALM_M_S = 1.0
"""A wind that is known to within this counts too."""
_LEVEL = "The record has no roll or pitch."
_STEADY = "Its velocity hardly changed, so drag, wind and a tilted sensor look alike."
_NO_THROTTLE = "The record has no throttle."
_SCATTERED = "The flight leaves it open by {:.2g} either way."


@dataclass(frozen=True)
class FittedFigure:
    """One figure. If the flight could not determine it, it is None, and keeps its `before`."""

    before: float
    value: float | None = None
    error: float | None = None
    """How far off it may be, at about 95%, if the twin's physics is right for this aircraft."""
    why_unknown: str | None = None


@dataclass
class AirframeFit:
    """An airframe and a wind, fitted to part of a flight."""

    airframe: Airframe
    figures: dict[str, FittedFigure] = field(default_factory=dict)
    airspeed_m_s: float = 5.0
    """The airspeed at which `drag_n` is given."""
    drag_is_split: bool = False
    """Whether the linear and the quadratic drag were fitted apart, and not scaled together."""
    wind: dict[str, float] | None = None
    """The vehicle's `wind` table, if the wind was determined."""

    def take(self, name: str, before: float, value: float, error: float, **changes: Any) -> bool:
        """Keep a figure, and make its changes to the airframe, if it is known well enough."""
        why = None
        if not error <= max(_WITHIN[name] * abs(value), _CALM_M_S if name == "wind_m_s" else 0.0):
            why = _SCATTERED.format(error) if error < 1e3 else "The flight says nothing of it."
        else:
            try:
                rounded = {key: float(f"{each:.4g}") for key, each in changes.items()}
                self.airframe = load_airframe(self.airframe.model_dump() | rounded)
            except SkyTwinError:
                why = f"It comes out as {value:.3g}, which the twin cannot fly."
        known = FittedFigure(before, value, error)
        self.figures[name] = FittedFigure(before, why_unknown=why) if why else known
        return why is None


def fit_airframe(
    original: Original, span_s: Span, airframe: Airframe, wind: WindSettings
) -> AirframeFit:
    """Return the airframe and the wind, changed by all that this part of a flight determines."""
    fit, track = AirframeFit(airframe), original.track
    forces = Forces(track, span_s, is_estimate=original.episode.true is None)
    is_level = bool(np.abs(track.wxyz[track.valid, 1:3]).max() < 1e-6)
    wind_m_s = np.array(Wind(wind, seed=0).at(0.0)[:2])
    if is_level or not forces.changes_velocity:
        why = _LEVEL if is_level else _STEADY
        fit.figures["drag_n"] = FittedFigure(_drag_n(airframe, fit.airspeed_m_s), why_unknown=why)
        fit.figures["wind_m_s"] = FittedFigure(wind.speed_m_s, why_unknown=why)
    else:
        drag = forces.drag(_terms(airframe))
        _take_drag(fit, drag, wind)
        wind_m_s = drag.wind_m_s if fit.wind else wind_m_s
    throttle = _throttle_in(original.episode.throttle, span_s)
    ratio_before = len(airframe.rotors) * airframe.max_thrust_n / airframe.mass_kg / GRAVITY_M_S2
    if throttle is None or is_level:
        why = _NO_THROTTLE if throttle is None else _LEVEL
        fit.figures["thrust_to_weight"] = FittedFigure(ratio_before, why_unknown=why)
        fit.figures["motor_lag_s"] = FittedFigure(airframe.motor_lag_s, why_unknown=why)
    else:
        ratio, lag = forces.thrust(throttle, _terms(fit.airframe), wind_m_s)
        thrust_n = airframe.max_thrust_n * ratio.value / ratio_before
        fit.take("thrust_to_weight", ratio_before, ratio.value, ratio.error, max_thrust_n=thrust_n)
        fit.take("motor_lag_s", airframe.motor_lag_s, lag.value, lag.error, motor_lag_s=lag.value)
    fit.figures = {name: fit.figures[name] for name in _WITHIN}
    return fit


def _take_drag(fit: AirframeFit, drag: DragFit, wind: WindSettings) -> None:
    mass_kg, force = fit.airframe.mass_kg, drag.force_m_s2
    fit.airspeed_m_s, before_n = drag.airspeed_m_s, _drag_n(fit.airframe, drag.airspeed_m_s)
    terms = dict(zip(("drag_n_s_m", "drag_n_s2_m2"), drag.terms * mass_kg, strict=True))
    is_known = fit.take("drag_n", before_n, force.value * mass_kg, force.error * mass_kg, **terms)
    fit.drag_is_split = is_known and drag.is_split
    (east_m_s, north_m_s), speed_m_s = drag.wind_m_s, float(np.linalg.norm(drag.wind_m_s))
    if not is_known:
        why = "Wind shows only through drag, which is not known."
        fit.figures["wind_m_s"] = FittedFigure(wind.speed_m_s, why_unknown=why)
    elif fit.take("wind_m_s", wind.speed_m_s, speed_m_s, drag.wind_error_m_s):
        from_deg = math.degrees(math.atan2(-east_m_s, -north_m_s)) % 360
        fit.wind = {"speed_m_s": round(speed_m_s, 2), "from_deg": round(from_deg, 1)}


def _throttle_in(throttle: Throttle | None, span_s: Span) -> Throttle | None:
    """Return the throttle during a span, if it was logged about once a second or more."""
    if throttle is None:
        return None
    rows = (throttle.t_s >= span_s[0] - 1) & (throttle.t_s <= span_s[1])
    is_enough = rows.sum() >= 0.8 * (span_s[1] - span_s[0])
    return Throttle(throttle.t_s[rows], throttle.shares[rows]) if is_enough else None


def _terms(airframe: Airframe) -> Floats:
    return np.divide([airframe.drag_n_s_m, airframe.drag_n_s2_m2], airframe.mass_kg, dtype=float)


def _drag_n(airframe: Airframe, airspeed_m_s: float) -> float:
    return (airframe.drag_n_s_m + airframe.drag_n_s2_m2 * airspeed_m_s) * airspeed_m_s
