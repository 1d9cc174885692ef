"""The last step of every import: a first landmark, a preview and the scene file."""

from pathlib import Path

import numpy as np

from skytwin_core.utils.arrays import Floats, vec3
from skytwin_scene.annotations import Landmark
from skytwin_scene.importers.preview import preview_mesh, preview_splats
from skytwin_scene.importers.sample import sample_of, solid_points
from skytwin_scene.mesh.load import read_mesh
from skytwin_scene.scene_file import SceneFile
from skytwin_scene.splats.source import open_source

SPLATS, MESH, PREVIEW = "splats.ply", "mesh.ply", "preview.png"

_PARTS = {"splats": SPLATS, "mesh": MESH}


def finish(folder: Path, content: SceneFile) -> None:
    """Write the preview, and the scene file with the folder's parts and a first landmark."""
    parts = {key: name for key, name in _PARTS.items() if (folder / name).exists()}
    if "splats" in parts:
        sample = sample_of(open_source(folder / SPLATS))
        landmark = _centrepiece(solid_points(sample))
        preview_splats(folder / PREVIEW, sample, landmark, content.scaled)
    else:
        mesh = read_mesh(folder / MESH)
        landmark = _centrepiece(mesh.vertices_m)
        preview_mesh(folder / PREVIEW, mesh, landmark)
    added = {"landmarks": (landmark,), "holes_unknown": True}
    content.model_copy(update=parts | added).write(folder / "scene.toml")


def _centrepiece(points_m: Floats) -> Landmark:
    """Return a landmark on the tallest thing near the middle, so that an orbit has a target."""
    low_m, high_m = np.quantile(points_m[:, :2], [0.02, 0.98], axis=0)
    away_m = np.linalg.norm(points_m[:, :2] - (low_m + high_m) / 2, axis=1)
    reach_m = max(
        float(np.min(high_m - low_m)) / 3, float(np.quantile(away_m, 0.1, method="higher"))
    )
    inner_m = points_m[away_m <= reach_m]
    foot_m, peak_m = np.quantile(inner_m[:, 2], [0.05, 0.995])
    tops_m = inner_m[inner_m[:, 2] >= peak_m - 0.02 * (peak_m - foot_m)]
    # Two things may be as tall as each other, and the air between them is no landmark.
    one_m = tops_m[np.argmin(np.linalg.norm(tops_m - np.median(tops_m, axis=0), axis=1))]
    top_m = np.median(tops_m[np.linalg.norm(tops_m - one_m, axis=1) <= reach_m / 2], axis=0)
    position_m = vec3(np.array([float(f"{each:.6g}") for each in top_m]))
    return Landmark("centrepiece", position_m, description="The tallest thing near the middle.")
