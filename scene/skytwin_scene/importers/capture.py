"""Importing a splat file, whose up direction, scale and place may all be unknown."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from skytwin_core.geometry.georeference import Georeference
from skytwin_core.utils.arrays import Floats
from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.progress import progress
from skytwin_scene.importers.finish import SPLATS, finish
from skytwin_scene.importers.frame.framing import SceneFraming, framing_on_map
from skytwin_scene.importers.frame.ground import find_ground, rotation_to_z
from skytwin_scene.importers.frame.placement import is_on_a_map
from skytwin_scene.importers.options import DEFAULTS, ImportOptions
from skytwin_scene.importers.report import ImportReport, SplatCounts
from skytwin_scene.importers.sample import sample_of, solid_points
from skytwin_scene.importers.staging import staged
from skytwin_scene.mesh.gltf.document import GLTF_SUFFIXES
from skytwin_scene.mesh.gltf.up import SCENE_FROM_Y_UP
from skytwin_scene.mesh.precision import float32_rounding_m
from skytwin_scene.scene_file import read_scene_file
from skytwin_scene.splats.formats.ply import is_double
from skytwin_scene.splats.formats.ply_write import require_room, write_splat_blocks
from skytwin_scene.splats.formats.sog_files import is_loose
from skytwin_scene.splats.similarity import Similarity
from skytwin_scene.splats.source import open_source

_Y, _Z = np.eye(3)[1:]


def import_capture(file: Path, out: Path, options: ImportOptions = DEFAULTS) -> ImportReport:
    """Import a splat file, and turn it upright. If nothing gives its scale, it is unscaled."""
    source = open_source(file)
    with staged(out, file.parent if is_loose(file) else file) as folder:
        require_room(folder / SPLATS, source.listed_count, source.sh_count)
        # A glTF's splats have been turned already, but the user speaks of the file's own axes.
        read_as = SCENE_FROM_Y_UP if file.suffix.lower() in GLTF_SUFFIXES else np.eye(3)
        framing = _framing(file, solid_points(sample_of(source)) @ read_as, options)
        move = replace(framing.move, rotation=framing.move.rotation @ read_as.T)
        with progress("Standing the splats upright", source.listed_count) as advance:
            moved = map(move.splats, source.blocks())
            count = write_splat_blocks(folder / SPLATS, moved, source.sh_count, advance)
        finish(folder, framing.scene_file())
    return ImportReport(SplatCounts(count, source.listed_count - count), framing=framing)


def _framing(file: Path, points: Floats, options: ImportOptions) -> SceneFraming:
    """Return the scene's frame: by what was given, then by the file's place, then by its ground."""
    up = None if options.up is None else np.array(options.up)
    usual_up = _Y if file.suffix.lower() in GLTF_SUFFIXES else None
    if options.crs or options.offset or (up is None and is_on_a_map(points)):
        return _on_map(file, points, options, next(u for u in (up, usual_up, _Z) if u is not None))
    if up is None and options.scale in (None, 1) and (known := _georeference_beside(file)):
        is_turned = usual_up is not None
        move = Similarity(SCENE_FROM_Y_UP if is_turned else np.eye(3))
        return SceneFraming(move, _Y if is_turned else _Z, 1.0, known.crs, known.origin_m)
    if up is not None and is_on_a_map(points @ rotation_to_z(up).T):
        return _on_map(file, points, options, up)
    ground = find_ground(points, up, usual_up)
    ground.require_certain(file)
    move = ground.levelling(options.scale or 1.0)
    return SceneFraming(move, ground.up, options.scale, ground=ground)


def _on_map(file: Path, points: Floats, options: ImportOptions, up: Floats) -> SceneFraming:
    onto_map = Similarity(
        rotation_to_z(up), options.scale or 1.0, np.array(options.offset or (0,) * 3)
    )
    mapped_m = onto_map.points_m(points)
    if options.crs:
        Georeference(options.crs, (0.0, 0.0, 0.0)).check("--crs")
        if options.offset is None and not is_on_a_map(mapped_m):
            raise SkyTwinError(
                f"{file}: its coordinates lie near 0, so they were shifted from {options.crs}. "
                "Give the shift as --offset X,Y,Z, or 0,0,0 if there is none."
            )
    is_float64 = file.suffix.lower() == ".ply" and is_double(file)
    framing = framing_on_map(mapped_m, options.crs, 0 if is_float64 else float32_rounding_m(points))
    move = replace(onto_map, offset_m=onto_map.offset_m + framing.move.offset_m)
    return replace(framing, move=move, up=up, scale=onto_map.scale)


def _georeference_beside(file: Path) -> Georeference | None:
    """Return the georeference of a scene.toml beside a file, if it has that file as its splats."""
    with suppress(SkyTwinError):
        scene = read_scene_file(file.with_name("scene.toml"))
        if scene.splats_path and scene.splats_path.samefile(file):
            return scene.georeference
    return None
