"""Flat rectangles, as splats and as triangles, for scenes whose true shape is known."""

from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from skytwin_scene.load import open_scene
from skytwin_scene.mesh.collision import Mesh
from skytwin_scene.scene_file import SceneFile
from skytwin_scene.splats.data import Splats
from skytwin_scene.splats.formats.ply import write_ply
from skytwin_scene.splats.formats.ply_write import write_mesh_ply
from tests.support.scenes.splat_samples import splats_at

# A sheet is a corner, and the two edges that leave it at a right angle.
GROUND = ((-10, -10, 0), (20, 0, 0), (0, 20, 0))
WALL = ((5, -3, 0), (0, 6, 0), (0, 0, 6))
"""Of no thickness, at x = 5."""


def hut(x_m, y_m, side_m=4):
    """Four walls and a roof."""
    east, north, up = side_m * np.eye(3)
    foot = np.array([x_m, y_m, 0])
    walls = [(foot, east), (foot, north), (foot + north, east), (foot + east, north)]
    return [*((corner, edge, up) for corner, edge in walls), (foot + up, east, north)]


def points_on(sheet, spacing_m):
    corner_m, *edges_m = np.array(sheet, float)
    counts = [round(np.linalg.norm(edge_m) / spacing_m) for edge_m in edges_m]
    shares = np.meshgrid(*((np.arange(count) + 0.5) / count for count in counts))
    return corner_m + np.stack(shares, axis=-1).reshape(-1, 2) @ edges_m


def splats_on(*sheets, spacing_m=0.2):
    parts = []
    for sheet in sheets:
        u, v = (edge / np.linalg.norm(edge) for edge in np.array(sheet[1:], float))
        turn = Rotation.from_matrix(np.column_stack([u, v, np.cross(u, v)]))
        discs = splats_at(points_on(sheet, spacing_m), spacing_m * np.array([0.6, 0.6, 0.03]))
        wxyz = np.tile(turn.as_quat(scalar_first=True).astype(np.float32), (len(discs), 1))
        parts.append(replace(discs, wxyz=wxyz))
    return Splats.concatenate(parts)


def mesh_of(*sheets, shift_m=(0, 0, 0)):
    corners_m = [[c, c + u, c + u + v, c + v] for c, u, v in np.array(sheets, float)]
    faces = 4 * np.arange(len(sheets))[:, None, None] + [[0, 1, 2], [0, 2, 3]]
    return Mesh(np.reshape(corners_m, (-1, 3)) + shift_m, faces.reshape(-1, 3))


def write_scene(folder, splats, mesh=None, **more):
    write_ply(folder / "splats.ply", splats)
    if mesh:
        write_mesh_ply(folder / "mesh.ply", mesh)
    SceneFile(splats="splats.ply", mesh=mesh and "mesh.ply", **more).write(folder / "scene.toml")
    return open_scene(folder)
