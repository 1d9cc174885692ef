"""Whether the scenes that an index's results were judged in are still the same."""

from dataclasses import dataclass, replace

from skytwin_core.files.access import fingerprint
from skytwin_core.utils.errors import SkyTwinError
from skytwin_replay.analysis.metrics.registry import metric_named
from skytwin_replay.analysis.result import Result
from skytwin_replay.episode.scene_resolver import SceneResolver
from skytwin_scene.scene import DEMO, Scene

MESH_CHANGED = (
    "The scene's mesh has changed since this run, and the episode cannot be read to check it again."
)


@dataclass(frozen=True)
class IndexedScene:
    """A scene as it was when a run's episodes were judged."""

    name: str
    source: str
    scaled: bool
    mesh_digest: str | None
    mesh_file: str
    """The file's fingerprint. While that is the same, the mesh need not be read."""

    @staticmethod
    def of(scene: Scene) -> "IndexedScene":
        return IndexedScene(scene.name, scene.source, scene.scaled, _digest(scene), _file(scene))

    def has_changed(self, scenes: SceneResolver) -> bool:
        """Return whether its mesh is now another. A scene that is gone has not changed."""
        try:
            scene = None if self.source == DEMO else scenes.find(None, self.source)
            if scene is None:
                return False
            is_same = _file(scene) == self.mesh_file or _digest(scene) == self.mesh_digest
        except SkyTwinError:
            return True
        return not is_same or scene.scaled != self.scaled


def without_collision_check(result: Result) -> Result:
    """Return a stored result without what rests on a check against an earlier mesh."""
    notes = (*result.notes, MESH_CHANGED)
    if result.metrics.get("collision") is not False:
        return replace(result, notes=notes)
    metrics = {
        name: None if _rests_on_check(result, name) else value
        for name, value in result.metrics.items()
    }
    success = None if result.success else result.success
    return replace(
        result, success=success, metrics=metrics, notes=notes, why_unchecked=MESH_CHANGED
    )


def _rests_on_check(result: Result, name: str) -> bool:
    """Return whether a metric's value holds only if the flight did not collide."""
    if name == "task_done" and result.task != "traversal":
        return False
    metric = metric_named(name)
    return metric.needs_mesh or (metric.is_outcome and bool(result.metrics[name]))


def _digest(scene: Scene) -> str | None:
    return scene.mesh.digest if scene.mesh else None


def _file(scene: Scene) -> str:
    return fingerprint(filter(None, [scene.mesh_path]))
