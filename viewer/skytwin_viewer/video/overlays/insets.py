"""The small pictures in a film's corner: what the policy saw, and a search's goal."""

import threading
from dataclasses import replace
from functools import lru_cache

import PIL.Image

from skytwin_core.files.images import decode_image
from skytwin_core.utils.errors import SkyTwinError
from skytwin_viewer.model.audience.facts import picture_label
from skytwin_viewer.model.audience.view import AudienceView
from skytwin_viewer.model.episode import observations
from skytwin_viewer.model.episode.view import EpisodeView
from skytwin_viewer.video.overlays import cards
from skytwin_viewer.video.overlays.canvas import BACK, GLASS, TEXT, OverlayCanvas, Sprite


class Insets:
    def __init__(self, view: AudienceView, most: tuple[int, int], scale: float) -> None:
        self._view, episode = view, view.episode
        # Only the first camera is shown, so no other is rendered.
        self._episode = episode if episode.frames else replace(episode, mounts=episode.mounts[:1])
        self._scene, self._most, self._scale = view.scene, most, scale
        self._goal = _goal_picture(view, scale)
        self._seen, self._lock = lru_cache(maxsize=2)(self._draw_seen), threading.Lock()

    def at(self, t_s: float) -> list[Sprite]:
        """Return the insets for a time, from the top down."""
        frames = observations.latest_frames(self._episode, t_s)
        has_crashed = self._view.has_crashed_by(t_s)
        with self._lock:  # Frames that are drawn at once would each make the same picture.
            seen = self._seen(None if has_crashed else frames[0].t_s if frames else t_s)
        return list(filter(None, [seen, self._goal]))

    def _draw_seen(self, t_s: float | None) -> Sprite | None:
        """Draw the first camera's picture at a time or, with none, from before the crash."""
        before_s = 0.0
        if t_s is None:
            t_s = observations.last_clear_sight_s(self._episode, self._scene, self._view.span_s[1])
            before_s = self._view.span_s[1] - t_s
        seen = observations.images_at(self._episode, self._scene, t_s)
        if not seen.images:
            return None
        image = PIL.Image.fromarray(next(iter(seen.images.values())))
        return _framed(image, picture_label(seen.origin, before_s), self._most, self._scale)


def _goal_picture(view: EpisodeView, scale: float) -> Sprite | None:
    goal = view.episode.task.goal
    if goal is None or goal.picture is None:
        return None
    try:
        image = PIL.Image.fromarray(decode_image(goal.picture, "the goal's picture"))
    except SkyTwinError:
        return None
    return _framed(image, "what to find", (240, 180), scale)


def _framed(image: PIL.Image.Image, label: str, most: tuple[int, int], scale: float) -> Sprite:
    zoom = min(most[0] / image.width, most[1] / image.height)
    frame, mask = _frame(max(zoom * image.width, 24), max(zoom * image.height, 24), scale)
    framed = frame.copy()
    framed.paste(image.resize(mask.size, PIL.Image.Resampling.LANCZOS), mask=mask)
    tag = cards.tag(label, TEXT, framed.width / scale - 20, scale)
    corner_px = round(10 * scale), max(framed.height - tag.height - round(10 * scale), 0)
    framed.alpha_composite(tag, corner_px)
    return framed


@lru_cache(maxsize=8)
def _frame(width: float, height: float, scale: float) -> tuple[Sprite, Sprite]:
    """Return a rounded border, and the opening in it."""
    border, opening = OverlayCanvas(width, height, scale), OverlayCanvas(width, height, scale)
    border.box(0, 0, width, height, GLASS, 14)
    opening.box(4, 4, width - 8, height - 8, BACK, 10)
    return border.finished(), opening.finished()
