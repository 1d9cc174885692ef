"""The stand-in against recordings of real PX4: the same client must get the same answers."""

import csv
import math
from collections import defaultdict
from functools import cache

import pytest

from tests.fakes.px4.core import Autopilot
from tests.fakes.px4.options import Options
from tests.fakes.px4.point_mass import PointMass
from tests.fakes.px4.wire import NO_OFFBOARD_SIGNAL, Event, Outbox, Reader

FLIGHTS = {
    "square_offboard": {},
    "refused_arm": {},
    "refused_offboard": {},
    "offboard_loss_default": {},
    "offboard_loss_hold_resume": {"COM_OBL_RC_ACT": 5},
}
WITHIN_S = {
    "acks": 0.05,
    "events": 0.7,
    "texts": 0.7,
    "ready": 0.7,
    "landed": 1.2,
    "heartbeat": 1.1,
}
LATE_GPS_S = {"refused_arm": 11.2}
HEARTBEAT, SYS_STATUS, LOCAL_POSITION, ACK, LANDED, TEXT, EVENT = 0, 1, 32, 77, 245, 253, 410
CHECKS = {27825120, 30612409, 26788467, 17154777, 19865031, 17231145, 18691879}
NOT_IMITATED = {17980399, 16856624, 23579003, 27227279}
"""The logger's event, and checks that fail only for a moment after boot."""


def message_id(frame):
    return int.from_bytes(frame[7:10], "little")


def decoded(frame):
    return Reader().messages(frame)[0]


@cache
def recorded(path):
    """The client's frames and PX4's, each with its time on PX4's clock."""
    data, at, t_s = path.read_bytes(), 0, 0.0
    client, px4 = [], []
    while at < len(data):
        frame = data[at + 8 : at + 20 + data[at + 9]]
        at += 8 + len(frame)
        if message_id(frame) == LOCAL_POSITION:
            t_s = int.from_bytes(frame[10:14], "little") / 1e3
        (client if frame[5] == 255 else px4).append((t_s, frame))
    return client, px4


@cache
def replayed(path):
    """The stand-in's frames in answer to that client."""
    client, px4 = recorded(path)
    options = Options(parameters=FLIGHTS[path.stem])
    autopilot, waiting, frames = Autopilot(options, PointMass(options)), client[::-1], []
    # The client acted on heartbeats, so ours must fall at the same point of each second.
    beat = int(100 * next(t_s for t_s, frame in px4 if message_id(frame) == HEARTBEAT)) % 100
    for unused in (30, 31, 33, 331):  # For speed.
        autopilot.telemetry.set_interval(unused, -1)
    for step in range(1, round(px4[-1][0] / 0.01) + 3):
        now_s = step * 0.01
        options.fix = (0, 0, 99) if now_s < LATE_GPS_S.get(path.stem, 0) else None
        while waiting and waiting[-1][0] <= now_s:
            autopilot.receive(decoded(waiting.pop()[1]), now_s)
        autopilot.advance(now_s)
        if step == beat:
            autopilot.telemetry.set_interval(HEARTBEAT, 0)
        frames += [(now_s, frame) for frame in autopilot.frames()]
    return frames


def facts(frames):
    """For each topic, what was said and when. A state is listed when it changes."""
    found = defaultdict(list)

    def state(topic, value):
        if not found[topic] or found[topic][-1][1] != value:
            found[topic].append((t_s, value))

    for t_s, frame in frames:
        kind = message_id(frame)
        message = decoded(frame) if kind in (HEARTBEAT, SYS_STATUS, ACK, LANDED, TEXT) else None
        if kind == HEARTBEAT:
            state("heartbeat", (message.custom_mode, message.base_mode, message.system_status))
        elif kind == SYS_STATUS:
            state("ready", message.onboard_control_sensors_health >> 28 & 1)
        elif kind == LANDED:
            state("landed", message.landed_state)
        elif kind == ACK:
            found["acks"].append((t_s, (message.command, message.result, message.target_system)))
        elif kind == TEXT and not message.text.startswith("[logger]"):
            found["texts"].append((t_s, (message.severity, message.text, message.chunk_seq)))
        elif kind == EVENT and (event := int.from_bytes(frame[10:14], "little")) in CHECKS:
            found["checks"].append((t_s, event))
        elif kind == EVENT and event not in NOT_IMITATED:
            found["events"].append((t_s, event))
    return found


@pytest.fixture(params=FLIGHTS)
def path(data, request):
    return data / "px4" / f"{request.param}.tlog"


def test_it_says_what_px4_said_at_about_the_same_time(path):
    real, ours = facts(recorded(path)[1]), facts(replayed(path))
    booted_s = real["acks"][0][0] if path.stem not in LATE_GPS_S else real["ready"][1][0]
    for topic, tolerance_s in WITHIN_S.items():
        assert [value for _, value in ours[topic]] == [value for _, value in real[topic]], topic
        for (our_s, _), (real_s, value) in zip(ours[topic], real[topic], strict=True):
            # PX4's own time to readiness varies by 2 s from one boot to the next.
            booting = real_s <= booted_s and topic != "acks"
            assert our_s == pytest.approx(real_s, abs=2.2 if booting else tolerance_s), (
                topic,
                value,
            )


def test_it_lists_the_same_failed_checks_when_asked(data):
    path = data / "px4" / "refused_arm.tlog"
    real, ours = (
        [event for t_s, event in facts(frames)["checks"] if 11 < t_s < 12]
        for frames in (recorded(path)[1], replayed(path))
    )
    assert ours == real
    assert len(real) == len(CHECKS)


@pytest.mark.parametrize("name", ["offboard_loss_default", "offboard_loss_hold_resume"])
def test_its_failsafe_starts_when_px4s_did(data, name):
    path = data / "px4" / f"{name}.tlog"
    (real_s,), (our_s,) = (
        [t_s for t_s, event in facts(frames)["events"] if event == 31382480]
        for frames in (recorded(path)[1], replayed(path))
    )
    assert our_s == pytest.approx(real_s, abs=0.06)


@pytest.mark.parametrize(
    ("name", "truth"),
    [("square_offboard", "square"), *[(name, name) for name in FLIGHTS if "loss" in name]],
)
def test_it_flies_about_where_px4_flew(data, name, truth):
    frames = replayed(data / "px4" / f"{name}.tlog")
    positions = [decoded(frame) for _, frame in frames if message_id(frame) == LOCAL_POSITION]
    ours = {round(m.time_boot_ms / 100): (m.x, m.y, m.z) for m in positions}
    with (data / "px4" / f"{truth}_truth.csv").open() as file:
        real = {
            round(float(row["t_sim_s"]) * 10): [
                float(row[key]) for key in ("north_m", "east_m", "down_m")
            ]
            for row in csv.DictReader(file)
        }
    misses_m = [math.dist(ours[tenth], real[tenth]) for tenth in ours.keys() & real.keys()]
    assert len(misses_m) > 300
    assert max(misses_m) < 2


def test_its_events_are_px4s_to_the_byte(data):
    frames = recorded(data / "px4" / "refused_offboard.tlog")[1]
    real = next(
        f for _, f in frames if f[7:14] == b"\x9a\x01\x00" + (19865031).to_bytes(4, "little")
    )
    outbox = Outbox(1)
    outbox.mav.seq = real[4]
    t_s, sequence = (
        int.from_bytes(real[14:18], "little") / 1e3,
        int.from_bytes(real[18:20], "little"),
    )
    outbox.mav.send(Event(NO_OFFBOARD_SIGNAL, t_s, sequence))
    assert outbox.take() == [real]
