"""Plugins for tests, laid out as pip installs a package."""

import importlib
import os
import sys
from textwrap import dedent

import pytest

from skytwin_core.utils import registry


@pytest.fixture
def plugin_site(tmp_path, monkeypatch):
    """A folder from which this process and its children load plugins, until the test ends."""
    site = tmp_path / "site-packages"
    site.mkdir()
    monkeypatch.syspath_prepend(site)
    monkeypatch.setenv("PYTHONPATH", str(site), prepend=os.pathsep)
    monkeypatch.setattr(registry, "_reported", set())
    monkeypatch.setattr(sys, "dont_write_bytecode", True)  # It would hide an edit within a second.
    _forget(site)
    yield site
    _forget(site)


@pytest.fixture
def install_plugin(plugin_site):
    """Return a function that installs one module as a plugin.

    Example: `install_plugin(code, metrics={"height_m": "HEIGHT"})`.
    """

    def install(code, package="acme", version="1.0", **groups):
        info = plugin_site / f"{package}.dist-info"
        info.mkdir(exist_ok=True)
        (info / "METADATA").write_text(f"Name: {package}\nVersion: {version}\n")
        (info / "entry_points.txt").write_text(
            "".join(
                f"[skytwin.{group}]\n" + "".join(f"{k} = {package}:{v}\n" for k, v in kinds.items())
                for group, kinds in groups.items()
            )
        )
        (plugin_site / f"{package}.py").write_text(dedent(code))
        _forget(plugin_site)

    return install


def _forget(site):
    """Make this process find and import the plugins anew, as a new command would."""
    installed = {path.stem for path in site.iterdir()}
    for name in [name for name in sys.modules if name.partition(".")[0] in installed]:
        del sys.modules[name]
    importlib.invalidate_caches()
    for cached in (registry.installed_entries, registry._resolved, registry._digest):
        cached.cache_clear()
