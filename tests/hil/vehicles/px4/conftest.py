from contextlib import closing

import pytest

from tests.hil.vehicles.aircraft import on_earth
from tests.hil.vehicles.px4.bench import Bench
from tests.support.scenes.yard import write_yard


@pytest.fixture(scope="session")
def yard(tmp_path_factory):
    return on_earth(write_yard(tmp_path_factory.mktemp("yard")))


@pytest.fixture
def bench(yard, tmp_path, monkeypatch):
    with closing(Bench(yard, tmp_path, monkeypatch)) as bench:
        yield bench


@pytest.fixture
def path(tmp_path):
    return tmp_path / "out" / "flight.mcap"
