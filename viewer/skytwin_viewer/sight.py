"""What the policy saw at a moment, or the nearest thing to it, labelled for what it is."""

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
    frames = latest_frames(episode, t_s)
    if not frames:
        return _rendered(episode, scene, t_s)
    try:
        origin = FROM_VIDEO if isinstance(episode.reported, RolloutRows) else RECORDED
        return Sight({frame.camera: frame.load() for frame in frames}, origin, exact=True)
    except SkyTwinError as error:
        stand_in = _rendered(episode, scene, t_s)
        return Sight(stand_in.images, f"{error} {stand_in.origin * bool(stand_in.images)}")


def latest_frames(episode: Episode, t_s: float) -> list[Frame]:
    """Each camera's newest frame."""
    return list({f.camera: f for f in episode.frames if f.t_s <= t_s + 1e-6}.values())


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
