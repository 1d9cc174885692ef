"""The scene apart from its splats: mesh, grid, labels and sky."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import viser

from skytwin_core.utils.arrays import Floats
from skytwin_scene.annotations import Landmark
from skytwin_scene.mesh.collision import Mesh
from skytwin_scene.mesh.lod import nearest_part, within_budget
from skytwin_scene.scene import Scene
from skytwin_scene.sky import Sky
from skytwin_viewer.app.scene3d.nodes import add_lines
from skytwin_viewer.model import palette
from skytwin_viewer.model.bounds import Area
from skytwin_viewer.model.camera.views import CameraView

MOST_SHADED_FACES = 500_000
MOST_OVERLAY_FACES = 30_000
_MOST_OUTLINED_FACES = 60_000
_MOST_LABELS = 8


@dataclass(frozen=True)
class MeshColours:
    """How a shaded mesh is coloured."""

    ground: palette.Rgb
    rest: palette.Rgb
    creases: palette.Rgb
    opacity: float | None


DIM = MeshColours((30, 36, 47), (78, 90, 112), (150, 165, 192), 0.8)
"""Behind a flight. It lets a little through, so that a path inside a building still shows."""
BRIGHT = MeshColours((92, 106, 96), (172, 164, 150), (36, 42, 54), None)
"""Where the mesh itself is what is looked at."""


def draw_placeholder(
    api: viser.SceneApi, root: str, scene: Scene | None, area: Area, colours: MeshColours = DIM
) -> None:
    """Draw what replaces the splats: the shaded mesh, or a grid where there is none."""
    mesh = scene.mesh if scene else None
    if mesh is None:
        _draw_grid(api, root, area, area.floor_z_m)
        return
    part = within_budget(mesh, area.centre_m, MOST_SHADED_FACES)
    vertices_m, faces = part.vertices_m, part.faces
    # The ground is drawn darker, so that what stands on it stands out.
    corners_z_m = vertices_m[faces, 2]
    low = corners_z_m.max(axis=1) < np.percentile(corners_z_m, 2) + 0.3
    parts = ("ground", low, colours.ground, None), ("rest", ~low, colours.rest, colours.opacity)
    for name, chosen, colour, opacity in parts:
        if chosen.any():
            api.add_mesh_simple(
                f"{root}/{name}",
                vertices_m,
                faces[chosen],
                color=colour,
                opacity=opacity,
                flat_shading=True,
                side="double",
                cast_shadow=False,
                receive_shadow=False,
            )
    if len(faces) <= _MOST_OUTLINED_FACES:
        add_lines(api, f"{root}/creases", _creases_m(part), colours.creases, 1)
    _draw_grid(api, root, area, float(np.percentile(corners_z_m, 2)) + 0.1)


def draw_mesh_overlay(api: viser.SceneApi, root: str, scene: Scene | None, area: Area) -> None:
    """Draw the mesh as a wireframe. viser blends a translucent mesh wrongly with splats."""
    if scene and scene.mesh:
        part = nearest_part(scene.mesh, area.centre_m, MOST_OVERLAY_FACES)
        edges = np.unique(np.sort(part.faces[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2), axis=1), axis=0)
        add_lines(api, f"{root}/edges", part.vertices_m[edges], palette.MESH, 1)


def draw_labels(api: viser.SceneApi, root: str, landmarks: Sequence[Landmark], area: Area) -> None:
    """Label the landmarks nearest to the flight."""
    gaps_m = [math.dist(mark.position_m[:2], area.centre_m[:2]) for mark in landmarks]
    for number in np.argsort(gaps_m)[:_MOST_LABELS]:
        landmark = landmarks[number]
        if gaps_m[number] < 2 * area.radius_m:
            api.add_label(
                f"{root}/{number}",
                landmark.name,
                position=landmark.position_m,
                anchor="bottom-center",
                font_screen_scale=0.8,
            )


def sky_css(sky: Sky | None, camera_view: CameraView) -> str:
    """Return the sky as a gradient behind the canvas, where nothing alters its colours."""
    x, y, z = camera_view.target_m - camera_view.eye_m
    pitch_rad = round(math.atan2(z, math.hypot(x, y)), 2)
    rows_rad = pitch_rad + np.arctan(np.linspace(1, -1, 9) * math.tan(camera_view.fov_rad / 2))
    directions = np.column_stack([np.cos(rows_rad), 0 * rows_rad, np.sin(rows_rad)])
    stops = (255 * np.clip((sky or palette.DARK_SKY).colours(directions), 0, 1)).astype(int)
    return f"linear-gradient({', '.join(palette.css(tuple(stop)) for stop in stops)})"


def _draw_grid(api: viser.SceneApi, root: str, area: Area, z_m: float) -> None:
    cell_m = 10.0 if area.radius_m > 30 else 1.0
    api.add_grid(
        f"{root}/grid",
        cell_size=cell_m,
        cell_color=(72, 83, 103),
        cell_thickness=0.7,
        section_size=10 * cell_m,
        section_color=(96, 110, 136),
        section_thickness=1.0,
        infinite_grid=True,
        fade_distance=12 * area.radius_m,
        shadow_opacity=0,
        position=(0, 0, z_m),
    )


def _creases_m(mesh: Mesh) -> Floats:
    """Return the edges where faces meet at an angle."""
    import trimesh

    joined = trimesh.Trimesh(mesh.vertices_m, mesh.faces)
    sharp = joined.face_adjacency_angles > math.radians(40)
    return np.asarray(joined.vertices[joined.face_adjacency_edges[sharp]])
