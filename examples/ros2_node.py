"""A ROS 2 node that flies ahead until its depth camera sees something near, and then stops.

skytwin fly --scene demo --task traversal --policy ros2 --out runs/ros2
python3 examples/ros2_node.py    # in another terminal; it does not need SkyTwin
"""

import numpy as np
import rclpy
from geometry_msgs.msg import TwistStamped
from rclpy.node import Node
from sensor_msgs.msg import Image
from std_srvs.srv import Trigger

SPEED_M_S = 4.0
NEAR_M = 5.0


class Approach(Node):
    def __init__(self):
        super().__init__("approach", namespace="skytwin")
        self.commands = self.create_publisher(TwistStamped, "cmd_vel_stamped", 10)
        self.stop = self.create_client(Trigger, "stop")
        self.stopped = rclpy.Future()
        self.create_subscription(Image, "front/depth/image", self.look, 1)

    def look(self, image):
        depth_m = np.frombuffer(image.data, np.float32).reshape(image.height, image.width)
        ahead_m = depth_m[image.height // 2, image.width // 3 : -image.width // 3].min()
        if ahead_m < NEAR_M:
            self.stop.call_async(Trigger.Request()).add_done_callback(self.stopped.set_result)
            return
        command = TwistStamped()
        command.header.stamp = image.header.stamp  # So that a repeated image is flown only once.
        command.header.frame_id = "base_link"
        command.twist.linear.x = SPEED_M_S
        self.commands.publish(command)


if __name__ == "__main__":
    rclpy.init()
    node = Approach()
    rclpy.spin_until_future_complete(node, node.stopped)
