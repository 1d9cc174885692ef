"""One light collision mesh from a survey's blocks, with one block in memory at a time."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from skytwin_core.utils.arrays import Ints
from skytwin_scene.mesh.collision import Mesh
from skytwin_scene.mesh.precision import is_far

FEWEST_TRIANGLES = 2000
"""A block is never reduced below this."""
MOST_ERROR_M = 0.5
"""If simplifying moves a block's surface by more, twice as many triangles are kept."""
_PROBES = 200_000
_PIECE_TRIANGLES = 250_000
"""Simplifying takes much memory, so a larger block is cut into pieces first."""


@dataclass(frozen=True, eq=False)
class Simplified:
    mesh: Mesh
    original_count: int
    """How many triangles the original had."""
    error_m: float
    """The farthest that a sampled vertex of the original lies from `mesh`."""


def simplified(blocks: Iterable[Mesh], share: float) -> Simplified:
    """Return the blocks as one mesh that keeps about `share` of their triangles."""
    return joined([simplified_block(block, share) for block in blocks])


def joined(parts: Sequence[Simplified]) -> Simplified:
    firsts = np.cumsum([0, *(len(part.mesh.vertices_m) for part in parts[:-1])])
    vertices_m = np.vstack([part.mesh.vertices_m for part in parts])
    faces = np.vstack([part.mesh.faces + first for part, first in zip(parts, firsts, strict=True)])
    return Simplified(
        _welded(Mesh(vertices_m, faces)),
        sum(part.original_count for part in parts),
        max(part.error_m for part in parts),
    )


def simplified_block(block: Mesh, share: float) -> Simplified:
    """Return a block with about `share` of its triangles, or more if it would move too far."""
    parts = [_simplified_piece(piece, share) for piece in _pieces(block, block.faces)]
    return parts[0] if len(parts) == 1 else joined(parts)


def _pieces(block: Mesh, faces: Ints) -> Iterator[Mesh]:
    """Yield some of a block's triangles, halved along their longest side until they are few."""
    if len(faces) <= _PIECE_TRIANGLES:
        used, rows = np.unique(faces, return_inverse=True)
        yield Mesh(block.vertices_m[used], rows.reshape(-1, 3))
        return
    axis = np.ptp(block.vertices_m[faces[:: 1 + len(faces) // _PROBES, 0]], axis=0).argmax()
    order = np.argpartition(block.vertices_m[faces[:, 0], axis], len(faces) // 2)
    for half in np.array_split(order, 2):
        yield from _pieces(block, faces[half])


def _simplified_piece(block: Mesh, share: float) -> Simplified:
    import fast_simplification

    # In a map's coordinates, the squares that measure an error would lose their precision.
    middle_m = block.bounds_m.mean(axis=0) if is_far(block.bounds_m) else np.zeros(3)
    whole = _welded(block)
    probes_m = whole.vertices_m[:: 1 + len(whole.vertices_m) // _PROBES]
    count = max(round(share * len(whole.faces)), FEWEST_TRIANGLES)
    while count < len(whole.faces):
        # A border that stays put leaves no crack between this block and the next.
        vertices_m, faces, *_ = fast_simplification.simplify(
            whole.vertices_m - middle_m, whole.faces, target_count=count, preserve_border=True
        )
        decimated = Mesh(vertices_m + middle_m, faces.astype(np.int64))
        if (error_m := float(decimated.clearance_m(probes_m).max())) <= MOST_ERROR_M:
            return Simplified(decimated, len(block.faces), error_m)
        count *= 2
    return Simplified(whole, len(block.faces), 0.0)


def _welded(mesh: Mesh) -> Mesh:
    """Merge duplicate vertices. Textures split them along seams, which would count as borders."""
    import trimesh

    welded = trimesh.Trimesh(mesh.vertices_m, mesh.faces, process=False)
    welded.merge_vertices(digits_vertex=4)
    distinct = (welded.faces != np.roll(welded.faces, 1, axis=1)).all(axis=1)
    welded.update_faces(distinct & welded.unique_faces())
    welded.remove_unreferenced_vertices()
    return Mesh(np.array(welded.vertices, np.float64), np.array(welded.faces, np.int64))
