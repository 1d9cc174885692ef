"""The town's one kind of splat: an opaque disc. Being round, it also suits the sphere look."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from skytwin_core.utils.arrays import Bools, Floats
from skytwin_scene.mesh.collision import Mesh
from skytwin_scene.splats.data import Splats, sh_from_rgb

SIGMA_PER_SPACING = 0.66
"""A square grid of such discs lets at most 3 % of the light through. Larger ones only blur."""
OPACITY = 0.99
FLAT = 0.1
"""The roundness of a disc that is part of a surface."""
LIFT_M = 0.06
"""How far from its surface a ray starts, so as not to hit it."""


@dataclass(frozen=True, eq=False)
class Discs:
    centres_m: Floats
    normals: Floats
    rgb: Floats
    spacings_m: Floats
    """(n,) the distance to its neighbours, which each disc must cover."""
    roundness: Floats
    """(n,) thickness over width: 1 is a ball."""

    @staticmethod
    def of(
        centres_m: Floats,
        normals: Floats,
        rgb: Floats,
        spacing_m: float | Floats,
        roundness: float = FLAT,
    ) -> "Discs":
        """Build discs from (n, 3) centres. Each other value may be given once for all."""
        table = np.empty((len(centres_m), 11), dtype=np.float32)
        columns = table[:, 0:3], table[:, 3:6], table[:, 6:9], table[:, 9], table[:, 10]
        values = centres_m, normals, rgb, spacing_m, roundness
        for column, value in zip(columns, values, strict=True):
            column[...] = value
        return Discs(*columns)

    @staticmethod
    def join(parts: Sequence["Discs"]) -> "Discs":
        names = [field.name for field in fields(Discs)]
        return Discs(*(np.concatenate([getattr(part, name) for part in parts]) for name in names))

    def __getitem__(self, rows: Bools) -> "Discs":
        return Discs(*(getattr(self, field.name)[rows] for field in fields(self)))

    def outside(self, mesh: Mesh) -> "Discs":
        """Return the discs that are not buried in a solid. A buried one sees the back of a face."""
        faces = mesh.cast(self.centres_m + LIFT_M * self.normals, self.normals)[1]
        facing = np.einsum("ij,ij->i", mesh.normals(slice(None))[faces], self.normals)
        return self[(faces < 0) | (facing <= 0)]

    def splats(self) -> Splats:
        width_m = SIGMA_PER_SPACING * self.spacings_m
        return Splats(
            centres_m=self.centres_m,
            sigmas_m=np.column_stack([width_m, width_m, width_m * self.roundness]),
            wxyz=_wxyz_from_normals(self.normals),
            opacities=np.full(len(width_m), OPACITY, dtype=np.float32),
            sh=sh_from_rgb(np.clip(self.rgb, 0, 1)),
        )


def unit(vectors: Floats) -> Floats:
    return np.asarray(vectors / np.sqrt((vectors * vectors).sum(axis=-1, keepdims=True)))


def _wxyz_from_normals(normals: Floats) -> Floats:
    """Return the shortest rotation from +z to each normal, or to its opposite if that is nearer."""
    x, y, z = np.where(normals[:, 2:] < 0, -normals, normals).T
    return unit(np.column_stack([1 + z, -y, x, np.zeros_like(x)]))
