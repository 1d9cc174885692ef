"""Importing a georeferenced survey, or a splat file whose position and scale are unknown."""

import math
from pathlib import Path

import numpy as np

from skytwin_core.utils.arrays import Floats, Vec3, vec3
from skytwin_core.utils.progress import progress
from skytwin_scene.annotations import Landmark
from skytwin_scene.importers.floaters import Floaters
from skytwin_scene.importers.ground import find_ground
from skytwin_scene.importers.preview import preview_mesh, preview_splats
from skytwin_scene.importers.report import ImportReport, SplatCounts
from skytwin_scene.importers.sample import sample_of, solid_points
from skytwin_scene.importers.staging import staged
from skytwin_scene.importers.terra import importer
from skytwin_scene.importers.terra.export import read_terra_export
from skytwin_scene.importers.terra.frames import Alignment
from skytwin_scene.mesh.load import read_mesh
from skytwin_scene.scene_file import SceneFile
from skytwin_scene.splats.formats.ply_write import require_room, write_mesh_ply, write_splat_blocks
from skytwin_scene.splats.formats.sog_files import is_loose
from skytwin_scene.splats.source import open_source

SPLATS, MESH, PREVIEW = "splats.ply", "mesh.ply", "preview.png"
TRIANGLE_SHARE = 0.05


def import_capture(
    file: Path, out: Path, up: Vec3 | None = None, scale: float | None = None
) -> ImportReport:
    """Import a splat file, and turn it upright.

    `scale` is in metres for each of the file's units. Without it, the scene is unscaled.
    """
    source = open_source(file)
    with staged(out, file.parent if is_loose(file) else file) as folder:
        require_room(folder / SPLATS, source.listed_count, source.sh_count)
        ground = find_ground(solid_points(sample_of(source)), np.array(up) if up else None)
        moved = map(ground.levelling(scale or 1.0).splats, source.blocks())
        with progress("Standing the splats upright", source.listed_count) as advance:
            count = write_splat_blocks(folder / SPLATS, moved, source.sh_count, advance)
        _finish(folder, SceneFile(scaled=scale is not None, splats=SPLATS))
    return ImportReport(SplatCounts(count, source.listed_count - count), ground=ground, scale=scale)


def import_survey(
    folder: Path, out: Path, triangle_share: float = TRIANGLE_SHARE, keep_floaters: bool = False
) -> ImportReport:
    """Import a DJI Terra export."""
    export = read_terra_export(folder)
    sources = importer.open_splat_blocks(export.splats) if export.splats else []
    counts = decimated = turn_deg = None
    with staged(out, folder) as stage:
        if export.mesh:
            decimated = importer.merge_mesh(export.mesh, export.georeference, triangle_share)
            write_mesh_ply(stage / MESH, decimated.mesh)
        if export.splats:
            alignment = Alignment(export.splats.frame, export.georeference)
            floaters = Floaters(np.empty(0, np.int64))
            if not keep_floaters:
                floaters = importer.floaters_of(
                    sources, alignment, decimated.mesh if decimated else None
                )
            counts = importer.merge_splats(sources, alignment, floaters, stage / SPLATS)
            east = alignment.at_origin.rotation[:, 0]
            turn_deg = math.degrees(math.atan2(east[1], east[0]))
        splats, mesh = SPLATS if counts else None, MESH if decimated else None
        _finish(stage, SceneFile(splats=splats, mesh=mesh, georeference=export.georeference))
    return ImportReport(counts, decimated, turn_deg=turn_deg)


def _finish(folder: Path, content: SceneFile) -> None:
    """Write the preview, and the scene file with a first landmark."""
    if content.splats:
        sample = sample_of(open_source(folder / SPLATS))
        landmark = _centrepiece(solid_points(sample))
        preview_splats(folder / PREVIEW, sample, landmark, content.scaled)
    else:
        mesh = read_mesh(folder / MESH)
        landmark = _centrepiece(mesh.vertices_m)
        preview_mesh(folder / PREVIEW, mesh, landmark)
    content.model_copy(update={"landmarks": (landmark,)}).write(folder / "scene.toml")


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
