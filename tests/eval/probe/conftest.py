import pytest

from tests.support import planted


@pytest.fixture(scope="session")
def field(tmp_path_factory):
    return planted.write_field(tmp_path_factory.mktemp("probe") / "field")


@pytest.fixture(scope="session")
def landings(field):
    return planted.fly_landings(field, field.parent / "landings")
