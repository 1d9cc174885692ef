"""Converts an episode's data to ROS 2 messages."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np

from skytwin_core.files.png import png_bytes
from skytwin_core.geometry.camera import Mount
from skytwin_core.geometry.transforms import Pose
from skytwin_core.utils.arrays import Image
from skytwin_core.utils.redaction import redacted_data
from skytwin_core.utils.validation import plain
from skytwin_replay.episode.mcap import schema
from skytwin_replay.episode.task import Route

_MAY_NOT_BE_FINITE = ("scored_span_s", "rollout", "outcome")
_FREE_TEXT = ("settings", "notes", "text", "reply", "extras")
"""The fields of a header, an event or a decision that may quote a secret."""


def nanoseconds(t_s: float) -> int:
    return round(t_s * 1e9)


def opening(header: schema.EpisodeHeader) -> Iterator[tuple[str, Any]]:
    """Yield the topics and messages that a file starts with."""
    content = plain(header)
    for key in _MAY_NOT_BE_FINITE:
        # JSON has no such numbers, so they go as the strings "NaN", "Infinity" and "-Infinity".
        content[key] = json.loads(json.dumps(content[key]), parse_constant=str)
    yield schema.HEADER, text_message(content)
    # The rest repeats the header, for other tools.
    if header.task.route:
        yield schema.REFERENCE, path_message(header.task.route.route())
    for mount in header.mounts:
        yield f"{schema.CAMERAS}{mount.name}/camera_info", camera_info_message(mount)


def text_message(value: Any) -> Any:
    """Return a value as a JSON message, with secrets removed from its free text."""
    if isinstance(value, dict):
        value = value | {key: redacted_data(value[key]) for key in _FREE_TEXT if value.get(key)}
    return _make(schema.TEXT, json.dumps(value))


def number_message(value: float) -> Any:
    return _make(schema.NUMBER, value)


def pose_message(t_s: float, pose: Pose) -> Any:
    w, x, y, z = pose.wxyz.tolist()
    position = _make("geometry_msgs/msg/Point", *pose.position_m.tolist())
    orientation = _make("geometry_msgs/msg/Quaternion", x, y, z, w)
    stamped = _make("geometry_msgs/msg/Pose", position, orientation)
    return _make(schema.POSE, _header(t_s, "map"), stamped)


def path_message(route: Route) -> Any:
    poses = [pose_message(0.0, route.pose(row)) for row in range(len(route))]
    return _make(schema.PATH, _header(0.0, "map"), poses)


def image_message(t_s: float, camera: str, image: Image) -> Any:
    content = np.frombuffer(png_bytes(image), dtype=np.uint8)
    return _make(schema.IMAGE, _header(t_s, f"{camera}_optical"), "png", content)


def camera_info_message(mount: Mount) -> Any:
    """Return the intrinsics of a camera's frames, after any resizing for the policy."""
    lens = mount.intrinsics
    width, height = mount.delivered_size or (lens.width, lens.height)
    k = np.array([[lens.fx, 0, lens.cx], [0, lens.fy, lens.cy], [0, 0, 1]])
    k *= [[width / lens.width], [height / lens.height], [1]]
    return _make(
        schema.CAMERA_INFO,
        header=_header(0.0, f"{mount.name}_optical"),
        height=height,
        width=width,
        distortion_model="plumb_bob",
        d=np.zeros(5),
        k=k.ravel(),
        r=np.eye(3).ravel(),
        p=np.column_stack([k, np.zeros(3)]).ravel(),
        binning_x=0,
        binning_y=0,
        roi=_make("sensor_msgs/msg/RegionOfInterest", 0, 0, 0, 0, False),
    )


def _header(t_s: float, frame: str) -> Any:
    stamp = _make("builtin_interfaces/msg/Time", *divmod(nanoseconds(t_s), 10**9))
    return _make("std_msgs/msg/Header", stamp, frame)


def _make(kind: str, *fields: Any, **named: Any) -> Any:
    return schema.ros_types().types[kind](*fields, **named)
