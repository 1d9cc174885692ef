"""Gaussian splats as plain arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

from skytwin_core.utils.arrays import Bools, Floats, Ints

SH_C0 = 0.28209479177387814
"""The constant spherical harmonic."""


@dataclass(frozen=True, eq=False)
class Splats:
    """Arrays of float32 with their activations applied: no logarithms or logits."""

    centres_m: Floats
    """(n, 3), and float64 if they lie too far from the origin for float32."""
    sigmas_m: Floats
    """(n, 3) standard deviations along each splat's own axes."""
    wxyz: Floats
    """(n, 4) unit quaternions, from those axes to the scene's."""
    opacities: Floats
    """(n,) from 0 to 1."""
    sh: Floats
    """(n, 1 | 4 | 9 | 16, 3) spherical harmonics; the last axis is RGB."""

    def __len__(self) -> int:
        return len(self.centres_m)

    def __getitem__(self, rows: slice | Ints | Bools) -> "Splats":
        return Splats(*(getattr(self, field.name)[rows] for field in fields(self)))

    @staticmethod
    def concatenate(parts: Sequence["Splats"]) -> "Splats":
        names = [field.name for field in fields(Splats)]
        return Splats(*(np.concatenate([getattr(part, name) for part in parts]) for name in names))

    def padded(self, sh_count: int) -> "Splats":
        """Return the same splats with this many harmonics, the new ones being zero."""
        missing = sh_count - self.sh.shape[1]
        return (
            replace(self, sh=np.pad(self.sh, [(0, 0), (0, missing), (0, 0)])) if missing else self
        )

    @property
    def base_rgb(self) -> Floats:
        """Return (n, 3) colours from 0 to 1, without the part that depends on the view."""
        return np.asarray(np.clip(0.5 + SH_C0 * self.sh[:, 0], 0, 1))


def sh_from_rgb(rgb: Floats) -> Floats:
    """Return (n, 1, 3) harmonics of degree 0 for colours from 0 to 1."""
    return ((rgb - 0.5) / SH_C0).astype(np.float32)[:, None, :]
