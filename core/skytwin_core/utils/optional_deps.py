"""Importing optional packages."""

import importlib
from types import ModuleType

from skytwin_core.utils.errors import SkyTwinError


def require(module: str, *, extra: str) -> ModuleType:
    """Import an optional package, or raise an error that says which extra installs it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise SkyTwinError(
            f"This needs {module}, which does not import ({error}). "
            f'Run: pip install "skytwin[{extra}]"'
        ) from error
