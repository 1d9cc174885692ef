"""The interfaces. A new one is one file here, and one line in `INTERFACES`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from skytwin_core.utils.validation import validated
from skytwin_hil.interfaces.aerialdojo import AerialDojo, AerialDojoSettings
from skytwin_hil.interfaces.base import Interface
from skytwin_hil.interfaces.huge_bench import HugeBench, HugeBenchSettings
from skytwin_hil.interfaces.native import Native, NativeSettings
from skytwin_replay.episode.config import ComponentConfig
from skytwin_replay.episode.episode import Episode
from skytwin_replay.episode.task import Task
from skytwin_scene.scene import Scene

_ROLLOUT_SETTINGS = ("exec_steps", "smooth_overlap")


@dataclass(frozen=True)
class Maker:
    settings: type
    make: Callable[[Any, Task, Scene], Interface]

    def __call__(self, settings: dict[str, Any], task: Task, scene: Scene) -> Interface:
        return self.make(
            validated(self.settings, settings, "The interface's settings"), task, scene
        )


INTERFACES = {
    "native": Maker(NativeSettings, Native),
    "huge-bench": Maker(HugeBenchSettings, HugeBench),
    "aerialdojo": Maker(AerialDojoSettings, AerialDojo),
}


def flown_through(episode: Episode) -> ComponentConfig:
    """The interface that an episode records, or else that of its benchmark."""
    spec = episode.settings.get("spec")
    if isinstance(spec, dict) and "interface" in spec:
        return validated(ComponentConfig, spec["interface"], episode.path)
    if episode.task.is_search:
        return ComponentConfig("aerialdojo")
    settings = {k: str(v).lower() for k, v in episode.settings.items() if k in _ROLLOUT_SETTINGS}
    if episode.task.kind == "traversal" and any(mount.pitch_deg for mount in episode.mounts):
        settings["camera"] = "released"
    return ComponentConfig("huge-bench", settings)
