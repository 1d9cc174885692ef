"""Reading a survey's files once, onto one map: its points to disk, and its triangles simplified."""

from dataclasses import dataclass, field, replace

import numpy as np

from skytwin_core.geometry.bounds import MAX_COORDINATE_M, require_in_range
from skytwin_core.utils.arrays import Floats
from skytwin_core.utils.errors import SkyTwinError
from skytwin_scene.importers.decimate import Simplified, simplified_block
from skytwin_scene.importers.frame.ground import rotation_to_z
from skytwin_scene.importers.frame.placement import MapPlacement, Reference, parse_crs, placement_of
from skytwin_scene.importers.options import ImportOptions
from skytwin_scene.importers.survey.parts import MAX_POINTS, MeshBlock, PointBlock, SurveyFile
from skytwin_scene.importers.survey.sampling import sampled
from skytwin_scene.importers.survey.splatting import USUAL_SPLATS, Cloud
from skytwin_scene.mesh.collision import Mesh
from skytwin_scene.mesh.precision import float32_rounding_m

USUAL_TRIANGLES = 500_000
"""A larger mesh is simplified towards this many, unless a share is given."""

_OUTLINE_POINTS = 200_000
"""Enough points to find the ground of a mesh that has no colours, and so gets no splats."""


@dataclass
class SurveyReading:
    """What has been read of a survey so far. Positions are the map's, or else the file's."""

    cloud: Cloud
    options: ImportOptions
    file_count: int
    meshes: list[Simplified] = field(default_factory=list)
    placement: MapPlacement | None = None
    up: Floats | None = None
    """The file's up direction, if it was given or stated. The positions have been turned by it."""
    is_in_metres: bool = False
    dropped_count: int = 0
    rounding_m: float = 0.0
    _reference: Reference | None = None

    def add(self, file: SurveyFile, block: PointBlock | MeshBlock) -> None:
        if isinstance(block, MeshBlock):
            require_in_range(file.path, block.positions)
            self.is_in_metres |= block.up is not None
            self._add_mesh(file, replace(block, positions=self._placed(file, block)))
        elif len((block := self._usable(block)).positions):
            self.cloud.add(self._usable(replace(block, positions=self._placed(file, block))))

    def _usable(self, block: PointBlock) -> PointBlock:
        usable = (np.abs(block.positions) <= MAX_COORDINATE_M).all(axis=1)
        if usable.all():
            return block
        self.dropped_count += int(np.sum(~usable))
        return PointBlock(block.positions[usable], None if block.rgb is None else block.rgb[usable])

    def _placed(self, file: SurveyFile, block: PointBlock | MeshBlock) -> Floats:
        stated_up = block.up if isinstance(block, MeshBlock) else None
        self.up = stated_up if self.options.up is None else np.array(self.options.up)
        turn = np.eye(3) if self.up is None else rotation_to_z(self.up)
        turn = turn * (self.options.scale or 1.0)
        positions = block.positions @ turn.T
        to_map_m = self._placement(file, positions).to_map_m
        if not file.is_float64 and float32_rounding_m(block.positions):
            point = np.abs(block.positions).max(axis=0).astype(np.float32)
            ends = block.positions[0] + np.outer([0, 0.5], np.spacing(point))
            moved_m = np.linalg.norm(np.diff(to_map_m(ends @ turn.T), axis=0))
            self.rounding_m = max(self.rounding_m, float(moved_m))
        return to_map_m(positions)

    def _placement(self, file: SurveyFile, positions: Floats) -> MapPlacement:
        """Return the first file's placement. The others must be in the same system."""
        reference = given_reference(file.reference, self.options)
        if reference.system is not None and self.options.scale not in (None, 1):
            raise SkyTwinError(
                f"{file.path}: its georeference gives its scale. Leave out --between."
            )
        if self.placement is None:
            self.placement = placement_of(file.path, reference, np.median(positions, axis=0))
            self._reference = reference
        elif reference != self._reference:
            raise SkyTwinError(
                f"{file.path}: its coordinate system is not that of the files before it. "
                "Export them all in one system."
            )
        return self.placement

    def _add_mesh(self, file: SurveyFile, block: MeshBlock) -> None:
        require_in_range(file.path, block.positions)
        mesh, part = Mesh(block.positions, block.faces), block.share / self.file_count
        spacing = self.options.spacing_m if block.is_coloured else None
        if spacing and np.ptp(mesh.bounds_m, axis=0).max() / spacing > MAX_POINTS**0.5:
            raise SkyTwinError(f"--spacing {spacing:g}: it is too fine for {file.path.name}.")
        most_points = part * (USUAL_SPLATS if block.is_coloured else _OUTLINE_POINTS)
        for points in sampled(replace(block, share=part), most_points, spacing):
            self.cloud.add(points)
        share = self.options.triangle_share or part * USUAL_TRIANGLES / len(mesh.faces)
        self.meshes.append(simplified_block(mesh, share))


def given_reference(found: Reference, options: ImportOptions) -> Reference:
    """Return what was found of a file's place, with what the user gave in its stead."""
    if options.crs is not None:
        found = replace(found, system=parse_crs(options.crs, "--crs"))
    return found if options.offset is None else replace(found, offset=options.offset)
