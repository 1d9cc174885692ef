"""A scene's splats for scoring, which must neither wait for them nor fail because of them."""

from dataclasses import dataclass
from functools import lru_cache

from skytwin_core.files.file_cache import is_derived
from skytwin_core.utils.errors import SkyTwinError
from skytwin_scene.scene import Scene
from skytwin_scene.splats.source import open_source, source_files
from skytwin_scene.splats.store import CACHE_VERSION, SplatStore

MOST_INDEXED_UNASKED = 2_000_000
"""So many splats take a few seconds."""

_NOT_COMPARED = "The flight was not compared with the splats"


@dataclass(frozen=True, eq=False)
class AtHand:
    store: SplatStore | None = None
    notes: tuple[str, ...] = ()
    """Why there is no store, in a scene that has splats."""
    key: str = ""
    """For a cache of what was concluded from them."""


@lru_cache(maxsize=16)
def splats_at_hand(scene: Scene | None) -> AtHand:
    """Decided once for each opening of a scene. With no mesh, there is nothing to compare."""
    if scene is None or scene.splats_path is None or scene.mesh_path is None or not scene.scaled:
        return AtHand()
    try:
        files = source_files(scene.splats_path)
        if is_derived("splats", CACHE_VERSION, files) or (
            open_source(scene.splats_path).listed_count <= MOST_INDEXED_UNASKED
        ):
            store = scene.splats
            assert store is not None
            return AtHand(store, key=store.folder.name)
        note = f"{_NOT_COMPARED}: they are many, and `skytwin scene check` has yet to index them."
    except (SkyTwinError, OSError) as error:
        note = f"{_NOT_COMPARED}. {error}"
    return AtHand(notes=(note,), key=note)
