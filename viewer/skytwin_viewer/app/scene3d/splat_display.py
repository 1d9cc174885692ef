"""Who draws the splats in one browser: the browser, the server, or each in turn."""

import time

import viser

from skytwin_core.utils.progress import underway
from skytwin_scene.scene import Scene
from skytwin_viewer.app.frames.layer import FrameLayer, Framing
from skytwin_viewer.app.options import Options
from skytwin_viewer.app.scene3d.splats import SplatLayer, Subject
from skytwin_viewer.model.camera.views import CameraView

_SLOW_S = 3.0


class SplatDisplay:
    """Shows a scene's splats in the way that `Options.render` and the browser's WebGL call for."""

    def __init__(self, client: viser.ClientHandle, frames: FrameLayer, options: Options) -> None:
        self._camera, self._render = client.camera, options.render
        self._frames, self._splats = frames, SplatLayer(client, options.splat_budget)
        self._scene: Scene | None = None
        self._asked_s = 0.0

    def draw(
        self,
        scene: Scene | None,
        subject: Subject,
        camera_view: CameraView,
        finest_from: CameraView | None = None,
    ) -> None:
        """Draw the splats. A camera on a planned path gives its closest view as `finest_from`."""
        scene, frames = scene if scene and scene.splats_path else None, self._frames
        if scene is not self._scene:
            self._scene, self._asked_s = scene, time.monotonic()
        frames.listen()
        if frames.has_software_webgl is None:
            return
        is_chosen = self._render == "auto" and frames.has_software_webgl
        frames.streams = self._render == "server" or is_chosen
        is_planned = finest_from is not None
        if not frames.streams:
            self._splats.draw(scene, subject, finest_from or camera_view, all_round=is_planned)
        size_px = self._camera.image_width, self._camera.image_height
        is_drawn = self._render != "browser" and min(size_px) > 0
        framing = Framing(scene, camera_view, *size_px) if scene and is_drawn else None
        frames.draw(framing, is_slow=is_planned)

    @property
    def error(self) -> str | None:
        return self._frames.error if self._frames.streams else self._splats.error

    @property
    def is_loading(self) -> bool:
        """Return whether a presentation should wait for the picture."""
        if self._frames.has_software_webgl is None or self._frames.streams:
            is_awaited = self._is_blank or self._frames.is_late
            return self._scene is not None and is_awaited and not self.error
        return self._splats.is_loading

    @property
    def needs_placeholder(self) -> bool:
        """Return whether there are no splats to show, and may be none for minutes."""
        is_slow = self._is_blank and time.monotonic() - self._asked_s > _SLOW_S
        return self.error is not None or is_slow

    @property
    def status(self) -> str:
        """Return what the browser shows of the splats, in words."""
        frames, splats, scene = self._frames, self._splats, self._scene
        if self.error:
            return self.error
        if self._is_blank or scene is None or scene.splats is None:
            work = (f"{label}: {share:.0%}" for label, share in underway.copy().items())
            return f"loading splats… {', '.join(work)}"
        if frames.is_exact:
            return f"{len(scene.splats):,} splats shown · drawn on the server"
        if frames.streams:
            return f"{len(scene.splats):,} splats · drawn on the server · loading detail…"
        return splats.status

    @property
    def _is_blank(self) -> bool:
        return not self._frames.has_frame if self._frames.streams else self._splats.count is None
