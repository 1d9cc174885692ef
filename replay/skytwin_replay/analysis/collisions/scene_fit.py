"""Whether a scene's mesh is one that an episode can be checked against at all."""

import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np

from skytwin_replay.analysis.collisions import reasons
from skytwin_replay.episode.episode import Episode
from skytwin_scene.scene import Scene

_RESCALED_MESH = re.compile(r"mesh-[0-9a-f]{6}\.ply")
"""The name that rescaling a scene gives to its mesh."""
_LEAST_RESCALE = 0.002
_LEAST_SIDE_SHARE = 0.01
_SAME_SHAPE = 0.25
"""A mesh that was derived again after a rescale has only roughly its old proportions."""
_BY_ITS_PLACES_M = 100.0


def why_no_mesh(episode: Episode, scene: Scene | None, folder: Path | None) -> str:
    """Return what was wrong with the scene that was given, where it yields no mesh."""
    if scene is not None:
        return f"The scene {scene.name} has no mesh. `skytwin scene info` shows what was found."
    if folder is None:
        return reasons.NO_MESH
    if episode.scene is None:
        return "The episode does not name its scene, so --scenes cannot find it. Pass --scene."
    return f"The folder {folder} holds no scene named {episode.scene}. Check --scenes."


def was_rescaled(episode: Episode, scene: Scene) -> bool:
    """Return whether a scene has another scale than when an episode was flown in it."""
    flown_with = episode.metadata.mesh_digest
    if flown_with is None or scene.mesh is None or flown_with == scene.mesh.digest:
        return False
    if size_m := episode.metadata.mesh_size_m:
        return _is_scaled_copy(size_m, np.ptp(scene.mesh.bounds_m, axis=0).tolist())
    return bool(scene.mesh_path and _RESCALED_MESH.fullmatch(scene.mesh_path.name))


@lru_cache(maxsize=16)
def is_away_from_places(scene: Scene) -> bool:
    """Return whether a scene names places, and its mesh is near none of them."""
    if scene.mesh is None or not scene.places:
        return False
    places_m = np.array([place.position_m for place in scene.places])
    return bool(scene.mesh.clearance_m(places_m).min() > _BY_ITS_PLACES_M)


def scene_notes(episode: Episode, scene: Scene | None) -> tuple[str, ...]:
    """Return a note if the mesh is not the one that the episode was flown with."""
    if scene is None or scene.mesh is None:
        return ()
    flown_with = episode.metadata.mesh_digest
    if flown_with is not None and flown_with != scene.mesh.digest:
        return (f"The mesh of {scene.name} is not the one that this episode was flown with.",)
    if flown_with is None and episode.scene and episode.scene.casefold() != scene.name.casefold():
        return (f"Flown in {episode.scene}, but checked against the mesh of {scene.name}.",)
    return ()


def _is_scaled_copy(before_m: Sequence[float], after_m: list[float]) -> bool:
    """Return whether every side of a mesh's box has grown, or shrunk, by about one factor."""
    sides_m = np.array([before_m, after_m])
    solid = (sides_m > _LEAST_SIDE_SHARE * sides_m.max(axis=1, keepdims=True)).any(axis=0)
    if not solid.any() or not (sides_m[:, solid] > 0).all():
        return False
    growth = np.log(sides_m[1, solid] / sides_m[0, solid])
    mean = abs(growth.mean())
    return bool(mean > _LEAST_RESCALE and np.ptp(growth) < _SAME_SHAPE * mean)
