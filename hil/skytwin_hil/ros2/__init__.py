"""ROS 2, through the rclpy of the user's own distribution. Importing this loads none of it."""
