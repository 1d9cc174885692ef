"""HUGE-Bench's eight tasks and AerialDojo's two searches, generated in any scene."""

import zlib
from collections.abc import Callable

import numpy as np

from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.tasks import landmarks, outlines, search, traversal
from skytwin_hil.tasks.sampling import Length, Request, plain_name
from skytwin_replay.episode.task import SEARCH_KINDS, Task, TaskKind
from skytwin_scene.render import Renderers, renderer_for
from skytwin_scene.scene import Scene

__all__ = ["Length", "generate_task", "mixed_seed", "target_names"]

_GENERATORS: dict[TaskKind, Callable[[Request], Task]] = {
    "landing": landmarks.landing,
    "orbit-h": landmarks.orbit_at_height,
    "orbit-r": landmarks.orbit_at_radius,
    "spiral-down": landmarks.spiral_down,
    "inspection-b": outlines.building_inspection,
    "inspection-r": outlines.road_inspection,
    "mapping": outlines.mapping,
    "traversal": traversal.traversal,
    "semantic-goal": search.semantic_goal,
    "image-goal": search.image_goal,
}


def generate_task(
    kind: TaskKind,
    scene: Scene,
    seed: int = 0,
    *,
    target: str | None = None,
    length: Length | None = None,
    renderers: Renderers = renderer_for,
) -> Task:
    """The same arguments give the same task. The seed draws whatever is not given.

    `target` names the landmark, outline or object; for a traversal, what stands in the way.
    `length` is for the searches.
    """
    if kind not in _GENERATORS:
        raise SkyTwinError(f"There is no task `{kind}`. Choose from: {', '.join(_GENERATORS)}.")
    if length is not None and kind not in SEARCH_KINDS:
        raise SkyTwinError(f"`{kind}` takes no length. Only {' and '.join(SEARCH_KINDS)} do.")
    # The two searches share their draws, so that one seed asks for one flight in two ways.
    stream = zlib.crc32(b"search" if kind in SEARCH_KINDS else kind.encode())
    rng = np.random.default_rng([stream, mixed_seed(seed, target) % 2**64])
    return _GENERATORS[kind](Request(kind, scene, rng, target, length, renderers))


def mixed_seed(seed: int, target: str | None) -> int:
    """Return the seed with a target's name mixed in, so that each target has draws of its own.

    Mixing it in again gives the seed back. That is for callers who choose each task's draws.
    """
    name = b"" if target is None else plain_name(target).encode(errors="surrogatepass")
    return int(seed) ^ zlib.crc32(name)


def target_names(kind: TaskKind, scene: Scene) -> list[str]:
    """The names among which the seed picks, when `generate_task` is given no target."""
    if kind in outlines.OUTLINE_KINDS:
        names = [outline.name for outline in outlines.outlines_for(kind, scene)]
    elif kind == "traversal":
        names = [obstacle.name for obstacle in traversal.named_obstacles(scene)]
    elif kind in SEARCH_KINDS:
        names = [place.name for place in scene.objects or scene.landmarks]
    else:
        names = [place.name for place in scene.landmarks or scene.objects]
    return list(dict.fromkeys(names))
