"""Named things in a scene, from which tasks are made."""

from dataclasses import dataclass
from typing import Literal

from skytwin_core.utils.arrays import Vec3


@dataclass(frozen=True)
class Landmark:
    """A landmark to fly to or around, or a small object to search for."""

    name: str
    """Its name as an instruction would say it after "the", such as `water tower`."""
    position_m: Vec3
    """The middle of its top."""
    category: str = ""
    description: str = ""


@dataclass(frozen=True)
class Outline:
    """A building, a road or a region, marked as a line of points."""

    name: str
    kind: Literal["building", "road", "region"]
    points_m: tuple[Vec3, ...]
    """A road is an open polyline; the other kinds close by themselves."""
