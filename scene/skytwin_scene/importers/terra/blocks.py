"""A DJI Terra export as one splat file and one mesh, in one frame."""

from collections.abc import Iterator
from pathlib import Path

from skytwin_core.geometry.georeference import Georeference
from skytwin_core.utils.arrays import Floats
from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.progress import progress
from skytwin_scene.importers.decimate import Simplified, simplified
from skytwin_scene.importers.floaters import Floaters, find_floaters
from skytwin_scene.importers.report import SplatCounts
from skytwin_scene.importers.terra.export import Blocks
from skytwin_scene.importers.terra.frames import Alignment
from skytwin_scene.mesh.collision import Mesh
from skytwin_scene.mesh.load import read_mesh
from skytwin_scene.splats.data import Splats
from skytwin_scene.splats.formats.ply_header import read_header
from skytwin_scene.splats.formats.ply_write import require_room, write_splat_blocks
from skytwin_scene.splats.source import SplatSource, open_source


def merge_mesh(blocks: Blocks, scene: Georeference, share: float) -> Simplified:
    alignment = Alignment(blocks.frame, scene)

    def aligned() -> Iterator[Mesh]:
        with progress("Simplifying the mesh", len(blocks.files)) as advance:
            for file in blocks.files:
                block = read_mesh(file)
                yield Mesh(alignment.points_m(block.vertices_m), block.faces)
                advance(1)

    return simplified(aligned(), share)


def open_splat_blocks(blocks: Blocks) -> list[SplatSource]:
    """Open every block now, so that one that is cut off stops the import at once."""
    filled = [f for f in blocks.files if read_header(f, "splat file").element("vertex").count]
    if not filled:
        raise SkyTwinError(f"{blocks.files[0]}: no block lists any splats. Export the scene again.")
    return [open_source(file) for file in filled]


def floaters_of(sources: list[SplatSource], alignment: Alignment, mesh: Mesh | None) -> Floaters:
    def clearance_m(points_m: Floats) -> Floats:
        assert mesh is not None
        return mesh.clearance_m(alignment.points_m(points_m))

    centres_m = (block.centres_m for block in _streamed(sources, "Looking for floaters"))
    return find_floaters(centres_m, clearance_m if mesh else None)


def merge_splats(
    sources: list[SplatSource], alignment: Alignment, floaters: Floaters, path: Path
) -> SplatCounts:
    listed = sum(source.listed_count for source in sources)
    sh_count = max(source.sh_count for source in sources)
    floater_counts = []

    def kept(block: Splats) -> Splats:
        floating = floaters.among(block)
        floater_counts.append(int(floating.sum()))
        return alignment.splats((block[~floating] if floating.any() else block).padded(sh_count))

    require_room(path, listed, sh_count)
    count = write_splat_blocks(path, map(kept, _streamed(sources, "Aligning the splats")), sh_count)
    return SplatCounts(count, listed - count - sum(floater_counts), sum(floater_counts))


def _streamed(sources: list[SplatSource], label: str) -> Iterator[Splats]:
    with progress(label, sum(source.listed_count for source in sources)) as advance:
        for source in sources:
            for block in source.blocks():
                yield block
                advance(len(block))
