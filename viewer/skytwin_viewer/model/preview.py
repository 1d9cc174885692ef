"""Pictures that need not be exact: a draft film's, and a report's maps."""

from skytwin_scene.render import Renderer, renderer_for
from skytwin_scene.scene import Scene

MOST_EXACT_SPLATS = 5_000_000
"""In a smaller scene, choosing what to merge takes about as long as drawing it all."""
_LOD_PX = 2.0


def draft_renderer(scene: Scene) -> Renderer | None:
    """In a large scene, it merges far splats."""
    is_large = scene.splats is not None and len(scene.splats) > MOST_EXACT_SPLATS
    return renderer_for(scene, _LOD_PX if is_large else None)
