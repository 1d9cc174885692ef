"""The `px4` vehicle, against the stand-in autopilot over real sockets."""

import math
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack

import numpy as np
import pytest
from pygeomag import GeoMag
from pymavlink.dialects.v20 import common as mavlink

from skytwin import SkyTwinError
from skytwin_hil.vehicles.px4.sitl.instances import INSTANCES, claim
from skytwin_replay.episode.mcap.reader import read_recording
from tests.fakes.px4 import Cue, Options, sih, sitl, write_build
from tests.hil.vehicles.aircraft import SITE, by_the_wall_task, corner_task, fly_on, texts
from tests.support.scenes.yard import route_task

LONG = route_task([(x, 0, 3) for x in range(-20, 10)])


@pytest.fixture(autouse=True)
def no_real_px4(monkeypatch):
    monkeypatch.delenv("SKYTWIN_PX4", raising=False)


def launch(yard, folder, task=None, vehicle=(), **options):
    """The episode, its result, and what the stand-in recorded."""
    build = write_build(folder / "px4 build", Options(quick=True, **options))
    settings = {"kind": "px4", "px4": str(build.folder), "pacing": "stream"} | dict(vehicle)
    try:
        flown = fly_on(settings, yard, task or corner_task(), folder / "flight.mcap", frames="none")
    finally:
        assert not any(record.alive for record in build.records())
    return *flown, build.records()[0]


def free_instance():
    with ExitStack() as stack:
        for number in INSTANCES[5::-1]:
            try:
                return claim(number, True, stack).number
            except SkyTwinError:
                continue
    pytest.fail("Every PX4 instance is busy.")


@pytest.fixture(scope="module")
def flown(yard, tmp_path_factory):
    folder = tmp_path_factory.mktemp("lockstep")
    (folder / "tuning.params").write_text(
        "1\t1\tMPC_XY_VEL_MAX\t8.5\t9\n1\t1\tCOM_OBL_RC_ACT\t4\t6\n"
    )
    with socket.socket(type=socket.SOCK_DGRAM) as station:
        station.bind(("127.0.0.1", 0))
        vehicle = {
            "parameters": str(folder / "tuning.params"),
            "relay": f"127.0.0.1:{station.getsockname()[1]}",
            "land": True,
        }
        flight = launch(yard, folder, vehicle=vehicle, ignore_samples=200)
        return *flight, station.recv(1000, socket.MSG_DONTWAIT)


def test_it_flies_the_route_with_three_tracks_that_agree(flown):
    episode, result, _, _ = flown
    assert (result.success, result.metrics["avg_tcr"]) == (True, 1)
    estimated = episode.estimated
    assert np.abs(estimated.positions_m - episode.true.positions_at(estimated.t_s)).max() < 0.3
    assert estimated.yaw_rad[-1] == pytest.approx(episode.true.yaw_rad[-1], abs=math.radians(0.8))
    assert episode.commanded.positions_m[-1] == pytest.approx((4, 4, 3))


def test_take_off_and_landing_are_recorded_but_not_scored(flown):
    episode, _, record, _ = flown
    assert max(episode.true.positions_m[[0, -1], 2]) < 0.4
    assert episode.flown.positions_m[:, 2].min() > 2.7
    assert texts(episode, "mode")[:4] == ["Hold", "Offboard", "Hold", "Land"]
    assert not record.states[-1].airborne


def test_its_log_is_kept_and_its_folder_is_removed(flown):
    episode, _, record, _ = flown
    assert episode.path.with_suffix(".ulg").read_bytes().startswith(b"ULog")
    assert not os.path.lexists(record.launch["folder"])


@pytest.mark.parametrize("log_folder", ["fs/log", None])
def test_the_log_of_px4_1_18_is_kept_and_a_missing_one_is_reported(
    yard, tmp_path, caplog, log_folder
):
    hop = route_task([(0, 0, 3), (1, 0, 3)])
    episode, _, _ = launch(yard, tmp_path, hop, log_folder=log_folder)
    assert episode.path.with_suffix(".ulg").exists() == bool(log_folder)
    assert ("left no log" in caplog.text) != bool(log_folder)


def test_parameters_are_read_back_and_recorded(flown):
    parameters = flown[0].settings["aircraft"]["parameters"]
    assert (parameters["MPC_XY_VEL_MAX"], parameters["COM_OBL_RC_ACT"]) == (8.5, 4)


def test_telemetry_is_relayed(flown):
    (message,) = mavlink.MAVLink(None).parse_buffer(flown[3])
    assert message.get_srcComponent() == 1


def test_sensors_have_px4s_units_and_axes_and_the_sites_field(flown):
    record = flown[2]
    sensors = [one.message for one in record.received("HIL_SENSOR")]
    assert set(np.diff([message.time_usec for message in sensors])) == {4000}
    assert {message.fields_updated for message in sensors} == {0x3F, 0x1BFF}
    at_rest = [message for message in sensors[:200] if message.fields_updated == 0x1BFF]
    names = ("xacc", "yacc", "zacc", "xmag", "ymag", "zmag", "abs_pressure")
    mean = np.mean([[getattr(message, name) for name in names] for message in at_rest], axis=0)
    latitude, longitude, height_m = SITE.geodetic(np.array([0, 0, 0.3]))
    assert mean[:3] == pytest.approx((0, 0, -9.807), abs=0.05)
    assert mean[6] == pytest.approx(1013.25 - height_m * 0.12, abs=0.1)
    # Its nose is along grid east, which here is a bearing of 88.9°.
    field = GeoMag().calculate(latitude, longitude, 0, 2025)
    assert math.degrees(math.atan2(mean[4], mean[3])) == pytest.approx(field.d - 88.9, abs=0.3)
    assert mean[5] == pytest.approx(field.z / 1e5, abs=0.002)
    fix = record.received("HIL_GPS")[0].message
    assert (fix.lat / 1e7, fix.lon / 1e7) == pytest.approx((latitude, longitude), abs=2e-7)
    assert fix.alt / 1e3 == pytest.approx(height_m, abs=0.02)
    assert not record.noted("stale barometer") + record.noted("stale compass")
    assert not record.received("SYSTEM_TIME")


def test_a_policy_that_flies_into_a_wall_is_diagnosed_so(yard, tmp_path):
    _, result, _ = launch(yard, tmp_path, by_the_wall_task())
    assert (result.diagnosis.cause, result.diagnosis.layer) == ("collision", "policy")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"ignore_samples": 200, "silent_after": 1000}, "stopped answering"),
        ({"cues": [Cue("die", 5.0, "offboard")]}, "killed by signal 9"),
        pytest.param({"cues": [Cue("garble", 5.0, "offboard")]}, "PX4", marks=pytest.mark.slow),
    ],
)
def test_a_px4_that_goes_leaves_a_readable_episode_and_no_process(yard, tmp_path, options, words):
    episode, result, _ = launch(yard, tmp_path, LONG, **options)
    assert (episode.ending, episode.finished) == ("link_lost", True)
    assert (result.diagnosis.cause, result.diagnosis.layer) == ("link_lost", "link")
    assert words in result.diagnosis.summary


@pytest.mark.parametrize(
    ("vehicle", "cause", "layer"),
    [
        ({"gps": {"drift_m_s": [0, 1, 0]}}, "estimator_error", "estimator"),
        ({"link": {"cut": {"from_s": 1}}}, "link_lost", "link"),
        pytest.param({"link": {"delay_s": 0.2, "loss": 0.3}}, "none", None, marks=pytest.mark.slow),
        pytest.param({"link": {"delay_s": 0.7}}, "none", None, marks=pytest.mark.slow),
        pytest.param({"wind": {"speed_m_s": 5}}, "none", None, marks=pytest.mark.slow),
    ],
)
def test_an_injected_fault_is_blamed_on_its_layer(yard, tmp_path, vehicle, cause, layer):
    episode, result, _ = launch(yard, tmp_path, LONG, vehicle)
    assert (result.diagnosis.cause, result.diagnosis.layer) == (cause, layer)
    assert bool(texts(episode, "fault_injected")) == ("wind" not in vehicle)


def test_an_unknown_parameter_is_named(yard, tmp_path):
    with pytest.raises(SkyTwinError, match="no parameter MPC_TYPO"):
        launch(yard, tmp_path, vehicle={"parameters": {"MPC_TYPO": 1}})
    assert not (tmp_path / "flight.mcap").exists()


def test_a_busy_port_is_named(yard, tmp_path):
    instance = free_instance()
    with socket.create_server(("127.0.0.1", 4560 + instance)):
        vehicle = {"kind": "px4", "instance": instance}
        with pytest.raises(SkyTwinError, match=f"TCP port {4560 + instance} is in use"):
            fly_on(vehicle, yard, LONG, tmp_path / "flight.mcap")


def test_a_launch_command_that_fails_is_quoted(yard, path):
    vehicle = {"kind": "px4", "px4": "sh -c 'echo no image px4:{instance}; exit 3'"}
    with pytest.raises(SkyTwinError, match=r"exited with status 3. It last said: no image px4:\d"):
        fly_on(vehicle, yard, LONG, path)


def test_a_build_that_lacks_a_module_is_told_which(yard, path):
    words = (  # A real PX4's, built without that module.
        "etc/init.d-posix/rcS: 376: replay: not found",
        "ERROR [px4] Startup script returned with return value: 32512",
    )
    script = "; ".join(f'echo "{line}"' for line in words)
    vehicle = {"kind": "px4", "px4": f"sh -c '{script}; exit 255' {{instance}}"}
    with pytest.raises(
        SkyTwinError, match=r"32512\. Its start-up script needs the module `replay`"
    ):
        fly_on(vehicle, yard, LONG, path)


def test_with_no_px4_it_waits_and_says_how_to_start_one(yard, path, caplog):
    vehicle = {"kind": "px4", "instance": free_instance(), "wait_s": 0.1}
    with caplog.at_level("INFO", "skytwin"), pytest.raises(SkyTwinError, match="No PX4 called"):
        fly_on(vehicle, yard, LONG, path)
    assert (
        f"PX4_SYS_AUTOSTART=10016 build/px4_sitl_default/bin/px4 -i {vehicle['instance']}"
        in caplog.text
    )


def test_a_px4_with_its_own_simulator_is_recognised(yard, path):
    instance = free_instance()
    with sih(instance), pytest.raises(SkyTwinError, match=r"SIH or Gazebo.*--vehicle mavlink"):
        fly_on({"kind": "px4", "instance": instance}, yard, LONG, path)


@pytest.mark.slow
def test_a_px4_that_the_user_starts_is_flown(yard, path):
    instance = free_instance()
    with sitl(instance, Options(quick=True)):
        _, result = fly_on({"kind": "px4", "instance": instance}, yard, corner_task(), path)
    assert result.success


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_px4_does_not_outlive_the_command(yard, tmp_path, number):
    build, out = write_build(tmp_path / "px4", Options(quick=True)), tmp_path / "out"
    options = f"--scene {yard.source} --task traversal --vehicle px4 --px4 {build.folder}"
    command = [sys.executable, "-m", "skytwin", "fly", *options.split(), "--out", out]
    with subprocess.Popen(command) as process:
        while not any(file.stat().st_size > 50_000 for file in out.glob("*.mcap")):
            assert process.poll() is None
            time.sleep(0.05)
        process.send_signal(number)
    end_s = time.monotonic() + 20
    while build.records()[0].alive:
        assert time.monotonic() < end_s
        time.sleep(0.1)
    assert len(read_recording(next(out.glob("*.mcap"))).true) > 0
