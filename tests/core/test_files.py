from pathlib import Path

import pytest

import skytwin
from skytwin_core.files.access import cache_dir, folder_written_whole
from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.flight.options import vehicle_config
from skytwin_scene.load import open_scene


@pytest.mark.parametrize("read", [open_scene, skytwin.score, skytwin.read_episode, vehicle_config])
def test_a_path_in_an_unknown_users_home_is_only_a_path_that_is_not_there(read):
    with pytest.raises(SkyTwinError, match=r"~no-such-user/x\.toml: no such"):
        read("~no-such-user/x.toml")


def test_the_cache_may_be_named_from_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("SKYTWIN_CACHE", "~/kept")
    assert cache_dir() == tmp_path / "kept"


def test_a_folder_has_its_name_only_once_it_is_whole(tmp_path):
    with folder_written_whole(tmp_path / "out") as folder:
        (folder / "part").touch()
        assert not list(tmp_path.glob("[!.]*"))
    assert [path.relative_to(tmp_path) for path in sorted(tmp_path.rglob("*"))] == [
        Path("out"),
        Path("out/part"),
    ]


def test_of_two_writers_of_one_folder_the_first_to_finish_keeps_it(tmp_path, caplog):
    out = tmp_path / "run [1]"

    def write_both():
        with folder_written_whole(out) as slow, folder_written_whole(out) as quick:
            (slow / "slow").touch()
            (quick / "quick").touch()
            assert f"{slow} is another run's unfinished work" in caplog.text

    with pytest.raises(SkyTwinError, match="cannot write here"):
        write_both()
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["quick", "run [1]"]
