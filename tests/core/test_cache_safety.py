"""A cache is never trusted when it should not be, and does not outlive its use."""

import os
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest

from skytwin_core.files import file_cache
from skytwin_core.files.array_cache import ArrayWriter, cached_arrays
from skytwin_core.files.file_cache import clear_stale, demo_entry, derived_arrays
from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.progress import underway
from skytwin_scene.splats import store_build
from skytwin_scene.splats.formats.ply import write_ply
from skytwin_scene.splats.store import open_splats
from tests.support.scenes.splat_samples import random_splats, splats_at

HALF_BUILD = """
import sys, pathlib, numpy
from skytwin_core.files.file_cache import derived_arrays

def build(writer):
    writer.append("values", numpy.array([1]))
    print("half", flush=True)
    input()
    writer.append("values", numpy.array([2]))

derived_arrays("splats", 1, [pathlib.Path(sys.argv[1])], build)
"""


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SKYTWIN_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def written(path, count=100, seed=0):
    write_ply(path, random_splats(count, seed=seed))
    return path


def values(path):
    def build(writer):
        writer.append("values", np.array([7]))

    return derived_arrays("splats", 1, [path], build)[1]["values"].tolist()


@contextmanager
def half_built(path):
    command = [sys.executable, "-c", HALF_BUILD, path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        try:
            assert other.stdout.readline() == b"half\n"
            yield other
        finally:
            other.kill()


def test_a_killed_build_is_not_trusted_and_its_remains_are_cleared(tmp_path, own_cache):
    with half_built(written(tmp_path / "a.ply")):
        assert list(own_cache.rglob("values"))
    open_splats(written(tmp_path / "b.ply"))
    assert not list(own_cache.rglob("values"))
    assert values(tmp_path / "a.ply") == [7]


def test_a_second_process_waits_for_the_first_and_uses_its_work(tmp_path, monkeypatch):
    with half_built(written(tmp_path / "a.ply")) as other:
        clear_stale()
        # The other goes on only once this one has said that it is waiting.
        log = SimpleNamespace(info=lambda *words: other.communicate(b"\n"))
        monkeypatch.setattr("skytwin_core.files.array_cache.log", log)
        assert values(tmp_path / "a.ply") == [1, 2]


def test_a_change_that_keeps_the_size_and_date_is_noticed(tmp_path):
    path, other = written(tmp_path / "a.ply"), written(tmp_path / "b.ply", seed=1)
    before, stat = open_splats(path), path.stat()
    time.sleep(0.02)  # File times may tick only 100 times a second.
    path.write_bytes(other.read_bytes())
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    np.testing.assert_array_equal(open_splats(path).bounds_m, open_splats(other).bounds_m)
    assert not np.array_equal(before.bounds_m, open_splats(other).bounds_m)


def test_a_file_that_changes_during_the_build_is_refused(tmp_path, own_cache, monkeypatch):
    path, append_groups = written(tmp_path / "a.ply"), store_build._append_groups
    monkeypatch.setattr(
        store_build, "_append_groups", lambda writer: (append_groups(writer), written(path, 5))
    )
    with pytest.raises(SkyTwinError, match=r"a\.ply: it changed while it was being read"):
        open_splats(path)
    assert not list(own_cache.rglob("centres_m"))


def test_too_little_room_is_said_before_anything_is_written(tmp_path, monkeypatch):
    path = written(tmp_path / "a.ply", 50_000)
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: SimpleNamespace(free=10**6))
    monkeypatch.delattr(ArrayWriter, "append")
    with pytest.raises(SkyTwinError, match=r"needs 3 MB, and 1 MB are free.*SKYTWIN_CACHE"):
        open_splats(path)


def test_a_build_clears_the_caches_of_files_that_went_changed_or_were_forgotten(tmp_path):
    names = "kept", "deleted", "changed", "forgotten", "used again"
    stores = {name: open_splats(written(tmp_path / name)) for name in names}
    (tmp_path / "deleted").unlink()
    written(tmp_path / "changed", 5)
    for name in ("forgotten", "used again"):
        os.utime(stores[name].folder.parent, (0, time.time() - file_cache.MOST_UNUSED_S - 60))
    open_splats(tmp_path / "used again")
    open_splats(written(tmp_path / "new"))
    assert [name for name in names if stores[name].folder.exists()] == ["kept", "used again"]
    assert np.isfinite(stores["deleted"].splats.centres_m).all()


def test_a_new_demo_town_clears_those_that_are_long_unused_and_their_index():
    forgotten, in_use = (demo_entry(letter * 16) for letter in "ab")
    index = open_splats(written(forgotten / "splats.ply")).folder
    in_use.mkdir()
    long_ago_s = time.time() - file_cache.MOST_UNUSED_S - 60
    for home in (forgotten, in_use):
        os.utime(home, (long_ago_s, long_ago_s))
    assert demo_entry(in_use.name) == in_use
    demo_entry("c" * 16)
    assert (forgotten.exists(), index.exists(), in_use.exists()) == (False, False, True)


def test_what_a_killed_merge_left_is_cleared_too(tmp_path):
    store = open_splats(written(tmp_path / "a.ply"))
    (store.folder / "levels" / "partial").mkdir(parents=True)
    clear_stale()
    assert not (store.folder / "levels" / "partial").exists()
    assert (store.folder / "centres_m").exists()


def test_clearing_spares_what_is_not_the_caches_own(own_cache):
    (own_cache / "splats" / "holiday").mkdir(parents=True)
    os.utime(own_cache / "splats" / "holiday", (0, 0))
    clear_stale()
    assert (own_cache / "splats" / "holiday").exists()


def test_a_build_that_is_cancelled_leaves_nothing(tmp_path):
    def cancelled(writer):
        writer.append("values", np.array([1]))
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cached_arrays(tmp_path / "home", "key", cancelled)
    assert not list((tmp_path / "home").iterdir())


def test_a_build_reports_its_progress(tmp_path, monkeypatch):
    shares, append = [], ArrayWriter.append
    monkeypatch.setattr(store_build, "BUCKET_BYTES", 2**17)
    monkeypatch.setattr(
        ArrayWriter, "append", lambda *given: (shares.extend(underway.values()), append(*given))
    )
    write_ply(tmp_path / "a.ply", splats_at(np.random.default_rng(0).random((40_000, 3))))
    open_splats(tmp_path / "a.ply")
    assert shares == sorted(shares)
    assert shares[0] < 0.3 < 0.9 < shares[-1] <= 1
    assert not underway
