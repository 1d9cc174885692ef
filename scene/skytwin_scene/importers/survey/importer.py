"""Importing a point cloud, a textured mesh or a surface model."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.progress import progress
from skytwin_core.utils.system import release_freed_memory
from skytwin_scene.importers.decimate import Simplified, joined
from skytwin_scene.importers.finish import MESH, SPLATS, finish
from skytwin_scene.importers.frame.framing import SceneFraming, framing_on_map
from skytwin_scene.importers.frame.ground import find_ground
from skytwin_scene.importers.frame.placement import is_on_a_map
from skytwin_scene.importers.kinds import TIFF_SUFFIXES
from skytwin_scene.importers.options import DEFAULTS, ImportOptions
from skytwin_scene.importers.report import ImportReport, SplatCounts, Untrained
from skytwin_scene.importers.staging import staged
from skytwin_scene.importers.survey.files import open_survey_file
from skytwin_scene.importers.survey.geotiff import orthophoto_beside
from skytwin_scene.importers.survey.parts import MeshBlock, SurveyFile
from skytwin_scene.importers.survey.reading import SurveyReading
from skytwin_scene.importers.survey.splatting import Cloud
from skytwin_scene.mesh.collision import Mesh
from skytwin_scene.splats.formats.ply_write import write_mesh_ply, write_splat_blocks
from skytwin_scene.splats.similarity import Similarity

_Z = np.array([0.0, 0.0, 1.0])
_SCRATCH_BYTES_PER_POINT = 36
_MOST_SPACINGS_ACROSS = 2**19


def import_survey(
    source: Path, paths: Sequence[Path], out: Path, options: ImportOptions = DEFAULTS
) -> ImportReport:
    """Import the files that `survey_files` found in `source`. A cloud gets no mesh yet."""
    if paths[0].suffix.lower() in TIFF_SUFFIXES and options.orthophoto is None:
        options = replace(options, orthophoto=orthophoto_beside(paths[0]))
    files = [open_survey_file(path, options.orthophoto) for path in paths]
    with staged(out, source) as stage:
        (scratch := stage / "scratch").mkdir()
        reading = _read(files, scratch, options)
        framing = _framing(source, files[0], reading)
        mesh = _write_mesh(stage / MESH, reading.meshes, framing.move) if reading.meshes else None
        counts = untrained = None
        if reading.cloud.is_coloured or mesh is None:
            counts, untrained = _write_splats(stage / SPLATS, reading, framing.move)
        shutil.rmtree(scratch)
        release_freed_memory()
        finish(stage, framing.scene_file(splats_untrained=counts is not None))
    read = (*paths, options.orthophoto) if options.orthophoto else tuple(paths)
    return ImportReport(counts, mesh, framing, untrained=untrained, files=read)


def _read(files: list[SurveyFile], scratch: Path, options: ImportOptions) -> SurveyReading:
    needed = _SCRATCH_BYTES_PER_POINT * sum(file.point_count for file in files)
    if needed > (free := shutil.disk_usage(scratch).free):
        raise SkyTwinError(
            f"{files[0].path}: its points need {needed / 1e9:.1f} GB beside --out while they are "
            f"sorted, and the disk has {free / 1e9:.1f} GB free. Make room, or use another disk."
        )
    reading = SurveyReading(Cloud(scratch), options, len(files))
    with progress("Reading the survey", len(files)) as advance:
        for file in files:
            for block in file.blocks():
                reading.add(file, block)
                if isinstance(block, MeshBlock):
                    advance(block.share)
                else:
                    advance(len(block.positions) / file.point_count)
    if reading.cloud.count == 0:
        raise SkyTwinError(
            f"{files[0].path}: it holds no usable point or surface. Export it again."
        )
    return reading


def _framing(source: Path, file: SurveyFile, reading: SurveyReading) -> SceneFraming:
    """Return the scene's frame. A file that is level and near its origin keeps its coordinates."""
    placement, sample, scale = reading.placement, reading.cloud.sample, reading.options.scale
    assert placement is not None
    up = _Z if reading.up is None else reading.up
    if placement.crs or file.is_mapped or is_on_a_map(sample):
        own_m = placement.to_map_m(np.zeros((1, 3)))[0] if placement.is_shifted else None
        return replace(framing_on_map(sample, placement.crs, reading.rounding_m, own_m), up=up)
    scale = scale or (1.0 if reading.is_in_metres else None)
    if reading.up is None:
        ground = find_ground(sample, usual_up=_Z)
        ground.require_certain(source)
        if not np.array_equal(ground.up, _Z):
            return SceneFraming(ground.levelling(1.0), ground.up, scale, ground=ground)
    return SceneFraming(Similarity(), up, scale, rounding_m=reading.rounding_m)


def _write_mesh(path: Path, blocks: list[Simplified], move: Similarity) -> Simplified:
    whole = joined(blocks)
    write_mesh_ply(path, Mesh(move.points_m(whole.mesh.vertices_m), whole.mesh.faces))
    return whole


def _write_splats(
    path: Path, reading: SurveyReading, move: Similarity
) -> tuple[SplatCounts, Untrained]:
    cloud = reading.cloud
    across_m = float(np.ptp(np.quantile(cloud.sample, [0.001, 0.999], axis=0), axis=0).max())
    spacing_m = reading.options.spacing_m or cloud.usual_spacing()
    spacing_m = max(spacing_m, across_m / _MOST_SPACINGS_ACROSS)
    count = write_splat_blocks(path, cloud.splats(spacing_m, move), 1)
    return SplatCounts(count, reading.dropped_count), Untrained(spacing_m, cloud.is_coloured)
