import pytest

from skytwin.pytest_plugin import skytwin_sim  # noqa: F401
from tests.fakes.px4.build import write_build
from tests.fakes.px4.options import Options
from tests.support.scenes.yard import write_yard

BRISK = {"MPC_LAND_SPEED": 2.0, "MPC_Z_VEL_MAX_DN": 2.0, "COM_DISARM_LAND": 0.1, "MPC_TKO_SPEED": 3}


@pytest.fixture(scope="module")
def yard(tmp_path_factory):
    return write_yard(tmp_path_factory.mktemp("yard")).source


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    build = write_build(tmp_path / "px4", Options(quick=True, parameters=BRISK))
    monkeypatch.setenv("SKYTWIN_PX4", str(build.folder))
    return build
