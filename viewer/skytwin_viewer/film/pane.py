"""One flight's part of a film: its picture, with the words and insets that lie over it."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate, pairwise

import numpy as np
import PIL.Image

from skytwin_viewer.film import cards, stage_bar
from skytwin_viewer.film.cards import MARGIN
from skytwin_viewer.film.directing import direct
from skytwin_viewer.film.insets import Insets
from skytwin_viewer.film.obstacles import obstacles_of
from skytwin_viewer.film.picture import Picture
from skytwin_viewer.film.quality import Quality
from skytwin_viewer.film.score_card import score_card
from skytwin_viewer.film.script import Beat, Script, time_in
from skytwin_viewer.film.sheet import BACK, WARN, paste
from skytwin_viewer.film.shots import BROAD, NARROW, Motion, wish_for
from skytwin_viewer.shown import Shown

HEIGHT = 984
"""All of the film below its heading."""
_PICTURE_HEIGHT = HEIGHT - stage_bar.HEIGHT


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
        self._picture = Picture(shown, obstacles, quality)
        self._scene, self._sources = lru_cache(maxsize=2)(self._draw_scene), self._still_since()
        self._bar = stage_bar.StageBar(shown, width, scale)
        inset_size = (400, 300) if self._broad else (272, 204)
        self._insets, self._inset_frames = Insets(shown, inset_size, scale), quality.inset_frames
        self._caption = cards.caption(shown, name, width - inset_size[0] - 3 * MARGIN, scale)
        self._legend = cards.legend(shown, scale)
        card_width = min(width - 2 * MARGIN, 1240)
        self._scores = score_card(shown, 640 if self._broad else card_width, self._broad, scale)
        pauses = {beat.pause for beat in script.beats if beat.pause and beat.pause.flight == number}
        self._pauses = {p: cards.pause_card(shown, p, card_width, scale) for p in pauses}

    def draw(self, frame: int) -> PIL.Image.Image:
        beat, scale = self._script.beats[frame], self._scale
        t_s = time_in(self._shown, beat)
        scene = self._scene(self._sources[frame])
        picture = PIL.Image.new("RGB", (scene.width, round(scale * HEIGHT)), BACK)
        picture.paste(scene)
        margin_px, staying = scale * MARGIN, 1 - beat.card * beat.closing
        paste(picture, self._caption, margin_px, margin_px)
        y_px = margin_px
        held = self._script.beats[frame - frame % self._inset_frames] if beat.playing else beat
        for inset in self._insets.at(time_in(self._shown, held)):
            paste(picture, inset, scene.width - margin_px - inset.width, y_px, staying)
            y_px += inset.height + margin_px / 2
        self._draw_card(picture, beat, scene.size)
        if self._shown.pose_at(t_s) is None:
            tag = cards.tag("no valid position", WARN, self._width, scale)
            paste(picture, tag, (scene.width - tag.width) / 2, scene.height / 2)
        self._bar.draw(picture, t_s, self._pace(beat), _PICTURE_HEIGHT)
        return picture

    def _draw_card(self, picture: PIL.Image.Image, beat: Beat, size_px: tuple[int, int]) -> None:
        """A pause's words or the scores. At the foot of the picture, they replace the legend."""
        (width_px, height_px), margin_px = size_px, self._scale * MARGIN
        card = self._scores if beat.closing else beat.pause and self._pauses.get(beat.pause)
        beside, bottom_px = beat.closing and self._broad, height_px - margin_px
        opacity = 1 - beat.card if card and not beside else 1
        paste(picture, self._legend, margin_px, bottom_px - self._legend.height, opacity)
        if card and beside:
            x_px = width_px - 2 * margin_px - card.width
            paste(picture, card, x_px, (height_px - card.height) / 2, beat.card)
        elif card:
            paste(picture, card, (width_px - card.width) / 2, bottom_px - card.height, beat.card)

    def _pace(self, beat: Beat) -> str:
        if beat.pause or beat.closing:
            return "paused" if beat.pause else ""
        if self._shown.episode.nominal_clock:
            return f"{self._script.speed}× speed, nominal clock"
        return "real time" if self._script.speed == 1 else f"{self._script.speed}× speed"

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
