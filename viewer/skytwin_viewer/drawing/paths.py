"""The route, the flown path, and the places on it that matter."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np
import viser

from skytwin_replay.episode import Decision
from skytwin_replay.polyline import resample
from skytwin_replay.task import Stage
from skytwin_scene.arrays import Floats, Image, Vec3
from skytwin_scene.mesh import Mesh
from skytwin_scene.sweep import Contact
from skytwin_viewer import palette
from skytwin_viewer.drawing.nodes import Lines, add_dots, add_lines, segments
from skytwin_viewer.drawing.tracks import moves_m
from skytwin_viewer.palette import Rgb
from skytwin_viewer.shown import Shown
from skytwin_viewer.tracks import TAKE_OFF

_GHOST_DROP_M, _ROUTE_DROP_M = np.array([0, 0, -0.06]), np.array([0, 0, -0.12])
"""A faithful flight lies on its route. Drawn a hand's width apart, they do not flicker."""


def route_lines(shown: Shown) -> Iterator[Lines]:
    """Dashed, and coloured by stage."""
    route = shown.episode.task.route
    if route is None:
        return
    dash_m = max(shown.area.radius_m / 32, route.length_m / 20_000)
    for stage in route.stages or (Stage(3, "route", 0, len(route) - 1),):
        points_m = resample(route.positions_m[max(stage.first - 1, 0) : stage.last + 1], dash_m)
        dashes_m = segments(points_m + _ROUTE_DROP_M)[np.arange(len(points_m) - 1) % 2 == 0]
        yield Lines(dashes_m, palette.stage_colour(stage.id), 5.5)


def flown_lines(shown: Shown, until_s: float = np.inf) -> Iterator[Lines]:
    """Coloured by its distance from the route."""
    if shown.episode.flown is None:
        return
    rows = slice(int(np.searchsorted(shown.episode.flown.t_s, until_s, side="right")))
    flown = shown.episode.flown[rows]
    colours: Rgb | Image = palette.ON_ROUTE
    if error := shown.traces.get("error"):
        shades = palette.error_colours(error.values[rows], shown.entry.run.rules.tolerance_m)
        colours = segments(shades)[~flown.resets[1:]]
    yield Lines(moves_m(flown), colours, 3.5)


def ghost_lines(ghosts: Sequence[Shown]) -> Iterator[Lines]:
    for number, ghost in enumerate(ghosts):
        if flown := ghost.episode.flown:
            yield Lines(moves_m(flown) + _GHOST_DROP_M, palette.ghost_colour(number), 2)


def draw_plan(api: viser.SceneApi, root: str, shown: Shown, decision: Decision | None) -> None:
    """Where the current chunk of actions leads."""
    flown, times_s = shown.episode.flown, shown.step_times_s
    if decision is None or not decision.plan_m or flown is None:
        return
    from_m = flown.pose_at(float(times_s[min(decision.step, len(times_s) - 1)])).position_m
    plan_m = np.vstack([from_m, decision.plan_m])
    add_lines(api, f"{root}/line", segments(plan_m), palette.PLAN, 2)
    add_dots(api, f"{root}/steps", plan_m[1:], palette.PLAN, 7)


def draw_marks(
    api: viser.SceneApi, root: str, shown: Shown, label_size: float, held_back: Collection[str] = ()
) -> None:
    """The start, the first fault, the contact and a search's goal. A size of 0 hides labels."""
    flown, goal = shown.episode.flown, shown.episode.task.goal
    diagnosis, contact, scene = shown.replay.analysis.diagnosis, shown.contact, shown.replay.scene
    marks: dict[str, tuple[Vec3 | Floats, Rgb]] = {}
    if shown.path and any(part.name == TAKE_OFF for part in shown.unscored):
        marks["take-off"] = shown.path.positions_m[0], palette.UNSCORED
    if flown is not None:
        marks["start"] = flown.positions_m[0], palette.ON_ROUTE
    if diagnosis and diagnosis.position_m and "fault" not in held_back:
        marks["first fault"] = diagnosis.position_m, palette.STRAYING
    if contact and scene and scene.mesh and "contact" not in held_back:
        marks["contact"] = contact.point_m, palette.OFF_ROUTE
        _draw_struck(api, f"{root}/struck", scene.mesh, contact)
    if goal:
        marks["goal"] = goal.position_m, palette.GOAL
        rings_m = _rings(shown.entry.run.rules.goal_radius_m) + goal.position_m
        add_lines(api, f"{root}/radius", rings_m, palette.GOAL, 1.5)
    for name, (place_m, colour) in marks.items():
        add_dots(api, f"{root}/{name}", np.array([place_m]), colour, 12)
    if label_size:
        _label_marks(
            api,
            root,
            {name: np.array(at_m) for name, (at_m, _) in marks.items()},
            shown,
            label_size,
        )


def _label_marks(
    api: viser.SceneApi, root: str, marks: dict[str, Floats], shown: Shown, size: float
) -> None:
    """Later marks matter more, so one that would be covered by a later one goes unlabelled."""
    kept: list[Floats] = []
    lift_m = np.array([0, 0, shown.area.radius_m / 14])
    for name, at_m in reversed(marks.items()):
        if all(np.linalg.norm(at_m - other_m) > 2 * lift_m[2] for other_m in kept):
            kept.append(at_m)
            stalk_m = np.array([[at_m, at_m + lift_m]])
            add_lines(api, f"{root}/{name} stalk", stalk_m, palette.ON_ROUTE, 1)
            api.add_label(
                f"{root}/{name} text",
                name,
                position=at_m + lift_m,
                anchor="bottom-center",
                font_screen_scale=size,
            )


def _draw_struck(api: viser.SceneApi, name: str, mesh: Mesh, contact: Contact) -> None:
    # Lifted off the surface, or the splats that lie on it would cover them.
    normal = np.array(contact.normal)
    corners_m = mesh.vertices_m[mesh.faces[list(contact.faces)]] + 0.15 * normal
    edges_m = np.stack([corners_m, np.roll(corners_m, 1, axis=1)], axis=2).reshape(-1, 2, 3)
    add_lines(api, f"{name}/edges", edges_m, palette.OFF_ROUTE, 2)
    faces = np.arange(3 * len(corners_m)).reshape(-1, 3)
    api.add_mesh_simple(
        f"{name}/faces", corners_m.reshape(-1, 3), faces, color=(214, 40, 57), side="double"
    )


def _rings(radius_m: float) -> Floats:
    """Segments that outline a sphere about the origin."""
    angle = np.linspace(0, 2 * np.pi, 49)
    ring = np.column_stack([np.cos(angle), np.sin(angle), 0 * angle])
    parallels = [ring * np.cos(lat) + (0, 0, np.sin(lat)) for lat in (-0.7, 0, 0.7)]
    rings = [*parallels, np.roll(ring, 1, axis=1), np.roll(ring, 2, axis=1)]
    return np.concatenate([segments(radius_m * each) for each in rings])
