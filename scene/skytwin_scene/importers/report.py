"""What an import did, for telling the user."""

from dataclasses import dataclass
from pathlib import Path

from skytwin_scene.importers.decimate import Simplified
from skytwin_scene.importers.frame.framing import SceneFraming


@dataclass(frozen=True)
class SplatCounts:
    kept: int
    broken: int
    floaters: int | None = None


@dataclass(frozen=True)
class Untrained:
    """How splats were made from a survey's points or triangles."""

    spacing_m: float
    is_coloured: bool


@dataclass(frozen=True)
class ImportReport:
    """What an import did. A field that does not apply to the source is None."""

    splats: SplatCounts | None
    mesh: Simplified | None = None
    framing: SceneFraming | None = None
    turn_deg: float | None = None
    """The counter-clockwise rotation from a Terra export's splats to its map grid."""
    untrained: Untrained | None = None
    files: tuple[Path, ...] = ()
    """The files of a survey that were read."""
