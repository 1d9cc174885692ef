"""The splats in one browser: the whole scene within a budget, finest near the camera."""

import logging
import math
import time
from functools import partial

import numpy as np
import viser

from skytwin_scene.arrays import Floats
from skytwin_scene.errors import SkyTwinError
from skytwin_scene.overview import overview
from skytwin_scene.scene import Scene
from skytwin_viewer.framing import View
from skytwin_viewer.worker import Worker

log = logging.getLogger("skytwin")

_SETTLE_S = 0.4
_LEAST_TRAVEL_M = 25.0


class SplatLayer:
    def __init__(self, client: viser.ClientHandle, budget: int) -> None:
        self._client, self._budget = client, budget
        self._worker = Worker()
        self._handle: viser.GaussianSplatHandle | None = None
        self._wanted: Scene | None = None
        self._sent: tuple[Scene, Floats] | None = None
        self._eye_m, self._moved_s = np.zeros(3), 0.0
        self.count: int | None = None
        self.error: str | None = None

    @property
    def failed(self) -> bool:
        return self.error is not None

    @property
    def is_loading(self) -> bool:
        return self._wanted is not None and self.count is None and not self.failed

    def draw(self, scene: Scene | None, view: View) -> None:
        scene = scene if scene and scene.splats_path else None
        if not np.allclose(view.eye_m, self._eye_m, atol=0.01):
            self._eye_m, self._moved_s = np.array(view.eye_m), time.monotonic()
        if scene is not self._wanted:
            self._wanted, self._sent, self.count, self.error = scene, None, None, None
        if self._handle is not None:
            self._handle.visible = self.count is not None
        if scene is not None and not self.failed and self._is_stale(view):
            self._worker.offer(object(), partial(self._send, scene, view))

    def _is_stale(self, view: View) -> bool:
        """Each new batch makes the browser stutter, so wait for a rest unless it is far out."""
        if self._sent is None:
            return True
        reach_m = max(_LEAST_TRAVEL_M, 0.3 * math.dist(view.eye_m, view.target_m))
        travelled = math.dist(view.eye_m, self._sent[1]) / reach_m
        return travelled > (1 if time.monotonic() - self._moved_s > _SETTLE_S else 3)

    def _send(self, scene: Scene, view: View) -> None:
        try:
            store = scene.splats
        except SkyTwinError as error:
            self.error = str(error)
            log.error("%s", error)
            return
        assert store is not None
        focal_px = self._client.camera.image_height / 2 / math.tan(view.fov_rad / 2)
        cut = overview(store, view.eye_m, focal_px, self._budget)
        if scene is not self._wanted:
            return
        arrays = cut.centres_m, cut.covariances, cut.rgb, cut.opacities
        if self._handle is None:
            self._handle = self._client.scene.add_gaussian_splats("/splats", *arrays)
        else:
            self._handle.set_gaussians(*arrays)
        self._sent, self.count = (scene, view.eye_m), len(cut)
