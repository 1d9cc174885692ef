"""The flight as a ROS 2 simulator shows it: what `--policy ros2` publishes and listens to."""
