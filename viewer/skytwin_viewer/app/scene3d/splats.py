"""The splats in one browser: the whole scene within a budget, finest in view and by the flight."""

import logging
import math
import time
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol

import numpy as np
import viser

from skytwin_core.geometry.camera import Camera, Intrinsics
from skytwin_core.utils.arrays import Floats
from skytwin_core.utils.errors import SkyTwinError
from skytwin_scene.scene import Scene
from skytwin_scene.splats.lod.select import LodViewpoint
from skytwin_scene.splats.lod.web import FINEST_PX, Overview, overview_for
from skytwin_viewer.app.worker import BackgroundJob
from skytwin_viewer.model.bounds import Area
from skytwin_viewer.model.camera.views import CameraView

log = logging.getLogger("skytwin")

MOST_SPLATS = 10_000_000
"""Whatever the budget: with twice as many, viser's sorter runs out of memory."""
COARSE_SPLATS = 60_000

_SETTLE_S = 0.4
_LEAST_GAP_S = 4.0
_ASIDE = 0.25
"""What a splat out of view counts for, when the budget is short."""
_VIEW_MARGIN = 1.3
_TURN_RAD = math.radians(12)


class Subject(Protocol):
    """What is being looked at, such as a flight. The splats under its points come first."""

    @property
    def points_m(self) -> Floats: ...

    @property
    def area(self) -> Area: ...


@dataclass(frozen=True, eq=False)
class SplatRequest:
    """All that decides which splats are sent."""

    subject: Subject
    camera_view: CameraView
    aspect: float
    height_px: int
    all_round: bool = False
    """The camera will move on without asking again, so no direction is favoured."""

    @property
    def focal_px(self) -> float:
        return max(self.height_px, 1) / 2 / math.tan(self.camera_view.fov_rad / 2)

    @property
    def forward(self) -> Floats:
        ray_m = self.camera_view.target_m - self.camera_view.eye_m
        return np.asarray(ray_m / max(math.hypot(*ray_m), 1e-9))

    def lod_viewpoint(self) -> LodViewpoint:
        lod_viewpoint = LodViewpoint(
            self.camera_view.eye_m, FINEST_PX / self.focal_px, route_m=self.subject.points_m
        )
        if self.all_round:
            return lod_viewpoint
        # A square picture, since the browser's camera may be rolled.
        half_px = max(_VIEW_MARGIN * max(self.aspect, 1) * self.height_px / 2, 1)
        side_px = round(2 * half_px)
        lens = Intrinsics(side_px, side_px, self.focal_px, self.focal_px, half_px, half_px)
        camera = Camera.looking_at(lens, self.camera_view.eye_m, self.camera_view.target_m)
        return replace(
            lod_viewpoint, sides=LodViewpoint.through(camera, FINEST_PX).sides, aside=_ASIDE
        )


@dataclass(frozen=True, eq=False)
class Batch:
    """The set of splats that was last sent to the browser."""

    request: SplatRequest
    near_m: float
    """A tenth of its splats are nearer to the eye than this."""
    is_short: bool
    """The budget set its detail, so it matters where the camera points and the flight goes."""
    sent_s: float

    def misfit(self, request: SplatRequest) -> float:
        """Return how badly this batch suits a request. Above 1, other splats would look better."""
        old = self.request
        travel = math.dist(request.camera_view.eye_m, old.camera_view.eye_m) / max(
            0.4 * self.near_m, 1e-6
        )
        zoom = abs(math.log(request.focal_px / old.focal_px)) / math.log(1.3)
        if not self.is_short:
            return max(travel, zoom)
        turn = math.dist(request.forward, old.forward) / _TURN_RAD
        return max(travel, zoom, turn, 2.0 * (request.subject.area != old.subject.area))


class SplatLayer:
    """Chooses splats for the camera in the background, and sends them to one browser."""

    def __init__(self, client: viser.ClientHandle, budget: int) -> None:
        self._client, self._budget = client, min(budget, MOST_SPLATS)
        self._worker = BackgroundJob()
        self._handle: viser.GaussianSplatHandle | None = None
        self._scene: Scene | None = None
        self._batch: Batch | None = None
        self._aim_m: Floats = np.zeros(6)
        self._moved_s = 0.0
        self.count: int | None = None
        self.total = 0
        self.error: str | None = None

    @property
    def failed(self) -> bool:
        return self.error is not None

    @property
    def is_loading(self) -> bool:
        return self._scene is not None and self._batch is None and not self.failed

    @property
    def is_refining(self) -> bool:
        return self.is_loading or self._worker.busy

    @property
    def status(self) -> str:
        """Return what the last batch holds, in words."""
        count = self.count or 0
        share = f" of {self.total:,}" if count < self.total else ""
        work = " · loading detail…" if self.is_refining else ""
        return f"{count:,} splats shown{share} · base colour only{work}"

    def draw(
        self, scene: Scene | None, subject: Subject, camera_view: CameraView, all_round: bool
    ) -> None:
        scene, now_s = scene if scene and scene.splats_path else None, time.monotonic()
        aim_m = np.append(camera_view.eye_m, camera_view.target_m)
        if not np.allclose(aim_m, self._aim_m, atol=0.01):
            self._aim_m, self._moved_s = aim_m, now_s
        if scene is not self._scene:
            self._scene = scene
            self._batch = self.count = self.error = None
        if self._handle is not None:
            self._handle.visible = self.count is not None
        camera = self._client.camera
        request = SplatRequest(subject, camera_view, camera.aspect, camera.image_height, all_round)
        if scene is not None and not self.failed and self._is_stale(request, now_s):
            self._worker.offer(object(), partial(self._send, scene, request))

    def _is_stale(self, request: SplatRequest, now_s: float) -> bool:
        """Return whether to send a new batch.

        Each makes the browser stutter, so it waits for the camera to rest, unless the old batch
        suits very badly.
        """
        if (batch := self._batch) is None:
            return True
        if now_s - self._moved_s > _SETTLE_S:
            return batch.misfit(request) > 1
        return now_s - batch.sent_s > _LEAST_GAP_S and batch.misfit(request) > 4

    def _send(self, scene: Scene, request: SplatRequest) -> None:
        try:
            store = scene.splats
            assert store is not None
            coarse = self.count is None and min(len(store), self._budget) > 4 * COARSE_SPLATS
            budget = COARSE_SPLATS if coarse else self._budget
            splats = overview_for(store, request.lod_viewpoint(), request.focal_px, budget)
        except SkyTwinError as error:
            self.error = str(error)
            log.error("%s", error)
            return
        if scene is self._scene:
            self._show(splats)
        # Sending takes a while, in which the browser may have moved on to another scene.
        if scene is self._scene:
            self.total, self.count = len(store), len(splats)
            if not coarse:
                is_short = len(store) > budget and len(splats) > 0.8 * budget
                self._batch = Batch(
                    request, _near_m(splats, request.camera_view), is_short, time.monotonic()
                )

    def _show(self, splats: Overview) -> None:
        arrays = splats.centres_m, splats.covariances, splats.rgb, splats.opacities
        if self._handle is None:
            self._handle = self._client.scene.add_gaussian_splats("/splats", *arrays)
        else:
            self._handle.set_gaussians(*arrays)


def _near_m(splats: Overview, camera_view: CameraView) -> float:
    sample_m = splats.centres_m[:: len(splats) // 4096 + 1]
    if len(sample_m) == 0:
        return math.dist(camera_view.eye_m, camera_view.target_m)
    return float(np.quantile(np.linalg.norm(sample_m - camera_view.eye_m, axis=1), 0.1))
