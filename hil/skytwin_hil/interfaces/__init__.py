"""The interfaces. A new one is a module with an `InterfaceKind`, and one line in `INTERFACES`."""

from typing import Any

from skytwin_core.utils.registry import Registry
from skytwin_core.utils.validation import validated
from skytwin_hil.interfaces.base import Interface, InterfaceKind
from skytwin_replay.episode.config import ComponentConfig
from skytwin_replay.episode.episode import Episode
from skytwin_replay.episode.task import Task
from skytwin_scene.scene import Scene

_ROLLOUT_SETTINGS = ("exec_steps", "smooth_overlap")

INTERFACES = Registry(
    "interfaces",
    "interface",
    InterfaceKind,
    {
        "native": "skytwin_hil.interfaces.native:KIND",
        "huge-bench": "skytwin_hil.interfaces.huge_bench:KIND",
        "aerialdojo": "skytwin_hil.interfaces.aerialdojo:KIND",
    },
)


def interface_settings(config: ComponentConfig, where: object = "The interface's settings") -> Any:
    """Return the interface's settings, checked."""
    with INTERFACES.blaming(config.kind):
        return validated(INTERFACES[config.kind].settings, config.settings, where)


def make_interface(config: ComponentConfig, task: Task, scene: Scene) -> Interface:
    with INTERFACES.blaming(config.kind):
        interface = INTERFACES[config.kind].make(interface_settings(config), task, scene)
    return INTERFACES.guarded(config.kind, interface)


def flown_through(episode: Episode) -> ComponentConfig:
    """Return the interface that an episode records, or else that of its benchmark."""
    if recorded := episode.metadata.flown.interface:
        return recorded
    if episode.task.is_search:
        return ComponentConfig("aerialdojo")
    settings = {k: str(v).lower() for k, v in episode.settings.items() if k in _ROLLOUT_SETTINGS}
    if episode.task.kind == "traversal" and any(mount.pitch_deg for mount in episode.mounts):
        settings["camera"] = "released"
    return ComponentConfig("huge-bench", settings)
