"""The interfaces. A new one is one file here, and one line in `INTERFACES`."""

from collections.abc import Callable
from typing import Any, TypeVar

from skytwin_hil.interfaces.aerialdojo import AerialDojo, AerialDojoSettings
from skytwin_hil.interfaces.huge_bench import HugeBench, HugeBenchSettings
from skytwin_hil.interfaces.native import Native, NativeSettings
from skytwin_hil.interfaces.protocol import Interface
from skytwin_replay.task import Task
from skytwin_scene.scene import Scene
from skytwin_scene.validation import validated

_Settings = TypeVar("_Settings")
_Maker = Callable[[_Settings, Task, Scene], Interface]


def _checking(kind: type[_Settings], make: _Maker[_Settings]) -> _Maker[dict[str, Any]]:
    where = "The interface's settings"
    return lambda settings, task, scene: make(validated(kind, settings, where), task, scene)


INTERFACES: dict[str, _Maker[dict[str, Any]]] = {
    "native": _checking(NativeSettings, Native),
    "huge-bench": _checking(HugeBenchSettings, HugeBench),
    "aerialdojo": _checking(AerialDojoSettings, AerialDojo),
}
"""Each is made from its settings, the task and the scene."""
