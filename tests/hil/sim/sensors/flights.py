"""Flights on the sensors, each of which is flown on the stand-in and on a real autopilot."""

import math
from contextlib import closing
from functools import partial

import av
import numpy as np
from pymavlink.dialects.v20 import common as mavlink

import skytwin
from tests.hil.sim.sensors.pilot import Pilot
from tests.support.isolation import isolated
from tests.support.scenes.yard import WALL_X_M

AIM_DEG = 15, 70
WIND = {"speed_m_s": 4, "from_deg": 30}
SDP = "c=IN IP4 127.0.0.1\nm=video 5600 RTP/AVP 96\na=rtpmap:96 H264/90000\n"
"""All that QGroundControl knows of the stream."""


def flown(script, scene, out, sensors, speed=5, start=(0, 0), alone=True, **vehicle):
    """Return what the script returns, the result and the episode.

    With `alone` it has a network of its own, which a real autopilot and the video need.
    """
    vehicle = {"kind": "px4", "sensors": sensors} | vehicle
    arguments = script, scene, out, vehicle, speed, start
    returned, result = isolated(_fly, *arguments) if alone else _fly(*arguments)
    return returned, result, skytwin.read_episode(result.path)


def _fly(script, scene, out, vehicle, speed, start):
    options = {"vehicle": vehicle, "speed": speed, "start": start, "any_port": True}
    with skytwin.sim(scene, out=out, **options) as sim, closing(Pilot(sim.port)) as pilot:
        return script(pilot, out), sim.result()


def charge_the_wall(pilot, out):
    """Push the stick forward in Position mode, which is where PX4 prevents collisions."""
    pilot.take_off(3)
    pilot.wait(1, lambda: (pilot.go(0, 0, 3), pilot.push_stick(0)))
    pilot.command(mavlink.MAV_CMD_DO_SET_MODE, 1, 3)
    pilot.wait(12, lambda: pilot.push_stick(0.8))
    pilot.land()


def assert_stops_short_of_the_wall(yard, out, **options):
    sensors = {"obstacles": {"keep_m": 4}}
    _, result, episode = flown(charge_the_wall, yard, out, sensors, start=(5, 0), **options)
    gaps_m = WALL_X_M - episode.true.positions_m[:, 0]
    print(f"It came within {gaps_m.min():.2f} m, and stopped {gaps_m[-1]:.2f} m short.")
    assert result.metrics["collision"] is False
    assert 3 < gaps_m.min() <= gaps_m[-1] < 5.5


def move_and_hold(pilot, out, hold_s):
    (pilot.take_off_in_guided if pilot.is_arducopter else pilot.take_off)(3)
    pilot.wait(6, lambda: pilot.go(4, -3, 3))
    from_s = pilot.now_s
    pilot.wait(hold_s, lambda: pilot.go(4, -3, 3))
    pilot.land()
    return from_s, from_s + hold_s


def assert_holds_without_gps(
    yard, out, sensor, within_m, hold_s=15, starts_with_gps=False, **options
):
    sensors, no_fix = {"gps": starts_with_gps, sensor: {}}, {"lost": {"from_s": 0, "for_s": 1000}}
    span_s, result, episode = flown(
        partial(move_and_hold, hold_s=hold_s), yard, out, sensors, wind=WIND, gps=no_fix, **options
    )
    track = episode.true
    held_m = track.positions_m[slice(*track.t_s.searchsorted(span_s))]
    misses_m = np.linalg.norm(held_m - track.positions_m[0] - (-3, 4, 3), axis=1)
    print(f"On {sensor} it stayed within {misses_m.max():.2f} m of its place.")
    assert len(held_m) > 19 * hold_s
    assert misses_m.max() < within_m
    assert result.metrics["collision"] is False


def aim_the_gimbal(pilot, out, component=0):
    """Return where it says that it points: at first, and after a command."""
    pilot.wait(5, until=lambda: "GIMBAL_DEVICE_ATTITUDE_STATUS" in pilot.latest)
    before = pilot.gimbal_deg()
    pilot.command(
        mavlink.MAV_CMD_DO_GIMBAL_MANAGER_CONFIGURE, 255, 190, -1, -1, component=component
    )
    pilot.wait(0.5)
    turn = (*AIM_DEG, math.nan, math.nan)
    pilot.command(mavlink.MAV_CMD_DO_GIMBAL_MANAGER_PITCHYAW, *turn, component=component)
    pilot.wait(3)
    return before, pilot.gimbal_deg()


def watch_the_gimbal(pilot, out):
    """Return the gimbal's angles, and a picture that a player shows afterwards."""
    angles_deg = aim_the_gimbal(pilot, out)
    (sdp := out / "video.sdp").write_text(SDP)
    options = {"protocol_whitelist": "file,udp,rtp", "probesize": "32"}
    with av.open(sdp, options=options, timeout=60) as video:
        keys = (packet for packet in video.demux() if packet.is_keyframe)
        return angles_deg, next(f for key in keys for f in key.decode()).to_ndarray(format="rgb24")


def psnr_db(image, other):
    return 10 * np.log10(255**2 / np.mean((image - other.astype(float)) ** 2))
