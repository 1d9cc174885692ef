"""Plugins for tests, laid out as pip installs a package."""

import importlib
import os
import sys
from textwrap import dedent

import pytest

from skytwin_core.utils import registry


@pytest.fixture
def install_plugin(tmp_path, monkeypatch):
    """Return a function that installs one module as a plugin, for this process and its children.

    Example: `install_plugin(code, metrics={"height_m": "HEIGHT"})`.
    """
    site = tmp_path / "site-packages"
    site.mkdir()
    monkeypatch.syspath_prepend(site)
    monkeypatch.setenv("PYTHONPATH", str(site), prepend=os.pathsep)
    monkeypatch.setattr(registry, "_reported", set())
    modules = set()

    def install(code, package="acme", version="1.0", **groups):
        info = site / f"{package}.dist-info"
        info.mkdir(exist_ok=True)
        (info / "METADATA").write_text(f"Name: {package}\nVersion: {version}\n")
        (info / "entry_points.txt").write_text(
            "".join(
                f"[skytwin.{group}]\n" + "".join(f"{k} = {package}:{v}\n" for k, v in kinds.items())
                for group, kinds in groups.items()
            )
        )
        (site / f"{package}.py").write_text(dedent(code))
        modules.add(package)
        forget()

    def forget():
        for module in modules:
            sys.modules.pop(module, None)
        importlib.invalidate_caches()
        for cached in (registry.installed_entries, registry._imported, registry._digest):
            cached.cache_clear()

    yield install
    forget()
