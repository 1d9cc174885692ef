import pytest
from typer.testing import CliRunner

from skytwin.cli.main import app
from tests.fakes.px4 import Options, flying, write_build

pytestmark = pytest.mark.real_time


@pytest.fixture(autouse=True)
def no_real_autopilots(monkeypatch):
    monkeypatch.delenv("SKYTWIN_PX4", raising=False)
    monkeypatch.delenv("SKYTWIN_ARDUPILOT", raising=False)


def doctor(*options):
    done = CliRunner().invoke(app, ["doctor", *map(str, options)], catch_exceptions=False)
    return done.exit_code, {line[2:12].strip(): line for line in done.stdout.splitlines()}


def test_what_is_optional_and_absent_is_no_failure():
    status, lines = doctor()
    assert status == 0
    assert lines["renderer"].startswith("✓")
    assert lines["ROS 2"].startswith("–")
    assert "source /opt/ros" in lines["ROS 2"]
    assert "--px4" in lines["PX4"]


def test_each_failure_has_its_remedy_and_the_rest_go_on(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("SKYTWIN_CACHE", str(tmp_path / "file" / "cache"))
    status, lines = doctor("--px4", tmp_path, "--connect", "serial:///dev/no-such")
    assert status == 1
    assert "Set SKYTWIN_CACHE" in lines["cache"]
    assert "Check the cable" in lines["link"]
    assert "Give PX4's checkout" in lines["PX4"]


@pytest.mark.slow
def test_it_hovers_a_sitl_and_only_listens_to_a_link(tmp_path):
    build = write_build(tmp_path, Options(quick=True))
    with flying("udp", Options(quick=True)) as autopilot:
        status, lines = doctor("--px4", build.folder, "--connect", autopilot.url, "--simulator")
    assert status == 1
    assert "took off and hovered" in lines["PX4"]
    assert "COM_OBL_RC_ACT, is 0" in lines["link"]
    assert "radio" not in lines["link"]
    assert {one.message.command for one in autopilot.record.commands()} <= {511, 512}
