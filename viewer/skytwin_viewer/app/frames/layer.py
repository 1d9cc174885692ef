"""The server's frames in one browser: drafts while the camera moves, and every splat at rest."""

import logging
import math
import queue
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from enum import IntEnum
from functools import partial
from typing import NamedTuple

import numpy as np

from skytwin_core.geometry.camera import Camera, Intrinsics
from skytwin_core.utils.errors import SkyTwinError
from skytwin_scene.scene import Scene
from skytwin_scene.splats.lod.select import levels_of
from skytwin_viewer.app.frames.messages import EncodedFrame, FrameRequest
from skytwin_viewer.app.frames.process import DrawingProcess
from skytwin_viewer.app.websocket import PanelLink
from skytwin_viewer.app.worker import BackgroundJob
from skytwin_viewer.model.camera.views import CameraView
from skytwin_viewer.model.palette import DARK_SKY

log = logging.getLogger("skytwin")

_REST_S = 0.15
_MOST_PIXELS = 2560 * 1440
_LATE_S = 1.0
_MANY_SPLATS = 4_000_000
"""Beyond these, an exact frame may take seconds, so a merged one of the same size goes first."""
_MOST_UNSEEN = 3
"""How many frames may be on their way, so that a slow link shows few frames and not late ones."""


class DraftBudget(NamedTuple):
    time_s: float
    """The size of drafts is adjusted until they take this long."""
    least_pixels: int


_QUICK, _SLOW = DraftBudget(0.05, 40_000), DraftBudget(0.3, 300_000)
"""A presentation's camera moves slowly, so it can wait for finer frames."""


class Detail(IntEnum):
    DRAFT = 0
    MERGED = 1
    EXACT = 2


@dataclass(frozen=True, eq=False)
class Framing:
    """What a browser's canvas looks at."""

    scene: Scene
    view: CameraView
    width_px: int
    height_px: int

    def matches(self, other: "Framing") -> bool:
        """Return whether the two differ by no more than the browser's rounding."""
        ours, theirs = self.view, other.view
        slack_m = 1e-5 * math.dist(ours.eye_m, ours.target_m)
        return (
            self.scene is other.scene
            and (self.width_px, self.height_px) == (other.width_px, other.height_px)
            and math.dist(ours.eye_m, theirs.eye_m) <= slack_m
            and math.dist(ours.target_m, theirs.target_m) <= slack_m
            and math.dist(ours.up, theirs.up) + abs(ours.fov_rad - theirs.fov_rad) <= 1e-5
        )

    def camera(self, most_pixels: float) -> Camera:
        """Return the browser's camera, with a smaller image if it has more pixels than these."""
        view, scale = self.view, min(math.sqrt(most_pixels / self.width_px / self.height_px), 1)
        width, height = math.ceil(scale * self.width_px), math.ceil(scale * self.height_px)
        focal_px = self.height_px / 2 / math.tan(view.fov_rad / 2)
        fx, fy = focal_px * width / self.width_px, focal_px * height / self.height_px
        lens = Intrinsics(width, height, fx, fy, width / 2, height / 2)
        forward = view.target_m - view.eye_m
        right = np.cross(forward, view.up)
        if not right.any():
            return Camera.looking_at(lens, view.eye_m, view.target_m)
        axes = np.column_stack([right, np.cross(forward, right), forward])
        return Camera(lens, axes / np.linalg.norm(axes, axis=0), np.array(view.eye_m, np.float64))


class FrameLayer:
    """Asks the drawing process for the frame that one browser needs next, and sends it there."""

    def __init__(self, browser: int, link: PanelLink, process: DrawingProcess) -> None:
        self._browser, self._link, self._process = browser, link, process
        self._lock, self._opener = threading.Lock(), BackgroundJob()
        self._opened: Scene | None = None
        self._wanted: Framing | None = None
        self._pending: tuple[Framing, Detail] | None = None
        self._shown: tuple[Framing, Detail] | None = None
        self._moved_s, self._budget, self._draft_pixels = 0.0, _QUICK, 0.0
        self._sent = self._seen = 0
        self._asked_s = 0.0
        self.streams = False
        """Whether the browser has no splats of its own, and so needs drafts."""
        self.has_software_webgl: bool | None = None
        """None until the page has said."""
        self.error: str | None = None

    @property
    def has_frame(self) -> bool:
        return self._shown is not None

    @property
    def is_exact(self) -> bool:
        """Return whether the browser shows every splat, from where its camera is now."""
        return self._detail_shown() == Detail.EXACT and self._seen >= self._sent

    @property
    def is_late(self) -> bool:
        """Return whether drafts lag so far behind a moving camera that they would smear."""
        is_drafting = self._pending is not None and self._pending[1] == Detail.DRAFT
        is_slow = is_drafting and time.monotonic() - self._asked_s > _LATE_S
        return is_slow or self._sent - self._seen >= _MOST_UNSEEN

    def listen(self) -> None:
        """Take in what the page has said."""
        with suppress(queue.Empty):
            while True:
                name, value = self._link.actions.get_nowait()
                if name == "webgl":
                    self.has_software_webgl = value == "software"
                elif name == "seen" and value.isdecimal():
                    self._seen = max(self._seen, int(value[:18]))

    def draw(self, framing: Framing | None, is_slow: bool = False) -> None:
        """Follow the camera. With no framing, the browser shows no frame."""
        with self._lock:
            before, self._budget = self._wanted, _SLOW if is_slow else _QUICK
            if (framing and framing.scene) is not (before and before.scene):
                self._cancel()
                self._shown = self.error = None
                self._seen = self._sent
                self._link.show({"frame": False})
            if not (framing and before and framing.matches(before)):
                self._wanted, self._moved_s = framing, time.monotonic()
                if self._pending and self._pending[1] > Detail.DRAFT:
                    self._cancel()
            if framing and framing.scene is not self._opened and not self.error:
                self._opener.offer(object(), partial(self._open, framing.scene))
            self._request_next()

    def _open(self, scene: Scene) -> None:
        """Build the scene's cache here, where the page can show how far that has come."""
        try:
            assert scene.splats is not None
            levels_of(scene.splats)
        except SkyTwinError as error:
            self._fail(str(error))
        else:
            self._opened = scene

    def _detail_shown(self) -> Detail | None:
        shown = self._shown
        return shown[1] if shown and shown[0] is self._wanted else None

    def _detail_due(self, splat_count: int) -> Detail | None:
        shown = self._detail_shown()
        if self.streams and shown is None:
            return Detail.DRAFT
        if shown == Detail.EXACT or time.monotonic() - self._moved_s < _REST_S:
            return None
        merged_first = self.streams and shown == Detail.DRAFT and splat_count > _MANY_SPLATS
        return Detail.MERGED if merged_first else Detail.EXACT

    def _request_next(self) -> None:
        framing, is_behind = self._wanted, self._sent - self._seen >= _MOST_UNSEEN
        if not framing or framing.scene is not self._opened or self._pending or self.error:
            return
        path, store = framing.scene.splats_path, framing.scene.splats
        assert path is not None
        assert store is not None
        if is_behind or (detail := self._detail_due(len(store))) is None:
            return
        draft_pixels = min(max(self._draft_pixels, self._budget.least_pixels), _MOST_PIXELS)
        camera = framing.camera(draft_pixels if detail == Detail.DRAFT else _MOST_PIXELS)
        sky, is_flying = framing.scene.sky or DARK_SKY, self._process.is_flying()
        request = FrameRequest(path, store.folder, sky, camera, detail == Detail.EXACT, is_flying)
        self._asked_s = time.monotonic()
        self._pending = pending = framing, detail
        self._process.request(self._browser, request, partial(self._receive, pending, camera))

    def _receive(
        self, pending: tuple[Framing, Detail], camera: Camera, reply: EncodedFrame | str
    ) -> None:
        with self._lock:
            if pending is not self._pending:
                return
            self._pending = None
            if isinstance(reply, str):
                self._fail(f"The server cannot draw the splats: {reply}")
                return
            if pending[1] == Detail.DRAFT:
                pixels = camera.intrinsics.width * camera.intrinsics.height
                growth = min(max(self._budget.time_s / reply.took_s, 0.5), 2.0) ** 0.7
                self._draft_pixels = pixels * growth
            self._shown = pending
            self._send(camera, reply)
            self._request_next()

    def _send(self, camera: Camera, reply: EncodedFrame) -> None:
        lens = camera.intrinsics
        self._sent += 1
        frame = {
            "number": self._sent,
            "streams": self.streams,
            "colour": reply.colour,
            "depth": reply.depth,
            "eye": camera.position_m.tolist(),
            "axes": camera.rotation_scene_camera.T.tolist(),
            "slopes": [lens.cx / lens.fx, lens.cy / lens.fy],
        }
        self._link.show({"frame": frame})

    def _cancel(self) -> None:
        self._pending = None
        self._process.cancel(self._browser)

    def _fail(self, reason: str) -> None:
        self.error = reason
        log.error("%s", reason)
