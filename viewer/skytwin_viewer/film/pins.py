"""Labels on the places that matter. They fade rather than blink, so that the film stays calm."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import PIL.Image

from skytwin_replay.track import Track
from skytwin_scene.arrays import Floats
from skytwin_scene.camera import Camera
from skytwin_viewer import palette
from skytwin_viewer.film.lettering import Style
from skytwin_viewer.film.raster import projected
from skytwin_viewer.film.sheet import FAILED, GLASS, TEXT, WARN, Sheet, Sprite, paste
from skytwin_viewer.palette import Rgb
from skytwin_viewer.shown import Shown

_LABEL = Style(21, 600)
STALK = 116
"""From the top of a label to the place that it marks."""


@dataclass(frozen=True)
class Mark:
    name: str
    colour: Rgb
    position_m: Floats
    from_s: float = -np.inf


def marks_of(shown: Shown, flown: Track) -> list[Mark]:
    """The weightiest last."""
    marks = [Mark("start", palette.ON_ROUTE, flown.positions_m[0])]
    if goal := shown.episode.task.goal:
        marks.append(Mark("goal", palette.GOAL, np.array(goal.position_m)))
    for kind, name, colour in ("fault", "first fault", WARN), ("contact", "contact", FAILED):
        if (t_s := shown.time_of(kind)) is not None:
            touched = kind == "contact" and shown.contact
            at_m = np.array(touched.point_m) if touched else flown.pose_at(t_s).position_m
            marks.append(Mark(name, colour, at_m, min(t_s, shown.span_s[1])))
    return marks


@dataclass(frozen=True)
class Pins:
    """Those of one frame."""

    camera: Camera
    nearness: Floats
    slack_m: float
    covered_px: Floats
    """The corners of what will lie over the picture: (n, 2, 2)."""
    scale: float

    def draw(self, picture: PIL.Image.Image, marks: Sequence[Mark], drone_m: Floats | None) -> None:
        """A label gives way to the drone, what will cover it, the top edge and weightier labels."""
        taken_px = []
        if drone_m is not None and (at_px := self._place_px(drone_m)) is not None:
            taken_px.append(at_px)
            if (lost := 1 - self._seen(drone_m, at_px, within_m=0.0)) > 0.5:
                self._put(picture, "drone, out of sight", TEXT, at_px, 2 * lost - 1)
                taken_px.append(self._label_px(at_px))
        for mark in reversed(marks):
            if (at_px := self._place_px(mark.position_m)) is not None:
                label_px = self._label_px(at_px)
                seen = self._seen(mark.position_m, at_px, within_m=1.0)
                opacity = min(seen, self._room(label_px, taken_px))
                self._put(picture, mark.name, mark.colour, at_px, opacity)
                taken_px += [label_px] * (opacity > 0)

    def _place_px(self, position_m: Floats) -> Floats | None:
        x, y, depth_m = projected(position_m, self.camera)
        height, width = self.nearness.shape
        inside = 0 < x < depth_m * width and 0 < y < depth_m * height
        return np.array([x, y]) / depth_m if inside else None

    def _label_px(self, at_px: Floats) -> Floats:
        return np.asarray(at_px - np.array([0, self.scale * (STALK - 19)]))

    def _seen(self, position_m: Floats, at_px: Floats, within_m: float) -> float:
        """From 0 to 1, by how much around the place is open to its depth."""
        reach_px = round(12 * self.scale) + 1
        left, top = np.maximum(at_px.astype(int) - reach_px, 0)
        around = self.nearness[top : top + 2 * reach_px, left : left + 2 * reach_px]
        depth_m = projected(position_m, self.camera)[2] - self.slack_m - within_m
        return min(3 * float(np.mean(around * depth_m < 1)), 1.0)

    def _room(self, label_px: Floats, taken_px: Sequence[Floats]) -> float:
        """From 0, on top of something, to 1, clear of everything."""
        half_px = self.scale * np.array([65, 20])
        least_px, most_px = label_px - half_px, label_px + half_px
        gaps_px = [least_px[1]]
        gaps_px += [max(*(near - most_px), *(least_px - far)) for near, far in self.covered_px]
        gaps_px += [(np.abs(label_px - other_px) - 2 * half_px).max() for other_px in taken_px]
        return float(np.clip(min(gaps_px) / (5 * self.scale) + 1, 0, 1))

    def _put(
        self, picture: PIL.Image.Image, name: str, colour: Rgb, at_px: Floats, opacity: float
    ) -> None:
        pin = _pin(name, colour, self.scale)
        paste(picture, pin, at_px[0] - pin.width / 2, at_px[1] - self.scale * STALK, opacity)


@lru_cache(maxsize=16)
def _pin(name: str, colour: Rgb, scale: float) -> Sprite:
    width, height = _LABEL.width(name) + 28, STALK + 12
    sheet, foot = Sheet(width, height, scale), STALK
    sheet.box(width / 2 - 2, 36, 4, foot - 36, (0, 0, 0, 90))
    sheet.disc(width / 2, foot, 10, GLASS)
    sheet.box(width / 2 - 1, 36, 2, foot - 36, colour)
    sheet.disc(width / 2, foot, 7, colour)
    sheet.box(0, 0, width, 38, GLASS, 10)
    sheet.text(width / 2, 19, name, _LABEL, colour, "m")
    return sheet.finished()
