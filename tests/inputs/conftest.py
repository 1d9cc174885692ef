import pytest

from tests.inputs.kinds import KINDS, sample_of


@pytest.fixture
def sample(tmp_path):
    """For a kind of input: its file, and a function that reads it as the product does."""

    def of(name):
        file = sample_of(KINDS[name], tmp_path / "sample")
        return file, lambda: KINDS[name].read(tmp_path / "sample", file)

    return of
