"""What a user may tell an import, beyond what the files say."""

from dataclasses import dataclass
from pathlib import Path

from skytwin_core.utils.arrays import Vec3


@dataclass(frozen=True)
class ImportOptions:
    up: Vec3 | None = None
    """The direction that is up in the file."""
    scale: float | None = None
    """Metres for each of the file's units."""
    crs: str | None = None
    offset: Vec3 | None = None
    """What to add to the file's coordinates to get those of `crs`."""
    orthophoto: Path | None = None
    spacing_m: float | None = None
    """The distance between the splats that are made from a survey."""
    triangle_share: float | None = None


DEFAULTS = ImportOptions()
