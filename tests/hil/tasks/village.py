"""A village of boxes, where every distance has a formula, and measures of the routes in it."""

import re

import numpy as np
import trimesh

from skytwin_core.geometry.transforms import wrap
from skytwin_replay.episode.task_kinds import TASKS
from skytwin_scene.annotations import Landmark, Outline
from skytwin_scene.scene import Scene

BOXES = {
    "ground": [(-200, -200, -1), (200, 200, 0)],
    "tower": [(-5, -5, 0), (5, 5, 20)],
    "mast": [(119.8, 119.8, 0), (120.2, 120.2, 95)],
    "hall": [(-110, 60, 0), (-70, 80, 12)],
    "crate": [(59, -61, 0), (61, -59, 2)],
    "fence": [(66, -80, 0), (67, -40, 7)],
}
HALL = np.array([(-110, 60, 12), (-70, 60, 12), (-70, 80, 12), (-110, 80, 12)])
ROAD = np.array([(-150, -20, 0), (-90, -20, 0), (-40, -70, 0)])
FIELD = np.array([(20, -180, 0), (150, -180, 0), (150, -90, 0), (20, -90, 0)])


def village(folder, shift_m=(0, 0, 0), boxes=BOXES, slope=0.0):
    folder.mkdir(exist_ok=True)
    mesh = trimesh.util.concatenate([trimesh.creation.box(bounds=box) for box in boxes.values()])

    def placed(points_m):
        points_m = np.array(points_m, dtype=float)
        points_m[..., 2] += slope * points_m[..., 0]
        return (points_m + shift_m).tolist()

    trimesh.Trimesh(placed(mesh.vertices), mesh.faces).export(folder / "mesh.obj")
    return Scene(
        "village",
        str(folder),
        mesh_path=folder / "mesh.obj",
        landmarks=(Landmark("tower", placed((0, 0, 20))), Landmark("mast", placed((120, 120, 95)))),
        objects=(Landmark("crate", placed((60, -60, 2)), "cargo", "A wooden crate."),),
        outlines=(
            Outline("hall", "building", placed(HALL)),
            Outline("mill lane", "road", placed(ROAD)),
            Outline("barley field", "region", placed(FIELD)),
        ),
    )


def densely(points_m):
    return np.linspace(points_m[:-1], points_m[1:], 21).reshape(-1, points_m.shape[1])


def box_distances_m(points_m, boxes=BOXES):
    """To the nearest solid box: zero inside one."""
    gaps_m = [points_m - np.clip(points_m, *box) for box in boxes.values()]
    return np.linalg.norm(gaps_m, axis=2).min(axis=0)


def line_distances_m(points_m, line_m):
    fine_m = np.linspace(line_m[:-1, :2], line_m[1:, :2], 1500).reshape(-1, 2)
    return np.linalg.norm(points_m[:, None, :2] - fine_m, axis=2).min(axis=1)


def steps(route):
    """The length of each move, and its turn in degrees."""
    moves_m = np.linalg.norm(np.diff(route.positions_m, axis=0), axis=1)
    return moves_m, np.degrees(wrap(np.diff(route.yaw_rad)))


def main_stage(route):
    """Its positions and yaws, from the pose at which it is entered."""
    (stage,) = [stage for stage in route.stages if stage.main]
    rows = slice(max(stage.first - 1, 0), stage.last + 1)
    return route.positions_m[rows], route.yaw_rad[rows]


def laps_around(points_m, centre_m):
    """Counter-clockwise is positive."""
    x_m, y_m = (points_m[:, :2] - centre_m).T
    angles_rad = np.unwrap(np.arctan2(y_m, x_m))
    return (angles_rad[-1] - angles_rad[0]) / (2 * np.pi)


def nose_errors_deg(points_m, yaws_rad):
    """How far the nose is from the direction of each level move, when the move begins."""
    x_m, y_m, _ = np.diff(points_m, axis=0).T
    errors_rad = wrap(np.arctan2(y_m, x_m) - yaws_rad[:-1])
    return np.degrees(np.abs(errors_rad[np.hypot(x_m, y_m) > 1e-6]))


def stated(pattern, task):
    return float(re.search(pattern, task.instruction)[1])


def stated_height_m(task):
    return stated(r"(\d+) m above the ground", task)


def assert_follows_the_benchmarks_rules(task):
    route, names = task.route, TASKS[task.kind].stages
    ids = [stage.id for stage in route.stages]
    assert ids == list(range(len(names))) or (task.kind, ids) == ("traversal", [1])
    rows = [row for stage in route.stages for row in range(stage.first, stage.last + 1)]
    assert rows == list(range(len(route)))
    assert all(stage.text and stage.first <= stage.last for stage in route.stages)
    assert task.step_budget == len(route) - 1
    moves_m, turns_deg = steps(route)
    assert moves_m.max() < (1.5 if task.kind == "spiral-down" else 1.01)
    assert np.abs(turns_deg[moves_m < 1e-9]).max(initial=0) < 10.001
    for stage in route.stages:
        if stage.name in ("turn", "enter", "face start"):
            assert not moves_m[max(stage.first - 1, 0) : stage.last].any()
