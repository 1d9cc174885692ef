import shutil

import pytest

from tests.hil.yard import write_yard
from tests.suites.suites import TWO_KINDS, evaluate, policy, write_suite


@pytest.fixture(scope="session")
def yard(tmp_path_factory):
    return write_yard(tmp_path_factory.mktemp("yard"))


@pytest.fixture(scope="session")
def flown(yard, tmp_path_factory):
    """A suite of two variants, its run, and what the command gave."""
    folder = tmp_path_factory.mktemp("eval")
    crossed = policy("mine", "Wanderer") + '[policies.expert]\nuse = "expert"\n'
    suite = write_suite(folder, yard, crossed, TWO_KINDS, "seeds = 2\npaper_tables = true")
    return suite, folder / "run", evaluate(suite, folder / "run", "--workers", 1)


@pytest.fixture
def copy(flown, tmp_path):
    return flown[0], shutil.copytree(flown[1], tmp_path / "a copy")
