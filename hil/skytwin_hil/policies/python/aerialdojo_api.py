"""Letting a policy import `AerialDojo.policies` where AerialDojo cannot be installed.

Its package imports its simulator's client, and asks for a NumPy older than SkyTwin's. A policy
needs neither.
"""

import importlib.util
import sys
import traceback
from collections.abc import Callable
from enum import Enum
from types import ModuleType
from typing import Any

from skytwin_replay.episode.conventions.aerialdojo import ACTIONS

_PACKAGE = "AerialDojo"

PolicyAction = Enum("PolicyAction", ACTIONS, type=str)  # type: ignore[misc]


class NavigationPolicy:
    def reset(self, observation: Any) -> None:
        pass


class PolicyFactory:
    @staticmethod
    def register(*names: Any, **options: Any) -> Callable[[type], type]:
        return lambda policy_class: policy_class


def importing_aerialdojo(load: Callable[[], ModuleType]) -> ModuleType:
    """Call `load`. If it fails for lack of AerialDojo, supply that and call it again."""
    try:
        return load()
    except ImportError as error:
        frames = traceback.walk_tb(error.__traceback__)
        if any(frame.f_globals.get("__name__") == _PACKAGE for frame, _ in frames):
            _skip_its_simulator()
        elif error.name == _PACKAGE and _PACKAGE not in sys.modules:
            _supply_its_names()
        else:
            raise
    return load()


def _skip_its_simulator() -> None:
    """Register the real package, without running its `__init__.py`."""
    if spec := importlib.util.find_spec(_PACKAGE):
        sys.modules[_PACKAGE] = importlib.util.module_from_spec(spec)


def _supply_its_names() -> None:
    names = {item.__name__: item for item in (NavigationPolicy, PolicyAction, PolicyFactory)}
    for path in ("", ".policies", ".policies.base", ".policies.factory"):
        sys.modules[_PACKAGE + path] = module = ModuleType(_PACKAGE + path)
        vars(module).update(names, __path__=[])
        parent, _, child = module.__name__.rpartition(".")
        if parent:
            setattr(sys.modules[parent], child, module)
