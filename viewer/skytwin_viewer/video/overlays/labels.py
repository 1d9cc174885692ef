"""Labels on the places that matter. They fade rather than blink, so that the film stays calm."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import PIL.Image

from skytwin_core.geometry.camera import Camera
from skytwin_core.utils.arrays import Floats
from skytwin_scene.render.triangles import projected
from skytwin_viewer.model.episode.marks import Mark
from skytwin_viewer.model.palette import Rgb
from skytwin_viewer.video.overlays.canvas import GLASS, TEXT, OverlayCanvas, Sprite, paste
from skytwin_viewer.video.overlays.text import Style

_LABEL = Style(21, 600)
_LABEL_HEIGHT, _DOT_ROOM = 38, 12
_DRONE_BOX = np.array([[-65, -20], [65, 20]])
STALK = 116
"""From the top of a label to the place that it marks."""
_HANGING_STALK = 62
"""From a mark down to the foot of a label that hangs."""


@dataclass(frozen=True)
class Pins:
    """Draws the labels of one frame."""

    camera: Camera
    nearness: Floats
    slack_m: float
    covered_px: Floats
    """The corners of what will lie over the picture: (n, 2, 2)."""
    scale: float

    def draw(self, picture: PIL.Image.Image, marks: Sequence[Mark], drone_m: Floats | None) -> None:
        """Draw the labels that have room.

        Each gives way to what will cover it, to the picture's edge and to weightier labels. All but
        a site's give way to the drone too. A site's goes to its other side if there is more room.
        """
        drone_px: list[Floats] = []
        taken_px: list[Floats] = []
        placed: list[tuple[_Pin, Floats, float]] = []
        if drone_m is not None and (at_px := self._place_px(drone_m)) is not None:
            drone_px.append(at_px + self.scale * _DRONE_BOX)
            if (lost := 1 - self._seen(drone_m, at_px, within_m=0.0)) > 0.5:
                pin = _pin("drone, out of sight", TEXT, False, self.scale)
                pin.paste(picture, at_px, 2 * lost - 1)
                drone_px.append(at_px + pin.label_px)
        for mark in reversed(marks):
            position_m = np.array(mark.position_m)
            if (at_px := self._place_px(position_m)) is None:
                continue
            pin = _pin(mark.label, mark.colour, mark.hangs, self.scale)
            seen = self._seen(position_m, at_px, within_m=1.0)
            if mark.is_site or mark.kind == "goal":
                other = _pin(mark.label, mark.colour, not mark.hangs, self.scale)
                own, flipped = (self._room(at_px + p.label_px, taken_px) for p in (pin, other))
                pin = other if flipped > own else pin
                seen, obstacles_px = 1.0, taken_px  # The verdict is about it, so nothing hides it.
            else:
                obstacles_px = taken_px + drone_px
            if (opacity := min(seen, self._room(at_px + pin.label_px, obstacles_px))) > 0:
                placed.append((pin, at_px, opacity))
                taken_px.append(at_px + pin.label_px)
        for pin, at_px, opacity in reversed(placed):
            pin.paste(picture, at_px, opacity)

    def _place_px(self, position_m: Floats) -> Floats | None:
        x, y, depth_m = projected(position_m, self.camera)
        height, width = self.nearness.shape
        inside = 0 < x < depth_m * width and 0 < y < depth_m * height
        return np.array([x, y]) / depth_m if inside else None

    def _seen(self, position_m: Floats, at_px: Floats, within_m: float) -> float:
        """Return how visible a place is, from 0 to 1, by the share of unhidden pixels around it."""
        reach_px = round(12 * self.scale) + 1
        left, top = np.maximum(at_px.astype(int) - reach_px, 0)
        around = self.nearness[top : top + 2 * reach_px, left : left + 2 * reach_px]
        depth_m = projected(position_m, self.camera)[2] - self.slack_m - within_m
        return min(3 * float(np.mean(around * depth_m < 1)), 1.0)

    def _room(self, label_px: Floats, taken_px: Sequence[Floats]) -> float:
        """Return how clear a label is: from 0, on top of something, to 1, clear of all."""
        least_px, most_px = label_px
        boxes_px = [*self.covered_px, *taken_px]
        gaps_px = [least_px[1], len(self.nearness) - most_px[1]]
        gaps_px += [max(*(near - most_px), *(least_px - far)) for near, far in boxes_px]
        return float(np.clip(min(gaps_px) / (5 * self.scale) + 1, 0, 1))


@dataclass(frozen=True, eq=False)
class _Pin:
    """A dot, a stalk and a label. Its pixels are counted from the dot."""

    sprite: Sprite
    corner_px: Floats
    label_px: Floats
    """The top left and bottom right corners of the label."""

    def paste(self, picture: PIL.Image.Image, at_px: Floats, opacity: float) -> None:
        x_px, y_px = at_px + self.corner_px
        paste(picture, self.sprite, x_px, y_px, opacity)


@lru_cache(maxsize=32)
def _pin(name: str, colour: Rgb, hangs: bool, scale: float) -> _Pin:
    """Draw a pin whose label stands over its dot, or hangs below it."""
    width, height = _LABEL.width(name) + 28, (_HANGING_STALK if hangs else STALK) + _DOT_ROOM
    dot_y, label_y = (_DOT_ROOM, height - _LABEL_HEIGHT) if hangs else (STALK, 0)
    stalk_y, stalk = min(dot_y, label_y), abs(dot_y - label_y)
    canvas = OverlayCanvas(width, height, scale)
    canvas.box(width / 2 - 2, stalk_y, 4, stalk, (0, 0, 0, 90))
    canvas.disc(width / 2, dot_y, 10, GLASS)
    canvas.box(width / 2 - 1, stalk_y, 2, stalk, colour)
    canvas.disc(width / 2, dot_y, 7, colour)
    canvas.box(0, label_y, width, _LABEL_HEIGHT, GLASS, 10)
    canvas.text(width / 2, label_y + _LABEL_HEIGHT / 2, name, _LABEL, colour, "m")
    corner = np.array([-width / 2, -dot_y])
    label = corner + np.array([[0, label_y], [width, label_y + _LABEL_HEIGHT]])
    return _Pin(canvas.finished(), scale * corner, scale * label)
