import pytest

from skytwin_replay.episode.scene_resolver import SceneResolver
from skytwin_replay.episode.scoring_config import ScoringConfig
from skytwin_replay.readers.base import LoadOptions
from skytwin_replay.runs.run import load_run
from skytwin_viewer.model.catalog import Catalog
from tests.support.browser import chromium, launched
from tests.support.samples import write_run
from tests.viewer.shared_page import SharedPage, tunnel


@pytest.fixture
def catalog(tmp_path):
    """A faithful landing, a collision and a hover, in a scene with only a mesh."""
    run, _, scenes, _, stages = write_run(tmp_path)
    return Catalog(
        [
            load_run(
                [run],
                LoadOptions(SceneResolver(folder=scenes), stages=stages, rules=ScoringConfig()),
            )
        ]
    )


@pytest.fixture(scope="module")
def running_browser():
    if chromium() is None:
        pytest.skip("no Chromium or Chrome; put one on PATH or in SKYTWIN_CHROMIUM")
    # Mesa is needed only for WebGL. Chromium draws the rest of a page faster by itself.
    with launched("--disable-gpu-rasterization", "--disable-gpu-compositing") as browser:
        yield browser


@pytest.fixture(scope="module")
def shared(running_browser):
    with tunnel() as to_viewer:
        yield SharedPage(running_browser, to_viewer)


@pytest.fixture
def browser(running_browser):
    kept = set(running_browser.contexts)
    yield running_browser
    for context in set(running_browser.contexts) - kept:
        context.close()
