"""The topics of `skytwin sim`, as a plain rclpy node hears them over DDS."""

import time
from collections import defaultdict

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import skytwin
from tests.fakes.px4.build import write_build
from tests.fakes.px4.options import Options
from tests.support.scenes.yard import WALL_X_M, write_yard

SENSORS = {
    "cameras": [{"width": 64, "height": 48, "yaw_deg": -90, "depth": True, "video": False}],
    "lidar": {"noise_m": 0, "offset_body_m": (0, 0, 0.1)},
}


def listen_to_a_simulation(scene, out):
    import rclpy
    from nav_msgs.msg import Odometry
    from rclpy.qos import DurabilityPolicy, QoSProfile, qos_profile_sensor_data
    from rosgraph_msgs.msg import Clock
    from sensor_msgs.msg import CameraInfo, Image, PointCloud2
    from tf2_msgs.msg import TFMessage

    kinds = {"/clock": Clock, "/tf": TFMessage, "/tf_static": TFMessage, "odom": Odometry}
    kinds |= {"front/image_raw": Image, "front/depth/image": Image}
    kinds |= {"front/camera_info": CameraInfo, "lidar/points": PointCloud2}
    latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    rclpy.init()
    node, heard = rclpy.create_node("user", namespace="skytwin"), defaultdict(list)
    for name, kind in kinds.items():
        qos = latched if name == "/tf_static" else qos_profile_sensor_data
        node.create_subscription(kind, name, heard[name].append, qos)
    with skytwin.sim(scene, out=out, vehicle={"kind": "px4", "sensors": SENSORS}, start=(12, 0)):
        deadline_s = time.monotonic() + 90
        while not all(heard.values()):
            assert time.monotonic() < deadline_s, {name: len(all) for name, all in heard.items()}
            rclpy.spin_once(node, timeout_sec=0.02)

    last = {name: messages[-1] for name, messages in heard.items()}
    links = {each.child_frame_id: each for each in last["/tf_static"].transforms}
    links |= {each.child_frame_id: each for each in last["/tf"].transforms}

    def in_map_m(points_m, frame):
        while frame != "map":
            shift, turn = links[frame].transform.translation, links[frame].transform.rotation
            points_m = Rotation.from_quat([turn.x, turn.y, turn.z, turn.w]).apply(points_m)
            points_m, frame = (
                np.add(points_m, [shift.x, shift.y, shift.z]),
                links[frame].header.frame_id,
            )
        return points_m

    cloud, depth, image = last["lidar/points"], last["front/depth/image"], last["front/image_raw"]
    points_m = np.frombuffer(cloud.data, "<f4").reshape(cloud.width, cloud.point_step // 4)
    ahead_m = np.frombuffer(depth.data, "<f4").reshape(48, 64)[20, 32]
    return {
        "points_m": in_map_m(points_m.astype(float), cloud.header.frame_id),
        "seen_m": in_map_m([0, 0, ahead_m], depth.header.frame_id),
        "fields": [(field.name, field.offset, field.datatype) for field in cloud.fields],
        "image": (image.encoding, len(image.data), last["front/camera_info"].width),
        "stamps_s": [
            last["/clock"].clock.sec,
            last["odom"].header.stamp.sec,
            cloud.header.stamp.sec,
        ],
    }


def test_depth_and_lidar_land_on_the_wall_through_tf(ros, tmp_path, monkeypatch):
    build = write_build(tmp_path / "px4", Options(quick=True))
    monkeypatch.setenv("SKYTWIN_PX4", str(build.folder))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    heard = ros.call(listen_to_a_simulation, write_yard(tmp_path / "yard").source, tmp_path / "o")
    assert heard["seen_m"][:2] == pytest.approx([WALL_X_M, 0], abs=0.4)
    high_m = heard["points_m"][(heard["points_m"][:, 2] > 1) & (heard["points_m"][:, 0] > 0)]
    assert len(high_m) > 300
    assert high_m[:, 0] == pytest.approx(WALL_X_M, abs=0.4)
    assert heard["fields"] == [("x", 0, 7), ("y", 4, 7), ("z", 8, 7)]
    assert heard["image"] == ("rgb8", 64 * 48 * 3, 64)
    assert 0 < min(heard["stamps_s"]) <= max(heard["stamps_s"]) < 100
