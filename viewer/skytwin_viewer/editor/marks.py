"""Landmarks, objects and outlines in one shape, so that the editor treats them alike."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

import shapely

from skytwin_core.utils.arrays import Vec3
from skytwin_core.utils.errors import SkyTwinError
from skytwin_scene.annotations import Landmark, Outline
from skytwin_scene.annotations_edit import Change
from skytwin_scene.scene import Scene

Kind = Literal["landmark", "object", "building", "road", "region"]

LEAST_POINTS: dict[Kind, int] = {"landmark": 1, "object": 1, "building": 3, "road": 2, "region": 3}
LONGEST_TEXT = 500

_BLANKS = re.compile(r"[\s\x00-\x1f\x7f-\x9f\ud800-\udfff]+")


@dataclass(frozen=True)
class EditorMark:
    """A landmark, an object or an outline."""

    kind: Kind
    name: str
    points_m: tuple[Vec3, ...]
    description: str = ""
    category: str = ""

    @property
    def key(self) -> str:
        """Return the name of the scene file's list that holds this mark."""
        return f"{self.kind}s" if LEAST_POINTS[self.kind] == 1 else "outlines"

    @property
    def annotation(self) -> Landmark | Outline:
        if self.kind == "landmark" or self.kind == "object":
            return Landmark(self.name, self.points_m[0], self.category, self.description)
        return Outline(self.name, self.kind, self.points_m)

    def check(self) -> None:
        """Refuse a shape that no task could follow."""
        least = LEAST_POINTS[self.kind]
        if len({point_m[:2] for point_m in self.points_m}) < least:
            raise SkyTwinError(f"A {self.kind} needs at least {least} points. Click some more.")
        if least == 3 and not shapely.LinearRing(self.points_m).is_simple:
            raise SkyTwinError(
                f"This {self.kind}'s outline crosses itself. Keep its corners in order around it."
            )


def marks_of(scene: Scene) -> Iterator[EditorMark]:
    places: dict[Kind, tuple[Landmark, ...]] = {
        "landmark": scene.landmarks,
        "object": scene.objects,
    }
    for kind, each_of_kind in places.items():
        for place in each_of_kind:
            yield EditorMark(
                kind, place.name, (place.position_m,), place.description, place.category
            )
    for outline in scene.outlines:
        yield EditorMark(outline.kind, outline.name, outline.points_m)


def changes_between(
    before: Mapping[int, EditorMark], after: Mapping[int, EditorMark]
) -> list[Change]:
    changes = []
    for number, either in {**before, **after}.items():
        old, new = before.get(number), after.get(number)
        if old != new:
            sides = (mark.annotation if mark else None for mark in (old, new))
            changes.append(Change(either.key, *sides))
    return changes


def one_line(text: str) -> str:
    """Return typed or pasted text without its line breaks and control characters."""
    if len(text) > LONGEST_TEXT:
        raise SkyTwinError(f"That is over {LONGEST_TEXT} characters. Shorten it.")
    return _BLANKS.sub(" ", text).strip()
