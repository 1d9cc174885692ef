import pytest

from skytwin_eval.datasets import splits
from skytwin_replay.episode.scene_resolver import SceneResolver
from skytwin_scene.annotations import Landmark
from skytwin_scene.scene_file import scene_file_content
from tests.eval.datasets.datasets import GROUND_Z_M, short_task
from tests.support.scenes.yard import write_yard


@pytest.fixture(scope="session")
def yard(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scenes") / "the yard"
    write_yard(folder, shift_m=(300, -200, GROUND_Z_M))
    file = scene_file_content(folder / "scene.toml")
    file.landmarks += (Landmark("Mauer Süd", (320.5, -200, GROUND_Z_M + 12)),)
    file.write(folder / "scene.toml")
    return SceneResolver(folder).find(None, None)


@pytest.fixture
def short(monkeypatch):
    monkeypatch.setattr(splits, "generate_task", short_task)
