"""Where a flight's own frame lies on the Earth, from the fixes that were taken during it."""

import math

import numpy as np

from skytwin_core.geometry.local_frame import LocalFrame
from skytwin_replay.episode.metadata import Origin
from skytwin_replay.readers.logs.log import Fixes

_LEAST_SPREAD_M = 5.0
"""Fixes that lie closer together than this say too little about north."""
_LEAST_TURN_DEG = 3.0


def origin_of(fixes: Fixes | None, start_s: float, end_s: float) -> Origin | None:
    """Return where a log's frame lay on the Earth during one flight, or None.

    An autopilot may move its origin between flights, so later fixes do not count.
    """
    if fixes is None:
        return None
    rows = np.flatnonzero((fixes.t_s >= start_s) & (fixes.t_s <= end_s))
    rows = rows if len(rows) else np.flatnonzero(fixes.t_s < start_s)[-1:]
    if len(rows) == 0:
        return None
    geodetic, local_m = fixes.geodetic[rows], fixes.positions_m[rows]
    about = LocalFrame((geodetic[0, 0], geodetic[0, 1], 0.0), fixes.on_sphere)
    seen_m = about.position_enu_m(geodetic)
    # As complex numbers, a turn is a product.
    seen, local = (m[:, 0] + 1j * m[:, 1] for m in (seen_m, local_m))
    turn_rad = float(np.angle(np.vdot(local - local.mean(), seen - seen.mean())))
    spread_m = min(local.std(), seen.std())
    if spread_m < _LEAST_SPREAD_M or abs(turn_rad) < math.radians(_LEAST_TURN_DEG):
        turn_rad = 0.0
    offsets = seen - local * np.exp(1j * turn_rad)
    offset_m = np.array([np.median(offsets.real), np.median(offsets.imag), 0.0])
    latitude_deg, longitude_deg, _ = about.geodetic(offset_m)
    heights_m = (seen_m[:, 2] - local_m[:, 2])[np.isfinite(seen_m[:, 2])]
    height_m = float(np.median(heights_m)) if len(heights_m) else None
    return Origin(
        latitude_deg, longitude_deg, height_m, fixes.on_sphere, -math.degrees(turn_rad) + 0.0
    )
