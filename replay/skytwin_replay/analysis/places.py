"""The names that a scene gives to its places, for sentences about a flight."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from skytwin_core.geometry.polyline import norms_m
from skytwin_core.utils.arrays import vec3
from skytwin_scene.annotations import Landmark, Outline
from skytwin_scene.scene import Scene


@dataclass(frozen=True)
class Places:
    """The landmarks, objects and outlines that a scene names."""

    landmarks: tuple[Landmark, ...] = ()
    objects: tuple[Landmark, ...] = ()
    outlines: tuple[Outline, ...] = ()

    @staticmethod
    @lru_cache(maxsize=1)
    def of(scene: Scene | None) -> "Places":
        return Places(scene.landmarks, scene.objects, scene.outlines) if scene else NO_PLACES

    @property
    def points(self) -> tuple[Landmark, ...]:
        """The landmarks and the objects."""
        return self.landmarks + self.objects

    @cached_property
    def outlined(self) -> tuple[Landmark, ...]:
        """Each outline as a point at its middle, with its kind for a category."""
        return tuple(_middle_of(outline) for outline in self.outlines if outline.points_m)


NO_PLACES = Places()


def nearest_place(
    places: Iterable[Landmark], point_m: Sequence[float], within_m: float
) -> Landmark | None:
    """Return the place that lies nearest to a point, seen from above, if any is near enough."""

    def gap_m(place: Landmark) -> float:
        return math.dist(place.position_m[:2], point_m[:2])

    return min((place for place in places if gap_m(place) <= within_m), key=gap_m, default=None)


def _middle_of(outline: Outline) -> Landmark:
    points_m = np.array(outline.points_m, dtype=float)
    ends_m = np.vstack([points_m[1:], points_m[-1 if outline.kind == "road" else 0]])
    middle_m = np.average((points_m + ends_m) / 2, 0, norms_m(ends_m - points_m) + 1e-9)
    middle_m[2] = points_m[:, 2].max()
    # HUGE-Bench names an outline by its file, which may be only a number.
    name = outline.name if outline.name[:1].isalpha() else f"{outline.kind} {outline.name}"
    return Landmark(name, vec3(middle_m), outline.kind)


def the(name: str) -> str:
    """Return a place's name as a sentence says it, such as `the water tower`."""
    return f"the {name.removeprefix('the ')}"
