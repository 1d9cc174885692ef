"""What is refused before any link is opened, and the files that users give PX4."""

import io
from pathlib import Path

import pytest
from typer.testing import CliRunner

import skytwin
from skytwin import SkyTwinError
from skytwin.cli.main import app
from skytwin.cli.view_server import branching
from skytwin_hil.flight.options import vehicle_config
from skytwin_hil.vehicles import VEHICLES, settings_of
from skytwin_hil.vehicles.mavlink.transport import open_port
from skytwin_hil.vehicles.px4.sitl.launch import command_for
from skytwin_hil.vehicles.sitl.parameters import read_parameters
from tests.fakes.px4 import write_build
from tests.hil.vehicles.aircraft import FENCE, corner_task, fly_on

CONFIGS = Path(__file__).parents[4] / "configs" / "vehicles"
MAVLINK = {"kind": "mavlink", "connect": "udp://:1", "placement": "virtual", "fence": FENCE}
LINKED = "--vehicle mavlink --connect udp://:1 --placement virtual"


def refusal(options, yard, tmp_path):
    arguments = f"fly --scene {yard.source} --task traversal --out {tmp_path} {options}"
    error = CliRunner().invoke(app, arguments.split(), input="arm\n").exception
    assert isinstance(error, SkyTwinError)
    return str(error)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--vehicle mavlink --arm", "needs --connect URL"),
        ("--vehicle mavlink --connect udp://:1 --arm", "needs --placement site|virtual"),
        (LINKED, "either --dry-run"),
        (f"{LINKED} --arm --dry-run", "either --dry-run"),
        (f"{LINKED} --arm --fence 50,2,30", "typed at a terminal"),
        (f"{LINKED} --arm --fence 50", "RADIUS,FLOOR,CEILING"),
        (f"{LINKED} --arm --fence 50,30,2", "ceiling must be"),
        (f"{LINKED} --arm --fence nan,2,30", "radius_m"),
        (f"{LINKED} --dry-run --from x.mcap --step 1", "--from is for simulated"),
        ("--vehicle hitl --connect /dev/null --placement virtual --arm", "--placement site"),
        ("--vehicle quadrotor --arm", "quadrotor is simulated"),
        ("--vehicle px4 --connect udp://:1", "--connect is not for the px4"),
        ("--vehicle px4 --px4 /no/such/px4", "no PX4 SITL here"),
    ],
)
def test_flags_that_do_not_fit_are_refused(options, words, yard, tmp_path):
    assert words in refusal(options, yard, tmp_path)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('kind = "px4"\npx4 = "rm -rf x"', "cannot name a program"),
        ('kind = "mavlink"\nconnect = "udp://:1"\nplacement = "site"\narm = true', "arm"),
        ('kind = "mavlink"\nconnect = "udp://:1"\nplacement = "site"\n[gps]\nwander_m = 1', "gps"),
        ('kind = "hitl"\nconnect = "/dev/x"\nplacement = "site"\n[wind]\nspeed_m_s = 1', "wind"),
        ('kind = "px4"\nparameters = { SYS_AUTOSTART = 4001 }', "belongs to a particular aircraft"),
    ],
)
def test_a_file_cannot_arm_run_a_program_or_inject_faults_into_a_real_aircraft(
    text, words, tmp_path
):
    (tmp_path / "vehicle.toml").write_text(text)
    with pytest.raises(SkyTwinError, match=words):
        vehicle_config(tmp_path / "vehicle.toml")


def test_only_fly_with_an_operator_reaches_a_real_aircraft(yard, tmp_path, monkeypatch):
    with pytest.raises(SkyTwinError, match="counts as a real aircraft"):
        skytwin.make_env(yard.source, "traversal", vehicle=MAVLINK)
    with pytest.raises(SkyTwinError, match="counts as a real aircraft"):
        fly_on(MAVLINK, yard, corner_task(), tmp_path / "flight.mcap")
    monkeypatch.setattr("sys.stdin", io.StringIO("arm\n"))
    with pytest.raises(SkyTwinError, match="typed at a terminal"):
        skytwin.fly(yard.source, "traversal", vehicle=MAVLINK, out=tmp_path, arm=True)
    assert not set(branching(["expert"], tmp_path).vehicles) & {"hitl", "mavlink", "mavros", "dji"}


def test_a_real_aircraft_flies_one_episode(yard, tmp_path):
    for name in ("a", "b"):
        fly_on("kinematic", yard, corner_task(), tmp_path / "tasks" / f"{name}.mcap")
    with pytest.raises(SkyTwinError, match="2 episodes"):
        skytwin.fly(yard.source, tmp_path / "tasks", vehicle=MAVLINK, out=tmp_path, dry_run=True)


@pytest.mark.parametrize(
    "text",
    [
        "# Onboard parameters\n#\n1\t1\tMPC_XY_P\t0.950\t9\n1\t1\tCOM_OBL_RC_ACT\t4\t6\n",
        "\ufeffMPC_XY_P,0.95\r\n\r\nCOM_OBL_RC_ACT,4\r\n,\r\n",
        "param set mpc_xy_p .95 # tuned\nparam set-default COM_OBL_RC_ACT 4",
        '"MPC_XY_P";"9.5e-1"\n  COM_OBL_RC_ACT = 4  ',
        "1\t1\tMPC_XY_P\t0,950\t9\n1\t1\tCOM_OBL_RC_ACT\t4,000\t6\n",
        'MPC_XY_P,"0,95"\nCOM_OBL_RC_ACT;4',
    ],
)
def test_parameter_files_read_alike(text, tmp_path):
    (tmp_path / "p.params").write_text(text)
    assert read_parameters(tmp_path / "p.params") == {"MPC_XY_P": 0.95, "COM_OBL_RC_ACT": 4}


@pytest.mark.parametrize("line", ["MPC_XY_P 1,250", "MPC_XY_P,0,95", "MPC_XY_P", "MPC_XY_P fast"])
def test_a_doubtful_parameter_line_is_named(line, tmp_path):
    (tmp_path / "p.params").write_text(f"# mine\n{line}\n")
    with pytest.raises(SkyTwinError, match="line 2"):
        read_parameters(tmp_path / "p.params")


def test_px4_is_found_from_a_checkout_a_build_a_prefix_or_its_binary(tmp_path):
    build = write_build(tmp_path / "checkout/build/px4_sitl_default")
    for given in (tmp_path / "checkout", build.folder, build.binary):
        command = command_for(str(given))
        assert (command[0], command[-1]) == (str(build.binary), str(build.folder / "etc"))
    installed = write_build(tmp_path / "prefix/px4")
    assert command_for(str(tmp_path / "prefix"))[0] == str(installed.binary)
    (tmp_path / "unbuilt/ROMFS").mkdir(parents=True)
    with pytest.raises(SkyTwinError, match="Build it first"):
        command_for(str(tmp_path / "unbuilt"))


@pytest.mark.parametrize(
    ("url", "words"),
    [("14540", "not an autopilot's address"), ("serial:///dev/no-such:57600", "no such device")],
)
def test_a_bad_address_is_explained(url, words):
    with pytest.raises(SkyTwinError, match=words):
        open_port(url)


@pytest.mark.parametrize("name", ["px4", "px4-faults", "hitl", "mavlink"])
def test_the_example_files_load(name):
    part = vehicle_config(CONFIGS / f"{name}.toml")
    assert isinstance(settings_of(part), VEHICLES[name.split("-")[0]].settings)
