"""The place that a task is about: where it stands, and the lines that tie the route to it."""

from dataclasses import dataclass, field

import numpy as np

from skytwin_core.utils.arrays import Floats, Vec3, vec3
from skytwin_replay.analysis.places import the
from skytwin_replay.analysis.task_reading.plan import TaskPlan, plan_of
from skytwin_scene.mesh.collision import Mesh
from skytwin_viewer.model.episode.marks import Mark, short_name
from skytwin_viewer.model.episode.view import EpisodeView

_AROUND = np.column_stack([np.cos(np.arange(12) * np.pi / 6), np.sin(np.arange(12) * np.pi / 6)])
_BESIDE_M = 10.0
_STOREYS_M = 6.0
_TIES = 8
_OVER_THE_GROUND_M = 0.5


@dataclass(frozen=True, eq=False)
class Target:
    """What a flight should circle, follow, reach or find."""

    mark: Mark
    name: str
    """As a sentence says it, such as `the windmill`."""
    top_m: Vec3
    foot_m: Vec3
    relation: str
    """How the route lies to it: `round`, `along`, `over` or `to`."""
    ties_m: Floats = field(default_factory=lambda: np.zeros((0, 2, 3)))
    """(n, 2, 3): lines from it to the route."""


def target_of(view: EpisodeView) -> Target | None:
    """Return a task's target. Where the scene does not name one, the route shows where it is.

    A route that is about no place, such as a mission's, has none.
    """
    task, name = view.episode.task, view.entry.result.target
    label = f": {short_name(name)}" if name else ""
    if task.goal is not None:
        mark = Mark("goal", f"goal{label}", task.goal.position_m)
        return Target(mark, the(name or "goal"), mark.position_m, mark.position_m, "to")
    if task.route is None or task.route.length_m == 0:
        return None
    plan, mesh = plan_of(task.route, task.kind, view.entry.rules.tolerance_m), view.mesh
    if plan.has_legs or (plan.shape == "line" and not (name or plan.outline)):
        return None
    top_m = view.target_m or _unnamed_m(plan, mesh)
    foot_m, hangs = top_m, True
    if mesh and plan.shape != "traversal":
        foot_m = top_m[0], top_m[1], foot_of_m(top_m, mesh)
        # A label hangs from the foot, unless it would then seem to name a neighbour.
        is_built_up = np.mean(_beside_m(top_m, mesh) > foot_m[2] + _STOREYS_M) >= 0.25
        hangs = not is_built_up or top_m[2] < foot_m[2] + _STOREYS_M
    relations = {"loop": "round", "line": "over" if plan.is_sweep else "along"}
    noun = "goal" if plan.shape == "traversal" else "target"
    return Target(
        Mark("target", f"{noun}{label}", foot_m if hangs else top_m, hangs=hangs),
        the(name or noun),
        top_m,
        foot_m,
        relations.get(plan.shape, "to"),
        _ties_m(plan, top_m, mesh),
    )


def foot_of_m(top_m: Vec3, mesh: Mesh) -> float:
    """Return the height of the lowest surface beside a place."""
    return float(np.nanmin(_beside_m(top_m, mesh), initial=top_m[2]))


def _beside_m(top_m: Vec3, mesh: Mesh) -> Floats:
    """Return the heights of the mesh on a ring about a place."""
    return mesh.top_z_m(np.array(top_m[:2]) + _BESIDE_M * _AROUND)


def _unnamed_m(plan: TaskPlan, mesh: Mesh | None) -> Vec3:
    if plan.shape == "traversal":
        return vec3(plan.route.positions_m[-1])
    if plan.shape == "line" and not plan.is_sweep:
        at_m = plan.line_m[len(plan.line_m) // 2]
    else:
        z_m = plan.route.positions_m[-1, 2] if plan.has_goal else plan.positions_m[:, 2].min()
        at_m = np.array([plan.centre_m.real, plan.centre_m.imag, z_m])
    return vec3(_lowered_m(at_m[None], mesh)[0])


def _lowered_m(points_m: Floats, mesh: Mesh | None) -> Floats:
    """Return the points, each moved down to the mesh if that lies beneath it."""
    if mesh is None:
        return points_m
    z_m = np.fmin(mesh.top_z_m(points_m[:, :2]) + _OVER_THE_GROUND_M, points_m[:, 2])
    return np.column_stack([points_m[:, :2], z_m])


def _ties_m(plan: TaskPlan, top_m: Vec3, mesh: Mesh | None) -> Floats:
    """Return a loop's spokes, a line's trace on the ground, or a line to the route's end."""
    if plan.has_goal:
        return np.array([[top_m, plan.route.positions_m[-1]]])
    line_m = plan.line_m
    if plan.shape == "loop":
        rows = np.linspace(0, len(line_m) - 1, _TIES, endpoint=False).astype(int)
        return np.array([[top_m, point_m] for point_m in line_m[rows]])
    trace_m = _lowered_m(line_m, mesh)
    rows = np.linspace(0, len(line_m) - 1, _TIES).astype(int)
    posts_m = np.stack([trace_m[rows], line_m[rows]], axis=1)
    return np.concatenate([posts_m, np.stack([trace_m[:-1], trace_m[1:]], axis=1)])
