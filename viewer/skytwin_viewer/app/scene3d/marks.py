"""The marks of a flight in the 3D view, with the goal's ball and the triangles that it struck."""

import math
from dataclasses import dataclass

import numpy as np
import viser

from skytwin_core.utils.arrays import Floats
from skytwin_scene.mesh.collision import Mesh
from skytwin_scene.mesh.swept_sphere import Contact
from skytwin_viewer.app.scene3d.nodes import add_dots, add_lines, segments
from skytwin_viewer.model import palette
from skytwin_viewer.model.audience.view import AudienceView
from skytwin_viewer.model.episode.marks import Mark, marks_of, stalk_m, uncrowded
from skytwin_viewer.model.episode.view import EpisodeView

_ANGLES_RAD = np.linspace(0, 2 * np.pi, 49)
_RING = np.column_stack([np.cos(_ANGLES_RAD), np.sin(_ANGLES_RAD), 0 * _ANGLES_RAD])


@dataclass(frozen=True)
class MarkLayer:
    """The marks to draw. They compare by value, so a growing flight does not redraw them."""

    marks: tuple[Mark, ...]
    struck: tuple[Mesh, Contact] | None
    goal_radius_m: float
    stalk_m: float


def mark_layer(view: EpisodeView, until_s: float = math.inf) -> MarkLayer:
    """Return what to draw of the marks that are known by a time."""
    known = view.marks if isinstance(view, AudienceView) else marks_of(view)
    marks = tuple(mark for mark in known if mark.from_s <= until_s + 1e-6)
    contact, mesh = view.contact, view.mesh
    has_hit = any(mark.kind == "contact" for mark in marks)
    struck = (mesh, contact) if mesh and contact and has_hit else None
    return MarkLayer(marks, struck, view.entry.rules.goal_radius_m, stalk_m(view))


def draw_marks(api: viser.SceneApi, root: str, layer: MarkLayer, label_size: float) -> None:
    """Draw a dot and a label for each mark. A size of 0 hides the labels."""
    if layer.struck:
        _draw_struck(api, f"{root}/struck", *layer.struck, layer.stalk_m)
    labelled = uncrowded(layer.marks, 2 * layer.stalk_m) if label_size else []
    for number, mark in enumerate(layer.marks):
        name = f"{root}/{mark.kind} {number}"
        add_dots(api, name, np.array([mark.position_m]), mark.colour, 12)
        if mark.kind == "goal":
            rings_m = _rings(layer.goal_radius_m) + mark.position_m
            add_lines(api, f"{name} radius", rings_m, mark.colour, 1.5)
        elif mark.is_site:
            ring_m = segments(layer.stalk_m * _RING) + mark.position_m
            add_lines(api, f"{name} ring", ring_m, mark.colour, 3.5)
        if mark in labelled:
            _draw_label(api, name, mark, layer.stalk_m, label_size)


def _draw_label(api: viser.SceneApi, name: str, mark: Mark, reach_m: float, size: float) -> None:
    end_m = np.add(mark.position_m, (0, 0, -reach_m if mark.hangs else reach_m))
    add_lines(api, f"{name} stalk", np.array([[mark.position_m, end_m]]), mark.colour, 2)
    api.add_label(
        f"{name} text",
        mark.label,
        position=end_m,
        anchor="top-center" if mark.hangs else "bottom-center",
        font_screen_scale=size,
    )


def _draw_struck(
    api: viser.SceneApi, name: str, mesh: Mesh, contact: Contact, reach_m: float
) -> None:
    """Draw the triangles that were hit. One of the ground may be vast, so each is cut down."""
    spokes_m = mesh.vertices_m[mesh.faces[list(contact.faces)]] - contact.point_m
    spokes_m *= reach_m / np.maximum(np.linalg.norm(spokes_m, axis=2, keepdims=True), reach_m)
    # Lifted off the surface, or the splats that lie on it would cover them.
    corners_m = contact.point_m + spokes_m + 0.15 * np.array(contact.normal)
    edges_m = np.stack([corners_m, np.roll(corners_m, 1, axis=1)], axis=2).reshape(-1, 2, 3)
    add_lines(api, f"{name}/edges", edges_m, palette.OFF_ROUTE, 2)
    faces = np.arange(3 * len(corners_m)).reshape(-1, 3)
    api.add_mesh_simple(
        f"{name}/faces", corners_m.reshape(-1, 3), faces, color=(214, 40, 57), side="double"
    )


def _rings(radius_m: float) -> Floats:
    """Return segments that outline a sphere about the origin."""
    parallels = [_RING * np.cos(lat) + (0, 0, np.sin(lat)) for lat in (-0.7, 0, 0.7)]
    rings = [*parallels, np.roll(_RING, 1, axis=1), np.roll(_RING, 2, axis=1)]
    return np.concatenate([segments(radius_m * each) for each in rings])
