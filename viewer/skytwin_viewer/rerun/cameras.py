"""The drone's cameras: where they were, what the policy saw, and the mesh's depth from there."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import rerun as rr

from skytwin_core.files.png import png_bytes
from skytwin_core.geometry.camera import Intrinsics, Mount
from skytwin_core.geometry.transforms import Pose
from skytwin_core.utils.arrays import Floats
from skytwin_replay.episode.trajectory import Trajectory
from skytwin_scene.mesh.collision import Mesh
from skytwin_viewer.model.episode.observations import CameraImages, images_at
from skytwin_viewer.model.episode.view import EpisodeView
from skytwin_viewer.rerun.incremental import IncrementalSender, child

CAMERAS = "/world/cameras"
GOAL_PICTURE = "/goal"

_MOST_RECORDED, _MOST_RENDERED = 1000, 60
_AIM_PERIOD_S = 0.05
_DEPTH_WIDTH_PX = 128


def image_path(camera: str) -> str:
    return f"{child(CAMERAS, camera)}/image"


def depth_path(camera: str) -> str:
    return f"{child(CAMERAS, camera)}/depth"


class Cameras:
    """Sends the cameras' poses, pictures and depth images."""

    def __init__(self, sender: IncrementalSender) -> None:
        self._sender = sender
        self.names: list[str] = []
        """Those that have a picture."""
        self.origin = ""
        """Where the pictures come from, in a sentence."""

    def send(self, view: EpisodeView) -> None:
        episode, scene = view.episode, view.scene
        if track := view.path:
            for mount in episode.mounts:
                self._send_aim(mount, track)
        for t_s in self._picture_times_s(view):
            seen, pose = images_at(episode, scene, t_s), view.pose_at(t_s)
            self._send_images(t_s, seen, episode.mounts)
            for mount in episode.mounts:
                if pose and scene and scene.mesh and mount.name in seen.images:
                    self._send_depth(t_s, mount, pose, scene.mesh)

    def _picture_times_s(self, view: EpisodeView) -> list[float]:
        """Return the times of the pictures that are new, thinned evenly if they are many."""
        frames = view.episode.frames
        if frames:
            times_s = np.unique([f.t_s for f in frames[self._sender.unsent("frames", len(frames))]])
        elif self.names or view.entry.is_live():
            return []  # Rendering would take the processor from the flight.
        else:
            times_s = view.step_times_s
        count = min(len(times_s), _MOST_RECORDED if frames else _MOST_RENDERED)
        return list(times_s[np.linspace(0, len(times_s) - 1, count).round().astype(int)].tolist())

    def _send_aim(self, mount: Mount, track: Trajectory) -> None:
        """Send a camera's own poses, since a gimbal does not turn with the body."""
        path = child(CAMERAS, mount.name)
        new = track[self._sender.unsent(path, len(track))]
        if not new:
            return
        ticks = new.t_s // _AIM_PERIOD_S
        new = new[np.append(ticks[1:] != ticks[:-1], True)]
        aims = [
            mount.camera_at(Pose(*pose)) for pose in zip(new.positions_m, new.wxyz, strict=True)
        ]
        columns = rr.Transform3D.columns(
            translation=np.array([aim.position_m for aim in aims]),
            mat3x3=np.array([aim.rotation_scene_camera for aim in aims]),
        )
        self._sender.over(new.t_s, path, columns)

    def _send_images(self, t_s: float, seen: CameraImages, mounts: Sequence[Mount]) -> None:
        self.origin = seen.caption if seen.images or not self.names else self.origin
        twins = {f"{name}: twin": image for name, image in seen.twins.items()}
        lenses = {mount.name: mount.intrinsics for mount in mounts}
        for name, image in (seen.images | twins).items():
            if name not in self.names:
                self.names.append(name)
            picture = rr.EncodedImage(contents=png_bytes(image), media_type="image/png")
            self._sender.at(t_s, image_path(name), picture)
            if name in lenses:
                # A policy may get its frames squashed, and a dataset's may be of any size.
                lens = lenses[name].resized(image.shape[1], image.shape[0])
                self._sender.at(t_s, image_path(name), _pinhole(lens))

    def _send_depth(self, t_s: float, mount: Mount, pose: Pose, mesh: Mesh) -> None:
        width = min(mount.intrinsics.width, _DEPTH_WIDTH_PX)
        height = max(round(width * mount.intrinsics.height / mount.intrinsics.width), 1)
        lens, path = mount.intrinsics.resized(width, height), depth_path(mount.name)
        if path not in self._sender.paths:
            self._sender.always(path, _pinhole(lens))
        depth_m = mesh.depth_m(replace(mount.camera_at(pose), intrinsics=lens))
        self._sender.at(t_s, path, rr.DepthImage(_known(depth_m), meter=1.0, colormap="turbo"))


def _known(depth_m: Floats) -> Floats:
    """Return depths with 0 for no reading, as Rerun expects."""
    return np.where(np.isfinite(depth_m), depth_m, 0).astype(np.float32)


def _pinhole(lens: Intrinsics) -> rr.Pinhole:
    return rr.Pinhole(
        image_from_camera=np.array([[lens.fx, 0, lens.cx], [0, lens.fy, lens.cy], [0, 0, 1]]),
        resolution=[lens.width, lens.height],
        camera_xyz=rr.ViewCoordinates.RDF,
        image_plane_distance=1.2,
        color=(225, 240, 255),
    )
