import json
import sys
from functools import partial

import numpy as np
import pytest
from pyproj import Transformer
from typer.testing import CliRunner

from skytwin.cli.main import app
from skytwin_core.utils.errors import SkyTwinError
from skytwin_scene.importers import decimate, finish
from skytwin_scene.importers.survey import geotiff, sampling, splatting
from skytwin_scene.load import open_scene
from skytwin_scene.mesh.collision import Mesh
from tests.support.files import surveys
from tests.support.files.surveys import EAST_M, HOLE_M, ORIGIN_M, ROOF_M, UTM, WEST_M
from tests.support.scenes.captures import write_metadata
from tests.support.scenes.splat_samples import read_ply

US_FOOT_M = 1200 / 3937


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(sampling, "_LEAST_POINTS", 6000)
    monkeypatch.setattr(finish, "preview_splats", lambda *_: None)
    monkeypatch.setattr(finish, "preview_mesh", lambda *_: None)


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).output


def imported(source, tmp_path, *flags):
    said = run("scene", "import", source, "--out", tmp_path / "scene", *flags)
    return open_scene(tmp_path / "scene"), said


def in_scene_m(scene, points_m):
    """Through latitude and longitude, as a flight log is placed."""
    if scene.georeference is None:
        return np.array(points_m, float)
    east, north, up = (np.array(points_m) + ORIGIN_M).T
    latitude, longitude = Transformer.from_crs(UTM, "EPSG:4326").transform(east, north)
    return scene.georeference.position_m(np.column_stack([latitude, longitude, up]))


def assert_is_the_site(scene):
    *places_m, hole_m = in_scene_m(scene, [ROOF_M, WEST_M, EAST_M, HOLE_M])
    splats = read_ply(scene.splats_path)
    gaps_m = np.linalg.norm(splats.centres_m - np.array(places_m)[:, None], axis=2)
    assert gaps_m.min(axis=1).max() < 0.6
    colours = 255 * splats.base_rgb[gaps_m.argmin(axis=1)]
    np.testing.assert_allclose(colours, [surveys.RED, surveys.GREEN, surveys.BLUE], atol=3)
    assert (scene.scaled, scene.splats_untrained, scene.holes_unknown) == (True, True, True)
    if scene.mesh:
        tops_m = scene.mesh.top_z_m(np.array([*places_m, hole_m])[:, :2])
        np.testing.assert_allclose(tops_m, [*np.array(places_m)[:, 2], np.nan], atol=0.3)


def terra_obj(folder):
    write_metadata(folder / "terra_obj", UTM, ",".join(map(str, ORIGIN_M)))
    surveys.write_obj(folder / "terra_obj/BlockA/BlockA.obj")
    return folder


def las_tiles(folder):
    for number in range(2):
        surveys.write_las(folder / f"tile{number}.laz", rows=slice(number, None, 2))
    return folder


def at(name, write, **how):
    return lambda folder: write(folder / name, **how)


PLACED = {
    "laz": (at("a.laz", surveys.write_las),),
    "8-bit las": (at("a.LAS", surveys.write_las, white=255),),
    "in degrees": (at("a.laz", surveys.write_las, crs="EPSG:4326"),),
    "in feet": (at("a.laz", surveys.write_las, crs="EPSG:26849", height_unit_m=US_FOOT_M),),
    "web mercator": (at("a.laz", surveys.write_las, crs="EPSG:3857"),),
    "no system": (at("a.laz", surveys.write_las, crs=None), "--crs", UTM),
    "tiles": (las_tiles,),
    "ply": (at("a.ply", surveys.write_cloud_ply), "--crs", UTM),
    "shifted ply": (
        at("a.ply", surveys.write_cloud_ply, origin_m=0, kind="float"),
        *("--crs", UTM, "--offset", "576000,5188000,160"),
    ),
    **{
        f"textured ply {how}": (
            at("a.ply", surveys.write_textured_ply, **how),
            *("--crs", UTM, "--offset", "576000,5188000,160"),
        )
        for how in ({}, {"is_text": True}, {"at_vertices": True})
    },
    "odm obj": (surveys.write_odm_obj,),
    "pix4d obj": (surveys.write_pix4d_obj,),
    "terra obj": (terra_obj,),
    "odm glb": (at("a.glb", surveys.write_glb, draco=True, odm=True), "--crs", UTM),
    "geotiff": (at("dsm.tif", surveys.write_geotiffs),),
}


@pytest.mark.parametrize("name", PLACED)
def test_a_survey_keeps_its_place_shape_and_colours(tmp_path, name):
    write, *flags = PLACED[name]
    (tmp_path / "survey").mkdir()
    scene, said = imported(write(tmp_path / "survey"), tmp_path, "--no-mesh", *flags)
    assert scene.georeference.crs == UTM
    assert "not trained" in said
    assert_is_the_site(scene)


@pytest.mark.parametrize("draco", [False, True])
def test_a_gltf_is_y_up_and_in_metres_whether_imported_or_not(tmp_path, draco):
    file = surveys.write_glb(tmp_path / "a.glb", draco=draco)
    assert_is_the_site(imported(file, tmp_path)[0])
    assert open_scene(file).mesh.top_z_m(np.array([ROOF_M[:2]])) == pytest.approx(8, abs=0.01)


def test_a_shifted_mesh_keeps_its_own_coordinates(tmp_path):
    scene, _ = imported(surveys.write_pix4d_obj(tmp_path), tmp_path)
    assert scene.georeference.origin_m == tuple(ORIGIN_M)
    assert scene.mesh.bounds_m.tolist() == [[-16, -16, 0], [16, 16, 8]]


def test_a_mesh_with_no_place_has_no_scale_until_one_is_given(tmp_path):
    file = surveys.write_obj(tmp_path / "a.obj")
    assert not imported(file, tmp_path / "first")[0].scaled
    assert_is_the_site(imported(file, tmp_path, "--metres")[0])


def test_buckets_and_tiles_leave_no_seams(tmp_path, monkeypatch):
    file = surveys.write_geotiffs(tmp_path / "dsm.tif")
    monkeypatch.setattr(splatting, "_BUCKET_POINTS", 2000)
    monkeypatch.setattr(geotiff, "_TILE_CELLS", 20)
    scene, _ = imported(file, tmp_path, "--spacing", "0.4")
    assert_is_the_site(scene)
    x_m, y_m = (each.ravel() for each in surveys.grid_m(0.5))
    inner = (np.abs(x_m) < 15) & (np.abs(y_m) < 15) & (x_m > -3)
    places_m = in_scene_m(scene, np.column_stack([x_m, y_m, surveys.height_m(x_m, y_m)])[inner])
    assert scene.mesh.clearance_m(places_m).max() < 0.01


def test_a_cloud_with_no_colours_is_grey_and_its_noise_is_dropped(tmp_path):
    import laspy

    las = laspy.read(surveys.write_las(tmp_path / "a.las", white=None))
    las.classification[las.z > 161] = 18
    las.write(tmp_path / "a.las")
    scene, said = imported(tmp_path / "a.las", tmp_path, "--no-mesh")
    splats = read_ply(scene.splats_path)
    assert "are grey" in said
    assert np.ptp(splats.base_rgb, axis=1).max() < 1e-3
    assert np.ptp(splats.centres_m[:, 2]) < 1.1


def scored(tmp_path, scene, ends_m):
    rows = np.column_stack([np.arange(21), np.linspace(*ends_m, 21)])
    np.savetxt(
        track := tmp_path / "track.csv", rows, "%.3f", ",", header="t_s,x_m,y_m,z_m", comments=""
    )
    run("score", track, "--scene", scene.source, "--json", tmp_path / "scores.json")
    (episode,) = json.loads((tmp_path / "scores.json").read_text())["episodes"]
    return episode["metrics"]["collision"], episode["why_unchecked"]


def test_a_hole_is_unknown_as_high_as_a_tree_could_stand_in_it(tmp_path):
    scene, _ = imported(surveys.write_las(tmp_path / "a.laz"), tmp_path)
    assert_is_the_site(scene)

    def along_x(y_m, z_m):
        return scored(tmp_path, scene, in_scene_m(scene, [(-14, y_m, z_m), (14, y_m, z_m)]))

    collision, why = along_x(-8, 12)
    assert collision is None
    assert "hole in the survey" in why
    assert [along_x(*line)[0] for line in ((-8, 35), (12, 4), (4, 4))] == [False, False, True]


def test_float32_on_a_map_stays_too_coarse_once_it_is_shifted(tmp_path):
    file = surveys.write_cloud_ply(tmp_path / "a.ply", kind="float")
    scene, said = imported(file, tmp_path, "--crs", UTM)
    assert "float32 may have moved its points by 0.25 m" in said
    graze_m = scene.mesh.bounds_m[1, 2] + 0.3 + scene.georeference.origin_m[2] - ORIGIN_M[2]
    collision, why = scored(
        tmp_path, scene, in_scene_m(scene, [(-2, 4, graze_m), (14, 4, graze_m)])
    )
    assert collision is None
    assert "float32" in why


def without(name, write):
    def written(folder):
        source = write(folder)
        min(folder.rglob(name)).unlink()
        return source

    return written


def cut_las(folder):
    file = surveys.write_las(folder / "a.las")
    file.write_bytes(file.read_bytes()[: -36 * 100])
    return file


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (without("*.png", surveys.write_odm_obj), "my site.png, which is not there"),
        (without("t*.png", at("a.ply", surveys.write_textured_ply)), "turned.png, which is not"),
        (without("*.xyz", surveys.write_pix4d_obj), "shifted from WGS 84 / UTM zone 15N"),
        (lambda f: surveys.write_geotiffs(f / "dsm.tif").with_name("ortho.tif"), "as --ortho"),
        (cut_las, "cut off"),
    ],
)
def test_a_survey_that_is_not_whole_is_refused(tmp_path, write, cause):
    with pytest.raises(SkyTwinError, match=cause):
        imported(write(tmp_path), tmp_path)
    assert not list(tmp_path.glob("*scene*"))


@pytest.mark.parametrize(
    ("module", "name", "write", "kind"),
    [
        ("laspy", "a.laz", surveys.write_las, "LAZ point cloud"),
        ("rasterio", "a.tif", surveys.write_geotiffs, "GeoTIFF"),
        ("DracoPy", "a.glb", partial(surveys.write_glb, draco=True), "compressed with Draco"),
    ],
)
def test_a_missing_library_is_named(tmp_path, monkeypatch, module, name, write, kind):
    file = write(tmp_path / name)
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(SkyTwinError, match=rf"{kind}.*skytwin\[survey\]"):
        imported(file, tmp_path)
    with pytest.raises(SkyTwinError, match=r"skytwin scene import|skytwin\[survey\]"):
        _ = open_scene(file).mesh


def test_a_large_mesh_is_simplified_in_pieces_with_no_cracks(monkeypatch):
    import trimesh

    monkeypatch.setattr(decimate, "_PIECE_TRIANGLES", 6000)
    ball = trimesh.creation.icosphere(5, radius=10)
    light = decimate.simplified_block(Mesh(np.array(ball.vertices), np.array(ball.faces)), 0.4)
    result = trimesh.Trimesh(light.mesh.vertices_m, light.mesh.faces, process=False)
    assert light.original_count == len(ball.faces) > 2 * len(result.faces)
    assert result.is_watertight
    assert result.volume == pytest.approx(4 / 3 * np.pi * 10**3, rel=0.01)


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n", b"\r"])
def test_a_plys_comments_are_read_with_any_line_ends(tmp_path, line_end):
    file = surveys.write_textured_ply(tmp_path / "a.ply", is_text=True)
    content = file.read_bytes().replace(b"element", f"comment crs {UTM}\nelement".encode(), 1)
    file.write_bytes(content.replace(b"\n", line_end))
    scene, _ = imported(file, tmp_path, "--offset", "576000,5188000,160")
    assert scene.georeference.crs == UTM
    assert_is_the_site(scene)
