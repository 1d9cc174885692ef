import json

import numpy as np
import PIL.Image
import pytest

from skytwin_core.utils.errors import SkyTwinError
from skytwin_scene.splats.formats.ply import write_ply
from skytwin_scene.views_file import read_views
from tests.conftest import ROOT
from tests.support.commands import skytwin
from tests.support.scenes.splat_samples import splats_at

VIEW = {
    "name": "ahead",
    "width": 60,
    "height": 40,
    "K": [[50, 0, 30], [0, 50, 20], [0, 0, 1]],
    "world_to_camera": [[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 5], [0, 0, 0, 1]],
}


def pixels(path):
    return np.array(PIL.Image.open(path).convert("RGB"), dtype=float)


def test_a_splat_is_drawn_where_the_camera_says_and_counted(tmp_path):
    write_ply(tmp_path / "one.ply", splats_at(np.array([[1.05, -0.45, 0]])))
    (tmp_path / "views.json").write_text(json.dumps([VIEW]))
    skytwin("scene", "render", "one.ply", "--views", "views.json", "--out", "out", cwd=tmp_path)
    image = pixels(tmp_path / "out" / "ahead.png")[..., 0]
    assert np.unravel_index(image.argmax(), image.shape) == (15, 40)

    skytwin("scene", "info", "one.ply", "--json", "info.json", cwd=tmp_path)
    assert json.loads((tmp_path / "info.json").read_text())["splat_count"] == 1


def test_renders_reach_50_db_against_gsplat(data, tmp_path):
    splats, answers = data / "splats/formats/yashica.ply", data / "splats/renders"
    skytwin("scene", "render", splats, "--views", answers / "views.json", "--out", tmp_path)
    errors = [np.mean((pixels(p) - pixels(tmp_path / p.name)) ** 2) for p in answers.glob("*.png")]
    assert len(errors) == 8
    assert 10 * np.log10(255**2 / max(errors)) >= 50


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"name": "../out"}, "plain file name"),
        ({"name": "\x1b[32mtown"}, "plain file name"),
        ({"width": 10**6}, "`width` is not valid"),
        ({"look": "fancy"}, "'native' or 'huge-bench'"),
        ({"K": np.zeros((3, 3)).tolist()}, "`K` must be"),
        ({"world_to_camera": np.transpose(VIEW["world_to_camera"]).tolist()}, "given by rows"),
    ],
)
def test_a_bad_view_is_refused_by_its_key(tmp_path, change, message):
    (tmp_path / "views.json").write_text(json.dumps([VIEW | change]))
    with pytest.raises(SkyTwinError, match=message):
        read_views(tmp_path / "views.json")


def test_views_whose_files_would_be_one_on_macos_are_refused(tmp_path):
    (tmp_path / "views.json").write_text(json.dumps([VIEW, VIEW | {"name": "Ahead"}]))
    with pytest.raises(SkyTwinError, match=r"view 2: .* used only once"):
        read_views(tmp_path / "views.json")


def test_the_example_views_load():
    assert read_views(ROOT / "configs/views.json")["from-above"].position_m.tolist() == [0, 40, 80]
