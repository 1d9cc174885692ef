"""The gimbal, as an autopilot's manager or a program commands it."""

import math
from types import SimpleNamespace

import pytest
from pymavlink.dialects.v20 import common as mavlink
from scipy.spatial.transform import Rotation

from skytwin_hil.sim.sensors.gimbal import SimulatedGimbal
from skytwin_hil.sim.sensors.gimbal_link import GimbalLink
from skytwin_hil.vehicles.sitl.sensor_settings import SimCameraSettings
from tests.hil.sim.sensors.test_models import at

NAN, LOCKED, NEUTRAL = math.nan, 16, 2
AUTOPILOT, PROGRAM = (1, 1), (255, 190)


class Bench:
    """A gimbal on an aircraft that faces east."""

    def __init__(self):
        self.heard, self._parser = [], mavlink.MAVLink(None)
        client = SimpleNamespace(ids=AUTOPILOT, link=SimpleNamespace(port=self))
        clock = SimpleNamespace(now_s=0.0)
        self.autopilot = SimpleNamespace(client=client, clock=clock, state=at((0, 0, 5)))
        self.gimbal = SimulatedGimbal(SimCameraSettings(gimbal=True, pitch_deg=-15).mount())
        self._link = GimbalLink(self.autopilot, self.gimbal, 0.0)
        self._link.start()
        self.wait(0.1)

    def write(self, data):
        self.heard += self._parser.parse_buffer(data)

    def wait(self, duration_s):
        for _ in range(round(duration_s / 0.05)):
            self.autopilot.clock.now_s += 0.05
            self._link.tick()
        return self

    def say(self, kind, *fields, sender=PROGRAM, to=(1, 154)):
        mav = mavlink.MAVLink(None, *sender)
        packed = getattr(mav, f"{kind}_encode")(*to, *fields).pack(mav)
        self.autopilot.client.on_message(mav.decode(bytearray(packed)))
        return self

    def command(self, number, *values, **options):
        return self.say("command_long", number, 0, *[*values, *[0] * 7][:7], **options)

    def kinds(self):
        return {message.get_type() for message in self.heard}

    @property
    def aim_deg(self):
        """Its pitch, and its yaw to the right of the nose."""
        return pytest.approx((self.gimbal.mount.pitch_deg, -self.gimbal.mount.yaw_deg), abs=0.01)


def attitude(pitch_deg, yaw_deg):
    return Rotation.from_euler("ZY", [yaw_deg, pitch_deg], degrees=True).as_quat(scalar_first=True)


@pytest.mark.parametrize("aim_deg", [(-40, 25), (-90, -120)])
def test_it_obeys_the_autopilots_manager_and_then_is_none_itself(aim_deg):
    bench = Bench().command(512, 283, sender=AUTOPILOT, to=(0, 0))
    assert "GIMBAL_DEVICE_INFORMATION" in bench.kinds()
    bench.say("gimbal_device_set_attitude", 12, attitude(*aim_deg), *[NAN] * 3, sender=AUTOPILOT)
    bench.wait(5).command(1000, 10, 10, NAN, NAN, to=(1, 0)).wait(1)
    assert bench.aim_deg == aim_deg
    assert "GIMBAL_MANAGER_INFORMATION" not in bench.kinds()
    assert abs(attitude(*aim_deg) @ bench.heard[-1].q) == pytest.approx(1)


@pytest.mark.parametrize(
    "message",
    [
        ("command_long", 1000, 0, -50, 20, NAN, NAN, 0, 0, 0),
        ("command_int", 0, 1000, 0, 0, -50, 20, NAN, NAN, 0, 0, 0),
        ("command_long", 205, 0, -50, 0, 20, 0, 0, 0, 2),
        ("gimbal_manager_set_pitchyaw", 0, 0, math.radians(-50), math.radians(20), NAN, NAN),
        ("gimbal_manager_set_attitude", 0, 0, attitude(-50, 20), NAN, NAN, NAN),
    ],
)
def test_without_a_manager_it_takes_each_kind_of_command(message):
    bench = Bench().wait(4).say(*message, to=(1, 100)).wait(1)
    assert bench.aim_deg == (-15, 0)
    assert bench.say(*message).wait(0.1).aim_deg == (-27, 12)
    assert bench.wait(1).aim_deg == (-50, 20)
    assert ("COMMAND_ACK" in bench.kinds()) == message[0].startswith("command")
    assert bench.command(1000, NAN, NAN, NAN, NAN, NEUTRAL).wait(1).aim_deg == (-15, 0)


def test_a_locked_yaw_is_a_bearing_that_outlasts_a_turn():
    bench = Bench().wait(4).command(1000, 0, 120, NAN, NAN, LOCKED).wait(1)
    assert bench.aim_deg == (0, 30)
    bench.autopilot.state = at((0, 0, 5), yaw_deg=90)
    assert bench.wait(0.05).aim_deg == (0, 120)
    bench.command(1000, -10, NAN, NAN, NAN).wait(1)
    bench.autopilot.state = at((0, 0, 5), yaw_deg=0)
    assert bench.wait(1).aim_deg == (-10, 120)


def test_a_rate_lasts_two_seconds_and_stops_at_the_limit():
    assert Bench().wait(4).command(1000, NAN, NAN, -60, 10).wait(4).aim_deg == (-90, 20)
