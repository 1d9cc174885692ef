"""See why a drone policy failed, in a twin of the place where it flew.

These names are the whole public API; docs/python.md describes them. They load on first use.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from skytwin.api.comparing import compare
    from skytwin.api.flying import fly, make_env
    from skytwin.api.probing import probe
    from skytwin.api.reflying import refly
    from skytwin.api.results import table
    from skytwin.api.scoring import read_episode, score
    from skytwin.api.simulating import RunningSim, sim
    from skytwin.api.suites import evaluate, margins
    from skytwin_core.utils.errors import SkyTwinError
    from skytwin_hil.interfaces.native import Observation, Stop, Velocity, Waypoint
    from skytwin_replay.analysis.result import Result
    from skytwin_replay.episode.episode import Episode

_HOMES = {
    "fly": "skytwin.api.flying",
    "make_env": "skytwin.api.flying",
    "compare": "skytwin.api.comparing",
    "evaluate": "skytwin.api.suites",
    "table": "skytwin.api.results",
    "margins": "skytwin.api.suites",
    "probe": "skytwin.api.probing",
    "refly": "skytwin.api.reflying",
    "read_episode": "skytwin.api.scoring",
    "score": "skytwin.api.scoring",
    "sim": "skytwin.api.simulating",
    "RunningSim": "skytwin.api.simulating",
    "Observation": "skytwin_hil.interfaces.native",
    "Stop": "skytwin_hil.interfaces.native",
    "Velocity": "skytwin_hil.interfaces.native",
    "Waypoint": "skytwin_hil.interfaces.native",
    "Episode": "skytwin_replay.episode.episode",
    "Result": "skytwin_replay.analysis.result",
    "SkyTwinError": "skytwin_core.utils.errors",
}

__all__ = [
    "Episode",
    "Observation",
    "Result",
    "RunningSim",
    "SkyTwinError",
    "Stop",
    "Velocity",
    "Waypoint",
    "compare",
    "evaluate",
    "fly",
    "make_env",
    "margins",
    "probe",
    "read_episode",
    "refly",
    "score",
    "sim",
    "table",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'skytwin' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return list(__all__)
