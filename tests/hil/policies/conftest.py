import sys

import pytest

from tests.support.scenes.yard import write_yard


@pytest.fixture(scope="session")
def yard(tmp_path_factory):
    return write_yard(tmp_path_factory.mktemp("yard"))


@pytest.fixture(autouse=True)
def clean_slate(monkeypatch, tmp_path):
    """Loading a policy adds to the import path and to the modules."""
    monkeypatch.delenv("SKYTWIN_POLICY_KEY", raising=False)
    monkeypatch.setattr(sys, "path", list(sys.path))
    before = set(sys.modules)
    yield
    for name in set(sys.modules) - before:
        file = getattr(sys.modules[name], "__dict__", {}).get("__file__")
        if name.startswith("AerialDojo") or str(file).startswith(str(tmp_path)):
            del sys.modules[name]
