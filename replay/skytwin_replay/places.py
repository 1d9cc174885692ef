"""The names that a scene gives to its places, for sentences about a flight."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from skytwin_scene.annotations import Landmark, Outline
from skytwin_scene.scene import Scene


@dataclass(frozen=True)
class Places:
    landmarks: tuple[Landmark, ...] = ()
    objects: tuple[Landmark, ...] = ()
    outlines: tuple[Outline, ...] = ()

    @staticmethod
    def of(scene: Scene | None) -> "Places":
        return Places(scene.landmarks, scene.objects, scene.outlines) if scene else NO_PLACES

    @property
    def points(self) -> tuple[Landmark, ...]:
        return self.landmarks + self.objects


NO_PLACES = Places()


def nearest_place(
    places: Iterable[Landmark], point_m: Sequence[float], within_m: float
) -> Landmark | None:
    """Return the place that lies nearest to a point, seen from above, if any is near enough."""

    def gap_m(place: Landmark) -> float:
        return math.dist(place.position_m[:2], point_m[:2])

    return min((place for place in places if gap_m(place) <= within_m), key=gap_m, default=None)


def the(name: str) -> str:
    """Return a place's name as a sentence says it, such as `the water tower`."""
    return f"the {name.removeprefix('the ')}"
