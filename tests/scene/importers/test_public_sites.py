"""Real surveys and captures, with values that were measured without SkyTwin."""

import json
import shutil

import numpy as np
import PIL.Image
import pytest
from pyproj import Transformer

from skytwin_scene.importers.capture import import_capture
from skytwin_scene.load import open_scene
from skytwin_scene.splats.data import Splats
from skytwin_scene.splats.source import open_source
from tests.scene.importers.test_surveys import run
from tests.support.scenes.splat_samples import covariances_of, read_ply


def only_result(tmp_path, *arguments):
    run("score", *arguments, "--json", tmp_path / "scores.json")
    return json.loads((tmp_path / "scores.json").read_text())["episodes"][0]


def test_an_aerial_capture_is_upright_by_its_ground_and_placed_by_its_scene(data, tmp_path):
    file = data / "public/brighton-beach/brighton.splat"
    alone = import_capture(shutil.copyfile(file, tmp_path / "a.splat"), tmp_path / "alone")
    assert alone.framing.up.tolist() == [0, 0, 1]
    import_capture(file, tmp_path / "placed")
    scene = open_scene(tmp_path / "placed")
    assert scene.georeference.origin_m == (576715, 5188163, 160)
    bounds_m = [(-53.03, -48.86, -3.89), (53.25, 48.59, 8.85)]
    np.testing.assert_allclose(scene.splats.bounds_m, bounds_m, atol=0.01)


def test_a_glb_holds_the_same_splats_as_its_ply(data):
    ply = read_ply(data / "public/splat/train-1000.ply")
    glb = Splats.concatenate(list(open_source(data / "public/splat/train-1000.khr.glb").blocks()))
    turn = np.array([[-1, 0, 0], [0, 0, -1], [0, -1, 0]])  # The PLY has -y up.
    np.testing.assert_allclose(glb.centres_m, ply.centres_m @ turn.T, atol=1e-5)
    np.testing.assert_allclose(covariances_of(glb), turn @ covariances_of(ply) @ turn.T, atol=1e-4)
    np.testing.assert_allclose(glb.opacities, ply.opacities, atol=1e-5)
    np.testing.assert_allclose(glb.base_rgb, ply.base_rgb, atol=1e-5)


@pytest.mark.parametrize("name", ["tower.obj", "tower.glb"])
def test_a_track_through_a_tower_hits_it_in_either_format(data, tmp_path, name):
    folder = data / "cases/gltf-y-up"
    result = only_result(tmp_path, folder / "through.csv", "--scene", folder / name)
    assert result["metrics"]["collision"] is True
    assert "7.2 s" in result["diagnosis"]["summary"]


@pytest.mark.parametrize(("name", "collision"), [("wall64.ply", False), ("wall32.ply", None)])
def test_a_near_miss_on_a_map_is_no_collision(data, tmp_path, name, collision):
    folder = data / "cases/utm-float32"
    flags = "--scene", folder / name, "--rules", folder / "rules.toml"
    result = only_result(tmp_path, folder / "path.csv", *flags)
    assert result["metrics"]["collision"] is collision
    assert ("float32" in (result["why_unchecked"] or "")) == (collision is None)


def test_float64_splats_on_a_map_keep_their_precision(data, tmp_path):
    file = data / "cases/utm-float32/splats64.ply"
    rows = file.read_bytes().partition(b"end_header\n")[2]
    true_m = np.frombuffer(rows, [("xyz", "<f8", 3), ("rest", "<f4", 11)])["xyz"]
    stored_m = open_scene(file).splats.splats.centres_m
    np.testing.assert_array_equal(np.sort(stored_m, axis=0), np.sort(true_m, axis=0))
    origin_m = import_capture(file, tmp_path / "scene").framing.origin_m
    found_m = read_ply(tmp_path / "scene/splats.ply").centres_m
    np.testing.assert_allclose(found_m + np.array(origin_m), true_m, rtol=0, atol=1e-4)


@pytest.mark.slow
def test_a_real_point_cloud_becomes_a_twin_in_one_command(data, tmp_path):
    folder, out = data / "public/brighton-beach", tmp_path / "park"
    run("scene", "import", folder / "model.laz", "--out", out)
    origin_m = np.array(open_scene(out).georeference.origin_m)

    run("export", folder / "photos.csv", "--scene", out, "--to", tmp_path / "track.csv")
    track_m = np.loadtxt(tmp_path / "track.csv", delimiter=",", skiprows=1, usecols=(1, 2, 3))
    fixes = np.loadtxt(folder / "photos.csv", delimiter=",", skiprows=1, usecols=(1, 2, 3))
    true_m = np.column_stack(Transformer.from_crs(4326, 32615).transform(*fixes.T))
    assert np.linalg.norm(track_m + origin_m - true_m, axis=1).max() < 0.05

    (view,) = json.loads((folder / "views.json").read_text())
    pose = np.array(view["world_to_camera"])
    pose[:3, 3] += pose[:3, :3] @ (origin_m - (576715, 5188163, 160))
    (tmp_path / "views.json").write_text(json.dumps([view | {"world_to_camera": pose.tolist()}]))
    run("scene", "render", out, "--views", tmp_path / "views.json", "--out", tmp_path)
    drawn, photo = (
        np.array(PIL.Image.open(file).convert("RGB").resize((20, 11)), float).reshape(-1, 3)
        for file in (tmp_path / "DJI_0032.png", folder / "DJI_0032_800px.jpg")
    )
    seen = drawn.min(axis=1) > 30
    assert np.corrcoef((drawn @ [0, 1, -1])[seen], (photo @ [0, 1, -1])[seen])[0, 1] > 0.6

    run("fly", "--scene", out, "--task", "orbit-h", "--out", tmp_path / "orbit")
    orbit = only_result(tmp_path, tmp_path / "orbit")
    assert (orbit["success"], orbit["metrics"]["collision"]) == (True, False)
