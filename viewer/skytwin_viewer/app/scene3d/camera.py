"""Moving the browser's camera. In `orbit` it is the user's, once the flight has been framed."""

import math

import numpy as np
import viser

from skytwin_viewer.app.scene3d.answers import answers_view
from skytwin_viewer.app.state import ViewState
from skytwin_viewer.model.camera.views import CameraView, chase_view, onboard_view, overview_of
from skytwin_viewer.model.episode.view import EpisodeView
from skytwin_viewer.model.query import Failures

_NEAR_M, _FAR_M = 0.3, 30_000.0


class CameraController:
    def __init__(self, client: viser.ClientHandle) -> None:
        self._camera = client.camera
        self._placed_for: object = None
        self._placed: CameraView | None = None
        self._aspect = 0.0

    def update(self, state: ViewState, view: EpisodeView, failures: Failures) -> CameraView:
        """Move the camera if it is due, and say where it is. The failures are framed too."""
        flown, t_s = view.path, state.playback.t_s
        rides = state.camera != "orbit" and flown is not None
        due = (state.framings, t_s if rides else None)
        if due != self._placed_for or self._only_the_window_changed():
            self._placed_for = due
            mesh = view.mesh
            aspect = self._aspect = self._camera.aspect
            if not rides and state.asked:
                self.move(answers_view(view, state.asked.probed, aspect))
            elif not rides and failures:
                points_m = np.vstack([view.whole_points_m, *(each.position_m for each in failures)])
                self.move(overview_of(points_m, aspect, mesh, None, elevations_deg=(50,)))
            elif flown is None or not rides:
                self.move(overview_of(view.whole_points_m, aspect, mesh, view.contact))
            elif state.camera == "chase":
                self.move(chase_view(flown, t_s, mesh))
            else:
                self.move(onboard_view(flown.pose_at(t_s), view.episode.mounts))
        camera = self._camera
        return CameraView(camera.position, camera.look_at, camera.fov, camera.up_direction)

    def move(self, camera_view: CameraView) -> None:
        camera, self._placed = self._camera, camera_view
        camera.near, camera.far, camera.fov = _NEAR_M, _FAR_M, camera_view.fov_rad
        camera.position = camera_view.eye_m
        camera.look_at = camera_view.target_m
        camera.up_direction = camera_view.up

    def _only_the_window_changed(self) -> bool:
        """Return whether the window changed shape while the user left the camera where it was."""
        camera, placed = self._camera, self._placed
        if placed is None or camera.aspect == self._aspect:
            return False
        slack_m = 1e-3 * math.dist(placed.eye_m, placed.target_m)
        return math.dist(camera.position, placed.eye_m) <= slack_m
