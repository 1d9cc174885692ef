"""`--policy ros2`: the flight as a ROS 2 simulator, with its topics and services."""
