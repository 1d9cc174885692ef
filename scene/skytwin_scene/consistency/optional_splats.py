"""A scene's splats for scoring, which must neither wait for them nor fail because of them."""

from dataclasses import dataclass
from functools import lru_cache

from skytwin_core.files.file_cache import is_derived
from skytwin_core.utils.errors import SkyTwinError
from skytwin_scene.scene import Scene
from skytwin_scene.splats.store import CACHE_VERSION, SplatStore

MAX_SPLATS_TO_INDEX = 2_000_000
"""Scoring indexes a scene up to this size by itself, which takes a few seconds."""

_NOT_COMPARED = "The flight was not compared with the splats"


@dataclass(frozen=True, eq=False)
class IndexedSplats:
    store: SplatStore | None = None
    notes: tuple[str, ...] = ()
    """Why there is no store, in a scene that has splats."""
    key: str = ""
    """Identifies the splats in the cache of results."""


@lru_cache(maxsize=16)
def splats_if_indexed(scene: Scene | None) -> IndexedSplats:
    """Return a scene's splats if they are indexed already, or few enough to index now.

    This is decided once for each opening of a scene. Without a mesh there is nothing to compare
    them with, so none are returned.
    """
    if scene is None or scene.splats_path is None or scene.mesh_path is None or not scene.scaled:
        return IndexedSplats()
    from skytwin_scene.splats.source import open_source, source_files

    try:
        files = source_files(scene.splats_path)
        if is_derived("splats", CACHE_VERSION, files) or (
            open_source(scene.splats_path).listed_count <= MAX_SPLATS_TO_INDEX
        ):
            store = scene.splats
            assert store is not None
            return IndexedSplats(store, key=store.folder.name)
        note = f"{_NOT_COMPARED}: they are many, and `skytwin scene check` has yet to index them."
    except (SkyTwinError, OSError) as error:
        note = f"{_NOT_COMPARED}. {error}"
    return IndexedSplats(notes=(note,), key=note)
