"""The sensors with the stand-in PX4. test_real_autopilots.py flies the same on a real one."""

import psutil
import pytest

import skytwin
from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.sim.sensors.parameters import sensor_parameters
from skytwin_hil.vehicles.sitl.sensor_settings import SensorSettings
from skytwin_scene.load import open_scene
from skytwin_viewer.model.episode.observations import RECORDED, images_at
from tests.hil.sim.sensors import flights
from tests.hil.sim.sensors.flights import flown

pytestmark = pytest.mark.usefixtures("stand_in")
QUICKLY = {"speed": 10, "alone": False}
SMALL = {"width": 160, "height": 120}


def test_collision_prevention_stops_short_of_a_wall(yard, tmp_path):
    flights.assert_stops_short_of_the_wall(yard, tmp_path, **QUICKLY)


@pytest.mark.parametrize("sensor", ["odometry", "flow"])
def test_it_holds_its_position_without_gps(yard, tmp_path, sensor):
    flights.assert_holds_without_gps(yard, tmp_path, sensor, within_m=1.0, hold_s=4, **QUICKLY)


def test_a_player_shows_what_the_gimbal_was_aimed_at(yard, tmp_path):
    sensors = {"cameras": [SMALL | {"gimbal": True, "pitch_deg": -10}]}
    (angles_deg, shown), result, episode = flown(
        flights.watch_the_gimbal, yard, tmp_path, sensors, start=(16, 0)
    )
    assert angles_deg == (pytest.approx((-10, 0), abs=0.1), pytest.approx(flights.AIM_DEG, abs=0.1))
    first, *_, last = episode.frames
    assert flights.psnr_db(shown, last.load()) > 30 > flights.psnr_db(shown, first.load())
    assert (last.mount.pitch_deg, last.mount.yaw_deg) == pytest.approx((15, -70))
    assert result.sim.frames["front"].due > 45
    assert images_at(episode, open_scene(yard), last.t_s).origin == RECORDED, "it is no real camera"


def stall_the_camera(pilot, out):
    """Arm, and stop the camera's process for four seconds of the autopilot's time."""
    (camera,) = (each for each in psutil.Process().children() if "streams" in str(each.cmdline()))
    pilot.take_off(1)
    camera.suspend()
    pilot.wait(4, lambda: pilot.go(0, 0, 1))
    camera.resume()
    pilot.wait(2, lambda: pilot.go(0, 0, 1))
    pilot.land()


@pytest.mark.slow
def test_a_stalled_camera_drops_frames_and_holds_nothing_up(yard, tmp_path):
    sensors, fault = {"cameras": [SMALL | {"video": False}]}, {"covered": 1, "from_s": 1}
    _, result, episode = flown(stall_the_camera, yard, tmp_path, sensors, camera=fault, **QUICKLY)
    count = result.sim.frames["front"]
    assert 57 <= count.dropped < count.due
    assert any("`front` dropped" in note for note in result.notes)
    (began,) = (event for event in episode.events if event.kind == "fault_injected")
    assert began.layer == "camera"
    assert {bool(f.load().any()) for f in episode.frames if f.t_s < began.t_s - 0.1} == {True}
    assert {bool(f.load().any()) for f in episode.frames if f.t_s > began.t_s} == {False}


@pytest.mark.parametrize(
    ("vehicle", "words"),
    [
        ({"sensors": {"gps": False}}, "needs `flow` or `odometry`"),
        ({"sensors": {"sonar": {}}}, "sonar"),
        ({"sensors": {"cameras": [{"width": 641}]}}, "even `width`"),
        ({"sensors": {"cameras": [{}, {}]}}, "`name` of its own"),
        ({"sensors": {"cameras": [{}, {"name": "b", "video_port": 5600}]}}, "`video_port` of its"),
        ({"sensors": {"obstacles": {"min_m": 30}}}, "`min_m` must be less"),
        ({"camera": {"noise": 0.1}}, "`sensors.cameras` has no camera"),
    ],
)
def test_bad_settings_are_refused_by_name(yard, tmp_path, vehicle, words):
    with pytest.raises(SkyTwinError, match=words):
        skytwin.sim(yard, out=tmp_path / "out", vehicle={"kind": "px4"} | vehicle)


def test_fly_refuses_sensors_that_it_would_not_use(yard, tmp_path):
    vehicle = {"kind": "px4", "sensors": {"rangefinder": {}}}
    with pytest.raises(SkyTwinError, match="`sensors` are for `skytwin sim`"):
        skytwin.fly(yard, "landing", "expert", out=tmp_path / "out", vehicle=vehicle)


def test_what_another_autopilot_cannot_use_is_refused_by_name():
    with pytest.raises(SkyTwinError, match=r"`sensors\.flow` is not supported on Mine"):
        sensor_parameters("Mine", SensorSettings(flow={}))


@pytest.mark.parametrize(("gps", "first"), [(False, 1), (True, 2)])
def test_arducopter_gets_odometry_and_flow_as_sources_after_gps(gps, first):
    given = sensor_parameters("ArduCopter", SensorSettings(gps=gps, flow={}, odometry={}))
    velocities = {name: value for name, value in given.items() if name.endswith("VELXY")}
    assert velocities == {f"EK3_SRC{first}_VELXY": 6, f"EK3_SRC{first + 1}_VELXY": 5}
    assert ("GPS_TYPE" not in given, given["RNGFND1_TYPE"]) == (gps, 10)
