"""Importing a DJI Terra export that has splats, or a mesh with no texture."""

import math
from pathlib import Path

import numpy as np

from skytwin_scene.importers.finish import MESH, SPLATS, finish
from skytwin_scene.importers.floaters import Floaters
from skytwin_scene.importers.report import ImportReport
from skytwin_scene.importers.staging import staged
from skytwin_scene.importers.terra import blocks
from skytwin_scene.importers.terra.export import read_terra_export
from skytwin_scene.importers.terra.frames import Alignment
from skytwin_scene.scene_file import SceneFile
from skytwin_scene.splats.formats.ply_write import write_mesh_ply

TRIANGLE_SHARE = 0.05


def import_terra(
    folder: Path, out: Path, triangle_share: float = TRIANGLE_SHARE, keep_floaters: bool = False
) -> ImportReport:
    """Import a DJI Terra export."""
    export = read_terra_export(folder)
    sources = blocks.open_splat_blocks(export.splats) if export.splats else []
    counts = decimated = turn_deg = None
    with staged(out, folder) as stage:
        if export.mesh:
            decimated = blocks.merge_mesh(export.mesh, export.georeference, triangle_share)
            write_mesh_ply(stage / MESH, decimated.mesh)
        if export.splats:
            alignment = Alignment(export.splats.frame, export.georeference)
            floaters = Floaters(np.empty(0, np.int64))
            if not keep_floaters:
                floaters = blocks.floaters_of(
                    sources, alignment, decimated.mesh if decimated else None
                )
            counts = blocks.merge_splats(sources, alignment, floaters, stage / SPLATS)
            east = alignment.at_origin.rotation[:, 0]
            turn_deg = math.degrees(math.atan2(east[1], east[0]))
        finish(stage, SceneFile(georeference=export.georeference))
    return ImportReport(counts, decimated, turn_deg=turn_deg)
