import pytest

from tests.support.scenes.yard import write_yard


@pytest.fixture(scope="session")
def yard(tmp_path_factory):
    return write_yard(tmp_path_factory.mktemp("yard"))
