"""A small synthetic place, as a capture in a frame of its own and as a DJI Terra export."""

from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from skytwin_scene.splats.data import Splats
from skytwin_scene.splats.formats.ply import write_ply
from tests.support.scenes.splat_samples import splats_at

TOWER_TOP_M = np.array([6.0, -4, 15])
TURN = Rotation.from_euler("xyz", [2.2, 0.5, -1.0])
UNITS_PER_M = 0.037

ENU = "ENU:30.250807644,119.899912963", "0,0,102.332"
UTM = "EPSG:32650", "779042.9985799219,3350136.8554671276,102.33199999960586"
"""The two frames of HUGE-Bench's office scene."""


def sheet_m(corner_m, along_m, up_m, step_m=1.0):
    shares = [np.linspace(0, 1, 1 + round(np.linalg.norm(m) / step_m)) for m in (along_m, up_m)]
    return corner_m + np.stack(np.meshgrid(*shares), -1).reshape(-1, 2) @ [along_m, up_m]


def plaza(step_m=1.0):
    """Green ground 80 m wide, with a red tower that has twice the detail."""
    (x, y, z), foot_m = np.diag([8.0, 8, 15]), TOWER_TOP_M - [4, 4, 15]
    sides = [(0 * x, x, z), (y, x, z), (0 * x, y, z), (x, y, z), (z, x, y)]
    tower_m = np.vstack([sheet_m(foot_m + at, *edges, step_m / 2) for at, *edges in sides])
    ground_m = sheet_m([-40, -40, 0], 10 * x, 10 * y, step_m)
    ground_m[:, 2] += np.random.default_rng(0).normal(0, 0.05, len(ground_m))
    ground = splats_at(ground_m, np.array([0.7, 0.7, 0.1]) * step_m, (0.1, 0.7, 0.1))
    return Splats.concatenate([ground, splats_at(tower_m, 0.3 * step_m, (0.9, 0.1, 0.1))])


def in_file(points_m):
    return UNITS_PER_M * TURN.apply(np.array(points_m)) + [3, -1, 2]


def write_capture(path, splats):
    """Tilted, moved and in arbitrary units, as a reconstruction leaves it."""
    turns = TURN * Rotation.from_quat(splats.wxyz, scalar_first=True)
    moved = replace(
        splats, centres_m=in_file(splats.centres_m), wxyz=turns.as_quat(scalar_first=True)
    )
    write_ply(path, replace(moved, sigmas_m=UNITS_PER_M * splats.sigmas_m))
    return path


def write_metadata(folder, system, origin):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "metadata.xml").write_text(
        f'<?xml version="1.0" encoding="utf-8"?>\n<ModelMetadata version="1">\n'
        f"<SRS>{system}</SRS>\n<SRSOrigin>{origin}</SRSOrigin>\n</ModelMetadata>"
    )


def grid_obj(corner_m, side_m, cells, height_m=lambda x_m, y_m: 0 * x_m):
    """Each triangle has vertices of its own, as along the seams of a texture."""
    corners = np.array([[0, 0], [1, 0], [1, 1], [0, 0], [1, 1], [0, 1]])
    steps = (np.indices((cells, cells)).reshape(2, -1).T[:, None] + corners).reshape(-1, 2)
    x_m, y_m = (corner_m + steps * side_m / cells).T
    lines = [
        f"v {x:.4f} {y:.4f} {z:.4f}" for x, y, z in zip(x_m, y_m, height_m(x_m, y_m), strict=True)
    ]
    return "\n".join(lines + [f"f {at} {at + 1} {at + 2}" for at in range(1, len(lines), 3)]) + "\n"


def write_export(folder, splat_blocks=(), mesh_blocks=(), splat_frame=ENU, mesh_frame=UTM):
    for number, splats in enumerate(splat_blocks):
        write_metadata(folder / "3dgs_ply", *splat_frame)
        write_ply(folder / f"3dgs_ply/Block{number}/LOD0/point_cloud.ply", splats)
    for number, text in enumerate(mesh_blocks):
        write_metadata(folder / "terra_ply", *mesh_frame)
        (folder / f"terra_ply/Block{number}").mkdir()
        (folder / f"terra_ply/Block{number}/Block{number}.obj").write_text(text)
    return folder


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}
