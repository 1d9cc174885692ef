"""The interfaces. A new one is one file here, and one line in `INTERFACES`."""

from collections.abc import Callable
from typing import Any

from skytwin_hil.interfaces.huge_bench import HugeBench, HugeBenchSettings
from skytwin_hil.interfaces.native import Native, NativeSettings
from skytwin_hil.interfaces.protocol import Interface
from skytwin_replay.task import Task
from skytwin_scene.scene import Scene
from skytwin_scene.validation import validated

INTERFACES: dict[str, Callable[[dict[str, Any], Task, Scene], Interface]] = {
    "huge-bench": lambda settings, task, scene: HugeBench(
        validated(HugeBenchSettings, settings, "the interface's settings"), task, scene
    ),
    "native": lambda settings, task, scene: Native(
        validated(NativeSettings, settings, "the interface's settings"), task
    ),
}
