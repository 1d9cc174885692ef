"""`mavros`, `dji` and cameras over real rclpy and DDS; and what is refused before any of that."""

import io
import math
import time
from pathlib import Path

import numpy as np
import PIL.Image
import pytest

from skytwin import SkyTwinError
from skytwin_core.geometry.camera import Intrinsics, Mount
from skytwin_core.geometry.transforms import Pose
from skytwin_hil.flight.cameras.ros2 import real_camera
from skytwin_hil.flight.cameras.twin import TwinCameras
from skytwin_hil.flight.options import vehicle_config
from skytwin_hil.policies.expert import Expert
from skytwin_hil.ros2.node import wait_until
from skytwin_hil.vehicles import VEHICLES, settings_of
from skytwin_hil.vehicles.types import VehicleState
from skytwin_scene.load import open_scene
from tests.fakes.ros2.bench import vehicle
from tests.fakes.ros2.mavros import Mavros
from tests.fakes.ros2.psdk import Psdk
from tests.fakes.ros2.serving import finish, serve
from tests.hil.ros2.flights import Trip, Trips
from tests.hil.vehicles.aircraft import Obliging, corner_task, fly_on
from tests.hil.vehicles.px4.conftest import yard
from tests.support.scenes.yard import route_task

__all__ = ["yard"]

pytestmark = pytest.mark.real_time

CONFIGS = Path(__file__).parents[3] / "configs" / "vehicles"


def film():
    """Best effort, as drivers publish. The left half is red, and the blue counts pictures."""
    import rclpy
    from rclpy.qos import qos_profile_sensor_data
    from sensor_msgs.msg import CameraInfo, CompressedImage, Image

    rclpy.init()
    node = rclpy.create_node("driver", namespace="camera")
    raw = node.create_publisher(Image, "image_raw", qos_profile_sensor_data)
    packed = node.create_publisher(CompressedImage, "image_raw/compressed", qos_profile_sensor_data)
    info = node.create_publisher(CameraInfo, "camera_info", qos_profile_sensor_data)
    lens = CameraInfo(width=64, height=48, k=[30.0, 0.0, 31.5, 0.0, 30.0, 23.5, 0.0, 0.0, 1.0])
    rgb = np.zeros((48, 64, 3), np.uint8)
    rgb[:, :32, 0] = 255
    print("filming")
    while True:
        rgb[..., 2] += 1
        bgr, png = rgb[..., ::-1].tobytes(), io.BytesIO()
        PIL.Image.fromarray(rgb).save(png, "png")
        raw.publish(Image(height=48, width=64, step=192, encoding="bgr8", data=bgr))
        packed.publish(CompressedImage(format="png", data=png.getvalue()))
        info.publish(lens)
        time.sleep(0.05)


def look_and_listen(source):
    twin, mounts = TwinCameras(open_scene(source)), [Mount("eye", Intrinsics.from_fov(8, 6, 74))]
    pictures = []
    for topic in ("/camera/image_raw", "/camera/image_raw/compressed"):
        part = vehicle_config(vehicle("mavros", connect_s=60, camera={"topic": topic}))
        camera = real_camera(part, twin, mounts)
        camera.take()
        pictures.append(
            camera.capture(mounts, VehicleState(0, Pose.level(np.zeros(3), 0)))[0].image
        )
        camera.close()
    settings = settings_of(vehicle_config(vehicle("mavros", connect_s=2)))
    aircraft = VEHICLES["mavros"].make(settings, None)
    assert wait_until(lambda: aircraft.run(0.1), 60), "its mode was never heard"
    began_s = aircraft.now_s
    with pytest.raises(SkyTwinError) as silence:
        aircraft.connect()
    aircraft.close()
    return pictures, str(silence.value), aircraft.now_s - began_s


@pytest.mark.slow
def test_cameras_are_heard_and_a_silent_topic_is_named_within_seconds(ros, yard):
    driver, mavros = ros.spawn(film), ros.spawn(serve, Mavros, muted=["local_position/odom"])
    driver.wait_for("filming")
    mavros.wait_for("serving")
    pictures, said, took_s = ros.call(look_and_listen, yard.source)
    for picture in pictures:
        assert picture[0, [0, -1], 0].tolist() == [255, 0]
    assert "Nothing arrived on /mavros/local_position/odom" in said
    assert "/mavros/stand_in (nav_msgs/msg/Odometry; best effort, volatile)" in said
    assert took_s < 10


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["mavros", "dji"])
def test_the_expert_completes_an_orbit_and_lands(ros, yard, tmp_path, kind):
    """With every topic at its usual rate, and a real camera."""
    angle = np.linspace(0, math.tau, 51)
    circle_m = np.column_stack([8 * np.cos(angle), 8 * np.sin(angle), np.full(51, 7)])
    task = route_task(circle_m, angle + math.pi, kind="orbit-r")
    ros.spawn(film).wait_for("filming")
    settings, options = {"camera": {"topic": "/camera/image_raw"}}, {"rates_hz": {}}
    trip = Trip(kind, task, Expert(), settings, options, ("arm", "land"), "all")
    ((episode, diagnosis, record),) = Trips(ros, yard, tmp_path, [trip]).outcomes()
    assert episode, diagnosis
    assert diagnosis.cause == "none", diagnosis.summary
    assert {frame.camera for frame in episode.frames} == {"eye", "eye_twin"}
    # It took off below the start, which is 8 m east of the centre.
    east_m, north_m, _ = (record.positions_m[record.positions_m[:, 2] > 6] + (8, 0, 0)).T
    assert np.hypot(east_m, north_m) == pytest.approx(8, abs=1)
    assert np.unwrap(np.arctan2(north_m, east_m))[-1] == pytest.approx(math.tau, abs=0.1)
    assert record.positions_m[-1, 2] < 0.3


@pytest.mark.slow
def test_a_dry_run_from_the_command_line_gives_its_reasons_and_commands_nothing(
    ros, yard, tmp_path
):
    fly_on("kinematic", yard, corner_task(), tmp_path / "task.mcap")
    wrapper = ros.spawn(serve, Psdk, rates_hz={"control_mode": 1})
    wrapper.wait_for("serving")
    options = ["--scene", yard.source, "--task", tmp_path / "task.mcap", "--out", tmp_path / "out"]
    command = ros.skytwin("fly", *options, "--vehicle", CONFIGS / "dji.toml", "--dry-run")
    command.wait_for("Ctrl-C ends it")
    assert wait_until(lambda: list(tmp_path.glob("out/*.mcap")), 60)
    time.sleep(3)
    command.interrupt()
    assert command.wait() == 0, command.output
    assert "DJI M350 in free flight, through /wrapper/psdk_ros2" in command.output
    assert "`[lost_setpoints]`" in command.output
    assert "set `control_information` to 50" in command.output
    assert not finish(wrapper).arrivals


@pytest.mark.slow
def test_with_no_rclpy_one_line_says_what_to_source(yard, tmp_path, monkeypatch):
    (tmp_path / "rclpy.py").write_text("raise ImportError('not here')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))  # For the pilot's process.
    with pytest.raises(SkyTwinError, match=r"^This needs rclpy.* source /opt/ros/.*$"):
        fly_on(vehicle("dji"), yard, corner_task(), tmp_path / "a.mcap", None, Obliging("arm"))


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"kind": "dji"}, "`model` must be stated"),
        ({"kind": "dji", "model": "Mini 3"}, "'M300', 'M350' or 'M400'"),
        ({"kind": "mavros", "connect": "udp://:14540"}, "ROS 2 namespace"),
        ({"kind": "mavros", "camera": {"topic": "rtsp://camera"}}, "ROS 2 topic"),
    ],
)
def test_settings_that_do_not_fit_are_refused(settings, words):
    with pytest.raises(SkyTwinError, match=words):
        vehicle_config(settings, placement="virtual")


@pytest.mark.parametrize(("kind", "usual"), [("mavros", "/mavros"), ("dji", "/wrapper/psdk_ros2")])
def test_the_example_files_load_and_name_the_usual_namespace(kind, usual):
    assert settings_of(vehicle_config(CONFIGS / f"{kind}.toml")).connect == usual
    assert vehicle_config(vehicle(kind)).settings["connect"] == usual
    assert vehicle_config(vehicle(kind), connect="a/b/").settings["connect"] == "/a/b"


def test_the_dji_example_claims_no_measurement_and_no_bench():
    settings = settings_of(vehicle_config(CONFIGS / "dji.toml"))
    assert (settings.lost_setpoints, settings.bench) == (None, False)
