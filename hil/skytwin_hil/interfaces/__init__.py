"""The interfaces. A new one is one file here, and one line in `INTERFACES`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from skytwin_hil.interfaces.aerialdojo import AerialDojo, AerialDojoSettings
from skytwin_hil.interfaces.huge_bench import HugeBench, HugeBenchSettings
from skytwin_hil.interfaces.native import Native, NativeSettings
from skytwin_hil.interfaces.protocol import Interface
from skytwin_replay.task import Task
from skytwin_scene.scene import Scene
from skytwin_scene.validation import validated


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
