"""The sample files and the manual that are installed with SkyTwin."""

from pathlib import Path

BUNDLED = ("configs", "examples", "docs")
"""Their names in a checkout. pyproject.toml puts the same into a wheel's `skytwin_data`."""


def bundled(name: str = "") -> Path:
    """Return where this installation has a file such as `configs/rules.toml`."""
    beside_packages = Path(__file__).parents[2]
    in_wheel = beside_packages / "skytwin_data"
    return (in_wheel if in_wheel.is_dir() else beside_packages.parent) / name
