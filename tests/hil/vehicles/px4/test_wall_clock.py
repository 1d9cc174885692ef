"""`mavlink` and `hitl` in real time: the pilot's own process, sockets and a pseudo-terminal."""

import os
import pty
import select
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import numpy as np
import pytest

from skytwin import SkyTwinError, Stop, Velocity
from skytwin_hil.flight.cameras.twin import TwinCameras
from skytwin_replay.episode.mcap.reader import read_recording
from tests.fakes.px4 import Options, board, flying
from tests.hil.vehicles.aircraft import FENCE, Obliging, corner_task, fly_on, texts
from tests.support.scenes.yard import Scripted, route_task

pytestmark = pytest.mark.real_time

SAFE = {"COM_OBL_RC_ACT": 5, "COM_OF_LOSS_T": 3.0}
SETPOINT = "SET_POSITION_TARGET_LOCAL_NED"
LOW = corner_task(z_m=2.0, side_m=3)


def quick(**options):
    return Options(quick=True, sticks=True, parameters=SAFE, **options)


def vehicle(autopilot, kind="mavlink", **settings):
    """On a busy test machine, the stand-in itself may be late."""
    placement = "site" if kind == "hitl" else "virtual"
    usual = {"kind": kind, "connect": autopilot.url, "placement": placement, "fence": FENCE}
    return usual | {"safety": {"stale_s": 1.5}} | settings


def test_a_policy_that_blocks_does_no_harm(yard, path):
    def answer(observation):
        asked.append(observation.step)
        if len(asked) == 4:
            time.sleep(3)
            return Velocity((0, 10, 0))
        return Velocity((2, 0, 0)) if observation.step < 4 else Stop()

    asked, task = [], route_task([(0.4 * x, 0, 2) for x in range(8)])
    with flying("udp", quick()) as autopilot:
        episode, _ = fly_on(vehicle(autopilot), yard, task, path, Scripted(answer), Obliging("arm"))
    setpoints = autopilot.record.received(SETPOINT)
    assert len(setpoints) / (setpoints[-1].t_s - setpoints[0].t_s) > 10
    assert autopilot.record.modes == ["hold", "offboard", "hold"]
    assert asked == [0, 1, 2, 3, 3, 4]
    assert max(one.message.y for one in setpoints) < 2
    assert max(abs(one.message.x) for one in setpoints) < 0.2
    (late,) = texts(episode, "policy_late")
    assert late.startswith("The policy stalled for 3.")


@pytest.mark.slow
def test_a_policy_that_is_always_late_is_ended(yard, path):
    policy = Scripted(lambda observation: time.sleep(0.3) or Velocity((1, 0, 0)))
    with flying("tcp", quick()) as autopilot:
        settings = vehicle(autopilot, safety={"stale_s": 1.5, "late_s": 0.1})
        _, result = fly_on(settings, yard, LOW, path, policy, Obliging("arm"))
    assert result.diagnosis.cause == "policy_stall"
    assert "late_s" in result.diagnosis.summary


def test_a_board_keeps_its_rates_while_frames_are_slow(yard, path, monkeypatch):
    capture = TwinCameras.capture
    monkeypatch.setattr(TwinCameras, "capture", lambda *given: time.sleep(0.3) or capture(*given))
    with board(quick()) as autopilot:
        episode, result = fly_on(vehicle(autopilot, "hitl"), yard, LOW, path, None, Obliging("arm"))
    assert result.success
    record = autopilot.record
    setpoints = record.received(SETPOINT)
    began_s, ended_s = setpoints[0].t_s, setpoints[-1].t_s
    sensors = [one for one in record.received("HIL_SENSOR") if began_s < one.t_s < ended_s]
    assert len(sensors) / (ended_s - began_s) > 100
    assert len(setpoints) / (ended_s - began_s) > 10
    assert not record.received("HIL_STATE_QUATERNION")
    assert texts(episode, "frames_dropped")
    assert episode.settings["deterministic"] is False
    assert episode.true.positions_m[-1] == pytest.approx(episode.estimated.positions_m[-1], abs=0.5)


def test_a_board_that_is_not_in_hil_mode_is_never_armed(yard, path):
    with board(quick(hil_bit=False)) as autopilot, pytest.raises(SkyTwinError, match="not in HIL"):
        fly_on(vehicle(autopilot, "hitl"), yard, LOW, path, None, Obliging("arm"))
    assert not autopilot.record.received("COMMAND_LONG", "HIL_SENSOR", SETPOINT)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (Options(parameters={"SYS_HITL": 2}), "simulates itself"),
        (Options(link_bytes_s=1200), "sends no HIL_ACTUATOR_CONTROLS.*MAV_0_RATE"),
    ],
)
def test_a_board_that_will_not_fly_the_twin_is_refused_by_name(yard, path, options, words):
    with board(options) as autopilot, pytest.raises(SkyTwinError, match=words):
        fly_on(vehicle(autopilot, "hitl", connect_s=3), yard, LOW, path, None, Obliging("arm"))


@pytest.mark.slow
@pytest.mark.parametrize(
    "parameters", [{"EKF2_GPS_DELAY": 300}, {"EKF2_GPS_DELAY": None, "SENS_GPS0_DELAY": 300}]
)
def test_a_board_gets_its_gps_as_late_as_it_expects(yard, path, parameters):
    with (
        board(Options(quick=True, parameters=parameters)) as autopilot,
        pytest.raises(SkyTwinError),
    ):
        fly_on(vehicle(autopilot, "hitl"), yard, LOW, path, None, Obliging())
    sensed, located = (autopilot.record.received(name)[0] for name in ("HIL_SENSOR", "HIL_GPS"))
    assert located.t_s - sensed.t_s == pytest.approx(0.1 + 0.3, abs=0.08)


@pytest.mark.slow
@pytest.mark.parametrize("link", ["udpout", "tcp", "serial"])
def test_each_kind_of_link_flies_through_some_noise(yard, path, link):
    with flying(link, quick(noise=0.01)) as autopilot:
        _, result = fly_on(vehicle(autopilot), yard, LOW, path, None, Obliging("arm", "land"))
    assert result.success
    assert not autopilot.record.states[-1].airborne


@pytest.mark.slow
def test_a_link_of_pure_noise_is_called_that(yard, path):
    with flying("serial", quick()) as autopilot:
        autopilot.do("garble")
        with pytest.raises(SkyTwinError, match="not MAVLink: check the baud rate"):
            fly_on(vehicle(autopilot, connect_s=2), yard, LOW, path, None, Obliging("arm"))


@pytest.mark.slow
@pytest.mark.parametrize("link", ["udp", "tcp", "serial"])
def test_an_autopilot_that_dies_ends_the_flight_while_the_policy_hangs(yard, path, link):
    with flying(link, quick()) as autopilot:
        policy = Scripted(lambda observation: autopilot.do("die") or time.sleep(30))
        episode, result = fly_on(vehicle(autopilot), yard, LOW, path, policy, Obliging("arm"))
    assert (result.diagnosis.cause, episode.finished) == ("link_lost", True)


class Console:
    """`skytwin fly` at a terminal."""

    def __init__(self, process, terminal):
        self.process, self._terminal, self.text = process, terminal, ""

    def type(self, text):
        os.write(self._terminal, text.encode())

    def expect(self, words):
        end_s = time.monotonic() + 120
        while words not in self.text:
            assert time.monotonic() < end_s, self.text
            if select.select([self._terminal], [], [], 0.1)[0]:
                self.text += os.read(self._terminal, 4096).decode(errors="replace")


@contextmanager
def at_a_terminal(yard, autopilot, folder, flag):
    task = folder / "task.mcap"
    fly_on("kinematic", yard, route_task([(x, 0, 2) for x in range(-60, 0)]), task)
    (folder / "busy.toml").write_text('kind = "mavlink"\n[safety]\nstale_s = 1.5\n')
    options = ["--scene", yard.source, "--task", task, "--out", folder / "out", flag]
    options += ["--vehicle", folder / "busy.toml", "--connect", autopilot.url]
    options += ["--placement", "virtual", "--fence", "80,1,10"]
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "skytwin", "fly", *options]
    ends = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    with subprocess.Popen(command, start_new_session=True, **ends) as process:
        try:
            yield Console(process, ours)
        finally:
            process.kill()
            os.close(ours)
            os.close(theirs)


def is_under_way(state):
    return state.position_m[1] > 2


@pytest.mark.slow
def test_ctrl_c_holds_and_then_offers_to_land(yard, tmp_path):
    with (
        flying("udp", quick()) as autopilot,
        at_a_terminal(yard, autopilot, tmp_path, "--arm") as tty,
    ):
        tty.expect("Type `arm`")
        assert "Fence      1 to 10 m up, within 80 m" in tty.text
        tty.type("arm\n")
        autopilot.wait_until(is_under_way)
        os.killpg(tty.process.pid, signal.SIGINT)
        tty.expect("Type `land`")
        assert (autopilot.state.mode, autopilot.state.airborne) == ("hold", True)
        tty.type("land\n")
        assert tty.process.wait(60) == 1
        assert not autopilot.state.airborne
    episode = read_recording(next(tmp_path.glob("out/*.mcap")))
    assert (episode.ending, episode.finished) == ("interrupted", True)


@pytest.mark.slow
def test_an_answer_typed_ahead_is_ignored_and_a_killed_command_leaves_it_holding(yard, tmp_path):
    with (
        flying("udp", quick()) as autopilot,
        at_a_terminal(yard, autopilot, tmp_path, "--arm") as tty,
    ):
        tty.type("no\n")
        tty.expect("Type `arm`")
        tty.type("arm\n")
        autopilot.wait_until(is_under_way)
        tty.process.kill()
        held = autopilot.wait_until(lambda state: state.mode == "hold")
        assert (held.airborne, held.failsafe) == (True, False)
    assert read_recording(next(tmp_path.glob("out/*.mcap"))).estimated is not None


@pytest.mark.slow
def test_a_dry_run_follows_a_carried_aircraft_and_commands_nothing(yard, tmp_path):
    with (
        flying("udp", Options(quick=True)) as autopilot,
        at_a_terminal(yard, autopilot, tmp_path, "--dry-run") as tty,
    ):
        tty.expect("Ctrl-C ends it")
        assert "COM_OBL_RC_ACT" in tty.text
        autopilot.do("carry", ned_m=(2, 1, -1), duration_s=1.0)
        time.sleep(2.5)
        tty.process.send_signal(signal.SIGINT)
        assert tty.process.wait(60) == 0
    assert {one.message.command for one in autopilot.record.commands()} <= {511, 512}
    assert not autopilot.record.received(SETPOINT, "PARAM_SET")
    episode = read_recording(next(tmp_path.glob("out/*.mcap")))
    moved_m = np.diff(episode.estimated.positions_m[[0, -1]], axis=0)[0]
    assert moved_m == pytest.approx((1, 2, 1), abs=0.3)
    assert len(episode.frames) > 2
    assert episode.step_t_s is None
