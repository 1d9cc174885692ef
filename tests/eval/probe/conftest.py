import pytest

from skytwin_replay.readers import mcap
from skytwin_scene.render.mesh import ClayRenderer
from tests.support import planted

_EPISODES, _PICTURES = {}, {}


@pytest.fixture(scope="session")
def field(tmp_path_factory):
    return planted.write_field(tmp_path_factory.mktemp("probe") / "field")


@pytest.fixture(scope="session")
def landings(field):
    return planted.fly_landings(field, field.parent / "landings")


@pytest.fixture(autouse=True)
def _read_and_rendered_once(landings, monkeypatch):
    """The probes share their episodes and most of their views, which are half of their cost."""
    read, render = mcap.read_incrementally, ClayRenderer._frame

    def episode_at(path, options):
        if path.parent != landings:
            return read(path, options)
        if path not in _EPISODES:
            _EPISODES[path] = read(path, options)
        return _EPISODES[path]

    def picture_from(renderer, camera):  # Every test here has the same scene.
        view = camera.intrinsics, *camera.position_m, *camera.rotation_scene_camera.flat
        if view not in _PICTURES:
            _PICTURES[view] = render(renderer, camera)
        return _PICTURES[view].copy()

    monkeypatch.setattr(mcap, "read_incrementally", episode_at)
    monkeypatch.setattr(ClayRenderer, "_frame", picture_from)
