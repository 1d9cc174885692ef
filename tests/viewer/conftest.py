import pytest

from skytwin_replay.readers.source import Lookup
from skytwin_replay.rules import Rules
from skytwin_replay.run import load_run
from skytwin_replay.scenes import Scenes
from skytwin_viewer.library import Library
from tests.browser import chromium, launched
from tests.samples import write_run


@pytest.fixture
def library(tmp_path):
    """A faithful landing, a collision and a hover, in a scene with only a mesh."""
    run, _, scenes, _, stages = write_run(tmp_path)
    return Library([load_run([run], Scenes(folder=scenes), Lookup(stages), Rules())])


@pytest.fixture(scope="module")
def running_browser(unavailable):
    if chromium() is None:
        unavailable("no Chromium or Chrome; put one on PATH or in SKYTWIN_CHROMIUM")
    with launched() as browser:
        yield browser


@pytest.fixture
def browser(running_browser):
    yield running_browser
    for context in running_browser.contexts:
        context.close()
