"""What the stand-in does beyond the recordings, on a simulated clock."""

import math
import struct

import pytest
from pyproj import Proj

from tests.fakes.px4 import BAD_FIX, Cue
from tests.fakes.px4.bench import Bench
from tests.fakes.px4.simulator import Client, Simulator

HOVER = {"position": (0, 0, -5)}
NORTHWARDS = {"velocity": (3, 0, 0), "mask": 0x5C7}


def aloft(**options):
    return Bench(quick=True, **options).take_off()


def acks(bench):
    return [(ack.command, ack.result) for ack in bench.client.all("COMMAND_ACK")]


def times(factor, *fields):
    def spoil(message):
        for field in fields:
            if field in message.fieldnames:
                setattr(message, field, getattr(message, field) * factor)

    return spoil


def overwritten(**values):
    return lambda message: vars(message).update(values)


@pytest.mark.slow
def test_it_flies_from_sensors_alone_in_wind_and_lands():
    simulator = Simulator(heading_deg=-100, wind_m_s=3)
    bench = Bench(simulator, quick=True).run(0.5).take_off()
    bench.run(9, position=(4, -3, -1.5), yaw=math.radians(45))
    assert simulator.position_ned_m == pytest.approx((4, -3, -1.5), abs=0.2)
    assert simulator.position_ned_m == pytest.approx(bench.aircraft.position_m, abs=0.1)
    assert simulator.heading_deg == pytest.approx(45, abs=1.5)
    bench.client.command(21)
    assert "Disarmed by landing" in bench.run(6).client.text


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (times(100, "xmag", "ymag", "zmag"), "magnetic interference"),
        (times(-1, "zmag"), "heading estimate"),
        (times(-1, "zacc"), "Attitude failure"),
        (times(1 / 9.81, "xacc", "yacc", "zacc"), "Accelerometer"),
        (times(100, "abs_pressure"), "height estimate"),
        (overwritten(fields_updated=0x03FF), "barometer 0 missing"),
        (overwritten(eph=500, epv=800), "Arming denied"),
    ],
)
def test_a_wrong_unit_or_frame_forbids_arming(spoil, words):
    bench = Bench(Simulator(spoil=spoil), quick=True).run(0.6)
    bench.client.command(400, 1)
    bench.client.command(401)
    assert acks(bench.run(0.1))[0] == (400, 1)
    assert words in bench.client.text


@pytest.mark.slow
def test_a_gyro_with_the_wrong_sign_arms_but_cannot_fly():
    simulator = Simulator(spoil=times(-1, "ygyro"))
    bench = Bench(simulator, quick=True).take_off()
    assert (400, 0) in acks(bench)
    assert math.dist(simulator.position_ned_m, HOVER["position"]) > 3


@pytest.mark.slow
@pytest.mark.parametrize(
    ("action", "mode", "status", "ends_m"),
    [
        (0, "position", 5, (16, 0, 0)),
        (3, "return", 5, (0, 0, 0)),
        (4, "land", 5, (6.8, 0, 0)),
        (5, "hold", 5, (6.6, 0, -5)),
        (6, "termination", 8, (6, 0, 0)),
    ],
)
def test_losing_the_stream_takes_the_chosen_action(action, mode, status, ends_m):
    bench = aloft(parameters={"COM_OBL_RC_ACT": action, "RTL_RETURN_ALT": 6}).run(4, **NORTHWARDS)
    north_m = bench.aircraft.position_m[0] * (mode != "return")
    assert bench.run(0.9).commander.mode == "offboard"
    assert bench.run(1.3).commander.mode == mode
    assert bench.client.last("HEARTBEAT").system_status == status
    north, east, down = bench.run(18).aircraft.position_m
    assert (north - north_m, east, down) == pytest.approx(ends_m, abs=1)


def test_parameters_travel_bytewise_and_unknown_ones_get_no_answer():
    bench = Bench()
    (five,) = struct.unpack("<f", struct.pack("<i", 5))
    bench.client.mav.param_set_send(1, 1, b"COM_OBL_RC_ACT", five, 6)
    bench.client.mav.param_set_send(1, 1, b"COM_RC_OVERRIDE", 3.0, 9)
    for name in (b"COM_OF_LOSS_T", b"NO_SUCH_NAME"):
        bench.client.mav.param_request_read_send(1, 1, name, -1)
    answers = [(m.param_id, m.param_value) for m in bench.run(0.1).client.all("PARAM_VALUE")]
    assert answers == [("COM_OBL_RC_ACT", five), ("COM_OF_LOSS_T", 1.0)]
    assert bench.autopilot.parameters["COM_OBL_RC_ACT"] == 5


def test_streams_can_be_asked_for_and_stopped():
    bench = Bench()
    bench.client.command(511, 32, -1)
    bench.client.command(511, 115, 100_000)
    bench.run(0.3).client.heard.clear()
    bench.client.command(512, 0)
    client = bench.run(0.5).client
    counts = [
        len(client.all(k)) for k in ("LOCAL_POSITION_NED", "HIL_STATE_QUATERNION", "HEARTBEAT")
    ]
    assert counts == [0, 5, 1]


def test_its_local_frame_lies_on_px4s_sphere_and_can_be_moved():
    bench = Bench(quick=True, place=(-33.9, 151.2, 40), stands_at_m=(300, -1200, 2), heading_deg=70)
    client = bench.run(0.5).client
    origin, here = client.last("GPS_GLOBAL_ORIGIN"), client.last("GLOBAL_POSITION_INT")
    sphere = Proj(proj="aeqd", R=6371000, lat_0=origin.latitude / 1e7, lon_0=origin.longitude / 1e7)
    assert sphere(here.lon / 1e7, here.lat / 1e7) == pytest.approx((-1200, 300), abs=0.03)
    assert (origin.altitude, here.alt, here.hdg) == (42_000, 40_000, 7000)
    client.mav.set_gps_global_origin_send(1, here.lat, here.lon, 30_000)
    moved = bench.run(0.2).client.last("LOCAL_POSITION_NED")
    assert (moved.x, moved.y, moved.z) == pytest.approx((0, 0, -10), abs=0.02)


def test_body_velocities_turn_with_the_heading_and_other_frames_are_dropped():
    bench = aloft().run(2, **HOVER, yaw=math.pi / 2).run(4, **NORTHWARDS, frame=8)
    assert bench.aircraft.velocity_m_s == pytest.approx((0, 3, 0), abs=0.2)
    assert bench.run(1.2, **HOVER, frame=7).commander.failsafe
    assert "coordinate frame 7 unsupported" in bench.client.text


def test_it_can_want_a_second_of_setpoints_and_refuse_to_arm_in_given_words():
    bench = Bench(quick=True, offboard_needs_s=1, refuse_arming="Kill switch engaged")
    for _ in range(2):
        bench.run(0.7, **HOVER).client.engage()
    bench.run(0.1, **HOVER)
    assert acks(bench) == [(176, 0), (176, 1), (400, 1), (176, 0), (176, 0), (400, 1)]
    assert bench.client.text.endswith("Kill switch engaged")


def test_only_a_ground_station_gets_texts():
    bench = Bench(client=Client(kind=18))
    bench.client.command(400, 1)
    assert (acks(bench.run(0.1)), bench.client.text) == ([(400, 1)], "")


def test_a_foreign_heartbeat_comes_first_and_noise_loses_only_some_messages():
    beats = Bench(foreign_heartbeat=True, autopilot_type=3).run(1).client.all("HEARTBEAT")
    assert [(beat.get_srcSystem(), beat.autopilot) for beat in beats] == [(42, 8), (1, 3)]
    clean, noisy = (len(Bench(noise=noise).run(2).client.heard) for noise in (0, 0.3))
    assert clean / 2 < noisy < clean


def test_a_bad_fix_or_a_low_battery_shows_in_telemetry():
    client = Bench(quick=True, fix=BAD_FIX, battery_percent=12).run(1).client
    assert (client.last("GPS_RAW_INT").fix_type, client.last("HOME_POSITION")) == (2, None)
    assert client.last("SYS_STATUS").battery_remaining == 12


def test_a_jump_of_the_estimate_makes_it_dart_the_other_way():
    bench = aloft()
    resets = bench.client.last("ODOMETRY").reset_counter
    bench.trouble.jump()
    after = bench.run(0.12, **HOVER).client.last("ODOMETRY")
    assert (round(after.x), after.reset_counter) == (7, resets + 1)
    assert bench.run(6, **HOVER).aircraft.true_position_m == pytest.approx((-7, 0, -5), abs=0.3)


@pytest.mark.parametrize(
    ("mishap", "arguments", "mode", "status", "velocity_m_s"),
    [
        ("takeover", {}, "position", 4, (0, 0, 0)),
        ("failsafe", {"mode": "land"}, "land", 5, (0, 0, 0.7)),
        ("gps", {"fix": BAD_FIX}, "land", 5, (2.1, 0, 0.7)),
        ("stop_following", {}, "offboard", 4, (0, 0, 0)),
        ("blow", {"duration_s": 9}, "offboard", 4, (0, 4, 0)),
    ],
)
def test_a_cued_mishap_outweighs_the_setpoints(mishap, arguments, mode, status, velocity_m_s):
    bench = aloft(cues=[Cue(mishap, 6.0, "offboard", arguments)]).run(7, **NORTHWARDS)
    assert (bench.commander.mode, bench.client.last("HEARTBEAT").system_status) == (mode, status)
    assert bench.aircraft.velocity_m_s == pytest.approx(velocity_m_s, abs=0.3)


def test_frozen_telemetry_comes_back():
    bench = Bench()
    bench.trouble.freeze(1.0)
    assert not bench.run(0.9).client.heard
    assert bench.run(0.2).client.heard


def test_garbled_telemetry_is_unreadable_and_a_deaf_autopilot_takes_no_command():
    bench = Bench()
    bench.trouble.deafen(1.0)
    bench.client.command(401)
    assert not acks(bench.run(0.5))
    bench.trouble.garble()
    bench.client.heard.clear()
    assert not bench.run(1).client.heard


def test_it_can_be_carried_while_disarmed():
    bench = Bench(quick=True).run(0.5)
    bench.trouble.carry((2, -1, -1), turn_deg=90)
    assert bench.run(2).aircraft.position_m == pytest.approx((2, -1, -1))
    assert bench.client.last("ATTITUDE").yaw == pytest.approx(math.pi / 2)
