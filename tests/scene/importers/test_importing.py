import numpy as np
import PIL.Image
import pytest
from scipy.spatial.transform import Rotation

from skytwin_core.utils.errors import SkyTwinError
from skytwin_scene.importers import finish, sample
from skytwin_scene.importers.capture import import_capture
from skytwin_scene.importers.frame.ground import find_ground
from skytwin_scene.importers.options import ImportOptions
from skytwin_scene.importers.staging import staged
from skytwin_scene.load import open_scene
from skytwin_scene.splats.data import Splats
from skytwin_scene.splats.formats.ply import write_ply
from skytwin_scene.splats.source import open_source
from tests.support.scenes.captures import (
    TOWER_TOP_M,
    TURN,
    UNITS_PER_M,
    contents,
    plaza,
    sheet_m,
    write_capture,
)
from tests.support.scenes.splat_samples import read_ply, splats_at

PLAZA = plaza()


def degrees_between(one, other):
    return np.degrees(np.arccos(min(one @ other, 1)))


@pytest.fixture
def capture(tmp_path):
    return write_capture(tmp_path / "plaza.ply", PLAZA)


@pytest.mark.parametrize("seed", range(6))
def test_up_is_found_at_any_tilt_and_size(seed):
    turn = Rotation.random(rng=seed)
    ground = find_ground(10.0 ** (seed - 3) * turn.apply(PLAZA.centres_m + 50.0))
    assert degrees_between(ground.up, turn.apply([0, 0, 1])) < 0.1
    assert ground.doubt is None


def test_a_wall_with_more_splats_than_the_ground_is_not_taken_for_it():
    wall_m = sheet_m([-30, 10, 0], [60, 0, 0], [0, 0, 25], step_m=0.15)
    assert len(wall_m) > 5 * len(PLAZA)
    ground = find_ground(TURN.apply(np.vstack([PLAZA.centres_m, wall_m])))
    assert degrees_between(ground.up, TURN.apply([0, 0, 1])) < 0.1


def test_a_file_that_is_level_stays_so_though_its_ground_slopes_a_little():
    tilted_m = Rotation.from_euler("x", 92, degrees=True).apply(PLAZA.centres_m)
    assert find_ground(tilted_m).up.tolist() == [0, -1, 0]


def sloping_m(points_m, slope_deg):
    return points_m + np.outer(points_m[:, 0], [0, 0, np.tan(np.radians(slope_deg))])


@pytest.mark.parametrize("slope_deg", [8, 20, 35])
def test_a_hillside_is_not_made_level(slope_deg):
    ground = find_ground(sloping_m(PLAZA.centres_m, slope_deg)[:, [0, 2, 1]] * [1, -1, 1])
    assert (ground.up.tolist(), ground.doubt) == ([0, -1, 0], None)


def test_a_hollow_or_floaters_under_the_ground_do_not_turn_a_site_over():
    rng, site_m = np.random.default_rng(0), PLAZA.centres_m.copy()
    site_m[:, 2] -= 14 * np.exp(-np.sum((site_m[:, :2] - (-18, 15)) ** 2, axis=1) / 200)
    floaters_m = rng.uniform((-40, -40, -25), (40, 40, -2), (300, 3))
    ground = find_ground(np.vstack([site_m, floaters_m]))
    assert (ground.up.tolist(), ground.doubt) == ([0, 0, 1], None)


def test_a_slope_with_nothing_plumb_on_it_is_asked_about(tmp_path):
    meadow_m = sheet_m([-40, -40, 0], [80, 0, 0], [0, 80, 0], 0.5)
    bushes_m = np.random.default_rng(0).normal(0, 0.5, (30, 150, 3)) + meadow_m[::870, None]
    bushes_m[:, :, 2] += 1.5
    write_ply(tmp_path / "a.ply", splats_at(sloping_m(np.vstack([meadow_m, *bushes_m]), 25)))
    with pytest.raises(SkyTwinError, match=r"slopes by 25°.*--up -0\.42.* or --up z"):
        import_capture(tmp_path / "a.ply", tmp_path / "scene")
    assert not (tmp_path / "scene").exists()


def test_up_is_doubted_with_no_ground_or_with_nothing_on_it():
    assert "flat" in find_ground(np.random.default_rng(0).normal(size=(3000, 3))).doubt
    assert "underside" in find_ground(sheet_m([0, 0, 0], [40, 0, 0], [0, 40, 0])).doubt


def test_up_is_found_in_a_real_capture(data):
    points = sample.solid_points(sample.sample_of(open_source(data / "splats/playbot/meta.json")))
    assert degrees_between(find_ground(TURN.apply(points)).up, TURN.apply([0, -1, 0])) < 0.5


@pytest.mark.parametrize("most_splats", [10**6, 3000])
def test_a_capture_ends_upright_in_metres_on_the_ground(tmp_path, most_splats, monkeypatch):
    monkeypatch.setattr(sample, "MOST_SPLATS", most_splats)
    backdrop = splats_at(np.random.default_rng(0).normal(0, 900, (300, 3)), 40)
    broken = splats_at([[np.nan, 0, 0]])
    file = write_capture(tmp_path / "a.ply", Splats.concatenate([PLAZA, backdrop, broken]))
    before = file.read_bytes()
    report = import_capture(file, tmp_path / "scene", ImportOptions(scale=1 / UNITS_PER_M))
    assert (report.splats.kept, report.splats.broken) == (len(PLAZA) + 300, 1)
    assert file.read_bytes() == before

    scene = open_scene(tmp_path / "scene")
    found = read_ply(scene.splats_path)[: len(PLAZA)]
    np.testing.assert_allclose(found.centres_m[:, 2], PLAZA.centres_m[:, 2], atol=0.1)
    np.testing.assert_allclose(found.sigmas_m, PLAZA.sigmas_m, rtol=1e-4)
    assert Rotation.from_quat(found.wxyz[0], scalar_first=True).apply([0, 0, 1])[2] > 0.9999
    top_m = found.centres_m[np.linalg.norm(PLAZA.centres_m - TOWER_TOP_M, axis=1).argmin()]
    assert np.linalg.norm(scene.landmarks[0].position_m - top_m) < 2
    assert scene.scaled

    # In the level views, the red tower stands over the green ground.
    level = np.array(PIL.Image.open(tmp_path / "scene/preview.png"), int)[442:]
    red, green = (np.nonzero(level[..., c] - level[..., 1 - c] > 100)[0] for c in (0, 1))
    assert min(len(red), len(green)) > 500
    assert red.mean() < green.mean() - 20


def test_a_given_up_is_obeyed_and_no_scale_is_invented(capture, tmp_path):
    import_capture(capture, tmp_path / "scene", ImportOptions(up=tuple(TURN.apply([0, 0, -1]))))
    scene = open_scene(tmp_path / "scene")
    heights = read_ply(scene.splats_path).centres_m[:, 2] / UNITS_PER_M
    np.testing.assert_allclose(heights, -PLAZA.centres_m[:, 2], atol=0.1)
    assert not scene.scaled
    assert open_scene(capture).scaled


@pytest.mark.parametrize("count", [1, 2, 5])
def test_a_handful_of_splats_imports_once_up_is_given(tmp_path, count):
    write_ply(tmp_path / "a.ply", PLAZA[:count])
    with pytest.raises(SkyTwinError, match="which way is up"):
        import_capture(tmp_path / "a.ply", tmp_path / "scene")
    import_capture(tmp_path / "a.ply", tmp_path / "scene", ImportOptions(up=(0, 0, 1)))
    assert len(read_ply(tmp_path / "scene/splats.ply")) == count


@pytest.mark.parametrize("out", ["", "plaza.ply", "plaza.ply/scene", "notes.txt"])
def test_nothing_that_exists_is_replaced(capture, tmp_path, out):
    (tmp_path / "notes.txt").write_text("Mine")
    before = contents(tmp_path)
    with pytest.raises(SkyTwinError, match="Give --out"):
        import_capture(capture, tmp_path / out)
    assert contents(tmp_path) == before


def test_an_interrupted_import_leaves_nothing(capture, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(finish, "preview_splats", interrupt)
    with pytest.raises(KeyboardInterrupt):
        import_capture(capture, tmp_path / "scene")
    assert list(tmp_path.iterdir()) == [capture]


def test_what_a_killed_import_left_is_cleared_but_a_running_one_is_left_alone(capture, tmp_path):
    (tmp_path / ".scene.importing").mkdir()
    (tmp_path / ".scene.importing/splats.ply").write_text("Half")
    with staged(tmp_path / "scene", capture) as folder:
        (folder / "scene.toml").touch()
        with pytest.raises(SkyTwinError, match="another import"):
            import_capture(capture, tmp_path / "scene")
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["plaza.ply", "scene", "scene.toml"]
