import json

import av
import numpy as np
import pytest
from typer.testing import CliRunner

from skytwin.cli.commands.scene import import_
from skytwin.cli.main import app
from skytwin_core.utils.errors import SkyTwinError
from skytwin_scene.importers.rescale import rescale_scene
from skytwin_scene.load import open_scene
from tests.support.commands import skytwin
from tests.support.files.splats import ply_bytes
from tests.support.scenes.captures import (
    contents,
    grid_obj,
    in_file,
    plaza,
    write_capture,
    write_export,
)

CORNERS = [",".join(map(str, point)) for point in in_file([[-40, -40, 0], [40, -40, 0]])]
MEASURE = ["--between", *CORNERS, "--distance", "80"]


def run(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_capture(tmp_path / "plaza.ply", plaza(2.0))
    return tmp_path


def test_two_points_and_a_distance_give_a_scene_in_metres_with_a_mesh(here):
    write_capture(here / "plaza.ply", plaza())
    assert "27.027 m a unit" in run("scene", "import", "plaza.ply", "--out", "plaza", *MEASURE)
    scene = open_scene(here / "plaza")
    tops_m = scene.mesh.top_z_m(np.array([scene.landmarks[0].position_m[:2], (-20, 15)]))
    np.testing.assert_allclose(tops_m, [15, 0], atol=1)


def test_an_unscaled_scene_gives_no_scores_and_says_how_to_scale_it(here):
    said = run("scene", "import", "plaza.ply", "--out", "plaza", "--up", "-y", "--no-mesh")
    assert "Up       -y" in said
    assert "skytwin scene edit plaza" in said
    (here / "route.csv").write_text(
        "t_s,x_m,y_m,z_m\n" + "".join(f"{t},{t},0,9\n" for t in range(9))
    )

    def scored():
        flags = "--scene", "plaza", "--reference", "route.csv", "--json", "scores.json"
        run("score", "route.csv", *flags)
        return json.loads((here / "scores.json").read_text())["episodes"][0]

    unscaled = scored()
    assert {unscaled["success"], unscaled["official"], *unscaled["metrics"].values()} == {None}
    assert "no scale" in unscaled["diagnosis"]["summary"]
    assert any("not metres" in note and "scene edit" in note for note in unscaled["notes"])
    file = here / "plaza/scene.toml"
    file.write_text(file.read_text().replace("scaled = false", ""))
    assert scored()["metrics"]["avg_tcr"] == 1


def test_scale_opens_the_editor_on_the_new_scene_until_it_is_scaled(here, monkeypatch):
    def click_and_type(source, port, browser, importing):
        assert (open_scene(source).scaled, browser, importing) == (False, True, True)
        rescale_scene(source, (0, 0, 0), (1, 0, 0), 27)
        return open_scene(source)

    monkeypatch.setattr(import_, "run_editor", click_and_type)
    said = run("scene", "import", "plaza.ply", "--out", "plaza", "--scale", "--no-mesh")
    assert "Next: skytwin fly --scene plaza" in said
    assert "Scale    set" in said


def test_an_export_is_imported_and_left_as_it_was(here):
    before = contents(write_export(here / "export", [plaza(2.0)], [grid_obj([-40, -40], 80, 2)]))
    said = run("scene", "import", "export", "--out", "plaza", "--triangles", "1")
    assert "turned by 1.462°" in said
    assert "8 of 8 triangles" in said
    assert contents(here / "export") == before


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("gone.spz", "gone.spz: no such file"),
        ("photos", "does not reconstruct"),
        ("scene.toml", "give it to --scene"),
        ("scan.e57", "an E57 point cloud.*as LAS"),
        ("cloud.ply --ortho a.tif", "--ortho does not apply"),
        ("cloud.ply --crs EPSG:32615", "--offset"),
        ("cloud.ply --crs moon", "not a coordinate system"),
        ("cloud.ply --spacing 0", "above 0"),
        ("export --out export/scene", "never changes export"),
        ("export --up z", "--up does not apply"),
        ("export --triangles 5", "up to 1"),
        ("plaza.ply --keep-floaters", "does not apply to a splat file"),
        ("plaza.ply --up sky", "three numbers"),
        ("plaza.ply --up 0,0,0", "no direction"),
        ("plaza.ply --metres --scale", "--scale does not apply"),
        ("plaza.ply --distance 4", "together"),
        ("plaza.ply --between 0,0,0 -1,0,0 --distance 4 --metres", "--metres alone"),
        ("plaza.ply --between 0,0,0 0,5,1,0 --distance 4", "three numbers"),
        ("plaza.ply --between 1,1,1 1,1,1 --distance 4", "cannot be 4 m"),
    ],
)
def test_what_cannot_be_imported_is_explained_and_nothing_is_written(here, arguments, cause):
    write_export(here / "export", [plaza(8.0)])
    (here / "photos").mkdir()
    (here / "cloud.ply").write_bytes(ply_bytes({axis: np.zeros(3) for axis in "xyz"}))
    before = contents(here)
    with pytest.raises(SkyTwinError, match=cause):
        run("scene", "import", "--out", "scene", *arguments.split())
    assert contents(here) == before


@pytest.mark.slow
def test_a_tilted_unscaled_splat_file_becomes_a_film_of_an_orbit_in_three_commands(here):
    write_capture(here / "plaza.ply", plaza(0.5))
    for command in (
        ["scene", "import", "plaza.ply", "--out", "plaza", *MEASURE],
        ["fly", "--scene", "plaza", "--task", "orbit-h", "--out", "runs/orbit"],
        ["export", "runs/orbit", "--to", "orbit.mp4", "--draft"],
    ):
        done = skytwin(*command)
        assert done.returncode == 0, done.stderr

    run("export", "runs/orbit", "--to", "orbit.csv")
    flown_m = np.loadtxt(here / "orbit.csv", delimiter=",", skiprows=1, usecols=(1, 2))
    splats = open_scene(here / "plaza").splats.splats
    around_m = flown_m - splats.centres_m[splats.base_rgb[:, 0] > 0.5, :2].mean(axis=0)
    lap_m = around_m[np.abs(np.hypot(*around_m.T) - 20) < 2]
    assert np.histogram(np.arctan2(*lap_m.T), 12, (-np.pi, np.pi))[0].all()

    with av.open(here / "orbit.mp4") as film:
        frames = [frame.to_ndarray(format="rgb24")[::4, ::4] for frame in film.decode(video=0)]
    red, green, blue = frames[len(frames) // 2].astype(int).transpose(2, 0, 1)
    assert np.mean(green - red > 80) > 0.1
    assert np.mean(red - np.maximum(green, blue) > 120) > 0.002
