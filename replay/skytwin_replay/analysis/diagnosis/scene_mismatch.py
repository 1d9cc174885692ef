"""Where the twin itself is at fault: its splats and its mesh disagree along the flight."""

import math
from dataclasses import dataclass, replace

import numpy as np

from skytwin_core.geometry.polyline import norms_m, runs_of
from skytwin_core.utils.arrays import Floats
from skytwin_replay.analysis.diagnosis.fault import when
from skytwin_replay.analysis.verdict import Diagnosis, Finding
from skytwin_replay.episode.episode import Episode
from skytwin_replay.episode.scoring_config import ScoringConfig
from skytwin_replay.episode.trajectory import Trajectory
from skytwin_scene.consistency.opacity import cover_at, is_visible
from skytwin_scene.mesh.collision import Mesh
from skytwin_scene.mesh.swept_sphere import Sweep
from skytwin_scene.splats.store import SplatStore

VISIBLE_WITHIN_M = 1.0
_BLUR_M = 0.15
_STEP_M = 0.25
_MOST_STEPS = 200_000
_SLACK_M = 0.25
"""Splats that stand this little beyond the body's reach of the mesh are the mesh's own."""
_FAINT_COVER = 0.05
_LEAST_DEPTH = 1.1
"""Optical depth along the path. It hides two thirds of what lies behind, as no floater does."""
_MOST_PASSES = 3
_FRINGE_M = 3.0
"""Leaves and blur stand less than this out of the mesh of the thing that they belong to."""


def with_scene_blamed(diagnosis: Diagnosis, sweep: Sweep, splats: SplatStore) -> Diagnosis:
    """Blame the scene for a contact with nothing visible."""
    contact = sweep.contact
    if contact and not is_visible(splats, np.array([contact.point_m]), VISIBLE_WITHIN_M)[0]:
        summary = (
            f"{diagnosis.summary.removesuffix('.')}; "
            "nothing is visible there, so the mesh and the splats disagree."
        )
        diagnosis = replace(diagnosis, summary=summary, layer="scene")
    return diagnosis


@dataclass(frozen=True)
class SplatPasses:
    """The places at which a flight went through splats that have no mesh."""

    findings: tuple[Finding, ...] = ()
    lacks_obstacle: bool = False
    """Some of those splats are a thing of their own, and no fringe of one that has a mesh."""


def passes_through_splats(
    episode: Episode, sweep: Sweep, splats: SplatStore, rules: ScoringConfig
) -> SplatPasses:
    """Return where the flight went through splats that have no mesh, before any contact."""
    assert episode.flown is not None
    t_s, points_m, step_m = _steps(episode.flown, sweep)
    covers = cover_at(splats, points_m, _BLUR_M)
    among = covers > _FAINT_COVER
    if not among.any():
        return SplatPasses()
    among[among] = sweep.mesh.clearance_m(points_m[among]) > rules.body_radius_m + _SLACK_M
    depths = covers * step_m / (math.sqrt(2 * math.pi) * _BLUR_M)
    runs = runs_of(among)
    rows = [a + covers[a:b].argmax() for a, b in runs if depths[a:b].sum() >= _LEAST_DEPTH]
    findings = []
    for row in rows[:_MOST_PASSES]:
        at_s, (x, y, z) = float(t_s[row]), points_m[row]
        text = (
            f"Flew through splats that have no mesh at {when(episode, at_s)}, at "
            f"({x:.1f}, {y:.1f}, {z:.1f}), so a collision there would be missed."
        )
        findings.append(Finding("through_splats", text, episode.step_at(at_s), at_s))
    return SplatPasses(
        tuple(findings), bool(rows) and _stand_apart(points_m[rows], sweep.mesh, splats)
    )


def _stand_apart(points_m: Floats, mesh: Mesh, splats: SplatStore) -> bool:
    """Return whether the splats at any of the points go on to beyond the mesh's fringe."""
    clearances_m, _, nearest_m = mesh.closest(points_m)
    times = np.maximum(_FRINGE_M / clearances_m, 1.0)[:, None]
    outer_m = nearest_m + (points_m - nearest_m) * times
    is_apart = mesh.clearance_m(outer_m) >= _FRINGE_M - _SLACK_M
    return bool((is_apart & (cover_at(splats, outer_m, _BLUR_M) > _FAINT_COVER)).any())


def _steps(flown: Trajectory, sweep: Sweep) -> tuple[Floats, Floats, float]:
    """Return times and points at even distances along the path, and that distance.

    A jump of the estimate was not flown, so it has no points.
    """
    path_m = sweep.path_m
    legs_m = norms_m(path_m[1:] - path_m[:-1]) * ~flown.resets[1:]
    if path_m is not flown.positions_m:  # The sweep waits out an estimate that it doubts.
        legs_m *= (path_m == flown.positions_m).all(axis=1)[:-1]
    along_m = np.concatenate([[0.0], legs_m.cumsum()])
    end_m = np.interp(sweep.contact.t_s, flown.t_s, along_m) if sweep.contact else along_m[-1]
    step_m = max(_STEP_M, float(end_m) / _MOST_STEPS)
    steps_m = np.arange(step_m / 2, end_m, step_m)
    t_s, *axes_m = (np.interp(steps_m, along_m, column) for column in (flown.t_s, *path_m.T))
    return t_s, np.column_stack(axes_m), step_m
