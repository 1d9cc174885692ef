"""One flight's part of a film: its picture, with the words and insets that lie over it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate, pairwise

import numpy as np
import PIL.Image

from skytwin_scene.errors import SkyTwinError
from skytwin_scene.pictures import decode_image
from skytwin_viewer import sight
from skytwin_viewer.film import cards, stage_bar
from skytwin_viewer.film.cards import MARGIN
from skytwin_viewer.film.directing import direct
from skytwin_viewer.film.obstacles import obstacles_of
from skytwin_viewer.film.picture import Picture
from skytwin_viewer.film.score_card import score_card
from skytwin_viewer.film.script import Script, time_in
from skytwin_viewer.film.sheet import BACK, GLASS, TEXT, WARN, Sheet, Sprite, paste
from skytwin_viewer.film.shots import BROAD, NARROW, Motion, wish_for
from skytwin_viewer.palette import Rgb
from skytwin_viewer.shown import Shown

HEIGHT = 984
"""All of the film below its heading."""
_PICTURE_HEIGHT = HEIGHT - stage_bar.HEIGHT
_INSET_LABELS = {
    sight.RECORDED: ("what it saw", TEXT),
    sight.FROM_VIDEO: ("what it saw", TEXT),
    sight.REAL: ("the real camera", TEXT),
    sight.UNSEEN: ("the twin at this pose", WARN),
    sight.MESH_ONLY: ("mesh, not its view", WARN),
}


@dataclass(frozen=True)
class Quality:
    scale: float
    """Of 1920 × 1080."""
    fps: int
    splat_detail: float
    exact: bool
    """Whether every splat is drawn, however large the scene."""
    x264: dict[str, str]


class Pane:
    def __init__(
        self,
        shown: Shown,
        number: int,
        name: str,
        script: Script,
        motion: Motion,
        peers: Sequence[Shown],
        width: float,
        quality: Quality,
    ) -> None:
        self._shown, self._script, self._width = shown, script, width
        self._broad = width > 1.5 * _PICTURE_HEIGHT
        self._scale = scale = quality.scale
        obstacles = obstacles_of(shown.replay.scene, shown.area)
        size_px = round(scale * width), round(scale * _PICTURE_HEIGHT)
        mesh = obstacles.mesh if obstacles else None
        layout = BROAD if self._broad else NARROW
        self._wish = wish_for(shown, script, motion, peers, mesh, layout)
        self.cameras = direct(self._wish, script, mesh, layout, size_px)
        self._picture = Picture(shown, obstacles, scale, quality.splat_detail, quality.exact)
        self._scene, self._sources = lru_cache(maxsize=2)(self._draw_scene), self._still_since()
        self._bar = stage_bar.StageBar(shown, width, scale)
        self._inset_size = (400, 300) if self._broad else (272, 204)
        self._caption = cards.caption(shown, name, width - self._inset_size[0] - 3 * MARGIN, scale)
        self._legend = cards.legend(shown, scale)
        self._goal = _goal_picture(shown, scale)
        card_width = min(width - 2 * MARGIN, 1240)
        self._scores = score_card(shown, 640 if self._broad else card_width, self._broad, scale)
        pauses = {beat.pause for beat in script.beats if beat.pause and beat.pause.flight == number}
        self._pauses = {p: cards.pause_card(shown, p, card_width, scale) for p in pauses}
        self._inset = lru_cache(maxsize=1)(self._draw_inset)

    def draw(self, frame: int) -> PIL.Image.Image:
        beat, scale = self._script.beats[frame], self._scale
        t_s = time_in(self._shown, beat)
        scene = self._scene(self._sources[frame])
        picture = PIL.Image.new("RGB", (scene.width, round(scale * HEIGHT)), BACK)
        picture.paste(scene)
        margin_px, staying = scale * MARGIN, 1 - beat.card * beat.closing
        paste(picture, self._caption, margin_px, margin_px)
        y_px = margin_px
        for inset in filter(None, [self._inset(t_s), self._goal]):
            paste(picture, inset, scene.width - margin_px - inset.width, y_px, staying)
            y_px += inset.height + margin_px / 2
        card = self._scores if beat.closing else beat.pause and self._pauses.get(beat.pause)
        bottom_px = scene.height - margin_px
        beside = beat.closing and self._broad
        opacity = 1 - beat.card if card and not beside else 1
        paste(picture, self._legend, margin_px, bottom_px - self._legend.height, opacity)
        if card and beside:
            x_px, y_px = scene.width - 2 * margin_px - card.width, (scene.height - card.height) / 2
            paste(picture, card, x_px, y_px, beat.card)
        elif card:
            paste(picture, card, (scene.width - card.width) / 2, bottom_px - card.height, beat.card)
        if self._shown.pose_at(t_s) is None:
            tag = cards.tag("no valid position", WARN, self._width, scale)
            paste(picture, tag, (scene.width - tag.width) / 2, scene.height / 2)
        speed = "real time" if self._script.speed == 1 else f"{self._script.speed}× speed"
        if self._shown.episode.nominal_clock:
            speed = f"{self._script.speed}× speed, nominal clock"
        pace = "paused" if beat.pause else "" if beat.closing else speed
        self._bar.draw(picture, t_s, pace, _PICTURE_HEIGHT)
        return picture

    def _still_since(self) -> list[int]:
        """For each frame, the first with the same picture of the scene, which serves again."""
        states = [
            (time_in(self._shown, beat), camera.intrinsics, camera.position_m.round(2).tolist())
            for beat, camera in zip(self._script.beats, self.cameras, strict=True)
        ]
        moved = [False, *(before != after for before, after in pairwise(states))]
        return list(accumulate((frame * has for frame, has in enumerate(moved)), max))

    def _draw_scene(self, frame: int) -> PIL.Image.Image:
        t_s, wide = time_in(self._shown, self._script.beats[frame]), float(self._wish.wide[frame])
        caption_px = np.add(self._caption.size, self._scale * MARGIN)
        return self._picture.draw(self.cameras[frame], t_s, wide, caption_px)

    def _draw_inset(self, t_s: float) -> Sprite | None:
        """From the first camera, labelled for what it is."""
        seen = sight.sight(self._shown.episode, self._shown.replay.scene, t_s)
        if not seen.images:
            return None
        labels = (label for origin, label in _INSET_LABELS.items() if seen.origin.endswith(origin))
        label, colour = next(labels, ("rendered again", WARN))
        image = PIL.Image.fromarray(next(iter(seen.images.values())))
        return _framed(image, label, colour, self._inset_size, self._scale)


def _goal_picture(shown: Shown, scale: float) -> Sprite | None:
    goal = shown.episode.task.goal
    if goal is None or goal.picture is None:
        return None
    try:
        image = PIL.Image.fromarray(decode_image(goal.picture, "the goal's picture"))
    except SkyTwinError:
        return None
    return _framed(image, "goal", TEXT, (240, 180), scale)


def _framed(
    image: PIL.Image.Image, label: str, colour: Rgb, most: tuple[int, int], scale: float
) -> Sprite:
    zoom = min(most[0] / image.width, most[1] / image.height)
    frame, mask = _frame(max(zoom * image.width, 24), max(zoom * image.height, 24), scale)
    framed = frame.copy()
    framed.paste(image.resize(mask.size, PIL.Image.Resampling.LANCZOS), mask=mask)
    tag = cards.tag(label, colour, framed.width / scale - 20, scale)
    corner_px = round(10 * scale), max(framed.height - tag.height - round(10 * scale), 0)
    framed.alpha_composite(tag, corner_px)
    return framed


@lru_cache(maxsize=8)
def _frame(width: float, height: float, scale: float) -> tuple[Sprite, Sprite]:
    """A rounded border, and the opening in it."""
    border, opening = Sheet(width, height, scale), Sheet(width, height, scale)
    border.box(0, 0, width, height, GLASS, 14)
    opening.box(4, 4, width - 8, height - 8, BACK, 10)
    return border.finished(), opening.finished()
