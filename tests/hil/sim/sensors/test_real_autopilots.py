"""The sensors with a real PX4 and a real ArduCopter, where their variables name them."""

import os
import shutil
import subprocess

import numpy as np
import PIL.Image
import pytest
from pymavlink.dialects.v20 import common as mavlink

from tests.hil.sim.sensors import flights
from tests.hil.sim.sensors.flights import flown
from tests.support.scenes.yard import WALL_X_M

_LOITER = 5

pytestmark = pytest.mark.slow
on_px4, on_ardupilot = (
    pytest.mark.skipif(not os.environ.get(name), reason=f"{name} names no autopilot")
    for name in ("SKYTWIN_PX4", "SKYTWIN_ARDUPILOT")
)


@on_px4
def test_collision_prevention_stops_short_of_a_wall(yard, tmp_path):
    flights.assert_stops_short_of_the_wall(yard, tmp_path)


@on_px4
def test_without_the_sensor_the_same_sticks_hit_the_wall(yard, tmp_path):
    _, result, _ = flown(flights.charge_the_wall, yard, tmp_path, {}, start=(5, 0))
    assert result.diagnosis.cause == "collision"


@on_px4
@pytest.mark.parametrize(("sensor", "within_m"), [("odometry", 0.5), ("flow", 1.0)])
def test_px4_holds_its_position_without_gps(yard, tmp_path, sensor, within_m):
    flights.assert_holds_without_gps(yard, tmp_path, sensor, within_m)


@on_ardupilot
@pytest.mark.parametrize(("sensor", "within_m"), [("odometry", 0.5), ("flow", 1.0)])
def test_arducopter_holds_its_position_without_gps(yard, tmp_path, sensor, within_m):
    flights.assert_holds_without_gps(yard, tmp_path, sensor, within_m, kind="ardupilot")


@on_px4
def test_odometry_takes_over_when_gps_is_lost(yard, tmp_path):
    flights.assert_holds_without_gps(yard, tmp_path, "odometry", 0.5, starts_with_gps=True)


def play_with_ffmpeg(pilot, out):
    angles_deg = flights.aim_the_gimbal(pilot, out)
    (out / "video.sdp").write_text(flights.SDP)
    source = ["-protocol_whitelist", "file,udp,rtp", "-i", "video.sdp"]
    command = ["ffmpeg", "-v", "fatal", *source, "-frames:v", "30", "%02d.png"]
    subprocess.run(command, cwd=out, check=True, timeout=120, stdin=subprocess.DEVNULL)
    return angles_deg


@on_px4
@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="ffmpeg is not installed")
def test_ffmpeg_plays_the_video_of_a_gimbal(tmp_path):
    camera = {"cameras": [{"gimbal": True}]}
    (_, aimed_deg), result, episode = flown(
        play_with_ffmpeg, "demo", tmp_path, camera, 1, (-14, 40)
    )
    assert aimed_deg == pytest.approx(flights.AIM_DEG, abs=1)
    first, *_, last = episode.frames
    shown = np.array(PIL.Image.open(tmp_path / "30.png"))
    assert flights.psnr_db(shown, last.load()) > 30
    assert flights.psnr_db(shown, first.load()) < 20
    assert result.sim.frames["front"].due > 45


def loiter_into_the_wall(pilot, out):
    """Take off in Guided, face the wall, aim the gimbal, and push the stick in Loiter."""
    pilot.take_off_in_guided(3)
    pilot.wait(4, lambda: (pilot.go(0, 0, 3), pilot.push_stick(0)))
    angles_deg, below_m = (
        flights.aim_the_gimbal(pilot, out, 1),
        pilot.latest["RANGEFINDER"].distance,
    )
    pilot.wait(0.5, lambda: pilot.push_stick(0))
    pilot.command(mavlink.MAV_CMD_DO_SET_MODE, 1, _LOITER)
    pilot.wait(15, lambda: pilot.push_stick(0.5))
    pilot.wait(1, lambda: pilot.push_stick(0))
    pilot.land()
    return angles_deg, below_m


@on_ardupilot
def test_arducopter_uses_the_ranges_and_the_gimbal(yard, tmp_path):
    camera = {"width": 64, "height": 48, "gimbal": True, "pitch_deg": -20, "video": False}
    sensors = {"obstacles": {"keep_m": 4}, "rangefinder": {}, "cameras": [camera]}
    (angles_deg, below_m), result, episode = flown(
        loiter_into_the_wall, yard, tmp_path, sensors, start=(5, 0), kind="ardupilot"
    )
    gap_m = WALL_X_M - episode.true.positions_m[:, 0].max()
    print(f"It came within {gap_m:.2f} m.")
    assert angles_deg == (pytest.approx((-20, 0), abs=1), pytest.approx(flights.AIM_DEG, abs=1))
    assert below_m == pytest.approx(3.3, abs=0.3)
    assert result.metrics["collision"] is False
    assert 3 < gap_m < 5.5
