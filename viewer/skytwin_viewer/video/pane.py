"""One flight's part of a film: its picture, with the words and insets that lie over it."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import accumulate, pairwise

import numpy as np
import PIL.Image

from skytwin_core.geometry.camera import Camera
from skytwin_core.utils.arrays import Floats
from skytwin_scene.render.triangles import projected
from skytwin_viewer.model.audience.verdict import plain_story
from skytwin_viewer.model.audience.view import AudienceView
from skytwin_viewer.model.camera.desired_path import Layout, Motion, desired_path
from skytwin_viewer.model.camera.planned_path import plan_cameras
from skytwin_viewer.model.camera.storyboard import Storyboard, StoryboardFrame, time_in
from skytwin_viewer.video.occluders import occluders_of
from skytwin_viewer.video.overlays import cards, stage_bar
from skytwin_viewer.video.overlays.canvas import BACK, WARN, Sprite, paste
from skytwin_viewer.video.overlays.cards import MARGIN
from skytwin_viewer.video.overlays.insets import Insets
from skytwin_viewer.video.overlays.labels import STALK
from skytwin_viewer.video.overlays.score_card import score_card
from skytwin_viewer.video.overlays.story_card import story_card
from skytwin_viewer.video.picture import FlightPicture
from skytwin_viewer.video.quality import Quality

HEIGHT = 984
"""All of the film below its heading."""
_PICTURE_HEIGHT = HEIGHT - stage_bar.HEIGHT
_UPRIGHT_SIZE, _FLAT_HEIGHT = (640, _PICTURE_HEIGHT - 2 * MARGIN), 320
"""The room for a closing card, beside the flight or beneath it."""
_DRONE_ROOM = 50
"""What comes nearer to the drone's middle than this gives way."""
_BROAD = Layout(focal=1.2, reach=(0.58, 0.28), shift=(-0.41, 0.04), retreat=0.0)
_NARROW = Layout(focal=1.0, reach=(0.48, 0.25), shift=(0.0, -0.15), retreat=0.75)

_Pixel = tuple[float, float]
_Box = tuple[_Pixel, _Pixel]


class Pane:
    def __init__(
        self,
        view: AudienceView,
        number: int,
        name: str,
        storyboard: Storyboard,
        motion: Motion,
        peers: Sequence[AudienceView],
        width: float,
        quality: Quality,
    ) -> None:
        self._view, self._storyboard, self._width = view, storyboard, width
        self._broad = width > 1.5 * _PICTURE_HEIGHT
        self._scale = scale = quality.scale
        occluders = occluders_of(view.scene, view.area)
        self._size_px = round(scale * width), round(scale * _PICTURE_HEIGHT)
        mesh = occluders.mesh if occluders else None
        layout = _BROAD if self._broad else _NARROW
        self._desired = desired_path(view, storyboard, motion, peers, mesh, layout)
        self.cameras = plan_cameras(self._desired, storyboard, mesh, layout, self._size_px)
        self._picture = FlightPicture(view, occluders, quality)
        self._scene, self._sources = lru_cache(maxsize=2)(self._draw_scene), self._still_since()
        self._bar = stage_bar.StageBar(view, width, scale)
        inset_size = (400, 300) if self._broad else (272, 204)
        self._insets, self._inset_frames = Insets(view, inset_size, scale), quality.inset_frames
        self._caption = cards.caption(view, name, width - inset_size[0] - 3 * MARGIN, scale)
        self._legend = cards.legend(view, width - 2 * MARGIN, scale)
        card_width = min(width - 2 * MARGIN, 1240)
        room_width, room_height = _UPRIGHT_SIZE if self._broad else (card_width, _FLAT_HEIGHT)
        self._scores = score_card(view, room_width, self._broad, scale)
        story = plain_story(view)
        self._story = story_card(story, room_width, room_height, scale) if story else None
        pauses = {
            frame.pause
            for frame in storyboard.frames
            if frame.pause and frame.pause.flight == number
        }
        self._pauses = {p: cards.pause_card(view, p, card_width, scale) for p in pauses}

    def draw(self, index: int) -> PIL.Image.Image:
        frame, scale = self._storyboard.frames[index], self._scale
        t_s = time_in(self._view, frame)
        corners = list(self._corners(index))
        covered_px = tuple(_box_px(at_px, sprite) for sprite, at_px, opacity in corners if opacity)
        scene = self._scene(self._sources[index], covered_px)
        picture = PIL.Image.new("RGB", (scene.width, round(scale * HEIGHT)), BACK)
        picture.paste(scene)
        for sprite, corner_px, opacity in corners:
            gap_px = _gap_px(self._drone_px(index), corner_px, sprite)
            thinned = np.interp(gap_px / scale, (0, _DRONE_ROOM), (0.15, 1))
            paste(picture, sprite, *corner_px, opacity * float(thinned))
        if card := self._card_of(frame):
            paste(picture, card, *self._card_corner_px(frame, card), self._card_opacity(frame))
        if self._view.pose_at(t_s) is None:
            tag = cards.tag("position not known", WARN, self._width, scale)
            paste(picture, tag, (scene.width - tag.width) / 2, scene.height / 2)
        self._bar.draw(picture, t_s, self._pace(frame), _PICTURE_HEIGHT)
        return picture

    def _corners(self, index: int) -> Iterator[tuple[Sprite, _Pixel, float]]:
        """Yield the caption, the insets and the legend, each with its place and its opacity."""
        frame, margin_px = self._storyboard.frames[index], self._scale * MARGIN
        width_px, height_px = self._size_px
        yield self._caption, (margin_px, margin_px), 1
        held = (
            self._storyboard.frames[index - index % self._inset_frames] if frame.playing else frame
        )
        y_px = margin_px
        for inset in self._insets.at(time_in(self._view, held)):
            yield inset, (width_px - margin_px - inset.width, y_px), 1 - frame.card * frame.closing
            y_px += inset.height + margin_px / 2
        replaced = self._card_of(frame) and not (frame.closing and self._broad)
        legend_px = margin_px, height_px - margin_px - self._legend.height
        yield self._legend, legend_px, 1 - frame.card if replaced else 1

    def _card_of(self, frame: StoryboardFrame) -> Sprite | None:
        if frame.closing:
            return self._story if self._story and frame.story > 0.5 else self._scores
        return self._pauses.get(frame.pause) if frame.pause else None

    def _card_opacity(self, frame: StoryboardFrame) -> float:
        """Return the card's opacity. The story fades out before the scores fade in."""
        return frame.card * abs(2 * frame.story - 1) if self._story else frame.card

    def _card_corner_px(self, frame: StoryboardFrame, card: Sprite) -> _Pixel:
        """Return where a card goes: at the foot, unless it would hide the drone or a site."""
        (width_px, height_px), margin_px = self._size_px, self._scale * MARGIN
        if frame.closing and self._broad:
            return width_px - 2 * margin_px - card.width, (height_px - card.height) / 2
        x_px, y_px = (width_px - card.width) / 2, height_px - margin_px - card.height
        if frame.pause is None:
            return x_px, y_px
        paused = [each.pause for each in self._storyboard.frames].index(frame.pause)
        drone_px, camera = self._drone_px(paused), self.cameras[paused]
        sites_px = [_pixel_of(site_m, camera) for site_m in self._view.sites_m]
        label_px = np.array([0, self._scale * _DRONE_ROOM])
        kept_px = [drone_px, *sites_px, *(at_px + label_px for at_px in sites_px)]
        over_px = max(drone_px[1] - card.height - self._scale * (STALK + MARGIN), margin_px)
        corners_px = [(at_px, y_px) for at_px in (x_px, 2 * x_px - margin_px, margin_px)]

        def clearance_px(corner_px: _Pixel) -> float:
            gaps_px = (_gap_px(at_px, corner_px, card) for at_px in kept_px)
            return min(*gaps_px, self._scale * _DRONE_ROOM)

        return max([*corners_px, (x_px, over_px)], key=clearance_px)

    def _drone_px(self, index: int) -> Floats:
        return _pixel_of(self._desired.drone_m[index], self.cameras[index])

    def _pace(self, frame: StoryboardFrame) -> str:
        if frame.pause or frame.closing:
            return "paused" if frame.pause else ""
        if self._storyboard.speed > 1:
            return f"{self._storyboard.speed}× speed"
        return "" if self._view.episode.nominal_clock else "real time"

    def _still_since(self) -> list[int]:
        """Return, for each frame, the first with the same picture of the scene."""
        states = [
            (time_in(self._view, frame), camera.intrinsics, camera.position_m.round(2).tolist())
            for frame, camera in zip(self._storyboard.frames, self.cameras, strict=True)
        ]
        moved = [False, *(before != after for before, after in pairwise(states))]
        return list(accumulate((index * has for index, has in enumerate(moved)), max))

    def _draw_scene(self, index: int, covered_px: tuple[_Box, ...]) -> PIL.Image.Image:
        t_s = time_in(self._view, self._storyboard.frames[index])
        wide = float(self._desired.wide[index])
        return self._picture.draw(self.cameras[index], t_s, wide, np.array(covered_px))


def _pixel_of(point_m: Floats, camera: Camera) -> Floats:
    x, y, depth_m = projected(point_m, camera)
    return np.asarray(np.array([x, y]) / max(float(depth_m), 1e-6))


def _box_px(corner_px: _Pixel, sprite: Sprite) -> _Box:
    return corner_px, (corner_px[0] + sprite.width, corner_px[1] + sprite.height)


def _gap_px(point_px: Floats, corner_px: _Pixel, sprite: Sprite) -> float:
    """Return how far a point is from a sprite that lies at the corner; negative beneath it."""
    return float(np.maximum(corner_px - point_px, point_px - corner_px - sprite.size).max())
