"""A user's node, in plain rclpy, for the tests of `--policy ros2`. It loads nothing of SkyTwin."""

import json
import time
from collections import defaultdict

import numpy as np
import rclpy
from geometry_msgs.msg import PointStamped, PoseStamped, Twist, TwistStamped
from nav_msgs.msg import Odometry
from rclpy.qos import DurabilityPolicy, QoSProfile, qos_profile_sensor_data
from rosgraph_msgs.msg import Clock
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import String
from std_srvs.srv import Trigger
from tf2_msgs.msg import TFMessage

LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
HEARD = {
    "/clock": (Clock, qos_profile_sensor_data),
    "/tf": (TFMessage, 100),
    "/tf_static": (TFMessage, LATCHED),
    "contact": (PointStamped, 10),
    "episode": (String, LATCHED),
    "events": (String, 100),
    "eye/camera_info": (CameraInfo, 10),
    "eye/depth/image": (Image, 10),
    "eye/image_raw": (Image, qos_profile_sensor_data),
    "instruction": (String, 10),
    "odom": (Odometry, 100),
}
SPOKEN = {"cmd_pose": PoseStamped, "cmd_vel": Twist, "cmd_vel_stamped": TwistStamped}


class Probe:
    def __init__(self, namespace="skytwin"):
        rclpy.init()
        self.node = node = rclpy.create_node("probe", namespace=namespace)
        self.heard = defaultdict(list)
        for name, (kind, qos) in HEARD.items():
            node.create_subscription(kind, name, self.heard[name].append, qos)
        self._out = {name: node.create_publisher(kind, name, 10) for name, kind in SPOKEN.items()}
        self._clients = {name: node.create_client(Trigger, name) for name in ("stop", "reset")}
        self.until(lambda: all(out.get_subscription_count() for out in self._out.values()))
        self.until(lambda: all(client.service_is_ready() for client in self._clients.values()))
        # By the second showing, the simulator has had time to discover this node in its turn.
        self.until(lambda: len(self.heard["eye/depth/image"]) > 2 and self.heard["episode"])

    def until(self, condition, timeout_s=90):
        deadline_s = time.monotonic() + timeout_s
        while not condition():
            assert time.monotonic() < deadline_s, {k: len(v) for k, v in self.heard.items()}
            rclpy.spin_once(self.node, timeout_sec=0.02)

    def latest(self, name):
        return self.heard[name][-1]

    @property
    def episode(self):
        return json.loads(self.latest("episode").data)

    @property
    def now_s(self):
        return seconds(self.latest("odom").header.stamp)

    def call(self, name):
        future = self._clients[name].call_async(Trigger.Request())
        self.until(future.done)
        return future.result().success, future.result().message

    def reset(self):
        before_s = self.now_s
        response = self.call("reset")
        self.until(lambda: self.now_s >= before_s + 1 and self.episode["state"] == "running")
        return response

    def velocity(self, xyz, turn=0.0, frame=None, stamp=None):
        """With no frame, it is a bare Twist."""
        twist = Twist()
        twist.linear.x, twist.linear.y, twist.linear.z = map(float, xyz)
        twist.angular.z = float(turn)
        if frame is None:
            self._out["cmd_vel"].publish(twist)
        else:
            self._send("cmd_vel_stamped", TwistStamped(twist=twist), frame, stamp)

    def pose(self, xyz, yaw_rad=0.0, frame="map", stamp=None):
        message = PoseStamped()
        position, turn = message.pose.position, message.pose.orientation
        position.x, position.y, position.z = map(float, xyz)
        turn.z, turn.w = float(np.sin(yaw_rad / 2)), float(np.cos(yaw_rad / 2))
        self._send("cmd_pose", message, frame, stamp)

    def step(self, command, *arguments, **options):
        """Send one command, and return the odometry that follows."""
        before_s = self.now_s
        command(*arguments, **options)
        self.until(lambda: self.now_s > before_s)
        return self.latest("odom")

    def at(self, name, stamp):
        """That topic's message with this stamp."""

        def found():
            heard = self.heard[name]
            return [m for m in heard if getattr(m, "transforms", [m])[0].header.stamp == stamp]

        self.until(found)
        return found()[0]

    def in_frame(self, frame, stamp):
        """The root of the tf tree, and the 4 × 4 matrix from that frame into it."""
        self.until(lambda: self.heard["/tf_static"])
        links = [*self.latest("/tf_static").transforms, *self.at("/tf", stamp).transforms]
        by_child = {link.child_frame_id: link for link in links}
        assert len(by_child) == len(links), "a frame has two parents"
        matrix = np.eye(4)
        while frame in by_child:
            link, step = by_child[frame], np.eye(4)
            step[:3, :3] = rotation(link.transform.rotation).as_matrix()
            step[:3, 3] = vector(link.transform.translation)
            frame, matrix = link.header.frame_id, step @ matrix
        return frame, matrix

    def cloud(self, stamp):
        """The depth image as points in the root frame, worked out as RViz would."""
        depth, info = self.at("eye/depth/image", stamp), self.at("eye/camera_info", stamp)
        assert (depth.encoding, depth.step, depth.is_bigendian) == ("32FC1", 4 * info.width, 0)
        z_m = np.frombuffer(depth.data, "<f4").reshape(depth.height, depth.width)
        v, u = np.nonzero(np.isfinite(z_m))
        points_m = np.linalg.inv(np.reshape(info.k, (3, 3))) @ [u, v, np.ones_like(u)] * z_m[v, u]
        root, matrix = self.in_frame(depth.header.frame_id, stamp)
        return root, (matrix[:3, :3] @ points_m).T + matrix[:3, 3]

    def _send(self, name, message, frame, stamp):
        message.header.frame_id = frame
        if stamp:
            message.header.stamp = stamp
        self._out[name].publish(message)


def seconds(stamp):
    return stamp.sec + stamp.nanosec / 1e9


def vector(message):
    return np.array([message.x, message.y, message.z])


def rotation(message):
    return Rotation.from_quat([message.x, message.y, message.z, message.w])


def place(odometry):
    """x, y, z and yaw."""
    pose = odometry.pose.pose
    return [*vector(pose.position), rotation(pose.orientation).as_euler("ZYX")[0]]
