import gzip
import tracemalloc
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial import KDTree

from skytwin_core.utils.errors import SkyTwinError
from skytwin_replay.episode.scene_resolver import SceneResolver
from skytwin_scene.load import open_scene
from skytwin_scene.splats.data import Splats
from skytwin_scene.splats.formats import decoding
from skytwin_scene.splats.source import open_source
from tests.support.files import splats as files
from tests.support.files.splats import columns_of, ply_bytes, sog_parts, spz_bytes, zip_bytes
from tests.support.scenes.splat_samples import random_splats


def ten_splats(sh_degree=1):
    splats = random_splats(10, sh_degree=sh_degree)
    return replace(splats, sh=np.clip(splats.sh, -0.9, 0.9))


TEN = ten_splats()
WRITERS = {
    "a.compressed.ply": files.compressed_ply_bytes,
    "older.ply": lambda splats: files.compressed_ply_bytes(splats, colour_bounds=False),
    "a.splat": files.dot_splat_bytes,
    "2.spz": lambda splats: spz_bytes(splats, 2),
    "3.SPZ": spz_bytes,
    "4.spz": lambda splats: spz_bytes(splats, 4),
    "2.sog": lambda splats: zip_bytes(sog_parts(splats)),
    "3.sog": lambda splats: zip_bytes(sog_parts(splats, 3), zipfile.ZIP_STORED),
    "by-hand.sog": lambda splats: zip_bytes({f"a/{k}": v for k, v in sog_parts(splats).items()}),
}


@pytest.fixture
def saved(tmp_path):
    def save(name, content):
        (tmp_path / name).write_bytes(content)
        return tmp_path / name

    return save


def read(path, stride=1):
    return Splats.concatenate(list(open_source(path).blocks(stride)))


def assert_close(found, expected, place=0.006, log_sigma=0.04, turn_deg=2.0, sh=0.02):
    """SPZ holds no σ under e⁻¹⁰, and some formats no colour beyond black and white."""
    logs = [np.maximum(np.log(each.sigmas_m), -10) for each in (found, expected)]
    cosines = np.minimum(np.abs(np.sum(found.wxyz * expected.wxyz, axis=1)), 1)
    assert np.abs(found.centres_m - expected.centres_m).max() <= place
    assert np.abs(logs[0] - logs[1]).max() <= log_sigma
    assert np.degrees(2 * np.arccos(cosines)).max() <= turn_deg
    assert np.abs(found.opacities - expected.opacities).max() <= 0.005
    assert np.abs(found.base_rgb - expected.base_rgb).max() <= 0.006
    assert np.abs(found.sh - expected.sh[:, : found.sh.shape[1]])[:, 1:].max(initial=0) <= sh


@pytest.mark.parametrize("sh_degree", range(5))
@pytest.mark.parametrize("name", WRITERS)
def test_each_format_gives_the_splats_that_were_written(saved, name, sh_degree):
    splats = ten_splats(sh_degree)
    path = saved(name, WRITERS[name](splats))
    found, source = read(path), open_source(path)
    kept = 1 if name == "a.splat" else min(sh_degree + 1, 4) ** 2
    assert (source.listed_count, source.sh_count) == found.sh.shape[:2] == (10, kept)
    # Version 2 of SPZ leaves out w, which it cannot recover well where w is small.
    assert_close(found, splats, place=0.011, turn_deg=10 if name == "2.spz" else 2)


def test_every_ply_dialect_gives_the_same_geometry(saved):
    dialects = [columns_of(ten_splats(sh_degree)) for sh_degree in range(4)]
    assert [sum("rest" in name for name in each) for each in dialects] == [0, 9, 24, 45]
    plain = dialects[0]
    dialects.append(plain | {name: np.zeros(10, "f4") for name in ("nx", "ny", "nz")})
    dialects.append(dict(reversed(dialects[3].items())))
    rgb = {name: np.full(10, 200, "u1") for name in ("red", "green", "blue")}
    dialects.append({name: column for name, column in plain.items() if "dc" not in name} | rgb)
    contents = [*map(ply_bytes, dialects), ply_bytes(plain, before="comment Vertical axis: y\n")]
    for number, content in enumerate([*contents, files.compressed_ply_bytes(TEN)]):
        found = open_scene(saved(f"{number}.ply", content)).splats.splats
        found = found[KDTree(found.centres_m).query(TEN.centres_m)[1]]
        assert_close(found, replace(TEN, sh=found.sh), place=0.011, log_sigma=0.002, turn_deg=0.2)


@pytest.mark.parametrize("name", WRITERS)
def test_a_sample_is_every_nth_splat_across_blocks(saved, name, monkeypatch):
    path = saved(name, WRITERS[name](TEN))
    whole = read(path)
    monkeypatch.setattr(decoding, "BLOCK_ROWS", 3)
    assert [len(block) for block in open_source(path).blocks()] == [3, 3, 3, 1]
    np.testing.assert_array_equal(read(path, 3).sh, whole.sh[::3])
    np.testing.assert_array_equal(read(path, 3).centres_m, whole.centres_m[::3])


def test_any_format_is_a_scene_by_itself_in_a_scene_file_or_in_a_folder_of_scenes(saved, tmp_path):
    for name in ("a.compressed.ply", "2.sog", "3.SPZ"):
        assert len(open_scene(saved(name, WRITERS[name](TEN))).splats) == 10
    assert SceneResolver(folder=tmp_path).find("3", None).splats_path.name == "3.SPZ"
    assert len(open_scene(saved("scene.toml", b'splats = "2.sog"')).splats) == 10


def test_a_loose_sog_is_read_again_when_one_of_its_pictures_changes(saved, tmp_path):
    for name, content in sog_parts(TEN).items():
        saved(name, content)
    scene = open_scene(tmp_path)
    assert (scene.name, len(scene.splats)) == (tmp_path.name, 10)
    saved("c.webp", sog_parts(replace(TEN, opacities=np.ones(10)))["c.webp"])
    assert (open_scene(tmp_path / "meta.json").splats.splats.opacities == 1).all()


def broken_files():
    centres_m, sigmas_m, wxyz = TEN.centres_m.copy(), TEN.sigmas_m.copy(), TEN.wxyz.copy()
    centres_m[0, 1], sigmas_m[1, 0], sigmas_m[2, 2], wxyz[3] = np.nan, np.inf, -1, 0
    yield "a.splat", files.dot_splat_bytes(Splats(centres_m, sigmas_m, wxyz, TEN.opacities, TEN.sh))
    turns, labels = np.full((10, 4), 252), np.zeros((10, 3))
    turns[:3, 3], labels[9, 1] = 7, 99
    spoilt = {"q.webp": files.webp_bytes(turns, 4), "n.webp": files.webp_bytes(labels, 4)}
    yield "a.sog", zip_bytes(sog_parts(TEN) | spoilt)


@pytest.mark.parametrize(("name", "content"), [*broken_files()], ids=["splat", "sog"])
def test_broken_splats_are_dropped_and_counted(saved, name, content):
    store = open_scene(saved(name, content)).splats
    assert (len(store), store.dropped_count) == (6, 4)


def sog(parts=(), version=2, **changes):
    return zip_bytes(sog_parts(TEN, version, **changes) | dict(parts))


COMPRESSED = files.compressed_ply_bytes(TEN)
BAD_FILES = {
    "many.ply": (lambda: COMPRESSED.replace(b"vertex 10", b"vertex 2000000000"), "too few chunks"),
    "vast.ply": (lambda: COMPRESSED.replace(b" 1\n", b" 900000000\n"), "but at most"),
    "unbounded.ply": (lambda: COMPRESSED.replace(b"max_y", b"top_y"), "no `max_y`"),
    "text.splat": (
        lambda: b"<!doctype html><p>There is no such file here.</p>" * 32,
        "not those of a .splat",
    ),
    "many-3.spz": (lambda: spz_bytes(TEN, 3, 50_000_000), "does not hold the 50,000,000"),
    "many-4.spz": (lambda: spz_bytes(TEN, 4, 50_000_000), "does not hold the 50,000,000"),
    "vast-4.spz": (lambda: spz_bytes(TEN, 4, 2**32 - 1), "the limit is 2,048 MiB"),
    "padded.spz": (lambda: spz_bytes(TEN, extra=bytes(2**26)), "far more than its 10"),
    "old.spz": (lambda: spz_bytes(TEN, 1), "SPZ 1.*splat-transform"),
    "other.spz": (lambda: gzip.compress(COMPRESSED), "does not start as an SPZ"),
    "many.sog": (lambda: sog(count=10**12), "but l.webp has 12 pixels"),
    "padded.sog": (lambda: sog({"meta.json": b" " * 2**26}), "over 4 MiB"),
    "new.sog": (lambda: sog(version=4), "SOG 4.*splat-transform"),
    "none.sog": (lambda: sog(count=0), "no splats"),
    "outside.sog": (lambda: sog(quats={"files": ["../q.webp"]}), "`quats.files.0` is not valid"),
    "lacking.sog": (lambda: sog(quats={"files": ["r.webp"]}), "holds no r.webp"),
    "picture.sog": (lambda: sog({"q.webp": b"RIFF"}), "q.webp is not a whole"),
    "lzma.sog": (lambda: zip_bytes(sog_parts(TEN), zipfile.ZIP_LZMA), "neither stored"),
    "meta.json": (lambda: b'{"fps": 5}', "not the meta.json of a SOG"),
    "a.ksplat": (lambda: b"\0\1", "does not read .ksplat.*splat-transform"),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_a_bad_file_is_refused_without_allocating_what_it_claims(saved, name):
    content, cause = BAD_FILES[name]
    path = saved(name, content())
    tracemalloc.start()
    try:
        with pytest.raises(SkyTwinError, match=f"{name}: .*{cause}"):
            read(path)
        assert tracemalloc.get_traced_memory()[1] < 2**24
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.spz", spz_bytes(random_splats(600))),
        ("member.sog", sog({"q.webp": bytes(20_000)})),
        ("picture.sog", sog({"q.webp": files.webp_bytes(np.zeros((10_000, 4)), 100)})),
    ],
    ids=["spz", "member", "picture"],
)
def test_an_archive_past_the_limit_is_refused_on_opening(saved, name, content, monkeypatch):
    monkeypatch.setattr(decoding, "MAX_UNPACKED_BYTES", 10_000)
    with pytest.raises(SkyTwinError, match=r"would unpack to .* the limit is"):
        open_source(saved(name, content))


@pytest.mark.parametrize("name", WRITERS)
def test_a_cut_file_is_refused_and_a_changed_byte_never_crashes(saved, name):
    content, rng = WRITERS[name](TEN), np.random.default_rng(0)
    for size in (0, 3, 17, len(content) // 2 + 1, len(content) - 1):
        with pytest.raises(SkyTwinError, match=name):
            read(saved(name, content[:size]))
    for at in rng.integers(len(content), size=30):
        path = saved(name, content[:at] + rng.bytes(1) + content[at + 1 :])
        try:
            assert np.isfinite(read(path).centres_m).all()
        except SkyTwinError as error:
            assert name in str(error)  # noqa: PT017


SOG = {"place": 0.002, "log_sigma": 0.09, "sh": 0.021}
SPZ = {"place": 0.0002, "log_sigma": 1 / 32 + 1e-4, "turn_deg": 0.25, "sh": 0.07}
VECTORS = {
    "formats/yashica.compressed.ply": {"place": 0.0101, "log_sigma": 0.01, "turn_deg": 0.25},
    "formats/yashica.splat": {"place": 0, "log_sigma": 1e-5},
    "formats/yashica.v3.spz": SPZ,
    "formats/yashica.v4.spz": SPZ,
    "formats/yashica.v2.sog": SOG,
    "formats/yashica.sog": SOG,
    "leica/leica-sofort-top8192.sog": SOG,
}


@pytest.mark.parametrize("name", VECTORS)
def test_a_real_capture_is_the_same_in_every_format(data, name):
    found = read(data / "splats" / name)
    original = read(data / "splats" / f"{name.split('.')[0]}.ply")
    assert found.sh.shape == (8192, 1 if Path(name).suffix == ".splat" else 16, 3)

    def marks(splats):
        logs = np.maximum(np.log(splats.sigmas_m), -10)
        return np.hstack([splats.centres_m, 0.02 * splats.base_rgb, 0.01 * logs])

    twins = KDTree(marks(original)).query(marks(found))[1]
    assert len(set(twins)) == 8192
    assert_close(found, original[twins], **VECTORS[name])


def test_real_captures_with_no_original_open_whole(data):
    robot = open_scene(data / "splats/playbot").splats
    assert (len(robot), robot.dropped_count) == (125_000, 0)
    assert np.ptp(robot.bounds_m[:, 0]) == pytest.approx(2, abs=0.1)
    assert read(data / "splats/leica/leica-sofort-top8192.spz").sh.shape == (8192, 16, 3)
