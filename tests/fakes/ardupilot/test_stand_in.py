"""The stand-in, given what a client sent to a real ArduCopter 4.5.7, against that recording."""

import numpy as np
import pytest
from pymavlink import mavutil
from pymavlink.dialects.v20 import ardupilotmega as mavlink

from tests.fakes.ardupilot import Flying

_BOOT_S = 1767225600


@pytest.fixture(scope="module")
def replayed(data):
    """The real one's messages and the stand-in's, with their times; and both tracks."""
    folder = data / "ardupilot"
    tlog = mavutil.mavlink_connection(str(folder / "square.tlog"), dialect="ardupilotmega")
    copter, parser = Flying(ready_s=43.5), mavlink.MAVLink(None)
    real, ours, track = [], [], []
    while message := tlog.recv_msg():
        while copter.now_s < message._timestamp - _BOOT_S:
            copter.advance(0.025)
            ours += [(copter.now_s, parser.decode(bytearray(frame))) for frame in copter.outbox]
            track.append((copter.now_s, *copter.body.position_m))
            copter.outbox.clear()
        if message.get_srcSystem() == 255:
            copter.receive(message.get_msgbuf())
        else:
            real.append((message._timestamp - _BOOT_S, message))
    tlog.close()
    truth = np.loadtxt(folder / "square_truth.csv", delimiter=",", skiprows=1, usecols=range(4))
    return real, ours, truth, np.array(track)


def changes(messages, kind, value_of):
    found = []
    for t_s, message in messages:
        if message.get_type() == kind and (not found or found[-1][1] != value_of(message)):
            found.append((t_s, value_of(message)))
    return found


@pytest.mark.parametrize(
    ("kind", "value_of"),
    [
        ("HEARTBEAT", lambda beat: (beat.type, beat.autopilot, beat.custom_mode)),
        ("HEARTBEAT", lambda beat: beat.base_mode & 128),
        ("EXTENDED_SYS_STATE", lambda state: state.landed_state),
        ("EKF_STATUS_REPORT", lambda report: report.flags & 16),
    ],
    ids=["mode", "armed", "landed", "position"],
)
def test_it_goes_through_the_same_states_at_about_the_same_times(replayed, kind, value_of):
    real, ours = (changes(messages, kind, value_of) for messages in replayed[:2])
    assert [value for _, value in ours] == [value for _, value in real]
    assert [t_s for t_s, _ in ours[1:]] == pytest.approx([t_s for t_s, _ in real[1:]], abs=2.5)


def test_it_flies_the_square_and_on_after_the_stream_stops_as_far(replayed):
    truth, track = replayed[2:]
    ours_m = np.column_stack([np.interp(truth[:, 0], track[:, 0], track[:, k]) for k in (1, 2)])
    assert np.sqrt(np.mean(np.sum((ours_m - truth[:, 1:3]) ** 2, axis=1))) < 0.7
    assert ours_m[:, 0].max() == pytest.approx(truth[:, 1].max(), abs=1)
