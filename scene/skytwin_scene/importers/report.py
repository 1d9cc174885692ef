"""What an import did, for telling the user."""

from dataclasses import dataclass

from skytwin_scene.importers.decimate import Simplified
from skytwin_scene.importers.ground import Ground


@dataclass(frozen=True)
class SplatCounts:
    kept: int
    broken: int
    floaters: int = 0


@dataclass(frozen=True)
class ImportReport:
    """What an import did. A field that does not apply to the source is None."""

    splats: SplatCounts | None
    mesh: Simplified | None = None
    ground: Ground | None = None
    scale: float | None = None
    """Metres for each of a splat file's units."""
    turn_deg: float | None = None
    """The counter-clockwise rotation from a survey's splats to its map grid."""
