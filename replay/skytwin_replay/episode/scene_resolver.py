"""Finds the scene that an episode is shown and scored in."""

import threading
from pathlib import Path

from skytwin_core.utils.errors import SkyTwinError
from skytwin_scene.scene import DEMO, Scene


class SceneResolver:
    """Finds and opens the scene of each episode, and opens each scene only once.

    It takes the one scene that was given, or else the scene of that name in the given folder, or
    else the scene that the episode recorded.
    """

    def __init__(self, scene: Scene | str | Path | None = None, folder: Path | None = None) -> None:
        if scene is not None and folder is not None:
            raise SkyTwinError("Give --scene or --scenes, not both.")
        if folder is not None and not folder.is_dir():
            raise SkyTwinError(f"{folder}: no such folder. --scenes takes a folder of scenes.")
        self._only = _opened(scene) if isinstance(scene, str | Path) else scene
        self.folder = folder
        self._named = _scenes_in(folder) if folder else {}
        self._opened: dict[str | Path, Scene | SkyTwinError] = {}
        self._lock = threading.Lock()

    @property
    def key(self) -> object:
        """A cache key for what was given.

        Results depend on it, because a flight log takes the name of the scene that it is given.
        """
        return self._only and self._only.source, self.folder

    @property
    def were_given(self) -> bool:
        return self._only is not None or self.folder is not None

    def find(self, name: str | None, recorded_source: str | None) -> Scene | None:
        """Return the scene of an episode that recorded this name and source, or None."""
        if self._only is not None:
            return self._only
        if name is not None and name.casefold() in self._named:
            return self._open(self._named[name.casefold()])
        if recorded_source == DEMO or (recorded_source and Path(recorded_source).exists()):
            return self._open(recorded_source)
        return None

    def _open(self, source: str | Path) -> Scene:
        with self._lock:
            if source not in self._opened:
                try:
                    self._opened[source] = _opened(source)
                except SkyTwinError as error:
                    self._opened[source] = error
        scene = self._opened[source]
        if isinstance(scene, SkyTwinError):
            raise scene
        return scene


def _opened(source: str | Path) -> Scene:
    from skytwin_scene.load import open_scene

    return open_scene(source)


def _scenes_in(folder: Path) -> dict[str, Path]:
    """Return the scenes in a folder, by name.

    Of `yard/`, `yard.toml` and `yard.obj`, the first counts. `yard.mtl` never does.
    """
    from skytwin_scene.load import SCENE_SUFFIXES

    children = sorted(folder.iterdir())
    files = {
        path.stem.casefold(): path
        for suffix in reversed(SCENE_SUFFIXES)
        for path in children
        if path.suffix.lower() == suffix
    }
    return files | {path.name.casefold(): path for path in children if path.is_dir()}
