"""What the probe does in each test of `--policy ros2`. Each runs in a process of its own."""

import json
import math
import time

import numpy as np


def _probe(*arguments):
    from tests.hil.ros2 import probe

    return probe, probe.Probe(*arguments)


def stepping():
    """Four episodes: every kind of command; a NaN; a foreign frame; and the wall."""
    tools, node = _probe("drone1")
    node.until(lambda: node.heard["eye/image_raw"] and node.heard["/clock"])
    first, picture = node.latest("odom"), node.latest("eye/image_raw")
    seen = {
        "instruction": node.latest("instruction").data,
        "frames": (first.header.frame_id, first.child_frame_id, picture.header.frame_id),
        "picture": np.reshape(picture.data, (picture.height, picture.width, 3)),
        "encoding": (picture.encoding, picture.step),
        "cloud": node.cloud(first.header.stamp),
        "idle reset": node.call("reset"),
    }
    steps = [node.step(node.pose, (11, 1, 6), math.pi / 2, stamp=first.header.stamp)]
    node.pose((0, 0, 50), stamp=first.header.stamp)  # A second answer to the same observation.
    steps += [
        node.step(node.velocity, (5, 0, 0)),
        node.step(node.velocity, (5, 0, 0), frame="map"),
        node.step(node.velocity, (0, 5, -5), 1.0, frame="base_link"),
        node.step(node.pose, (0, 0, 2), -0.2, frame="base_link"),
        node.step(node.pose, (2, 0, 0), frame="base_link"),
    ]
    seen["places"] = [tools.place(odometry) for odometry in (first, *steps)]
    seen["times_s"] = [tools.seconds(odometry.header.stamp) for odometry in (first, *steps)]
    twist = steps[3].twist.twist
    seen["twist"] = [*tools.vector(twist.linear), *tools.vector(twist.angular)]

    seen["resets"] = [node.reset()]
    seen["after reset"] = tools.place(node.latest("odom"))
    for command, frame in ((node.velocity, "map"), (node.pose, "map_ned")):
        command((math.nan if frame == "map" else 1, 0, 0), frame=frame)
        node.until(lambda: node.episode["state"] == "ended")
        seen["resets"].append(node.reset())
    node.pose((30, 0, 5))
    node.until(lambda: node.heard["contact"] and len(node.heard["events"]) == 4)
    node.until(lambda: node.episode["state"] == "ended")
    contact = node.latest("contact")
    return seen | {
        "contact": (contact.header.frame_id, tools.vector(contact.point)),
        "events": [json.loads(message.data) for message in node.heard["events"]],
        "episode": node.episode,
        "clock_s": [tools.seconds(message.clock) for message in node.heard["/clock"]],
    }


def running_freely():
    """One velocity, and silence; then one pose; then stop."""
    tools, node = _probe()
    began_s, began_wall_s = node.now_s, time.monotonic()
    node.velocity((0, 2, 0), frame="twin/odom")
    node.until(lambda: node.now_s > began_s + 3)
    seen = {"rested": tools.place(node.latest("odom"))}
    seen["pace"] = (node.now_s - began_s) / (time.monotonic() - began_wall_s)
    node.pose((4, -7, 8), 0.5, frame="twin/map")
    node.until(lambda: math.dist(tools.place(node.latest("odom"))[:3], (4, -7, 8)) < 0.1)
    seen["stop"] = node.call("stop")
    node.until(lambda: node.episode["state"] == "ended")

    def tilt_rad(stamp):
        return math.acos(min(node.in_frame("twin/base_link", stamp)[1][2, 2], 1))

    stamp = max((message.header.stamp for message in node.heard["eye/depth/image"]), key=tilt_rad)
    track = {tools.seconds(message.header.stamp): message for message in node.heard["odom"]}
    return seen | {
        "tilt_rad": tilt_rad(stamp),
        "cloud": node.cloud(stamp),
        "times_s": np.array(list(track)),
        "positions_m": np.array([tools.place(message)[:3] for message in track.values()]),
        "velocities_m_s": np.array(
            [
                tools.rotation(m.pose.pose.orientation).apply(tools.vector(m.twist.twist.linear))
                for m in track.values()
            ]
        ),
    }


def beside_an_aircraft():
    tools, node = _probe()
    seen = {"state": node.episode["state"], "reset": node.call("reset")}
    node.pose((0, 0, 90), stamp=node.latest("odom").header.stamp)
    node.until(lambda: node.episode["state"] == "running")
    while tools.place(node.latest("odom"))[1] < 1:
        node.step(node.velocity, (0, 1, 0), frame="map")
    seen["age_s"] = time.time() - node.now_s
    seen["clock publishers"] = node.node.count_publishers("/clock")
    seen["times_s"] = [tools.seconds(message.header.stamp) for message in node.heard["odom"]]
    node.call("stop")
    return seen


def one_velocity(velocity_m_s, frame):
    _, node = _probe()
    node.velocity(velocity_m_s, frame=frame)
    node.until(lambda: False)


def to_a_pose_twice(position_m):
    tools, node = _probe()
    for finish in (node.reset, lambda: node.call("stop")):
        node.pose(position_m)
        node.until(lambda: math.dist(tools.place(node.latest("odom"))[:3], position_m) < 0.3)
        finish()
