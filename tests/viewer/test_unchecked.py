"""Every view of an episode says why its collisions were not checked."""

import numpy as np

from skytwin_replay.episode.scene_resolver import SceneResolver
from skytwin_replay.readers.base import LoadOptions
from skytwin_replay.runs.run import load_run
from skytwin_viewer.app import panels
from skytwin_viewer.app.options import Branching
from skytwin_viewer.app.state import ViewState
from skytwin_viewer.model.catalog import Catalog
from skytwin_viewer.rerun.verdict import scores_page
from tests.support.scenes.yard import write_yard


def test_the_viewer_and_rerun_give_the_reason(tmp_path):
    scene, track = write_yard(tmp_path / "yard"), tmp_path / "track.csv"
    rows = np.linspace((0, 4000, 0, 9), (20, 4040, 0, 9), 100)
    np.savetxt(track, rows, delimiter=",", header="t,x,y,z", comments="")
    catalog = Catalog([load_run([track], LoadOptions(SceneResolver(scene.source)))])
    state = ViewState(catalog.snapshot)
    state.select(*catalog.snapshot.entries.values())
    drawn = panels.slow_panels(state, Branching((), (), print))
    for text in (drawn["notes"], scores_page(state.view, "")):
        assert "the mesh lies nowhere near the flight" in text
