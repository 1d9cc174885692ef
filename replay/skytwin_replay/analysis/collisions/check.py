"""One flight against one mesh: its first contact, or why a clear path proves nothing."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from skytwin_core.geometry.polyline import length_m, resample
from skytwin_core.utils.arrays import Bools, Floats
from skytwin_replay.analysis.collisions import reasons
from skytwin_replay.analysis.collisions.estimator_resets import (
    doubted_rows,
    jumps_of,
    small_resets_s,
)
from skytwin_replay.analysis.collisions.gaps import first_unsafe_gap_s, unsafe_end_s
from skytwin_replay.analysis.collisions.ground import touchdowns
from skytwin_replay.episode.episode import Episode
from skytwin_replay.episode.trajectory import Trajectory
from skytwin_scene.mesh.collision import Mesh
from skytwin_scene.mesh.coverage.layout import layout_of
from skytwin_scene.mesh.coverage.paths import (
    Where,
    first_uncovered,
    is_over_open_ground,
    where_buried,
)
from skytwin_scene.mesh.swept_sphere import Sweep, sweep

_SPACING_M = 4.0
"""The mesh is looked for beneath a path at least this often."""
_LEAST_LENGTH_M = 0.01
_LEAST_SAMPLES, _MOST_SAMPLES = 8, 20_000


@dataclass(frozen=True, eq=False)
class MeshCheck:
    """The result of checking one flight against a mesh."""

    sweep: Sweep | None
    """None where distances to the mesh mean nothing."""
    why_unchecked: str | None = None
    """None if the sweep found a contact, or shows that there was none."""
    t_s: float | None = None
    """Where the reason holds for only a part of the flight, when that began."""


def check_flight(episode: Episode, flown: Trajectory, mesh: Mesh, radius_m: float) -> MeshCheck:
    """Sweep the body along a flight, and test whether the result can be believed."""
    if why := _why_unusable(mesh, radius_m):
        return MeshCheck(None, why)
    if has_breaks := bool(flown.resets.any()):
        small = np.isin(flown.t_s, small_resets_s(episode))
        flown = replace(flown, resets=flown.resets & ~small)
    swept = sweep(mesh, flown.t_s, flown.positions_m, radius_m, flown.resets)
    touched_s = None
    if swept.contact:
        # Coming up out of the ground, or out of a building, is no collision.
        if swept.contact.t_s > flown.t_s[0] and (where := where_buried(mesh, swept.path_m[0])):
            return MeshCheck(None, reasons.UNCOVERED[where])
        swept, touched_s = _without_excused_rows(episode, flown, swept, radius_m)
    if _is_within_rounding(swept, radius_m):
        return MeshCheck(None, reasons.TOO_COARSE)
    if swept.contact:
        return MeshCheck(swept)
    if touched_s is not None:
        return MeshCheck(swept, reasons.AFTER_JUMP, touched_s)
    if uncovered := _uncovered(flown, swept, has_breaks):
        return uncovered
    lost_s = _unsafe_break_s(episode, flown, mesh, radius_m) if has_breaks else None
    if lost_s is None:
        lost_s = unsafe_end_s(episode, flown, mesh, radius_m)
    return MeshCheck(swept) if lost_s is None else MeshCheck(swept, reasons.GAP, lost_s)


def _why_unusable(mesh: Mesh, radius_m: float) -> str | None:
    layout = layout_of(mesh)
    if layout.is_on_its_side:
        return reasons.ON_ITS_SIDE
    if layout.is_oversized:
        return reasons.OVERSIZED
    return reasons.TOO_COARSE if mesh.coarseness_m > radius_m else None


def _is_within_rounding(swept: Sweep, radius_m: float) -> bool:
    """Return whether float32's rounding of the mesh could have decided between a hit and a miss."""
    return abs(swept.least_m - radius_m) < swept.mesh.coarseness_m


def _without_excused_rows(
    episode: Episode, flown: Trajectory, swept: Sweep, radius_m: float
) -> tuple[Sweep, float | None]:
    """Sweep again without touchdowns, and without the time after each jump of the estimate.

    An estimate may jump into a wall, or fly back through one, while the aircraft does neither.
    With the sweep comes the time at which it first touched the mesh in that way, if it did.
    """
    mesh, landed = swept.mesh, np.zeros(len(flown), dtype=bool)
    for stay in touchdowns(episode, mesh, radius_m):
        landed[stay] = True
    if landed.any():
        swept = _sweep_without(landed, flown, mesh, radius_m)
    jumps = jumps_of(episode) if episode.true is None else []
    if not jumps or swept.contact is None:
        return swept, None
    doubted = landed | doubted_rows(jumps, flown, swept.clearances_m <= radius_m)
    if doubted.all() or not doubted.any():
        return swept, None
    return _sweep_without(doubted, flown, mesh, radius_m), swept.contact.t_s


def _sweep_without(left_out: Bools, flown: Trajectory, mesh: Mesh, radius_m: float) -> Sweep:
    """Sweep with each row that is left out standing at a kept one, so that rows keep numbers."""
    kept = np.where(left_out, left_out.argmin(), np.arange(len(flown)))
    path_m = flown.positions_m[np.maximum.accumulate(kept)]
    return sweep(mesh, flown.t_s, path_m, radius_m, flown.resets | np.append(False, left_out[:-1]))


def _uncovered(flown: Trajectory, swept: Sweep, has_breaks: bool) -> MeshCheck | None:
    """Return the reason, if the mesh does not cover one of the flight's unbroken parts."""
    firsts = [0, *(np.flatnonzero(flown.resets[1:]) + 1).tolist()] if has_breaks else [0]
    for first, end in pairwise([*firsts, len(flown)]):
        path_m = swept.path_m[first:end]
        if is_over_open_ground(swept.mesh, path_m):
            continue
        samples_m = _samples_m(path_m)
        if uncovered := first_uncovered(swept.mesh, samples_m, swept.least_m):
            where: Where = uncovered.where
            if where == "elsewhere" and first > 0:
                where = "beyond_edge"
            if where != "beyond_edge" and first == uncovered.index == 0:
                return MeshCheck(None, reasons.UNCOVERED[where])
            row = first + np.linalg.norm(path_m - samples_m[uncovered.index], axis=1).argmin()
            return MeshCheck(swept, reasons.UNCOVERED[where], float(flown.t_s[row]))
    return None


def _samples_m(path_m: Floats) -> Floats:
    """Return evenly spaced points along a path, from its start to its end."""
    whole_m = length_m(path_m)
    if whole_m < _LEAST_LENGTH_M:
        return path_m[:1]
    return resample(path_m, max(min(_SPACING_M, whole_m / _LEAST_SAMPLES), whole_m / _MOST_SAMPLES))


def _unsafe_break_s(
    episode: Episode, flown: Trajectory, mesh: Mesh, radius_m: float
) -> float | None:
    jumps = np.isin(flown.t_s, [jump.t_s for jump in jumps_of(episode) if episode.true is None])
    breaks = np.append(False, flown.resets[1:])
    return first_unsafe_gap_s(flown, breaks & ~jumps, breaks & jumps, mesh, radius_m)
