import pytest

from skytwin_replay.episode.scene_resolver import SceneResolver
from skytwin_replay.episode.scoring_config import ScoringConfig
from skytwin_replay.readers.base import LoadOptions
from skytwin_replay.runs.run import load_run
from skytwin_viewer.model.catalog import Catalog
from tests.support.browser import chromium, launched
from tests.support.samples import write_run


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
def running_browser(every_core):
    if chromium() is None:
        pytest.skip("no Chromium or Chrome; put one on PATH or in SKYTWIN_CHROMIUM")
    with launched() as browser:
        yield browser


@pytest.fixture
def browser(running_browser):
    yield running_browser
    for context in running_browser.contexts:
        context.close()
