"""The road or the region of the scene that a flight really flew, whichever it was told to fly."""

import math
from dataclasses import dataclass

import numpy as np

from skytwin_core.geometry.polyline import FLAT, distances_m, from_above, length_m
from skytwin_core.utils.arrays import Bools, Floats
from skytwin_replay.analysis.places import Places
from skytwin_replay.analysis.task_reading.motion.samples import FlightSamples
from skytwin_replay.analysis.task_reading.plan import TaskPlan
from skytwin_scene.annotations import Landmark, Outline

_LEAST_ROAD = 10.0
"""In tolerances. A shorter stretch along a road may be chance."""
_LEAST_SWEEP = 0.4
"""As a share of the region's perimeter. A straight crossing is no sweep, however long."""


@dataclass(frozen=True, eq=False)
class FlownOutline:
    """A road or a region, and the part of a flight that lies on it."""

    place: Landmark
    samples_on: Bools
    share: float
    """The length that was flown on it, as a share of the outline's own."""


def flown_outline(
    plan: TaskPlan, samples: FlightSamples, places: Places, kind: str
) -> FlownOutline | None:
    """Return the outline of a kind that holds most of the flight's lowest part, if one does.

    The way there does not count, as it is flown higher. Of nested regions, the tightest is taken.
    """
    near_m = 2 * plan.tolerance_m
    is_low = samples.z_m <= max(samples.z_m.min(), plan.line_m[:, 2].max()) + near_m
    legs_m = np.abs(np.diff(samples.points_m, prepend=samples.points_m[0])) * is_low
    flat_m, found = samples.positions_m * FLAT, []
    outlines = (outline for outline in places.outlines if outline.points_m)
    for outline, place in zip(outlines, places.outlined, strict=True):
        if outline.kind != kind:
            continue
        line_m = _line_m(outline)
        samples_on = is_low & (distances_m(flat_m, line_m, near_m) <= near_m)
        least_m = _LEAST_ROAD * plan.tolerance_m
        if kind == "region":
            samples_on |= is_low & _is_inside(flat_m, line_m)
            crossing_m = math.dist(*flat_m[samples_on][[0, -1]]) if samples_on.any() else 0.0
            least_m = max(_LEAST_SWEEP * length_m(line_m), 1.2 * crossing_m)
        flown_m = float(legs_m[samples_on].sum())
        if flown_m >= max(least_m, legs_m.sum() / 2, 1e-9):
            found.append(FlownOutline(place, samples_on, flown_m / max(length_m(line_m), 1e-9)))
    return max(found, key=lambda each: each.share, default=None)


def _line_m(outline: Outline) -> Floats:
    """Return an outline seen from above. A region's is closed."""
    points_m: Floats = np.array(outline.points_m) * FLAT
    return points_m if outline.kind == "road" else np.vstack([points_m, points_m[0]])


def _is_inside(points_m: Floats, ring_m: Floats) -> Bools:
    """Return whether a closed line winds round each point."""
    spokes_m = from_above(ring_m) - from_above(points_m)[:, None]
    winding_rad: Floats = np.angle(spokes_m[:, 1:] * spokes_m[:, :-1].conj()).sum(axis=1)
    return np.abs(winding_rad) > math.pi
