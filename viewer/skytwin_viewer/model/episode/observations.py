"""What the policy saw at a moment, or the nearest thing to it, labelled for what it is."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from weakref import WeakKeyDictionary

import numpy as np

from skytwin_core.utils.arrays import Image
from skytwin_core.utils.errors import SkyTwinError
from skytwin_replay.episode.episode import Episode, Frame, RolloutRows
from skytwin_scene.render import Renderer, renderer_for
from skytwin_scene.render.onboard import onboard
from skytwin_scene.scene import Scene
from skytwin_viewer.model.episode.trajectories import pose_if_known

RECORDED = "Recorded frames."
FROM_VIDEO = "From the rollout's video."
RENDERED = "Rendered again, with the run's camera."
MESH_ONLY = "The mesh from the run's camera: not what the policy saw."
UNSEEN = "The twin, rendered at this pose. No policy saw it."
REAL = "A real camera's frames, and the twin at the same moment."
NO_POSE = "There is no valid pose to render from."
NOTHING = "No frames were recorded, and there is no scene to draw them from."
NO_CAMERA = "This episode has no camera."

_BACK_M = (6.0, 12.0, 24.0)
_LEAST_CONTRAST = 14.0
"""The standard deviation of grey levels under which a picture shows only a blank surface."""
_TWIN = "_twin"
_SAME_MOMENT_S = 0.1

_Frames = tuple[list[Frame], dict[str, list[Frame]]]
_SORTED: WeakKeyDictionary[Episode, _Frames] = WeakKeyDictionary()
"""Weak, or it would keep a live flight's old snapshots."""


@dataclass(frozen=True, eq=False)
class CameraImages:
    """The pictures of one moment, and where they come from."""

    images: dict[str, Image]
    """By camera."""
    origin: str
    """A sentence that says where the images come from, or why there are none."""
    exact: bool = False
    twins: dict[str, Image] = field(default_factory=dict)
    """The twin's rendering of what a real camera saw, by that camera."""
    error: str = ""
    """Why the recorded frames could not be read, if they could not."""

    @property
    def caption(self) -> str:
        if not self.error:
            return self.origin
        return f"{self.error} {self.origin}" if self.images else self.error


def images_at(episode: Episode, scene: Scene | None, t_s: float) -> CameraImages:
    """Return the frames recorded at a time, or else a rendering from the pose at that time."""
    return _images(latest_frames(episode, t_s), episode, scene, t_s)


def first_images(episode: Episode, scene: Scene | None) -> CameraImages:
    """Return the first image, which a dataset may have given in place of a render."""
    start_s = -math.inf if episode.flown is None else float(episode.flown.t_s[0])
    return _images(_frames(episode)[0][:1], episode, scene, start_s)


def _images(
    frames: Sequence[Frame], episode: Episode, scene: Scene | None, t_s: float
) -> CameraImages:
    if not frames:
        return _rendered(episode, scene, t_s)
    try:
        twins = {f.camera: twin.load() for f in frames if (twin := _twin_of(f, episode))}
        twins = twins or _twins_of_log(frames, episode, scene)
        origin = FROM_VIDEO if isinstance(episode.reported, RolloutRows) else RECORDED
        images = {frame.camera: frame.load() for frame in frames}
        return CameraImages(images, REAL if twins else origin, exact=True, twins=twins)
    except SkyTwinError as error:
        stand_in = _rendered(episode, scene, t_s)
        return CameraImages(stand_in.images, stand_in.origin, error=str(error))


def latest_frames(episode: Episode, t_s: float) -> list[Frame]:
    """Return the newest frames, without those of a camera that a branch has left behind."""
    frames = _frames(episode)[0]
    end = bisect_right(frames, t_s + 1e-6, key=_time_s)
    start = bisect_left(frames, frames[end - 1].t_s, key=_time_s) if end else 0
    return list({frame.camera: frame for frame in frames[start:end]}.values())


def _time_s(frame: Frame) -> float:
    return frame.t_s


def last_clear_sight_s(episode: Episode, scene: Scene | None, contact_s: float) -> float:
    """Return a time before a contact at which the camera showed more than what it was to hit."""
    if (flown := episode.flown) is None:
        return contact_s
    gaps_m = np.linalg.norm(flown.positions_m - flown.pose_at(contact_s).position_m, axis=1)
    for back_m in _BACK_M:
        earlier_s = flown.t_s[(gaps_m >= back_m) & (flown.t_s < contact_s)]
        t_s = float(earlier_s.max(initial=flown.t_s[0]))
        image = next(iter(images_at(episode, scene, t_s).images.values()), None)
        if image is None or image.mean(axis=-1).std() >= _LEAST_CONTRAST:
            break
    return t_s


def _frames(episode: Episode) -> _Frames:
    return _SORTED.get(episode) or _SORTED.setdefault(episode, _sorted_frames(episode))


def _sorted_frames(episode: Episode) -> _Frames:
    """Return the policy's frames, and the twin's renderings by camera, all in order of time."""
    mounted = {mount.name for mount in episode.mounts}
    own: list[Frame] = []
    twins: dict[str, list[Frame]] = {}
    for frame in sorted(episode.frames, key=_time_s):
        camera = frame.camera.removesuffix(_TWIN)
        is_twin = camera in mounted and frame.camera not in mounted
        (twins.setdefault(camera, []) if is_twin else own).append(frame)
    return own, twins


def _twin_of(frame: Frame, episode: Episode) -> Frame | None:
    twins = _frames(episode)[1].get(frame.camera, [])
    after = bisect_left(twins, frame.t_s, key=_time_s)
    either = twins[max(after - 1, 0) : after + 1]
    nearest = min(either, key=lambda twin: abs(twin.t_s - frame.t_s), default=None)
    return nearest if nearest and abs(nearest.t_s - frame.t_s) <= _SAME_MOMENT_S else None


def _twins_of_log(
    frames: Sequence[Frame], episode: Episode, scene: Scene | None
) -> dict[str, Image]:
    """Return the twin as each of a flight log's cameras would see it, where that can be drawn."""
    is_real = episode.metadata.log is not None and episode.metadata.sim is None
    if scene is None or not is_real or (track := episode.best_track) is None:
        return {}
    mounts = {mount.name: mount for mount in episode.mounts}
    cameras = {
        frame.camera: mount.camera_at(pose)
        for frame in frames
        if (mount := frame.mount or mounts.get(frame.camera))
        and (pose := pose_if_known(track, frame.t_s))
    }
    with suppress(SkyTwinError):
        if cameras and (renderer := _renderer(scene)):
            return dict(zip(cameras, renderer.render(list(cameras.values())), strict=True))
    return {}


def _rendered(episode: Episode, scene: Scene | None, t_s: float) -> CameraImages:
    track, steps_s = episode.best_track, episode.step_t_s
    if not episode.mounts or track is None:
        return CameraImages({}, NO_CAMERA)
    try:
        renderer = _renderer(scene) if scene else None
    except SkyTwinError as error:
        return CameraImages({}, str(error))
    if scene is None or renderer is None:
        return CameraImages({}, NOTHING)
    if (pose := pose_if_known(track, t_s)) is None:
        return CameraImages({}, NO_POSE)
    images = renderer.render([mount.camera_at(pose) for mount in episode.mounts])
    delivered = {m.name: m.deliver(image) for m, image in zip(episode.mounts, images, strict=True)}
    seen = steps_s is not None and len(steps_s) > 0 and t_s >= steps_s[0] - 1e-6
    return CameraImages(
        delivered, MESH_ONLY if scene.splats is None else RENDERED if seen else UNSEEN
    )


@lru_cache(maxsize=4)
def _renderer(scene: Scene) -> Renderer | None:
    renderer = renderer_for(scene)
    return renderer and onboard(renderer, scene)
