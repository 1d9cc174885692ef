"""Our data as rclpy's messages. The scene and body frames are already those of REP 103."""

import array
from typing import Any

import numpy as np

from skytwin_core.geometry.camera import Intrinsics, Mount
from skytwin_core.geometry.transforms import Pose, matrix_from_wxyz, wxyz_from_matrix
from skytwin_core.utils.arrays import Floats, Image
from skytwin_hil.ros2.loading import ros_type
from skytwin_hil.vehicles.types import VehicleState

CAMERA_INFO = "sensor_msgs/msg/CameraInfo"
CLOCK = "rosgraph_msgs/msg/Clock"
IMAGE = "sensor_msgs/msg/Image"
ODOMETRY = "nav_msgs/msg/Odometry"
POINT = "geometry_msgs/msg/PointStamped"
POINT_CLOUD = "sensor_msgs/msg/PointCloud2"
TEXT = "std_msgs/msg/String"
TRANSFORMS = "tf2_msgs/msg/TFMessage"


def clock(stamp_ns: int) -> Any:
    message = ros_type(CLOCK)()
    message.clock.sec, message.clock.nanosec = divmod(stamp_ns, 10**9)
    return message


def text(data: str) -> Any:
    return ros_type(TEXT)(data=data)


def point(stamp_ns: int, frame: str, position_m: Floats) -> Any:
    message = _stamped(POINT, stamp_ns, frame)
    _fill(message.point, position_m)
    return message


def odometry(stamp_ns: int, frame: str, body: str, now: VehicleState, turn_rad_s: Floats) -> Any:
    """Return an Odometry message. Its twist is in the body's frame, as the type demands."""
    message, pose = _stamped(ODOMETRY, stamp_ns, frame), now.observed
    message.child_frame_id = body
    _fill(message.pose.pose.position, pose.position_m)
    _fill(message.pose.pose.orientation, pose.wxyz, "wxyz")
    _fill(message.twist.twist.linear, matrix_from_wxyz(pose.wxyz).T @ now.velocity_m_s)
    _fill(message.twist.twist.angular, turn_rad_s)
    return message


def transforms(stamp_ns: int, poses: dict[tuple[str, str], Pose]) -> Any:
    """Return a TFMessage from each child's pose in its parent, keyed by (parent, child)."""
    links = []
    for (parent, child), pose in poses.items():
        link = _stamped("geometry_msgs/msg/TransformStamped", stamp_ns, parent)
        link.child_frame_id = child
        _fill(link.transform.translation, pose.position_m)
        _fill(link.transform.rotation, pose.wxyz, "wxyz")
        links.append(link)
    return ros_type(TRANSFORMS)(transforms=links)


def optical_in_body(mount: Mount, body: Pose) -> Pose:
    """Return a camera's optical frame in the body's. On a gimbal, it changes with the tilt."""
    rotation = matrix_from_wxyz(body.wxyz).T @ mount.camera_at(body).rotation_scene_camera
    return Pose(np.array(mount.offset_body_m), wxyz_from_matrix(rotation))


def image(stamp_ns: int, frame: str, pixels: Image | Floats) -> Any:
    """Return an Image message of colour, or of depth in metres."""
    is_colour = pixels.ndim == 3
    content = pixels.astype("u1" if is_colour else "<f4", copy=False).tobytes()
    message = _stamped(IMAGE, stamp_ns, frame)
    message.height, message.width = pixels.shape[:2]
    message.encoding = "rgb8" if is_colour else "32FC1"
    message.step = len(content) // message.height
    message.data = array.array("B", content)  # rclpy checks anything else byte by byte.
    return message


def point_cloud(stamp_ns: int, frame: str, points_m: Floats) -> Any:
    """Return an unordered PointCloud2 of (n, 3) points."""
    message, field = _stamped(POINT_CLOUD, stamp_ns, frame), ros_type("sensor_msgs/msg/PointField")
    message.fields = [
        field(name=name, offset=4 * place, datatype=field.FLOAT32, count=1)
        for place, name in enumerate("xyz")
    ]
    message.height, message.width, message.is_dense = 1, len(points_m), True
    message.point_step, message.row_step = 12, 12 * len(points_m)
    message.data = array.array("B", points_m.astype("<f4").tobytes())
    return message


def camera_info(stamp_ns: int, frame: str, lens: Intrinsics) -> Any:
    # In ROS, the centre of the top-left pixel is (0, 0).
    k = np.array([[lens.fx, 0, lens.cx - 0.5], [0, lens.fy, lens.cy - 0.5], [0, 0, 1]])
    message = _stamped(CAMERA_INFO, stamp_ns, frame)
    message.height, message.width = lens.height, lens.width
    message.distortion_model, message.d = "plumb_bob", [0.0] * 5
    message.k, message.r = k.ravel(), np.eye(3).ravel()
    message.p = np.column_stack([k, np.zeros(3)]).ravel()
    return message


def _stamped(type_name: str, stamp_ns: int, frame: str) -> Any:
    message = ros_type(type_name)()
    message.header.stamp.sec, message.header.stamp.nanosec = divmod(stamp_ns, 10**9)
    message.header.frame_id = frame
    return message


def _fill(message: Any, values: Floats, fields: str = "xyz") -> None:
    for field, value in zip(fields, values, strict=True):
        setattr(message, field, float(value))
