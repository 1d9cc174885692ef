"""The node that every ROS 2 part stands on, against a peer in plain rclpy."""

import os
import signal
import socket
import sys
import time

import pytest

from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.ros2.loading import load_rclpy, ros_type
from skytwin_hil.ros2.node import Node, wait_until

pytestmark = pytest.mark.real_time

ODOMETRY = "nav_msgs/msg/Odometry"
SET_MODE = "mavros_msgs/srv/SetMode"
SLOWEST_S = 60


def peer():
    import rclpy
    from mavros_msgs.srv import SetMode
    from nav_msgs.msg import Odometry
    from psdk_interfaces.msg import PositionFused
    from rclpy.qos import qos_profile_sensor_data

    rclpy.init()
    node = rclpy.create_node("peer", namespace="drone1")
    odometry, fused = Odometry(child_frame_id="base_link"), PositionFused(z_health=1)
    fused.position.y = 2.5
    best_effort = node.create_publisher(Odometry, "odom", qos_profile_sensor_data)
    reliable = node.create_publisher(PositionFused, "fused", 10)
    node.create_publisher(Odometry, "mute", qos_profile_sensor_data)
    node.create_timer(0.02, lambda: (best_effort.publish(odometry), reliable.publish(fused)))
    node.create_service(
        SetMode,
        "set_mode",
        lambda ask, _: SetMode.Response(mode_sent=ask.custom_mode == "OFFBOARD"),
    )
    rclpy.spin(node)


def refusal(function, *arguments, **options):
    with pytest.raises(SkyTwinError) as caught:
        function(*arguments, **options)
    return str(caught.value)


def listen():
    with Node("listener", "/drone1", remap={"odometry": "odom"}) as node:
        odometry = node.subscribe("odometry", ODOMETRY)
        fused = node.subscribe("fused", "psdk_interfaces/msg/PositionFused")
        broken = node.subscribe("odom", ODOMETRY, lambda message: 1 / 0)
        silent = {
            "mute": node.subscribe("mute", ODOMETRY),
            "misnamed": node.subscribe("/odom", ODOMETRY),
        }
        set_mode, misnamed = (node.client(name, SET_MODE) for name in ("set_mode", "/set_mode"))
        assert wait_until(lambda: fused.count and set_mode.service_is_ready(), SLOWEST_S)
        answer = set_mode.call_async(ros_type(SET_MODE).Request(custom_mode="OFFBOARD"))
        assert wait_until(answer.done, SLOWEST_S)
        mode = answer.result()
        assert wait_until(lambda: broken.latest and odometry.count > 5, SLOWEST_S)
        assert wait_until(lambda: "peer" in node.raw.get_node_names(), SLOWEST_S)
        said = {key: node.why_silent(topic, 0.1) for key, topic in silent.items()}
        said["service"] = node.why_unanswered(misnamed, 0.1)
        with Node("other") as other:
            mistyped = other.subscribe("/drone1/odom", "std_msgs/msg/String")
            assert wait_until(lambda: "/peer" in other.why_silent(mistyped, 1), SLOWEST_S)
            said["mistyped"] = other.why_silent(mistyped, 1)
        return (odometry.latest.child_frame_id, fused.latest.position.y, mode.mode_sent), said


def test_any_publisher_is_heard_and_silence_is_explained(ros):
    ros.spawn(peer)
    heard, said = ros.call(listen)
    assert heard == ("base_link", 2.5, True)
    assert f"/drone1/mute ({ODOMETRY}; our QoS is best effort, volatile)" in said["mute"]
    assert f"sent nothing: /drone1/peer ({ODOMETRY}; best effort, volatile)" in said["mute"]
    assert "No node publishes it. Of that type, these were found: /drone1/odom" in said["misnamed"]
    assert f"another type: /drone1/peer ({ODOMETRY}" in said["mistyped"]
    assert "service /set_mode" in said["service"]
    assert "found: /drone1/set_mode" in said["service"]


def alone():
    with Node("alone") as node:
        topic = node.subscribe("odom", ODOMETRY)
        said = node.why_silent(topic, 0.1)
        with pytest.raises(KeyboardInterrupt):  # noqa: PT012
            signal.raise_signal(signal.SIGINT)
            time.sleep(SLOWEST_S)
        # The node outlives Ctrl-C, so that a flight can still end in good order.
        publisher = node.publisher("odom", ODOMETRY)
        survived = wait_until(
            lambda: publisher.publish(ros_type(ODOMETRY)()) or topic.count, SLOWEST_S
        )
    return {
        "said": said,
        "domain": os.environ["ROS_DOMAIN_ID"],
        "survived": survived,
        "devices": [name for _, name in socket.if_nameindex()],
        "no type": refusal(ros_type, "px4_msgs/msg/VehicleStatus"),
        "bad name": refusal(Node, "alone", "/no spaces"),
    }


def test_a_node_alone_says_so_and_leaves_ctrl_c_to_us(ros):
    found = ros.call(alone)
    assert f"No other topic was found in domain {found['domain']}." in found["said"]
    assert found["survived"]
    assert found["devices"] == ["lo"] or not ros.is_isolated
    assert "px4_msgs/msg/VehicleStatus" in found["no type"]
    assert "-px4-msgs, or source the workspace" in found["no type"]
    assert "does not start" in found["bad name"]
    assert "\n" not in found["bad name"]


def test_with_no_rclpy_one_line_says_what_to_source(monkeypatch):
    monkeypatch.setitem(sys.modules, "rclpy", None)
    monkeypatch.setenv("ROS_DISTRO", "jazzy")
    said = refusal(Node, "skytwin")
    assert "needs rclpy" in said
    assert "source /opt/ros/jazzy/setup.bash" in said
    assert "\n" not in said


def test_an_rclpy_for_another_python_is_named_as_such(monkeypatch, tmp_path):
    (tmp_path / "rclpy").mkdir()
    (tmp_path / "rclpy" / "__init__.py").write_text("import rclpy._rclpy_pybind11")
    (tmp_path / "rclpy" / "_rclpy_pybind11.cpython-38-x86_64-linux-gnu.so").touch()
    monkeypatch.syspath_prepend(tmp_path)
    assert "built for Python 3.8, and SkyTwin runs on 3.1" in refusal(load_rclpy)


def test_a_sourced_rclpy_that_lacks_yaml_is_not_told_to_source_again(monkeypatch, tmp_path):
    (tmp_path / "rclpy").mkdir()
    (tmp_path / "rclpy" / "__init__.py").write_text("import yaml")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(sys.modules, "yaml", None)
    assert refusal(load_rclpy).endswith("pip install pyyaml")
