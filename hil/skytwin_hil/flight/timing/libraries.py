"""Loading libraries before a flight, since an import in the air would hold up a step."""

from importlib import import_module

_IMPORTED_WHERE_USED = ("numba", "scipy.ndimage", "scipy.spatial.transform", "PIL.Image")


def load_libraries() -> None:
    """Import the libraries that the code of a step imports only on first use."""
    for name in _IMPORTED_WHERE_USED:
        import_module(name)
