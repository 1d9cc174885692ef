import gc
import signal
import warnings
from pathlib import Path

import pytest
from hypothesis import settings

pytest_plugins = [
    "pytester",
    "tests.support.skips",
    "tests.support.plugins",
    "tests.support.stalls",
]

ROOT = Path(__file__).parent.parent

# A shell's background job ignores Ctrl-C, and the commands that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Give each file to one worker, and to the same one all that use a browser or real time.

    A browser that draws in software takes every core, which would starve a flight beside it.
    """
    in_turn = {
        item.path
        for item in items
        if item.get_closest_marker("real_time") or "running_browser" in item.fixturenames
    }
    for item in items:
        group = "in-turn" if item.path in in_turn else item.nodeid.partition("::")[0]
        item.add_marker(pytest.mark.xdist_group(group))


def pytest_collection_finish():
    """Spare the garbage collector all that was imported, which it would go through many times."""
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def cache(tmp_path_factory):
    """Keep the tests, and the commands that they start, out of the user's cache."""
    folder = tmp_path_factory.mktemp("cache")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SKYTWIN_CACHE", str(folder))
        patch.setenv("SKYTWIN_RENDERER", "cpu")  # The same pixels on a machine with a GPU.
        yield folder


@pytest.fixture
def no_warnings():
    """Every warning is an error. Earlier tests' garbage goes first, as it may warn when it does."""
    gc.collect()
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        yield
