"""The route, the flown path, and the places on it that matter."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import viser

from skytwin_replay.episode import Decision
from skytwin_replay.polyline import resample
from skytwin_replay.task import Stage
from skytwin_scene.arrays import Floats, Image, Vec3, vec3
from skytwin_scene.mesh import Mesh
from skytwin_scene.sweep import Contact
from skytwin_viewer import palette
from skytwin_viewer.drawing.nodes import Lines, add_dots, add_lines, segments
from skytwin_viewer.drawing.tracks import drawn_rows, moves_m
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
    flown = shown.episode.flown
    rows = drawn_rows(flown[: int(np.searchsorted(flown.t_s, until_s, side="right"))])
    colours: Rgb | Image = palette.ON_ROUTE
    if error := shown.traces.get("error"):
        colours = palette.error_colours(error.values[rows], shown.entry.run.rules.tolerance_m)
    yield Lines(flown.positions_m[rows], colours, 3.5)


def ghost_lines(ghosts: Sequence[Shown]) -> Iterator[Lines]:
    for number, ghost in enumerate(ghosts):
        if flown := ghost.episode.flown:
            yield Lines(moves_m(flown) + _GHOST_DROP_M, palette.ghost_colour(number), 2)


def plan_lines(shown: Shown, decision: Decision | None) -> Iterator[Lines]:
    """Where the current chunk of actions leads."""
    flown, times_s = shown.episode.flown, shown.step_times_s
    if decision is None or not decision.plan_m or flown is None:
        return
    from_m = flown.pose_at(float(times_s[min(decision.step, len(times_s) - 1)])).position_m
    plan_m = np.vstack([from_m, decision.plan_m])
    yield Lines(segments(plan_m), palette.PLAN, 2)
    yield Lines.dots(plan_m[1:], palette.PLAN, 7)


@dataclass(frozen=True)
class Marks:
    """Plain values, so that they are not drawn again each time that a live flight grows."""

    places: dict[str, tuple[Vec3, Rgb]]
    struck: tuple[Mesh, Contact] | None
    goal_radius_m: float
    stalk_m: float


def marks_of(shown: Shown, held_back: Collection[str] = ()) -> Marks:
    """The start, the first fault, the contact and a search's goal."""
    flown, goal = shown.episode.flown, shown.episode.task.goal
    diagnosis, contact, scene = shown.replay.analysis.diagnosis, shown.contact, shown.replay.scene
    places, struck = {}, None
    if shown.path and any(part.name == TAKE_OFF for part in shown.unscored):
        places["take-off"] = vec3(shown.path.positions_m[0]), palette.UNSCORED
    if flown is not None:
        places["start"] = vec3(flown.positions_m[0]), palette.ON_ROUTE
    if diagnosis and diagnosis.position_m and "fault" not in held_back:
        places["first fault"] = diagnosis.position_m, palette.STRAYING
    if contact and scene and scene.mesh and "contact" not in held_back:
        places["contact"], struck = (contact.point_m, palette.OFF_ROUTE), (scene.mesh, contact)
    if goal:
        places["goal"] = goal.position_m, palette.GOAL
    return Marks(places, struck, shown.entry.run.rules.goal_radius_m, shown.area.radius_m / 14)


def draw_marks(api: viser.SceneApi, root: str, marks: Marks, label_size: float) -> None:
    """A size of 0 hides the labels."""
    if marks.struck:
        _draw_struck(api, f"{root}/struck", *marks.struck)
    if "goal" in marks.places:
        rings_m = _rings(marks.goal_radius_m) + marks.places["goal"][0]
        add_lines(api, f"{root}/radius", rings_m, palette.GOAL, 1.5)
    for name, (place_m, colour) in marks.places.items():
        add_dots(api, f"{root}/{name}", np.array([place_m]), colour, 12)
    if label_size:
        _label_marks(api, root, marks, label_size)


def _label_marks(api: viser.SceneApi, root: str, marks: Marks, size: float) -> None:
    """Later marks matter more, so one that would be covered by a later one goes unlabelled."""
    kept: list[Floats] = []
    lift_m = np.array([0, 0, marks.stalk_m])
    for name, (place_m, _) in reversed(marks.places.items()):
        at_m = np.array(place_m)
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
