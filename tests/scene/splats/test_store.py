import errno
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from skytwin_core.files.array_cache import ArrayWriter
from skytwin_core.utils.errors import SkyTwinError
from skytwin_scene.splats import store_build
from skytwin_scene.splats.data import Splats
from skytwin_scene.splats.formats import ply_header
from skytwin_scene.splats.formats.ply import write_ply
from skytwin_scene.splats.store import open_splats
from tests.support.scenes.splat_samples import random_splats, read_ply, splats_at, stored


@pytest.fixture
def path(tmp_path):
    write_ply(tmp_path / "splats.ply", random_splats(20_000, sh_degree=1))
    return tmp_path / "splats.ply"


@pytest.fixture
def builds(monkeypatch):
    """A list that grows with each build."""
    calls, build_chunks = [], store_build.build_chunks

    def counted(source, name, writer):
        calls.append(source)
        build_chunks(source, name, writer)

    monkeypatch.setattr(store_build, "build_chunks", counted)
    return calls


def table(splats):
    sh = splats.sh.reshape(len(splats), -1)
    rows = np.column_stack([splats.centres_m, splats.sigmas_m, splats.wxyz, splats.opacities, sh])
    return rows[np.lexsort(rows.T)]


@pytest.mark.parametrize("bucket_bytes", [2**25, 2**16])
def test_the_store_holds_each_splat_once_inside_its_chunks_box(path, bucket_bytes, monkeypatch):
    monkeypatch.setattr(store_build, "BUCKET_BYTES", bucket_bytes)
    store, splats = open_splats(path), read_ply(path)
    np.testing.assert_array_equal(table(store.splats), table(splats))
    assert (len(store), store.sh_degree, store.dropped_count) == (20_000, 1, 0)
    np.testing.assert_array_equal(store.bounds_m, np.quantile(splats.centres_m, [0, 1], axis=0))
    assert (np.diff(store.keys) >= 0).all()
    boxes_m = store.chunks.boxes_m.repeat(np.diff(store.chunks.starts), axis=0)
    assert (boxes_m[:, :3] <= store.splats.centres_m).all()
    assert (boxes_m[:, 3:6] >= store.splats.centres_m).all()
    assert (boxes_m[:, 6:] >= store.splats.sigmas_m).all()


@pytest.mark.parametrize("side_m", [0.2, 5000])
def test_chunks_stay_compact_at_any_scale_despite_floaters(tmp_path, side_m):
    ground = random_splats(50_000, size_m=(side_m, side_m, side_m / 100))
    floaters = random_splats(100, size_m=(1e8, 1e8, 1e8))
    store = stored(Splats.concatenate([ground, floaters]), tmp_path)
    widths_m = (store.chunks.boxes_m[:, 3:6] - store.chunks.boxes_m[:, :3]).max(axis=1)
    assert np.diff(store.chunks.starts)[widths_m < side_m / 4].sum() > 49_000


@pytest.mark.parametrize("count", [1, 3000])
def test_splats_may_all_be_in_one_place(tmp_path, count):
    store = stored(splats_at(np.ones((count, 3)), opacity=0.5), tmp_path)
    assert np.diff(store.chunks.starts).max() <= store_build.CHUNK_SPLATS
    assert len(store) == count


def test_building_needs_far_less_memory_than_the_file(tmp_path, monkeypatch):
    write_ply(tmp_path / "a.ply", random_splats(200_000, sh_degree=2))
    monkeypatch.setattr(store_build, "BUCKET_BYTES", 2**20)
    monkeypatch.setattr(store_build, "_SAMPLE_SPLATS", 2**13)
    monkeypatch.setattr(ply_header, "BLOCK_ROWS", 2**12)
    tracemalloc.start()
    open_splats(tmp_path / "a.ply")
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < (tmp_path / "a.ply").stat().st_size / 4


def test_many_openers_share_one_build(path, builds):
    with ThreadPoolExecutor(4) as pool:
        assert [len(store) for store in pool.map(open_splats, [path] * 6)] == [20_000] * 6
    assert len(builds) == 1


def test_a_changed_file_replaces_its_old_cache(path):
    old = open_splats(path)
    write_ply(path, random_splats(7))
    assert len(open_splats(path)) == 7
    assert not old.folder.exists()


@pytest.mark.parametrize("name", ["manifest.json", "centres_m", "chunk_starts"])
@pytest.mark.parametrize(
    "damage",
    [
        lambda file: file.unlink(),
        lambda file: file.write_bytes(b""),
        lambda file: file.write_bytes(file.read_bytes()[:-24]),
        lambda file: file.write_bytes(bytes(file.stat().st_size)),
    ],
)
def test_a_damaged_cache_is_rebuilt(path, builds, name, damage):
    damage(open_splats(path).folder / name)
    np.testing.assert_array_equal(table(open_splats(path).splats), table(read_ply(path)))
    assert len(builds) == 2


def test_a_full_disk_is_reported_and_leaves_nothing_behind(path, tmp_path, monkeypatch):
    def full(writer):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setenv("SKYTWIN_CACHE", str(tmp_path / "cache"))
    with monkeypatch.context() as patch:
        patch.setattr(ArrayWriter, "finish", full)
        with pytest.raises(SkyTwinError, match=r"No space left.*SKYTWIN_CACHE"):
            open_splats(path)
    assert not list((tmp_path / "cache").rglob("centres_m"))
    assert len(open_splats(path)) == 20_000
