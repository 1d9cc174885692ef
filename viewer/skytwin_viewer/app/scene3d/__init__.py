"""The 3D view of one browser. viser only draws: each part here redraws when its inputs change."""

import viser

from skytwin_viewer.app.panels.html import render
from skytwin_viewer.app.scene3d.answers import draw_answers
from skytwin_viewer.app.scene3d.camera import CameraController
from skytwin_viewer.app.scene3d.drones import draw_drones
from skytwin_viewer.app.scene3d.failures import draw_failures
from skytwin_viewer.app.scene3d.marks import draw_marks, mark_layer
from skytwin_viewer.app.scene3d.mismatch import MismatchLayer
from skytwin_viewer.app.scene3d.nodes import Nodes
from skytwin_viewer.app.scene3d.paths import (
    flown_lines,
    ghost_lines,
    plan_lines,
    route_lines,
    tie_lines,
)
from skytwin_viewer.app.scene3d.splat_display import SplatDisplay
from skytwin_viewer.app.scene3d.surroundings import (
    draw_labels,
    draw_mesh_overlay,
    draw_placeholder,
    sky_css,
)
from skytwin_viewer.app.scene3d.tracks import (
    draw_breaks,
    draw_fence,
    draw_track_head,
    track_lines,
    unscored_lines,
)
from skytwin_viewer.app.state import ViewState
from skytwin_viewer.app.websocket import PanelLink
from skytwin_viewer.model.audience.view import AudienceView
from skytwin_viewer.model.camera.views import CameraView
from skytwin_viewer.model.episode.trajectories import pose_if_known
from skytwin_viewer.model.episode.view import EpisodeView
from skytwin_viewer.model.palette import TRACKS


class Scene3d:
    """Draws the flight and the scene in one browser."""

    def __init__(self, client: viser.ClientHandle, link: PanelLink, splats: SplatDisplay) -> None:
        self._client, self._link = client, link
        self._nodes = Nodes(client.scene)
        self._camera = CameraController(client)
        self._mismatch = MismatchLayer(self._nodes)
        self._splats = splats

    def draw(self, state: ViewState, view: EpisodeView) -> None:
        """Draw everything. The flight goes first, so that it is there before the splats arrive."""
        scene = view.entry.result.scene
        failures = state.listing.failures_in(scene) if "failures" in state.layers else ()
        with self._client.atomic():
            camera_view = self._camera.update(state, view, failures)
            self._draw_flight(state, view)
            self._draw_tracks(state, view)
            draw_drones(self._nodes, state, view, camera_view)
            self._nodes.show("failures", draw_failures, failures, self._link.actions)
        self._draw_scene(state, view, camera_view)

    def present(
        self, state: ViewState, view: AudienceView, camera_view: CameraView, finest_from: CameraView
    ) -> None:
        """Draw only what has happened by the playhead, so that the ending is not given away."""
        nodes, t_s = self._nodes, state.playback.t_s
        label_size = max(self._client.camera.image_height / 500, 1.0)
        with self._client.atomic():
            self._camera.move(camera_view)
            nodes.show_lines("route", route_lines, view)
            nodes.show_lines("ties", tie_lines, view)
            nodes.show_lines("flown", flown_lines, view, t_s)
            nodes.show("marks", draw_marks, mark_layer(view, t_s), label_size)
            self._draw_tracks(state, view)
            draw_drones(nodes, state, view, camera_view)
        self._draw_scene(state, view, camera_view, finest_from)

    @property
    def is_loading(self) -> bool:
        return self._splats.is_loading

    def _draw_flight(self, state: ViewState, view: EpisodeView) -> None:
        show, lines, layers = self._nodes.show, self._nodes.show_lines, state.layers
        # From on board, the path runs through the lens and would fill the picture.
        outside = state.camera != "onboard"
        lines("route", route_lines, view, when="route" in layers and outside)
        lines("flown", flown_lines, view, when="flown" in layers and outside)
        lines("unscored", unscored_lines, view, when="flown" in layers and outside)
        show("marks", draw_marks, mark_layer(view), float("labels" in layers))
        decision = view.decision_at(state.playback.t_s)
        probed = state.asked and state.asked.probed
        lines("plan", plan_lines, view, decision, when="plan" in layers and outside and not probed)
        pose = view.pose_at(probed.t_s) if probed else None
        show("answers", draw_answers, probed, pose and pose.yaw_rad, when=bool(probed))
        lines("ghost", ghost_lines, state.ghosts, when="ghosts" in layers)

    def _draw_tracks(self, state: ViewState, view: EpisodeView) -> None:
        show = self._nodes.show
        layers = state.layers if state.camera != "onboard" else state.layers & {"fence"}
        for name in TRACKS:
            drawn = name in layers and name in view.other_tracks
            self._nodes.show_lines(name, track_lines, view, name, when=drawn)
            track, t_s = getattr(view.episode, name), state.playback.t_s
            pose = drawn and track.t_s[0] <= t_s <= track.t_s[-1] and pose_if_known(track, t_s)
            if (head := show(f"{name} head", draw_track_head, name, when=bool(pose))) and pose:
                head.position = pose.position_m
        estimate = "estimated" if "estimated" in view.other_tracks else "flown"
        show("breaks", draw_breaks, view, "labels" in layers, when=estimate in layers)
        show("fence", draw_fence, view.fence, when="fence" in layers and bool(view.fence))

    def _draw_scene(
        self,
        state: ViewState,
        view: EpisodeView,
        camera_view: CameraView,
        finest_from: CameraView | None = None,
    ) -> None:
        show, layers, scene = self._nodes.show, state.layers, view.scene
        area = view.area
        splats_show = scene is not None and scene.splats_path is not None and "splats" in layers
        placeholder = not splats_show or self._splats.needs_placeholder
        show("placeholder", draw_placeholder, scene, area, when=placeholder)
        show("overlay", draw_mesh_overlay, scene, area, when="mesh" in layers)
        show("labels", draw_labels, view.unmarked_landmarks, area, when="labels" in layers)
        self._mismatch.draw(scene, area, wanted="mismatch" in layers)
        self._splats.draw(scene if "splats" in layers else None, view, camera_view, finest_from)
        status = render("status", scene=scene, splats=self._splats, layers=layers)
        status += render("mismatch", words=self._mismatch.status)
        self._link.show(
            {"sky": sky_css(scene.sky if scene else None, camera_view), "status": status}
        )
