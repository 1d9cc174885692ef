"""The drone at the playhead, its cameras' frustums, and the ghosts of other flights."""

import numpy as np
import viser

from skytwin_core.geometry.camera import Mount
from skytwin_core.geometry.transforms import Pose, wxyz_from_matrix
from skytwin_viewer.app.scene3d.nodes import Nodes, add_lines, segments
from skytwin_viewer.app.state import ViewState
from skytwin_viewer.model import palette
from skytwin_viewer.model.camera.views import CameraView
from skytwin_viewer.model.episode.view import EpisodeView, aligned_time_s
from skytwin_viewer.model.palette import Rgb

_HUBS = 0.25 * np.array([[1, 1, 0.1], [1, -1, 0.1], [-1, 1, 0.1], [-1, -1, 0.1]])
_TRUE_SIZE_WITHIN_M = 16.0
"""From farther than this, the drone is enlarged so that it stays visible."""


def draw_drones(nodes: Nodes, state: ViewState, view: EpisodeView, camera_view: CameraView) -> None:
    t_s, outside = state.playback.t_s, state.camera != "onboard"
    own = [pose] if outside and (pose := view.pose_at(t_s)) else []
    drones = [(pose, palette.ON_ROUTE) for pose in own]
    for number, ghost in enumerate(state.ghosts if outside and "ghosts" in state.layers else ()):
        if ghost.episode.flown is not None:
            pose = ghost.episode.flown.pose_at(aligned_time_s(t_s, view, ghost))
            drones.append((pose, palette.ghost_colour(number)))
    bodies = [(colour, _scale(pose, camera_view)) for pose, colour in drones]
    for frame, (pose, _) in zip(nodes.show_each("drone", _draw_body, bodies), drones, strict=True):
        frame.position, frame.wxyz = pose.position_m, pose.wxyz

    fitted = [(mount, pose) for pose in own for mount in view.episode.mounts]
    lenses = [(mount, _scale(pose, camera_view) / len(fitted) ** 0.6) for mount, pose in fitted]
    frames = nodes.show_each("lens", _draw_frustum, lenses)
    for frame, (mount, pose) in zip(frames, fitted, strict=True):
        camera = mount.camera_at(pose)
        frame.position = camera.position_m
        frame.wxyz = wxyz_from_matrix(camera.rotation_scene_camera)


def _scale(pose: Pose, camera_view: CameraView) -> float:
    """Return how much to enlarge the drone. It goes in steps, so the model is seldom rebuilt."""
    ratio = max(
        float(np.linalg.norm(pose.position_m - camera_view.eye_m)) / _TRUE_SIZE_WITHIN_M, 1.0
    )
    return float(1.25 ** round(np.log(ratio) / np.log(1.25)))


def _draw_body(api: viser.SceneApi, root: str, colour: Rgb, scale: float) -> None:
    """Draw a quadrotor about a metre across. Its front rotors are orange."""
    angle = np.linspace(0, 2 * np.pi, 21)
    rotor = segments(0.17 * np.column_stack([np.cos(angle), np.sin(angle), 0 * angle]))
    front, rear = (np.concatenate([rotor + hub for hub in hubs]) for hubs in np.split(_HUBS, 2))
    arms = np.stack([0 * _HUBS, _HUBS], axis=1)
    add_lines(api, f"{root}/arms", scale * arms, (24, 28, 36), 4)
    add_lines(api, f"{root}/front", scale * front, (255, 122, 26), 2.5)
    add_lines(api, f"{root}/rear", scale * rear, colour, 2.5)
    api.add_icosphere(
        f"{root}/body", 0.1 * scale, colour, subdivisions=2, scale=(1.7, 1, 0.7), cast_shadow=False
    )


def _draw_frustum(api: viser.SceneApi, root: str, mount: Mount, scale: float) -> None:
    lens = mount.intrinsics
    pixels = np.array([[0, 0], [lens.width, 0], [lens.width, lens.height], [0, lens.height]])
    corners = np.column_stack([(pixels - (lens.cx, lens.cy)) / (lens.fx, lens.fy), np.ones(4)])
    rays = np.stack([0 * corners, corners], axis=1)
    rim = segments(corners[[0, 1, 2, 3, 0]])
    add_lines(api, f"{root}/edges", 0.8 * scale * np.vstack([rays, rim]), (225, 240, 255), 1.2)
    # The top of the image is marked, as a downward camera does not show which way is up.
    add_lines(api, f"{root}/top", 0.8 * scale * rim[:1], (255, 122, 26), 2.5)
