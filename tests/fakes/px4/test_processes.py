"""The stand-in in its own process, over real sockets and pseudo-terminals."""

import math
import os
import select
import signal
import socket
import subprocess
import time
from contextlib import ExitStack, closing, contextmanager, suppress
from urllib.parse import urlsplit

import pytest
import serial

from tests.fakes.px4 import Options, board, flying, sitl, write_build
from tests.fakes.px4.links import HOST, Udp, offboard_port
from tests.fakes.px4.simulator import STEP_S, Client, Simulator
from tests.fakes.px4.wire import Reader

pytestmark = pytest.mark.real_time

PATIENCE_S = 60


@contextmanager
def opened(url):
    """A descriptor to read and write."""
    parts = urlsplit(url)
    if parts.scheme == "serial":
        with serial.Serial(parts.path.split(":")[0], 921600) as port:
            os.set_blocking(port.fileno(), True)
            yield port.fileno()
        return
    kind = socket.SOCK_STREAM if parts.scheme == "tcp" else socket.SOCK_DGRAM
    with socket.socket(type=kind) as link:
        address = parts.hostname, parts.port
        if parts.scheme == "udp":
            link.bind(address)
            assert select.select([link], [], [], PATIENCE_S)[0]
            address = link.recvfrom(65536)[1]
        link.connect(address)
        yield link.fileno()


def drain(descriptor, wait_s=0.0):
    data = b""
    while select.select([descriptor], [], [], 0 if data else wait_s)[0]:
        if not (chunk := os.read(descriptor, 65536)):
            break
        data += chunk
    return data


def talk(link, client, until):
    deadline_s = time.monotonic() + PATIENCE_S
    while not until():
        assert time.monotonic() < deadline_s
        client.heartbeat()
        os.write(link, client.take())
        client.hear(drain(link, 0.05))


@pytest.fixture
def instance():
    """The number of one whose ports are free, its simulator's server, and its client's socket."""
    for number in range(9, 0, -1):
        with ExitStack() as stack:
            try:
                server = stack.enter_context(socket.create_server((HOST, 4560 + number)))
                link = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
                link.bind((HOST, offboard_port(number)))
                with socket.socket(type=socket.SOCK_DGRAM) as probe:
                    probe.bind((HOST, 14580 + number))
            except OSError:
                continue
            server.settimeout(PATIENCE_S)
            yield number, server, link
            return
    pytest.fail("Every instance is in use.")


@contextmanager
def launched(build, number, folder, airframe):
    command = build.binary, "-d", "-i", str(number), "-w", folder, build.folder / "etc"
    environment = os.environ | {"PX4_SYS_AUTOSTART": airframe}
    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize(
    "kind", ["udp", *[pytest.param(k, marks=pytest.mark.slow) for k in ("udpout", "tcp", "serial")]]
)
def test_it_answers_records_and_obeys_the_test_on_each_link(kind):
    client = Client()
    with flying(kind, Options(quick=True)) as autopilot, opened(autopilot.url) as link:
        autopilot.wait_until(lambda state: state.ready)
        began_s = time.monotonic()
        client.command(400, 1)
        talk(link, client, until=lambda: client.last("COMMAND_ACK"))
        autopilot.do("jump", ned_m=(0, 7, 0))
        talk(link, client, until=lambda: getattr(client.last("ODOMETRY"), "y", 0) == 7)
        state = autopilot.wait_until(lambda state: state.reported_m == [0, 7, 0])
    assert (state.armed, state.position_m) == (True, [0, 0, 0])
    (arrival,) = autopilot.record.commands(400)
    assert began_s < arrival.wall_s < autopilot.record.noted("jump")[0].wall_s
    assert not autopilot.record.alive


def test_a_udp_link_hears_anyone_but_answers_its_first_peer():
    with closing(Udp()) as link, opened(link.url) as first, opened(link.url) as second:
        for peer, words in (first, b"one"), (second, b"two"):
            os.write(peer, words)
            select.select([link], [], [], PATIENCE_S)
            assert link.read() == words
        link.write([b"answer"])
        assert (drain(first, PATIENCE_S), drain(second)) == (b"answer", b"")


def test_a_build_flies_in_lockstep_and_leaves_a_log(tmp_path, instance):
    number, server, link = instance
    build = write_build(tmp_path / "a build", Options(quick=True, ignore_samples=0))
    simulator, client, reader = Simulator(heading_deg=120), Client(), Reader()
    with launched(build, number, tmp_path, "10016") as process, server.accept()[0] as wire:
        wire.settimeout(PATIENCE_S)
        process.terminate()  # It has had no sample yet, so it takes no notice.
        while simulator.steps < 9 / STEP_S:
            wire.sendall(simulator.step())
            answers = []
            while not answers:
                answers = [m for m in reader.messages(wire.recv(4096)) if m.get_msgId() == 93]
            assert [(m.time_usec, m.flags) for m in answers] == [(simulator.steps * 4000, 1)]
            simulator.motors = tuple(answers[0].controls[:4])
            if simulator.steps % 25 == 0:
                client.hear(drain(link.fileno()))
                client.setpoint((3, -2, -4), yaw=math.radians(30))
                if simulator.steps == 250:
                    client.engage()
                link.sendto(client.take(), (HOST, 14580 + number))
        process.terminate()
        assert process.wait(PATIENCE_S) == 0
    assert simulator.position_ned_m == pytest.approx((3, -2, -4), abs=0.3)
    assert simulator.heading_deg == pytest.approx(30, abs=2)
    assert client.last("HEARTBEAT").get_srcSystem() == number + 1
    (record,) = build.records()
    assert record.modes == ["hold", "offboard"]
    assert len(record.received("HIL_SENSOR")) == simulator.steps
    (log,) = tmp_path.glob("log/*/*.ulg")
    assert log.read_bytes().startswith(b"ULog")


@pytest.mark.slow
def test_a_build_simulates_itself_as_airframe_10040(tmp_path, instance):
    number, _, link = instance
    with launched(write_build(tmp_path), number, tmp_path, "10040") as process:
        assert Reader().messages(drain(link.fileno(), PATIENCE_S))
        process.send_signal(signal.SIGTERM)
        assert process.wait(PATIENCE_S) == 0


@pytest.mark.parametrize("ending", ["silent_after", "die_after"])
def test_it_ignores_the_first_samples_and_stops_answering_when_told(instance, ending):
    number, server, _ = instance
    simulator, heard = Simulator(), b""
    with sitl(number, Options(ignore_samples=20, **{ending: 10})) as autopilot:
        with server.accept()[0] as wire, suppress(ConnectionResetError):
            wire.sendall(b"".join(simulator.step() for _ in range(31)))
            wire.shutdown(socket.SHUT_WR)
            while chunk := wire.recv(4096):
                heard += chunk
        assert bool(autopilot.record.noted("die")) == (ending == "die_after")
    hello, _, *answers = Reader().messages(heard)
    assert (hello.command, hello.param1) == (511, 115)
    assert [answer.time_usec // 4000 for answer in answers] == list(range(21, 31))


def test_a_board_streams_motors_and_fails_when_its_imu_stops():
    simulator, client = Simulator(), Client()
    with board(Options(quick=True)) as autopilot, opened(autopilot.url) as link:

        def armed():
            os.write(link, simulator.step())
            if autopilot.state.ready:
                client.command(400, 1)
            return getattr(client.last("HIL_ACTUATOR_CONTROLS"), "mode", 0) & 128

        client.mav.system_time_send(0, 0)
        talk(link, client, until=armed)
        talk(link, client, until=lambda: getattr(client.last("HEARTBEAT"), "system_status", 0) == 8)
    assert client.last("HEARTBEAT").base_mode & 32
    assert client.last("HIL_ACTUATOR_CONTROLS").flags == 0
    assert {note.text for note in autopilot.record.notes} == {"SYSTEM_TIME", "imu timeout"}


@pytest.mark.slow
def test_a_board_flies_on_the_wall_clock_with_its_hil_bit_off():
    simulator, client = Simulator(heading_deg=200), Client()
    with board(Options(quick=True, hil_bit=False)) as autopilot, opened(autopilot.url) as link:
        began_s = time.monotonic()
        while simulator.steps < 12 / STEP_S:
            time.sleep(max(began_s + simulator.steps * STEP_S - time.monotonic(), 0))
            if simulator.steps % 12 == 0:
                client.setpoint((2, 3, -4))
            if simulator.steps == 500:
                client.engage()
            os.write(link, simulator.step() + client.take())
            client.hear(drain(link))
            if answer := client.last("HIL_ACTUATOR_CONTROLS"):
                simulator.motors = tuple(answer.controls[:4])
    assert simulator.position_ned_m == pytest.approx((2, 3, -4), abs=0.5)
    assert client.last("HEARTBEAT").base_mode == 145
