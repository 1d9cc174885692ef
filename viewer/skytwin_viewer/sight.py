"""What the policy saw at a moment, or the nearest thing to it, labelled for what it is."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from skytwin_replay.episode import Episode, Frame, RolloutRows
from skytwin_scene.arrays import Image
from skytwin_scene.errors import SkyTwinError
from skytwin_scene.render import Renderer, renderer_for
from skytwin_scene.scene import Scene

RECORDED = "Recorded frames."
FROM_VIDEO = "From the rollout's video."
RENDERED = "Rendered again, with the run's camera."
MESH_ONLY = "The mesh from the run's camera: not what the policy saw."
NOTHING = "No frames were recorded, and there is no scene to draw them from."
NO_CAMERA = "This episode has no camera."


@dataclass(frozen=True, eq=False)
class Sight:
    images: dict[str, Image]
    """By camera."""
    origin: str
    exact: bool = False


def sight(episode: Episode, scene: Scene | None, t_s: float) -> Sight:
    return _sight(latest_frames(episode, t_s), episode, scene, t_s)


def first_sight(episode: Episode, scene: Scene | None) -> Sight:
    """The first image, which a dataset may have given in place of a render."""
    return _sight(episode.frames[:1], episode, scene, -math.inf)


def _sight(frames: Sequence[Frame], episode: Episode, scene: Scene | None, t_s: float) -> Sight:
    if not frames:
        return _rendered(episode, scene, t_s)
    try:
        origin = FROM_VIDEO if isinstance(episode.reported, RolloutRows) else RECORDED
        return Sight({frame.camera: frame.load() for frame in frames}, origin, exact=True)
    except SkyTwinError as error:
        stand_in = _rendered(episode, scene, t_s)
        return Sight(stand_in.images, f"{error} {stand_in.origin * bool(stand_in.images)}")


def latest_frames(episode: Episode, t_s: float) -> list[Frame]:
    """The newest frames, without those of a camera that a branch has left behind."""
    taken = [frame for frame in episode.frames if frame.t_s <= t_s + 1e-6]
    return list({frame.camera: frame for frame in taken if frame.t_s == taken[-1].t_s}.values())


def _rendered(episode: Episode, scene: Scene | None, t_s: float) -> Sight:
    if not episode.mounts or episode.flown is None:
        return Sight({}, NO_CAMERA)
    try:
        renderer = _renderer(scene) if scene else None
    except SkyTwinError as error:
        return Sight({}, str(error))
    if scene is None or renderer is None:
        return Sight({}, NOTHING)
    pose = episode.flown.pose_at(t_s)
    images = renderer.render([mount.camera_at(pose) for mount in episode.mounts])
    delivered = {m.name: m.deliver(image) for m, image in zip(episode.mounts, images, strict=True)}
    return Sight(delivered, MESH_ONLY if scene.splats is None else RENDERED)


@lru_cache(maxsize=4)
def _renderer(scene: Scene) -> Renderer | None:
    return renderer_for(scene)
